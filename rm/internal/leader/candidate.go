package leader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/internal/auth"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/rm/internal/core"
)

// Timing holds the periods of the loop. Safety rests on none of them.
type Timing struct {
	// Tick is the period of expiry checks, and of an idle leader's commits to a shared log.
	Tick time.Duration
	// Takeover is how long a standby that can read the log waits for a commit.
	Takeover time.Duration
	// Stall is the longest that a caller waits for a commit before it gets a retryable error.
	Stall time.Duration
}

// DefaultTiming lets a leader miss two ticks, and a disk take seconds over one write.
var DefaultTiming = Timing{Tick: time.Second, Takeover: 3 * time.Second, Stall: 5 * time.Second}

const (
	// snapshotBytes is about what a replay reads in a third of a second.
	snapshotBytes = 16 << 20
	// typicalCommitBytes estimates the growth since the last snapshot, which a new leader has not measured.
	typicalCommitBytes = 400
)

// Options describe a candidate.
type Options struct {
	Log eventlog.Store
	// Load returns a private state, and its position, at or near the end of the log.
	Load func(context.Context) (*cluster.State, eventlog.Position, error)
	// Key is the log's first. Guard has the others, and hears of each committed change of access. It may be nil.
	Key    auth.Key
	Guard  *auth.Guard
	Self   *api.Leader
	Config *api.Config
	// NodeLists are those of the manager's files, or nil if they cannot be read.
	NodeLists *api.NodeLists
	Timing    Timing
	// SnapshotBytes replaces the least growth of the log between two snapshots, unless it is 0.
	SnapshotBytes int64
	// OnCommit hears of each commit that wins, on the loop.
	OnCommit func(took time.Duration, events int)
	Logger   *slog.Logger
}

// Candidate is a manager that leads when it may.
type Candidate struct {
	Clock Clock

	options    Options
	term       atomic.Pointer[Term]
	leaderURL  atomic.Pointer[string]
	level      atomic.Uint32
	quarantine quarantine
	placed     chan struct{}
	placeOnce  sync.Once
	// rival is set once another manager has been seen to lead. This one then waits its turn, and
	// leaves the configuration as it finds it.
	rival, hasLed bool
	// resigned is set from the end of a term that was given up until another begins.
	resigned bool
}

// New returns a candidate. Run starts it.
func New(options Options) *Candidate {
	options.Timing = cmp.Or(options.Timing, DefaultTiming)
	return &Candidate{options: options, placed: make(chan struct{})}
}

// Placed is closed once the candidate leads, or has found that another does.
func (c *Candidate) Placed() <-chan struct{} { return c.placed }

// Term returns the present term, or NOT_LEADER.
func (c *Candidate) Term() (*Term, error) {
	if term := c.term.Load(); term != nil {
		return term, nil
	}
	if url := c.leaderURL.Load(); url != nil {
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_NOT_LEADER, "this manager is a standby, and the leader is %s; name both in CLEW_RM", *url)
	}
	return nil, api.Errorf(api.ErrorKind_ERROR_KIND_NOT_LEADER, "the manager is reading its event log; try again shortly")
}

// Describe says who this manager is, and what it knows of the log.
func (c *Candidate) Describe() *api.GetServiceStateResponse {
	description := &api.GetServiceStateResponse{
		ManagerId: c.options.Self.GetManagerId(), Version: c.options.Self.GetVersion(),
		FeatureLevel: c.level.Load(), NewestFeatureLevel: cluster.FeatureLevel,
	}
	if url := c.leaderURL.Load(); url != nil {
		description.LeaderUrl = *url
	}
	return description
}

// Resign lets a standby take over at once from a manager that is about to stop. If that fails, one does so a little later.
func (c *Candidate) Resign(ctx context.Context) {
	if term := c.term.Load(); term != nil && c.options.Log.Shared() {
		ctx, cancel := context.WithTimeout(ctx, c.options.Timing.Tick)
		defer cancel()
		_, _ = Do(ctx, term, &api.LeaderResigned{}, func(deciding *core.Core) (none struct{}, _ error) {
			deciding.Resign()
			return none, nil
		})
	}
}

// Run follows and leads in turn, until ctx ends or the log can no longer be used.
//
//nolint:nilerr // The end of ctx is no failure.
func (c *Candidate) Run(ctx context.Context) error {
	for {
		state, position, err := c.options.Load(ctx)
		if err == nil {
			position, err = c.follow(ctx, state, position)
		}
		if err == nil {
			err = c.lead(ctx, state, position)
		}
		var broken *brokenError
		var keyless *auth.MissingKeyError
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, errResigned):
			c.rival, c.resigned = true, true
			c.options.Logger.Info("resigned")
			continue
		case errors.Is(err, eventlog.ErrDeposed):
			c.rival = true
			c.options.Logger.Warn("another manager won the log; standing by")
			continue
		case errors.As(err, &broken) && c.hasLed:
			c.options.Logger.Error("dropping what was not committed", "error", broken, "stack", string(broken.stack))
		case errors.As(err, &broken):
			return fmt.Errorf("%w\n%s", broken, broken.stack)
		case !eventlog.Retryable(err), errors.As(err, &keyless):
			return err
		}
		if sleep(ctx, c.options.Timing.Tick/4) != nil {
			return nil
		}
	}
}

// follow applies the log's commits until this manager may propose itself for the next slot.
func (c *Candidate) follow(ctx context.Context, state *cluster.State, from eventlog.Position) (eventlog.Position, error) {
	reader := eventlog.NewReader(c.options.Log, from)
	var quietSince time.Time // Zero until the end of the log is in sight.
	for caughtUp := false; ; {
		commit, err := reader.Next(ctx)
		switch {
		case err == nil:
			if _, err := state.ApplyCommit(uint64(commit.Slot), commit.TimeMs, commit.Payload); err != nil {
				return from, err
			}
			if quietSince = (time.Time{}); caughtUp {
				c.standBy(state.Cluster.GetLeader())
			}
			continue
		case errors.Is(err, io.EOF):
			c.level.Store(state.Cluster.GetFeatureLevel())
			if err := c.followAccess(state); err != nil {
				return from, err
			}
			if caughtUp = true; quietSince.IsZero() {
				quietSince = time.Now()
			}
			patience := c.patience(state.Cluster) - time.Since(quietSince)
			if patience <= 0 {
				return reader.Position(), nil
			}
			err = waitForMore(ctx, reader, patience)
		}
		if err != nil {
			if ctx.Err() != nil || !eventlog.Retryable(err) {
				return from, err
			}
			quietSince = time.Time{} // A leader is not at fault while the log is away.
			if err := sleep(ctx, c.options.Timing.Tick/4); err != nil {
				return from, err
			}
		}
	}
}

// patience is how long the log must be quiet before this manager proposes itself.
func (c *Candidate) patience(log *api.Cluster) time.Duration {
	self, timing := c.options.Self.GetManagerId(), c.options.Timing
	wasLast, successor := log.GetLeader().GetManagerId() == self, log.GetResignation().GetSuccessorId()
	switch {
	case !c.options.Log.Shared() || log.GetLeader() == nil || wasLast && !c.rival:
		return 0
	case wasLast && c.resigned:
		return 2 * timing.Takeover // Every standby comes first, even one that is too old to be told.
	case log.GetResignation() == nil:
		return timing.Takeover
	case successor == "" || successor == self:
		return 0
	}
	return timing.Tick
}

func waitForMore(ctx context.Context, reader *eventlog.Reader, patience time.Duration) error {
	brief, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := reader.Wait(brief); brief.Err() == nil {
		return err
	}
	return ctx.Err()
}

func (c *Candidate) standBy(leader *api.Leader) {
	c.rival = true
	if known := c.leaderURL.Swap(new(leader.GetUrl())); known == nil || *known != leader.GetUrl() {
		c.options.Logger.Info("standing by", "leader", leader.GetUrl())
	}
	c.placeOnce.Do(func() { close(c.placed) })
}

func (c *Candidate) lead(ctx context.Context, state *cluster.State, head eventlog.Position) error {
	options := core.Options{
		Key: c.options.Key, Keyring: c.keyring(), Leader: c.options.Self,
		SnapshotBytes: cmp.Or(c.options.SnapshotBytes, snapshotBytes), GrownBytes: int64(head.Slot-head.Snapshot) * typicalCommitBytes,
	}
	// A start takes its files as YARN's does. A takeover does not, or a standby's old files would undo a refresh.
	if state.Config == nil || !c.rival && !c.hasLed {
		options.Config, options.NodeLists = c.options.Config, c.options.NodeLists
	}
	term := &Term{
		Board: newBoard(), commands: make(chan *command, queueLength), wantBoard: make(chan *boardRequest),
		ended: make(chan struct{}), firstSlot: head.Slot + 1, beganMs: c.Clock.atLeast(head.TimeMs),
		candidate: c, writer: eventlog.NewWriter(c.options.Log, head), listeners: map[Subject]*command{},
	}
	return term.run(ctx, func() *core.Core { return core.Lead(state, options, term.beganMs) })
}

// begin opens a term to callers, once its claim has won.
func (c *Candidate) begin(term *Term) {
	c.hasLed, c.rival, c.resigned = true, false, false
	c.leaderURL.Store(nil)
	c.term.Store(term)
	c.options.Logger.Info("leading", "epoch", term.core.State().Cluster.GetEpoch(), "slot", term.firstSlot, "log", c.options.Log.String())
	if level := term.core.State().Cluster.GetFeatureLevel(); level < cluster.FeatureLevel {
		c.options.Logger.Warn(fmt.Sprintf("the log is at feature level %d, so node health, include and exclude files and other newer features are off; "+
			"once every daemon is upgraded, run `clew rmadmin -raiseFeatureLevel %d`", level, cluster.FeatureLevel))
	}
	c.placeOnce.Do(func() { close(c.placed) })
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
