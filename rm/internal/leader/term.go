package leader

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/rm/internal/core"
	"github.com/clew/clew/rm/internal/scheduler"
)

const (
	// queueLength has room for a call from every node and every master of the largest cluster.
	queueLength = 1 << 15
	// commandsPerRound bounds how long the first of a burst waits for its commit to leave.
	commandsPerRound = 2048
	// gatherPerNode, times the nodes, is how long calls gather after a commit has left: 5 ms for 10,000. A commit
	// costs as much as a hundred events, and a large cluster always has another call on its way.
	gatherPerNode = 500 * time.Nanosecond
	// A timer cannot wait for less than shortestGather.
	shortestGather, longestGather = time.Millisecond, 10 * time.Millisecond
	// maxBacklog stops taking commands while this many commits wait, and the queue then fills.
	maxBacklog = 16
)

var errResigned = errors.New("the leader has resigned")

// Term is one unbroken period of leadership. Only its exported methods are for other goroutines.
type Term struct {
	Board *Board

	commands  chan *command
	wantBoard chan *boardRequest
	ended     chan struct{}
	committed atomic.Pointer[eventlog.Position]
	config    atomic.Pointer[api.Config]
	stalled   atomic.Bool
	silence   atomic.Pointer[core.Silence]
	firstSlot eventlog.Slot
	beganMs   int64
	surveys   surveys

	candidate *Candidate
	core      *core.Core
	writer    *eventlog.Writer
	listeners map[Subject]*command
	parked    []parked
	durable   uint64 // Events of this term that have won their slots.
	flight    *flight
	lastWon   time.Time
	gathered  <-chan time.Time // Until it fires, calls stay in their queue.
	awakeMs   int64            // When the loop last read the clock, as it does at every tick.
	running   *command         // The one to blame for a panic.
	// unconfirmed are the replies that wait for the next commit to leave, and win.
	unconfirmed []parked

	postedThrough uint64
	survey        *scheduler.Survey // As of postedThrough, once somebody has asked.
	postedConfig  *api.Config
	postedAccess  *api.Access
	postedLevel   uint32
}

// Committed returns the newest commit that has won. Every reply so far rests on it or an earlier one.
func (t *Term) Committed() eventlog.Position { return *t.committed.Load() }

// FirstSlot is the slot in which the term began.
func (t *Term) FirstSlot() eventlog.Slot { return t.firstSlot }

// BeganMs is when the term began.
func (t *Term) BeganMs() int64 { return t.beganMs }

// Config returns the committed configuration.
func (t *Term) Config() *api.Config { return t.config.Load() }

// Silence returns how many nodes were silent at the last tick.
func (t *Term) Silence() core.Silence { return *cmp.Or(t.silence.Load(), &core.Silence{}) }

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

// run drives the core until ctx ends, the leader resigns, another wins a slot, or a decision panics.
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
	t.core = start()
	t.awakeMs = t.candidate.Clock.NowMs()

	for {
		if last, resigned := t.core.Resigned(); !resigned {
			t.step(ctx, wake)
		} else if t.flight == nil {
			if t.durable >= last {
				return errResigned
			}
			t.launch(ctx)
		}
		var won <-chan error
		if t.flight != nil {
			won = t.flight.result
		}
		commands := t.commands
		if t.gathered != nil || t.core.Backlog() > maxBacklog && !t.stalled.Load() {
			commands = nil
		}
		select {
		case <-t.gathered:
			t.gathered = nil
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
		case request := <-t.wantBoard:
			t.answerWithBoard(request)
		case <-wake.C:
			t.setTime()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// setTime also notices a gap: the process was paused, the machine slept, or the clock leapt. It measures by
// the clock that expires nodes, because Go's monotonic one shows only the first.
func (t *Term) setTime() {
	timing, nowMs := t.candidate.options.Timing, t.candidate.Clock.NowMs()
	gapMs := nowMs - t.awakeMs
	t.awakeMs = nowMs
	t.core.SetTime(nowMs)
	if gapMs > 2*timing.Tick.Milliseconds() {
		t.core.NotePause()
	}
	if gapMs > timing.Stall.Milliseconds() {
		t.core.ForgiveSilence()
	}
}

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
	t.postLevel()
	t.post(t.core.TakeChangedWaits(), t.core.State().Config != t.postedConfig)
	if t.flight == nil && (t.core.Backlog() > 0 || len(t.unconfirmed) > 0) {
		t.launch(ctx)
	}
}

func (t *Term) handle(cmd *command) {
	refusal := t.Stalled()
	if t.candidate.quarantine.holds(cmd.request) {
		refusal = errQuarantined()
	} else if refusal == nil && t.resigned() {
		refusal = errStoppedLeading()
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
	t.postAccess()
	if t.resigned() && t.durable == t.core.Emitted() {
		t.candidate.term.Store(nil) // As in land: it resigned with no event.
	}
	if answered {
		t.answer(cmd, err)
	} else {
		t.listeners[cmd.subject] = cmd
	}
}

func (t *Term) resigned() bool {
	_, resigned := t.core.Resigned()
	return resigned
}

func (t *Term) recheck(subject Subject) {
	if cmd := t.listeners[subject]; cmd != nil {
		if answered, err := cmd.check(t.core); answered {
			delete(t.listeners, subject)
			t.answer(cmd, err)
		}
	}
}

// tick is the loop's one timer: it notices a stalled log, expires the silent, and shows standbys that the leader lives.
func (t *Term) tick(ctx context.Context) {
	timing := t.candidate.options.Timing
	t.setTime()
	if t.flight != nil && time.Since(t.flight.left) > timing.Tick {
		// The next tick would be too late to keep the promise of Timing.Stall.
		if time.Since(t.flight.left) > timing.Stall-timing.Tick {
			t.stall()
		}
		return
	}
	if t.resigned() {
		return
	}
	t.core.Sweep()
	t.postSilence()
	t.refreshBoard()
	if t.candidate.options.Log.Shared() && t.flight == nil && time.Since(t.lastWon) > timing.Tick/2 {
		t.launch(ctx)
	}
}
