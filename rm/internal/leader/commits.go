package leader

import (
	"context"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/rm/internal/core"
)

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
	// confirms are the replies that were made before it left, and wait for it to show that the term still ran.
	confirms []parked
}

// park holds something until every event so far is durable. A reply that only read them waits too.
func (t *Term) park(p parked) {
	if p.through = t.core.Emitted(); p.through <= t.durable {
		p.release()
	} else {
		t.parked = append(t.parked, p)
	}
}

// answer holds a command's reply. A leader that has been replaced and does not know it yet would refuse a
// master that it has not heard of, or acknowledge an exit and drop it. So a reply that no event of its own
// protects waits for a commit that leaves after it: only the true leader can win one.
func (t *Term) answer(cmd *command, err error) {
	reply := parked{reply: cmd.reply, err: err}
	harmless := err == nil && (cmd.check != nil || core.OnlyListens(cmd.request)) // Old news is still true.
	if harmless || api.Retryable(err) || t.core.Backlog() > 0 || t.resigned() || !t.candidate.options.Log.Shared() {
		t.park(reply)
	} else {
		t.unconfirmed = append(t.unconfirmed, reply)
	}
}

func (p parked) release() {
	if p.post != nil {
		p.post()
	} else if p.reply != nil {
		p.reply <- p.err
	}
}

func (t *Term) launch(ctx context.Context) {
	f := &flight{commit: t.core.Cut(), left: time.Now(), result: make(chan error, 1), confirms: t.unconfirmed}
	t.flight, t.unconfirmed = f, nil
	if gather := time.Duration(len(t.core.State().Nodes)) * gatherPerNode; gather >= shortestGather {
		t.gathered = time.After(min(gather, longestGather))
	}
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
	if last, resigned := t.core.Resigned(); resigned && t.durable >= last {
		t.candidate.term.Store(nil) // Whoever asked for that must not find this manager active.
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
	for _, p := range f.confirms {
		p.release()
	}
	if t.config.Load() != nil && t.candidate.term.Load() != t && !t.resigned() {
		t.core.ForgiveSilence() // Nobody could call while the claim was on its way.
		t.candidate.begin(t)
	}
	return nil
}

// stall gives up on the callers who wait for the log. Their events stay, and may yet be committed.
func (t *Term) stall() {
	if t.stalled.Swap(true) {
		return
	}
	err := t.Stalled()
	t.candidate.options.Logger.Error("refusing writes", "error", err)
	for _, waiting := range [][]parked{t.parked, t.flight.confirms, t.unconfirmed} {
		for i, p := range waiting {
			if p.reply != nil {
				p.reply <- err
				waiting[i].reply = nil
			}
		}
	}
}
