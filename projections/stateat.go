package projections

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/internal/cluster"
)

// clockSlack is how far a caller's clock may run ahead of this one before its "now" is the future.
const clockSlack = time.Minute

// StateAt returns the state after a slot, after the last commit at or before a time, or at the end
// of the log. It needs no Projections: it starts from the nearest snapshot in the log.
func StateAt(ctx context.Context, log eventlog.Store, request *api.GetStateRequest) (*cluster.State, eventlog.Position, error) {
	at, err := locate(ctx, log, request)
	if err != nil {
		return nil, eventlog.Position{}, logError(ctx, err)
	}
	state, err := restore(ctx, log, at)
	if err != nil {
		return nil, eventlog.Position{}, logError(ctx, err)
	}
	return state, at, nil
}

func locate(ctx context.Context, log eventlog.Store, request *api.GetStateRequest) (eventlog.Position, error) {
	head, err := eventlog.Head(ctx, log)
	switch {
	case request.GetAt() == nil || err != nil && eventlog.Retryable(err):
		return head, err
	case err == nil && head.Slot == 0:
		return head, invalid("%s is empty, so it has no earlier state", log)
	}
	// Damage at the end of the log does not hide what came before it.
	headKnown := err == nil
	if at, ok := request.GetAt().(*api.GetStateRequest_Slot); ok {
		if at.Slot == 0 || headKnown && eventlog.Slot(at.Slot) > head.Slot {
			return head, invalid("the log has no slot %d; give one from 1 to %d", at.Slot, head.Slot)
		}
		return eventlog.FindSlot(ctx, log, eventlog.Slot(at.Slot))
	}
	timeMs := request.GetTimeMs()
	if timeMs > max(head.TimeMs, time.Now().Add(clockSlack).UnixMilli()) {
		return head, invalid("%s is in the future; give an earlier time, or none for the present", timeText(timeMs))
	}
	found, err := eventlog.FindTime(ctx, log, timeMs)
	if err != nil || found.Slot > 0 {
		return found, err
	}
	if found, err = eventlog.FindSlot(ctx, log, 1); err != nil {
		return found, err
	}
	return found, invalid("%s is before the log began; give a time from %s on", timeText(timeMs), timeText(found.TimeMs))
}

// restore returns the state at a position.
func restore(ctx context.Context, log eventlog.Store, at eventlog.Position) (*cluster.State, error) {
	state, from := cluster.New(), eventlog.Position{}
	if at.Snapshot > 0 {
		var err error
		if from, err = eventlog.FindSlot(ctx, log, at.Snapshot-1); err != nil {
			return nil, err
		}
		if state, err = readSnapshot(ctx, eventlog.NewReader(log, from), at); err != nil {
			return nil, err
		}
	}
	return state, replay(ctx, log, state, from, at.Slot)
}

// readSnapshot reads the snapshot that a position names, which begins with the reader's next commit.
func readSnapshot(ctx context.Context, reader *eventlog.Reader, at eventlog.Position) (*cluster.State, error) {
	var snapshot cluster.SnapshotReader
	for reader.Position().Slot < at.Slot {
		c, err := nextCommit(ctx, reader)
		if err != nil {
			return nil, err
		}
		for _, event := range c.events {
			whole, err := snapshot.Add(event)
			if err != nil {
				return nil, inconsistent(fmt.Errorf("slot %d: %w", c.Slot, err))
			}
			if whole == nil {
				continue
			}
			if first := event.GetSnapshotWritten().GetFirstSlot(); first != uint64(at.Snapshot) {
				return nil, inconsistent(fmt.Errorf("slot %d names a snapshot at slot %d, but the next is at slot %d", at.Slot, at.Snapshot, first))
			}
			state, err := cluster.Restore(whole)
			if err != nil {
				return nil, inconsistent(fmt.Errorf("the snapshot at slot %d: %w", at.Snapshot, err))
			}
			return state, nil
		}
	}
	return nil, inconsistent(fmt.Errorf("slot %d names a snapshot at slot %d that is not whole", at.Slot, at.Snapshot))
}

func nextCommit(ctx context.Context, reader *eventlog.Reader) (*commit, error) {
	raw, err := reader.Next(ctx)
	if err != nil {
		return nil, err
	}
	return decodeCommit(raw)
}

// replay brings a state from one position up to a slot that the log is known to hold.
func replay(ctx context.Context, log eventlog.Store, state *cluster.State, from eventlog.Position, last eventlog.Slot) error {
	once := func(_ context.Context, call func() error) error { return call() }
	ahead := readAhead(ctx, eventlog.NewReader(log, from), last, once)
	defer ahead.stop()
	for commits := range ahead.commits {
		for _, c := range commits {
			if err := c.applyTo(state, nil); err != nil {
				return inconsistent(err)
			}
		}
	}
	return ahead.err
}

func inconsistent(cause error) error {
	return kinded{api.Errorf(api.ErrorKind_ERROR_KIND_INTERNAL, "the log cannot be replayed: %v", cause), cause}
}

// logError gives a failure of the log the kind that tells a client whether to try again.
func logError(ctx context.Context, err error) error {
	switch {
	case err == nil || ctx.Err() != nil || api.KindOf(err) != api.ErrorKind_ERROR_KIND_UNSPECIFIED:
		return err
	case eventlog.Retryable(err) || errors.Is(err, eventlog.ErrClosed):
		return kinded{api.Errorf(api.ErrorKind_ERROR_KIND_UNAVAILABLE, "%v", err), err}
	}
	return kinded{api.Errorf(api.ErrorKind_ERROR_KIND_INTERNAL, "%v", err), err}
}

// kinded is an api.Error whose cause can still be told by its type.
type kinded struct {
	outer *api.Error
	cause error
}

func (k kinded) Error() string   { return k.outer.Error() }
func (k kinded) Unwrap() []error { return []error{k.outer, k.cause} }

func timeText(ms int64) string {
	return time.UnixMilli(ms).UTC().Format("2006-01-02T15:04:05.000Z07:00")
}
