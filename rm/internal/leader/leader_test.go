package leader

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/internal/auth"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/config"
	"github.com/clew/clew/rm/internal/core"
)

// gate is one manager's way to a log that several share. While it is shut, appends wait.
type gate struct {
	eventlog.Store
	mu     sync.Mutex
	opened chan struct{}
}

func (g *gate) Shared() bool { return true }

func (g *gate) shut() (open func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	opened := make(chan struct{})
	g.opened = opened
	return func() { close(opened) }
}

func (g *gate) Append(ctx context.Context, expect eventlog.Offset, values ...[]byte) (eventlog.Offset, error) {
	g.mu.Lock()
	opened := g.opened
	g.mu.Unlock()
	if opened != nil {
		select {
		case <-opened:
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
	return g.Store.Append(ctx, expect, values...)
}

// rig runs managers on one real log, under synctest's clock.
type rig struct {
	t   *testing.T
	log eventlog.Store
	key auth.Key
}

func withRig(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		log, err := eventlog.OpenEmbedded(t.TempDir())
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, log.Close()) })
		test(t, &rig{t, log, auth.NewKey()})
	})
}

type manager struct {
	*Candidate
	gate *gate
	stop func()
}

func (r *rig) start(id string) *manager {
	m := &manager{gate: &gate{Store: r.log}}
	m.Candidate = New(Options{
		Log: m.gate, Key: r.key, Self: &api.Leader{ManagerId: id, Url: "http://" + id}, Config: config.Default().Cluster,
		OnCommit: func(time.Duration, int) {}, Logger: slog.New(slog.DiscardHandler),
		Load: func(context.Context) (*cluster.State, eventlog.Position, error) {
			return cluster.New(), eventlog.Position{}, nil
		},
	})
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- m.Run(ctx) }()
	m.stop = sync.OnceFunc(func() {
		cancel()
		require.NoError(r.t, <-ended)
	})
	r.t.Cleanup(m.stop)
	<-m.Placed()
	return m
}

func (r *rig) logged() *cluster.State {
	state := cluster.New()
	for reader := eventlog.NewReader(r.log, eventlog.Position{}); ; {
		commit, err := reader.Next(context.Background())
		if errors.Is(err, io.EOF) {
			return state
		}
		require.NoError(r.t, err)
		_, err = state.ApplyCommit(uint64(commit.Slot), commit.TimeMs, commit.Payload)
		require.NoError(r.t, err)
	}
}

func (m *manager) leads() bool {
	_, err := m.Term()
	return err == nil
}

// later runs a decision in the background, and returns where its error will arrive.
func later[R any](m *manager, name string, decide func(*core.Core) (R, error)) <-chan error {
	done := make(chan error, 1)
	go func() {
		term, err := m.Term()
		if err == nil {
			_, err = Do(context.Background(), term, &api.IssuedId{User: name}, decide)
		}
		done <- err
	}()
	synctest.Wait()
	return done
}

func issue(c *core.Core) (*api.NewApplicationResponse, error) {
	return c.NewApplication(core.User{Name: "u1"})
}

func register(c *core.Core) (*api.RegisterNodeResponse, error) {
	return c.RegisterNode(&api.RegisterNodeRequest{Spec: &api.NodeSpec{Id: "n1:1", Incarnation: "i", Capacity: &api.Resource{MemoryMb: 1024, Vcores: 1}}})
}

func TestNoReplyLeavesBeforeItsCommitWins(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		m := r.start("a")
		open := m.gate.shut()
		write := later(m, "write", issue)
		read := later(m, "read", func(c *core.Core) (int, error) { return len(c.State().Issued), nil })
		require.Empty(t, write)
		require.Empty(t, read, "a reply that only read what is not committed waits too")
		open()
		require.NoError(t, errors.Join(<-write, <-read))
		require.Len(t, r.logged().Issued, 1)
	})
}

func TestAStalledLogRefusesWritesAndExpiresNobody(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		m := r.start("a")
		require.NoError(t, <-later(m, "register", register))
		open, asked := m.gate.shut(), time.Now()
		err := <-later(m, "waits", issue)
		require.Equal(t, api.ErrorKind_ERROR_KIND_UNAVAILABLE, api.KindOf(err))
		require.ErrorContains(t, err, r.log.String())
		require.LessOrEqual(t, time.Since(asked), DefaultTiming.Stall)
		require.True(t, api.Retryable(<-later(m, "refused", issue)))

		time.Sleep(10 * time.Minute)
		open()
		time.Sleep(25 * time.Second)
		require.NoError(t, <-later(m, "accepted", issue))
		require.True(t, r.logged().Nodes["n1:1"].Usable())
		require.Len(t, r.logged().Issued, 2, "the one that waited, and the one accepted")
		time.Sleep(10 * time.Second)
		require.False(t, r.logged().Nodes["n1:1"].Usable(), "silence counts again once the log is back")
	})
}

func TestAStandbyTakesOverFromASilentLeaderWhichIsThenFenced(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		a, b := r.start("a"), r.start("b")
		time.Sleep(time.Minute)
		_, err := b.Term()
		require.ErrorContains(t, err, "the leader is http://a")

		open := a.gate.shut()
		lost := later(a, "lost", issue)
		time.Sleep(DefaultTiming.Takeover + time.Millisecond)
		require.True(t, b.leads())
		open()
		require.Equal(t, api.ErrorKind_ERROR_KIND_NOT_LEADER, api.KindOf(<-lost))
		time.Sleep(time.Minute)
		require.Equal(t, []bool{false, true}, []bool{a.leads(), b.leads()})
		require.Empty(t, r.logged().Issued)
		require.EqualValues(t, 1, r.logged().Cluster.GetEpoch())
	})
}

func TestTheLastLeaderResumesAtOnce(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.start("a").stop()
		before := time.Now()
		require.True(t, r.start("a").leads())
		require.Zero(t, time.Since(before))
	})
}

func TestACommandThatBreaksAnInvariantEndsOneTermAndLeavesNoTrace(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		m := r.start("a")
		for range 3 {
			err := <-later(m, "poison", func(c *core.Core) (int, error) {
				_, _ = issue(c)
				panic("broken")
			})
			require.Equal(t, api.ErrorKind_ERROR_KIND_INTERNAL, api.KindOf(err))
			time.Sleep(time.Second)
		}
		require.NoError(t, <-later(m, "sound", issue))
		require.Len(t, r.logged().Issued, 1)
		require.EqualValues(t, 1, r.logged().Cluster.GetEpoch())
	})
}

func TestTheClockRunsOnWhenTheWallIsBehindTheLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var clock Clock
		ahead := clock.atLeast(time.Now().UnixMilli() + 1000)
		time.Sleep(time.Second)
		require.Equal(t, ahead+900, clock.NowMs())
		time.Sleep(10 * time.Second)
		require.Equal(t, time.Now().UnixMilli(), clock.NowMs())
	})
}

func TestAClockThatLeapsForwardExpiresNobody(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		m := r.start("a")
		require.NoError(t, <-later(m, "register", register))
		m.Clock.atLeast(m.Clock.NowMs() + time.Hour.Milliseconds())
		time.Sleep(25 * time.Second)
		require.True(t, r.logged().Nodes["n1:1"].Usable())
		time.Sleep(15 * time.Second)
		require.False(t, r.logged().Nodes["n1:1"].Usable(), "silence counts from the leap")
	})
}

func TestAReportThatMayHaveWaitedOutAPauseIsAskedForAgain(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		m := r.start("a")
		report := func(c *core.Core) (*api.ReportTransitionsResponse, error) {
			return c.ReportTransitions(&api.ReportTransitionsRequest{NodeId: "n1:1", Incarnation: "i"})
		}
		require.NoError(t, <-later(m, "register", register))
		time.Sleep(10 * time.Second)
		require.NoError(t, <-later(m, "timely", report))
		m.Clock.atLeast(m.Clock.NowMs() + 3000) // What the loop sees of a pause.
		require.True(t, api.Retryable(<-later(m, "stale", report)))
		time.Sleep(2 * time.Second)
		require.NoError(t, <-later(m, "dated anew", report))
	})
}
