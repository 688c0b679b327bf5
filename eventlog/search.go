package eventlog

import (
	"context"
	"fmt"
	"io"
)

const (
	// probeBytes is what one step of a bisection reads.
	probeBytes = 2 << 10
	// scanRecords is the distance at which reading on is cheaper than bisecting further.
	scanRecords = 8
)

// Head returns the position of the last commit, or the zero Position in an empty log.
//
// Like FindSlot, FindTime and Check, it reads few records, and so does not notice damage far from its answer.
func Head(ctx context.Context, store Store) (Position, error) {
	return search(ctx, store, ^Slot(0), func(Position) bool { return true })
}

// FindSlot returns the position of a slot, or [ErrAhead]. Slot 0 gives the zero Position.
func FindSlot(ctx context.Context, store Store, slot Slot) (Position, error) {
	found, err := searchSlot(ctx, store, slot)
	if err == nil && found.Slot != slot {
		return Position{}, fmt.Errorf("slot %d is %w: %s ends at slot %d", slot, ErrAhead, store, found.Slot)
	}
	return found, err
}

// FindTime returns the position of the last commit at or before a time, or the zero Position if there is none.
func FindTime(ctx context.Context, store Store, timeMs int64) (Position, error) {
	return search(ctx, store, ^Slot(0), func(p Position) bool { return p.TimeMs <= timeMs })
}

// Check returns nil if pos is in this log, and otherwise [ErrOtherCluster], [ErrAhead], [ErrDiverged]
// or the error that kept it from finding out.
func Check(ctx context.Context, store Store, pos Position) error {
	if pos.Slot == 0 {
		return nil
	}
	if records, err := store.Read(ctx, pos.Offset, 1); err == nil && len(records) > 0 {
		if found, ok := knownWinner(records[0]); ok && found == pos {
			return nil
		}
	} else if Retryable(err) {
		return err
	}
	found, err := searchSlot(ctx, store, pos.Slot)
	switch {
	case err != nil:
		return err
	case found.Slot != 0 && found.Cluster != pos.Cluster:
		return fmt.Errorf("%w: %s is of cluster %s, not of %s; check the data folder and the topic", ErrOtherCluster, store, found.Cluster, pos.Cluster)
	case found.Slot < pos.Slot:
		return fmt.Errorf("slot %d is %w: %s ends at slot %d; it may have been replaced by an older copy", pos.Slot, ErrAhead, store, found.Slot)
	case found.Hash != pos.Hash:
		return fmt.Errorf("%w: slot %d of %s is %s, not %s; it may have been restored and written to since", ErrDiverged, pos.Slot, store, found.Hash, pos.Hash)
	case found != pos:
		return fmt.Errorf("%w: slot %d of %s is at offset %d, not %d; the position is from another copy of the log", ErrDiverged, pos.Slot, store, found.Offset, pos.Offset)
	}
	return nil
}

func searchSlot(ctx context.Context, store Store, slot Slot) (Position, error) {
	if slot == 0 {
		return Position{}, nil
	}
	return search(ctx, store, slot, func(p Position) bool { return p.Slot <= slot })
}

// search returns the last commit that is early enough, reading no further than the slot last.
//
// Slots alone cannot guide a bisection, and nor can parent hashes: late repeats of slots 5 and 6, lying after
// slot 900, look just like the real pair. So it bisects only on records that are known to have won, and from the
// best of those lets a Reader apply the rule.
func search(ctx context.Context, store Store, last Slot, early func(Position) bool) (Position, error) {
	end, err := store.End(ctx)
	if err != nil {
		return Position{}, err
	}
	var best Position
	// No known winner at or after limit is early enough. The first probe is at the end, where most answers are.
	for limit, probe := end, end-1; limit-best.following() > scanRecords; probe = best.following() + (limit-best.following())/2 {
		found, ok, err := firstKnownWinner(ctx, store, probe, limit)
		if err != nil {
			return Position{}, err
		}
		if ok && early(found) {
			best = found
		} else {
			limit = probe
		}
	}
	for r := NewReader(store, best); best.Slot < last && r.next < end; {
		c, err := r.Next(ctx)
		if err == io.EOF { //nolint:errorlint // Wrapped, it is a broken connection and not the end of the log.
			break
		} else if err != nil {
			return Position{}, err
		} else if !early(c.Position) {
			break
		}
		best = c.Position
	}
	return best, nil
}

// firstKnownWinner looks from one offset up to another. It leaves damage for the Reader to report, if it matters.
func firstKnownWinner(ctx context.Context, store Store, from, limit Offset) (Position, bool, error) {
	for size := probeBytes; from < limit; size = minBatchBytes {
		records, err := store.Read(ctx, from, size)
		if err != nil && !is[*DamagedError](err) {
			return Position{}, false, err
		}
		if len(records) == 0 {
			break
		}
		for _, record := range records {
			if found, ok := knownWinner(record); ok && record.Offset < limit {
				return found, true, nil
			}
			from = record.Offset + 1
		}
	}
	return Position{}, false, nil
}

func knownWinner(record Record) (Position, bool) {
	if !record.AsExpected {
		return Position{}, false
	}
	c, form := decode(record)
	return c.Position, form == whole
}
