package eventlog

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"
)

// The pause before another try doubles between these, so that a blip costs little and an outage little CPU.
const (
	minPause = 5 * time.Millisecond
	maxPause = 250 * time.Millisecond
)

// Writer proposes commits, one at a time. Once deposed it stays so: to lead again, make another.
type Writer struct {
	id       WriterID
	store    Store
	reader   *Reader // Its head is the last commit known to have won.
	checked  bool    // Whether the head that NewWriter was given has been found in the log.
	inDoubt  *proposal
	failed   error
	snapshot atomic.Uint64
	stall    atomic.Pointer[error]
}

// proposal is a run of commits that lands as one. Only Copy proposes more than one.
type proposal struct {
	records [][]byte
	last    Commit
}

// NewWriter writes after head, which should be the last commit in the log: otherwise its first Append is deposed.
func NewWriter(store Store, head Position) *Writer {
	w := &Writer{store: store, reader: NewReader(store, head)}
	_, _ = rand.Read(w.id[:]) // It never fails.
	return w
}

// ID is in every commit of this Writer.
func (w *Writer) ID() WriterID { return w.id }

// Position is that of the last commit that this Writer knows to have won.
func (w *Writer) Position() Position { return w.reader.head }

// NameSnapshot makes commits say, from the next one on, that the newest whole snapshot begins in the given slot.
// Call it just before or after appending the snapshot's last chunk. Any goroutine may call it.
func (w *Writer) NameSnapshot(begins Slot) { w.snapshot.Store(uint64(begins)) }

// LastError says why Append is stalled or has failed, and is nil once a commit wins. Any goroutine may call it.
func (w *Writer) LastError() error {
	if err := w.stall.Load(); err != nil {
		return *err
	}
	return nil
}

// Append proposes a commit for the next slot, and returns it once it has won. Its time is timeMs, or its parent's
// if that is later. Append rides out a failing store by sending the same bytes again, until the commit wins,
// another takes the slot ([ErrDeposed]), the store fails for good, or ctx ends.
//
// When ctx ends the commit is in doubt: it may yet win. Calling again with the same arguments settles it.
// Any other call would put two commits in flight, and is answered with ErrDeposed.
func (w *Writer) Append(ctx context.Context, timeMs int64, payload []byte) (Commit, error) {
	if w.failed != nil {
		return Commit{}, w.failed
	}
	if len(payload) > MaxPayloadBytes {
		return Commit{}, fmt.Errorf("%w: %d bytes, and the limit is %d", ErrTooLarge, len(payload), MaxPayloadBytes)
	}
	if err := ctx.Err(); err != nil {
		return Commit{}, err
	}
	timeMs = max(timeMs, w.reader.head.TimeMs)
	if w.inDoubt == nil {
		p, err := w.draft(timeMs, payload)
		if err != nil {
			return Commit{}, err
		}
		w.inDoubt = p
	} else if c := w.inDoubt.last; c.TimeMs != timeMs || !bytes.Equal(c.Payload, payload) {
		return Commit{}, w.fail(fmt.Errorf("%w: the commit for slot %d was abandoned, and may yet win", ErrDeposed, c.Slot))
	}
	c, err := w.settle(ctx, w.inDoubt)
	if err == nil {
		w.inDoubt = nil
	}
	return c, err
}

func (w *Writer) draft(timeMs int64, payload []byte) (*proposal, error) {
	head := w.reader.head
	c := Commit{
		Position: Position{Cluster: head.Cluster, Slot: head.Slot + 1, TimeMs: timeMs, Snapshot: max(head.Snapshot, Slot(w.snapshot.Load()))},
		Parent:   head.Hash, Writer: w.id, Payload: payload,
	}
	if c.Snapshot > c.Slot {
		return nil, w.fail(fmt.Errorf("%w: slot %d cannot name a snapshot that begins in slot %d", ErrAhead, c.Slot, c.Snapshot))
	}
	if c.Slot == 1 {
		_, _ = rand.Read(c.Cluster[:]) // It never fails.
	}
	c, record := seal(c)
	return &proposal{records: [][]byte{record}, last: c}, nil
}

// settle tries until the slot is decided.
func (w *Writer) settle(ctx context.Context, p *proposal) (Commit, error) {
	for pause := minPause; ; pause = min(2*pause, maxPause) {
		err := w.try(ctx, p)
		if err == nil {
			w.stall.Store(nil)
			return Commit{Position: w.reader.head, Parent: p.last.Parent, Writer: p.last.Writer, Payload: p.last.Payload}, nil
		}
		if !Retryable(err) {
			return Commit{}, w.fail(err)
		}
		if ctx.Err() == nil {
			w.stall.Store(&err)
		}
		if err := sleep(ctx, pause); err != nil {
			if cause := w.LastError(); cause != nil {
				err = fmt.Errorf("%w: %w", err, cause)
			}
			return Commit{}, fmt.Errorf("slot %d of %s is in doubt: %w", p.last.Slot, w.store, err)
		}
	}
}

// try sends p once, and returns nil if it has won, by this or an earlier try.
func (w *Writer) try(ctx context.Context, p *proposal) error {
	r := w.reader
	if !w.checked {
		// A commit whose parent is not in the log would be damage to every reader, for ever.
		if err := Check(ctx, w.store, r.head); err != nil {
			return err
		}
		w.checked = true
	}
	landed, sendErr := w.store.Append(ctx, r.next, p.records...)
	switch {
	case sendErr == nil && landed == r.next:
		r.next += Offset(len(p.records))
		r.head = p.last.Position
		r.head.Offset = r.next - 1
		return nil
	case sendErr == nil && landed < r.next:
		return fmt.Errorf("slot %d is %w: %s has shrunk from %d records to %d; restore it from a backup",
			r.head.Slot, ErrAhead, w.store, r.next, landed)
	case sendErr != nil && !Retryable(sendErr):
		return sendErr
	case sendErr != nil && ctx.Err() == nil:
		w.stall.Store(&sendErr) // Reading back can take seconds to fail too.
	}

	// Something else got in first, or the outcome is unknown. Only the log can say who won.
	for r.head.Slot < p.last.Slot {
		c, err := r.Next(ctx)
		switch {
		case err != nil && Retryable(err) && sendErr != nil:
			return sendErr
		case err == io.EOF: //nolint:errorlint // Wrapped, it is a broken connection and not the end of the log.
			return errors.New("the store took the commit, but does not show it yet")
		case err != nil:
			return err
		case c.Slot == p.last.Slot && c.Hash != p.last.Hash:
			return fmt.Errorf("%w: writer %s won slot %d of %s", ErrDeposed, c.Writer, c.Slot, w.store)
		}
	}
	return nil
}

func (w *Writer) fail(err error) error {
	w.failed = err
	w.stall.Store(&err)
	return err
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err()
}
