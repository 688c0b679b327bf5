package eventlog

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"
)

const (
	// copyBatchBytes of commits share one append, and so one flush. A larger commit goes alone.
	copyBatchBytes = 512 << 10
	// copyPatience outlasts the election of a new Kafka leader. A target that fails for longer ends the copy.
	copyPatience = 30 * time.Second
)

// CopyOptions adjusts [Copy]. The zero value copies everything, silently.
type CopyOptions struct {
	Through  Slot           // The last slot to copy, or 0 for all.
	Progress func(Position) // Called with the target's head each time that it moves.
}

// Copy appends the winning commits of one log, byte for byte, to another that is empty or holds a prefix of
// them: so it can resume, and bring a backup up to date. The source may be in use; the target must not be.
//
// It returns the target's head, even with an error. After a [*DamagedError] of the source, the target holds
// every commit before the damage. Hashes are the same in both logs, but offsets need not be.
func Copy(ctx context.Context, from, to Store, options CopyOptions) (Position, error) {
	head, err := Head(ctx, to)
	if err != nil {
		return Position{}, err
	}
	start, err := commonPosition(ctx, from, to, head)
	if err != nil {
		return head, err
	}
	r, w := NewReader(from, start), NewWriter(to, head)
	var batch proposal
	size := 0
	flush := func() error {
		if len(batch.records) == 0 {
			return nil
		}
		ctx, cancel := context.WithTimeout(ctx, copyPatience)
		defer cancel()
		c, err := w.settle(ctx, &batch)
		if err != nil {
			return err
		}
		head, batch, size = c.Position, proposal{}, 0
		if options.Progress != nil {
			options.Progress(head)
		}
		return nil
	}
	var readErr error
	for options.Through == 0 || r.head.Slot < options.Through {
		c, record, err := r.nextRecord(ctx)
		if err != nil {
			if err != io.EOF { //nolint:errorlint // Wrapped, it is a broken connection and not the end of the log.
				readErr = err
			} else if options.Through != 0 {
				readErr = fmt.Errorf("slot %d is %w: %s ends at slot %d", options.Through, ErrAhead, from, r.head.Slot)
			}
			break
		}
		if size+len(record) > copyBatchBytes {
			if err := flush(); err != nil {
				return head, err
			}
		}
		batch.records, batch.last, size = append(batch.records, record), c, size+len(record)
	}
	if err := flush(); err != nil {
		return head, err
	}
	return head, readErr
}

// commonPosition finds the target's head in the source.
func commonPosition(ctx context.Context, from, to Store, head Position) (Position, error) {
	found, err := searchSlot(ctx, from, head.Slot)
	if err != nil || found.Hash == head.Hash {
		return found, err
	}
	head.Offset = found.Offset
	if err = Check(ctx, from, head); err == nil {
		err = errors.New("the source changed while it was read")
	}
	return Position{}, fmt.Errorf("%s is neither empty nor an earlier copy of the source, so choose another target: %w", to, err)
}
