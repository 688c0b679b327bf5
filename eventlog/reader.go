package eventlog

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
)

// A read asks for about batchRecords records, going by the size of the last ones. Bytes alone are a poor bound:
// kafka-go takes 64 KiB of memory for each append that a fetch returns, however small.
const (
	batchRecords  = 64
	minBatchBytes = 16 << 10
	maxBatchBytes = 128 << 10
)

// Reader applies the commit rule to a Store's records, and yields the winners in order.
type Reader struct {
	store      Store
	head       Position
	next       Offset   // Every record before it has been judged.
	batch      []Record // Read from next on, and not yet judged.
	batchBytes int
	foreign    atomic.Uint64
}

// NewReader reads the commits that follow a position. [Check] one that was kept elsewhere first.
func NewReader(store Store, after Position) *Reader {
	return &Reader{store: store, head: after, next: after.following(), batchBytes: minBatchBytes}
}

// Next returns the next commit, which the caller may keep, or [io.EOF] at the present end of the log.
// It can be called again after any error; it never moves past damage.
func (r *Reader) Next(ctx context.Context) (Commit, error) {
	c, _, err := r.nextRecord(ctx)
	return c, err
}

// Wait blocks until Next may have more to return.
func (r *Reader) Wait(ctx context.Context) error {
	if len(r.batch) > 0 {
		return nil
	}
	return r.store.Wait(ctx, r.next)
}

// Position is that of the last commit returned, or the one that the Reader began after.
func (r *Reader) Position() Position { return r.head }

// Foreign counts the records of other producers that were skipped. Any goroutine may call it.
func (r *Reader) Foreign() uint64 { return r.foreign.Load() }

func (r *Reader) nextRecord(ctx context.Context) (Commit, []byte, error) {
	for {
		if len(r.batch) == 0 {
			if err := r.fill(ctx); err != nil {
				return Commit{}, nil, err
			}
		}
		record := r.batch[0]
		c, won, err := r.judge(record)
		if err != nil {
			return Commit{}, nil, err
		}
		r.batch[0] = Record{} // An idle Reader holds no payload.
		r.batch, r.next = r.batch[1:], record.Offset+1
		if won {
			r.head = c.Position
			return c, record.Value, nil
		}
	}
}

func (r *Reader) fill(ctx context.Context) error {
	batch, err := r.store.Read(ctx, r.next, r.batchBytes)
	if damage, ok := errors.AsType[*DamagedError](err); ok {
		return r.damaged(r.next, "%s", damage.Reason)
	} else if err != nil {
		return err
	} else if len(batch) == 0 {
		return io.EOF
	}
	size := 0
	for _, record := range batch {
		size += len(record.Value)
	}
	r.batch, r.batchBytes = batch, minBatchBytes
	// Large records come one at a time whatever is asked, and what follows them may be a run of tiny ones.
	if mean := size / len(batch); mean < maxBatchBytes/2 {
		r.batchBytes = min(max(mean*batchRecords, minBatchBytes), maxBatchBytes)
	}
	return nil
}

// judge is the commit rule.
func (r *Reader) judge(record Record) (c Commit, won bool, err error) {
	c, form := decode(record)
	switch {
	case form == noMagic && r.store.Shared():
		r.foreign.Add(1)
	case form == noMagic:
		err = r.damaged(record.Offset, "the record lacks the magic number")
	case form == corrupt:
		err = r.damaged(record.Offset, "the record does not match its checksum")
	case c.Slot <= r.head.Slot: // A repeat, or the loser of a race.
	case form == newer:
		err = &NewerFormatError{Log: r.store.String(), Slot: c.Slot, Offset: c.Offset, Version: versionOf(record.Value)}
	case form == malformed:
		err = r.damaged(c.Offset, "the record has an impossible version or length")
	case c.Slot != r.head.Slot+1:
		err = r.damaged(c.Offset, "the commit is missing, and the next record is for slot %d", c.Slot)
	case c.Parent != r.head.Hash:
		err = r.damaged(c.Offset, "the commit's parent is %s, but slot %d is %s", c.Parent, r.head.Slot, r.head.Hash)
	case c.Slot > 1 && c.Cluster != r.head.Cluster:
		err = r.damaged(c.Offset, "the commit is of cluster %s, but its parent is of %s", c.Cluster, r.head.Cluster)
	case c.TimeMs < r.head.TimeMs:
		err = r.damaged(c.Offset, "the commit is %d ms older than its parent", r.head.TimeMs-c.TimeMs)
	default:
		won = true
	}
	return c, won, err
}

func (r *Reader) damaged(at Offset, format string, args ...any) error {
	return &DamagedError{Log: r.store.String(), Slot: r.head.Slot + 1, Offset: at, Reason: fmt.Sprintf(format, args...)}
}

// ReadAt returns the commit at an offset that a [Position] gave. It does not check that the commit won.
func ReadAt(ctx context.Context, store Store, offset Offset) (Commit, error) {
	records, err := store.Read(ctx, offset, 1)
	if err != nil {
		return Commit{}, err
	}
	if len(records) == 0 {
		return Commit{}, fmt.Errorf("offset %d is %w in %s", offset, ErrAhead, store)
	}
	c, form := decode(records[0])
	switch {
	case form == newer:
		return Commit{}, &NewerFormatError{Log: store.String(), Slot: c.Slot, Offset: c.Offset, Version: versionOf(records[0].Value)}
	case form != whole || c.Offset != offset:
		return Commit{}, &DamagedError{Log: store.String(), Offset: offset, Reason: "the record is not a sound commit"}
	}
	return c, nil
}
