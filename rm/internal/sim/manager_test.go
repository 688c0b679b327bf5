package sim

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/projections"
	"github.com/clew/clew/rm/internal/leader"
)

// timing's odd nanoseconds keep a tick from tying with a scheduler's timer, as select would choose at random.
var timing = func() leader.Timing {
	t := leader.DefaultTiming
	t.Tick += 7
	return t
}()

// manager is a machine that runs one real leader.Candidate after another.
type manager struct {
	w       *world
	host    *host
	skew    atomic.Int64
	leapt   time.Duration // The sum of its clock's steps forward.
	running *process
}

// process is one start of a manager.
type process struct {
	*manager
	life      *life
	serial    uint64
	url       string
	candidate *leader.Candidate
	ctx       context.Context
	cancel    context.CancelFunc
	// gate holds the loop at its next reading of the clock, which comes before all that it does.
	gate  atomic.Pointer[chan struct{}]
	heard map[string]*hearing // By caller.
}

func (m *manager) start() {
	if m.running != nil {
		return
	}
	w := m.w
	w.note(m.host.name, "starts")
	p := &process{manager: m, life: w.newLife(), serial: w.next(), heard: map[string]*hearing{}}
	p.url = fmt.Sprintf("http://%s/%d", m.host.name, p.serial)
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.candidate = leader.New(leader.Options{
		Log: link{p}, Load: p.load, Key: w.key, Self: &api.Leader{ManagerId: m.host.name, Url: p.url}, Config: w.config,
		Timing: timing, SnapshotBytes: w.snapshotBytes, OnCommit: func(time.Duration, int) {}, Logger: slog.New(diary{p}),
	})
	p.candidate.Clock.Skew = p.readClock
	m.running, w.audit.processes[p.url] = p, p
	go func() {
		err := p.candidate.Run(p.ctx)
		p.post(func() { w.fail(progress, "%s gave up: %v", m.host.name, err) })
	}()
}

// post is how the process's own goroutines act on the world.
func (p *process) post(run func()) { p.w.post(p.serial, func() { p.life.do(run) }) }

func (p *process) readClock() time.Duration {
	if gate := p.gate.Load(); gate != nil {
		p.w.post(p.serial, func() { p.life.paused = p.gate.Load() != nil })
		<-*gate
	}
	return time.Duration(p.skew.Load())
}

func (p *process) leading() bool {
	_, err := p.candidate.Term()
	return err == nil
}

// pause is SIGSTOP. A leader takes in one more thing first, so that on waking it may be anywhere in its loop.
func (p *process) pause(d time.Duration) {
	if p.gate.CompareAndSwap(nil, new(make(chan struct{}))) {
		p.life.paused = !p.leading()
		p.w.after(d, p.resume)
	}
}

func (p *process) resume() {
	if gate := p.gate.Swap(nil); gate != nil {
		p.w.note(p.host.name, "is let go on")
		close(*gate)
		p.life.resume()
	}
}

func (m *manager) crash() {
	if p := m.running; p != nil {
		m.running, p.life.ended = nil, true
		p.cancel()
		p.resume()
	}
}

// load stands for the projections. It starts from stored rows or, as with an empty disk, from the log's newest snapshot.
func (p *process) load(ctx context.Context) (*cluster.State, eventlog.Position, error) {
	type loaded struct {
		state *cluster.State
		at    eventlog.Position
	}
	w := p.w
	l, err := atBroker(ctx, p, brokerTimeout, func(b *broker, reply func(loaded, error)) {
		state, err := w.audit.state.Clone()
		at := w.audit.reader.Position()
		if err == nil && w.chance(0.5) {
			if state, at, err = projections.StateAt(context.Background(), b.topic, &api.GetStateRequest{}); at.Snapshot != 0 {
				w.saw(startFromSnapshot)
			}
		}
		if err != nil {
			w.fail(oneState, "the state cannot be loaded: %v", err)
			return
		}
		w.audit.compare(p.host.name+" loaded", state.Export())
		reply(loaded{state, at}, nil)
	})
	return l.state, l.at, err
}

// diary takes a manager's own log into the history.
type diary struct{ p *process }

func (diary) Enabled(context.Context, slog.Level) bool { return true }
func (d diary) WithAttrs([]slog.Attr) slog.Handler     { return d }
func (d diary) WithGroup(string) slog.Handler          { return d }

func (d diary) Handle(_ context.Context, record slog.Record) error {
	line := record.Message
	for attr := range record.Attrs {
		line += " " + attr.String()
	}
	d.p.post(func() {
		if d.p.w.note(d.p.host.name, "logs: %s", line); strings.Contains(line, "broke an invariant") {
			d.p.w.fail(oneState, "%s: %s", d.p.host.name, line)
		}
	})
	return nil
}
