package eventlog

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"sync"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// The bucket maps each big-endian offset to a mark and the record. Its sequence counts the records.
var (
	recordsBucket = []byte("records.v1")
	largeKey      = []byte("record")
)

const (
	markAsExpected = '='
	markElsewhere  = '~'

	// largeBytes is the size past which a record gets a bucket of its own. bbolt rewrites the last leaf, of up to
	// five values however large, at every append; a nested bucket is written once.
	largeBytes = 16 << 10
)

var errMissing = errors.New("the record is missing from the file")

// embedded is a Store in one bbolt file.
type embedded struct {
	path string
	db   *bolt.DB
	file *os.File

	appending sync.Mutex
	writes    int   // Since the file was opened.
	broken    error // Set when bbolt panicked while writing, after which its locks cannot be trusted.

	mu sync.Mutex
	// end moves only after the flush. bbolt shows a transaction to readers a little before that.
	end     Offset
	closed  bool
	changed chan struct{} // Closed and replaced when end or closed changes.
}

func (s *embedded) String() string { return s.path }
func (s *embedded) Shared() bool   { return false }

func (s *embedded) End(ctx context.Context) (Offset, error) {
	end, _, err := s.state(ctx)
	return end, err
}

func (s *embedded) state(ctx context.Context) (Offset, <-chan struct{}, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return 0, nil, ErrClosed
	}
	return s.end, s.changed, ctx.Err()
}

func (s *embedded) publish(end Offset, closed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.changed)
	s.end, s.closed, s.changed = end, closed, make(chan struct{})
}

func (s *embedded) Wait(ctx context.Context, from Offset) error {
	for {
		end, changed, err := s.state(ctx)
		if err != nil || end != from {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

func (s *embedded) Append(ctx context.Context, expect Offset, values ...[]byte) (Offset, error) {
	s.appending.Lock()
	defer s.appending.Unlock()
	first, err := s.End(ctx)
	switch {
	case err != nil:
		return 0, err
	case s.db.IsReadOnly():
		return 0, fmt.Errorf("%w: %s", ErrReadOnly, s)
	case s.broken != nil:
		return 0, s.broken
	}
	mark, end := byte(markAsExpected), first+Offset(len(values))
	if first != expect {
		mark = markElsewhere
	}
	err = s.guard(first, func() error {
		return s.db.Update(func(tx *bolt.Tx) error {
			if s.writes%releaseEvery == releaseEvery-1 {
				s.releaseMapping(tx)
			}
			bucket := tx.Bucket(recordsBucket)
			bucket.FillPercent = 1 // Keys only grow, so a split page needs no room.
			for i, value := range values {
				if err := put(bucket, offsetKey(first+Offset(i)), append([]byte{mark}, value...)); err != nil {
					return err
				}
			}
			return bucket.SetSequence(uint64(end))
		})
	})
	if is[*DamagedError](err) {
		s.broken = err
		return 0, err
	} else if err != nil {
		return 0, fmt.Errorf("cannot append to %s: %w; check the disk and its free space", s, err)
	}
	s.writes++
	s.publish(end, false)
	return first, nil
}

func put(bucket *bolt.Bucket, key, value []byte) error {
	if len(value) <= largeBytes {
		return bucket.Put(key, value)
	}
	// It exists if an append failed in its last flush.
	own, err := bucket.CreateBucketIfNotExists(key)
	if err != nil {
		return err
	}
	return own.Put(largeKey, value)
}

func (s *embedded) Read(ctx context.Context, from Offset, maxBytes int) ([]Record, error) {
	end, err := s.End(ctx)
	if err != nil || from == end {
		return nil, err
	}
	if from < 0 || from > end {
		return nil, fmt.Errorf("offset %d is %w: %s has %d records", from, ErrAhead, s, end)
	}
	var records []Record
	err = s.db.View(func(tx *bolt.Tx) error {
		p, size := s.pagesOf(tx), 0
		root, _, err := p.records()
		if err != nil {
			return err
		}
		more, err := p.walk(root, offsetKey(from), 0, func(e element) (bool, error) {
			offset := from + Offset(len(records))
			if !bytes.Equal(e.key, offsetKey(offset)) {
				return false, errMissing
			}
			value, err := p.value(e)
			if err != nil {
				return false, err
			}
			if len(value) == 0 || (value[0] != markAsExpected && value[0] != markElsewhere) {
				return false, errors.New("the record has an unknown mark")
			}
			records, size = append(records, Record{Offset: offset, Value: value[1:], AsExpected: value[0] == markAsExpected}), size+len(value)
			return size < maxBytes && offset+1 < end, nil
		})
		if more && err == nil {
			return errMissing
		}
		return err
	})
	switch {
	case len(records) > 0: // The next call meets the damage, if there is any.
		return records, nil
	case errors.Is(err, bolterrors.ErrDatabaseNotOpen):
		return nil, ErrClosed
	}
	return nil, s.damaged(from, err.Error())
}

func (s *embedded) Close() error {
	s.appending.Lock()
	defer s.appending.Unlock()
	end, err := s.End(context.Background())
	if errors.Is(err, ErrClosed) {
		return nil
	}
	s.publish(end, true)
	if s.broken != nil {
		return s.abandon()
	}
	if s.writes > 0 {
		// When its newest meta page is damaged, bbolt silently falls back to the one before. After an empty
		// transaction that one holds every record too. It is only a precaution, so a full disk may prevent it.
		if err := s.guard(end, func() error { return s.db.Update(func(*bolt.Tx) error { return nil }) }); is[*DamagedError](err) {
			return errors.Join(err, s.abandon())
		}
	}
	return s.db.Close()
}

func offsetKey(offset Offset) []byte { return binary.BigEndian.AppendUint64(nil, uint64(offset)) }
