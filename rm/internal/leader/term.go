package leader

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/rm/internal/core"
)

const (
	// queueLength has room for a call from every node and every master of the largest cluster.
	queueLength = 1 << 15
	// commandsPerRound bounds how long the first of a burst waits for its commit to leave.
	commandsPerRound = 512
	// maxBacklog stops taking commands while this many commits wait, and the queue then fills.
	maxBacklog = 16
	// waitsPerRefresh bounds the work of keeping the numbers of waits fresh.
	waitsPerRefresh = 500
)

// Term is one unbroken period of leadership. Only its exported methods are for other goroutines.
type Term struct {
	Board *Board

	commands  chan *command
	ended     chan struct{}
	committed atomic.Pointer[eventlog.Position]
	config    atomic.Pointer[api.Config]
	stalled   atomic.Bool
	firstSlot eventlog.Slot

	candidate *Candidate
	core      *core.Core
	writer    *eventlog.Writer
	listeners map[Subject]*command
	parked    []parked
	durable   uint64 // Events of this term that have won their slots.
	flight    *flight
	lastWon   time.Time
	lastTick  time.Time
	running   *command // The one to blame for a panic.

	postedThrough uint64
	postedConfig  *api.Config
}

// parked is something that may happen once a number of events are durable.
type parked struct {
	through uint64
	reply   chan<- error
	err     error
	post    func()
}

// flight is the one commit that has left and not yet won.
type flight struct {
	commit core.Commit
	left   time.Time
	result chan error
}

// Committed returns the newest commit that has won. Every reply so far rests on it or an earlier one.
func (t *Term) Committed() eventlog.Position { return *t.committed.Load() }

// FirstSlot is the slot in which the term began.
func (t *Term) FirstSlot() eventlog.Slot { return t.firstSlot }

// Config returns the committed configuration.
func (t *Term) Config() *api.Config { return t.config.Load() }

// Stalled returns why the log takes no commits now, as a retryable error, or nil.
func (t *Term) Stalled() error {
	if !t.stalled.Load() {
		return nil
	}
	cause := "it does not answer"
	if err := t.writer.LastError(); err != nil {
		cause = err.Error()
	}
	return api.Errorf(api.ErrorKind_ERROR_KIND_UNAVAILABLE,
		"the manager cannot write to its event log, %s (%s); running containers are not affected; try again when the log is back", t.candidate.options.Log, cause)
}

// run drives the core until ctx ends, another leader wins a slot, or a decision panics.
func (t *Term) run(ctx context.Context, start func() *core.Core) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer func() {
		if value := recover(); value != nil {
			err = t.candidate.quarantine.blame(value, t.running)
		}
		t.candidate.term.Store(nil)
		close(t.ended)
		cancel()
		if t.flight != nil {
			<-t.flight.result
		}
	}()
	timing := t.candidate.options.Timing
	ticker, wake := time.NewTicker(timing.Tick), time.NewTimer(time.Hour)
	defer ticker.Stop()
	defer wake.Stop()
	t.core, t.lastTick = start(), time.Now()

	for {
		t.step(ctx, wake)
		var won <-chan error
		if t.flight != nil {
			won = t.flight.result
		}
		commands := t.commands
		if t.core.Backlog() > maxBacklog && !t.stalled.Load() {
			commands = nil
		}
		select {
		case cmd := <-commands:
			t.setTime()
			t.handle(cmd)
			for range min(len(commands), commandsPerRound) {
				t.handle(<-commands)
			}
		case err := <-won:
			if err := t.land(err); err != nil {
				return err
			}
		case <-ticker.C:
			t.tick(ctx)
		case <-wake.C:
			t.setTime()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (t *Term) setTime() { t.core.SetTime(t.candidate.Clock.NowMs()) }

// step follows each thing that happens: it settles, answers those who listen, and sends the next commit.
func (t *Term) step(ctx context.Context, wake *time.Timer) {
	if t.stalled.Load() {
		return // A grant made now would be billed from now, and reach nobody.
	}
	wake.Stop()
	if wakeMs := t.core.Settle(); wakeMs != 0 {
		wake.Reset(time.Duration(wakeMs-t.candidate.Clock.NowMs()) * time.Millisecond)
	}
	nodes, apps := t.core.TakeWoken()
	for _, id := range nodes {
		t.recheck(Subject{Node: id})
	}
	for _, id := range apps {
		t.recheck(Subject{App: id})
	}
	t.post(t.core.TakeChangedWaits(), t.core.State().Config != t.postedConfig)
	if t.flight == nil && t.core.Backlog() > 0 {
		t.launch(ctx)
	}
}

func (t *Term) handle(cmd *command) {
	refusal := t.Stalled()
	if t.candidate.quarantine.holds(cmd.request) {
		refusal = errQuarantined()
	}
	if refusal != nil {
		cmd.reply <- refusal
		return
	}
	t.running = cmd
	answered, err := cmd.decide(t.core)
	if t.candidate.quarantine.careful() {
		t.core.Settle()
	}
	t.running = nil
	if answered {
		t.park(parked{reply: cmd.reply, err: err})
	} else {
		t.listeners[cmd.subject] = cmd
	}
}

func (t *Term) recheck(subject Subject) {
	if cmd := t.listeners[subject]; cmd != nil {
		if answered, err := cmd.check(t.core); answered {
			delete(t.listeners, subject)
			t.park(parked{reply: cmd.reply, err: err})
		}
	}
}

// park holds something until every event so far is durable. A reply that only read them waits too.
func (t *Term) park(p parked) {
	if p.through = t.core.Emitted(); p.through <= t.durable {
		p.release()
	} else {
		t.parked = append(t.parked, p)
	}
}

func (p parked) release() {
	if p.post != nil {
		p.post()
	} else if p.reply != nil {
		p.reply <- p.err
	}
}

// post puts waits and, if asked, queues on the board, once the state that they describe is committed.
func (t *Term) post(apps []cluster.AppID, withQueues bool) {
	if len(apps) == 0 && !withQueues {
		return
	}
	waits := make(map[cluster.AppID]*api.Wait, len(apps))
	for _, id := range apps {
		waits[id] = t.core.Wait(id)
	}
	var queues []*api.QueueStatus
	config := t.core.State().Config
	if withQueues {
		queues, t.postedConfig = t.core.Queues(), config
	}
	t.park(parked{post: func() {
		t.Board.post(waits, queues)
		t.config.Store(config)
	}})
}

func (t *Term) launch(ctx context.Context) {
	f := &flight{commit: t.core.Cut(), left: time.Now(), result: make(chan error, 1)}
	t.flight = f
	if f.commit.Snapshot != 0 {
		t.writer.NameSnapshot(f.commit.Snapshot)
	}
	go func() {
		_, err := t.writer.Append(ctx, f.commit.TimeMs, f.commit.Payload)
		f.result <- err
	}()
}

// land takes the result of the commit in flight, and lets go of all that waited for it.
func (t *Term) land(err error) error {
	f := t.flight
	t.flight = nil
	if err != nil {
		return err
	}
	options := t.candidate.options
	t.committed.Store(new(t.writer.Position()))
	t.durable, t.lastWon = f.commit.Through, time.Now()
	options.OnCommit(t.lastWon.Sub(f.left), f.commit.Events)
	t.setTime()
	if t.stalled.Swap(false) {
		t.core.ForgiveSilence()
		options.Logger.Info("the event log takes commits again", "after", t.lastWon.Sub(f.left).Round(time.Millisecond))
	}
	due := 0
	for due < len(t.parked) && t.parked[due].through <= t.durable {
		due++
	}
	// The board comes first, so that whoever gets a reply finds it up to date.
	for _, posts := range []bool{true, false} {
		for _, p := range t.parked[:due] {
			if (p.post != nil) == posts {
				p.release()
			}
		}
	}
	clear(t.parked[:due])
	t.parked = t.parked[due:]
	if t.config.Load() != nil && t.candidate.term.Load() != t {
		t.candidate.begin(t)
	}
	return nil
}

// tick is the loop's one timer: it notices a stalled log, expires the silent, and shows standbys that the leader lives.
func (t *Term) tick(ctx context.Context) {
	timing := t.candidate.options.Timing
	t.setTime()
	if time.Since(t.lastTick) > timing.Stall {
		t.core.ForgiveSilence() // This process was paused, so it is the one that was silent.
	}
	t.lastTick = time.Now()
	if t.flight != nil && time.Since(t.flight.left) > timing.Tick {
		// The next tick would be too late to keep the promise of Timing.Stall.
		if time.Since(t.flight.left) > timing.Stall-timing.Tick {
			t.stall()
		}
		return
	}
	t.core.Sweep()
	if t.postedThrough != t.core.Emitted() {
		t.core.Settle()
		t.postedThrough = t.core.Emitted()
		t.Board.forgetGone(t.core.State())
		t.post(t.Board.someWaiting(waitsPerRefresh), true)
	}
	if t.candidate.options.Log.Shared() && t.flight == nil && time.Since(t.lastWon) > timing.Tick/2 {
		t.launch(ctx)
	}
}

// stall gives up on the callers who wait for the log. Their events stay, and may yet be committed.
func (t *Term) stall() {
	if t.stalled.Swap(true) {
		return
	}
	err := t.Stalled()
	t.candidate.options.Logger.Error("refusing writes", "error", err)
	for i, p := range t.parked {
		if p.reply != nil {
			p.reply <- err
			t.parked[i].reply = nil
		}
	}
}
