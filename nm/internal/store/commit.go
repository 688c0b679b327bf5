package store

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/clew/clew/nm/internal/uptime"
)

const (
	// unhurriedDelay lets the start of a short container share the commit of its end.
	unhurriedDelay = 10 * time.Millisecond
	// retryDelay paces commits while the disk refuses them.
	retryDelay = time.Second
	// expiriesPerCommit keeps the first commit after a long pause short.
	expiriesPerCommit = 512
)

// Change is written atomically. Its record and its transition are each optional.
type Change struct {
	ID     string // Of a container, or of an application.
	Record []byte
	// Open marks the record as that of an application which has not closed.
	Open bool
	// KeepUntil marks the record as ended. It is dropped after that time.
	KeepUntil time.Time

	Transition []byte
	At         uptime.Instant

	// Unhurried lets the change wait a moment for company, or for Flush.
	Unhurried bool

	entry Entry // The transition, numbered.
}

// Commit is a group of changes that become durable together.
type Commit struct {
	changes []Change
	done    chan struct{}
	err     error
}

func newCommit() *Commit { return &Commit{done: make(chan struct{})} }

// Wait returns nil once the commit is durable. A failing commit is tried again
// until the store is closed.
func (c *Commit) Wait(ctx context.Context) error {
	select {
	case <-c.done:
		return c.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Write queues a change and returns the commit that will hold it.
func (s *Store) Write(change Change) *Commit {
	s.mu.Lock()
	defer s.mu.Unlock()
	if change.Transition != nil {
		change.entry = s.outbox.Number(change.At, change.Transition)
	}
	commit := s.next
	commit.changes = append(commit.changes, change)
	if !change.Unhurried {
		notify(s.wake)
	} else if len(commit.changes) == 1 {
		time.AfterFunc(unhurriedDelay, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			if s.next == commit {
				notify(s.wake)
			}
		})
	}
	return commit
}

// Flush begins to commit the changes that are unhurried.
func (s *Store) Flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.next.changes) > 0 {
		notify(s.wake)
	}
}

func notify(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (s *Store) commitLoop() {
	defer close(s.done)
	var failure error
	for closing := false; !closing; {
		select {
		case <-s.wake:
		case <-s.quit:
			closing = true
		}
		s.mu.Lock()
		commit := s.next
		s.next = newCommit()
		select {
		case <-s.wake: // It was for a change that this commit holds.
		default:
		}
		s.mu.Unlock()
		if failure == nil { // Nothing may be written after a gap.
			failure = s.persist(commit.changes)
		}
		commit.err = failure
		close(commit.done)
	}
}

// persist fails only when the store is closing.
func (s *Store) persist(changes []Change) error {
	for failed := false; ; failed = true {
		s.mu.Lock()
		acknowledged := s.outbox.Acknowledged()
		s.mu.Unlock()
		var entries []Entry
		err := s.db.Update(func(tx *bolt.Tx) (err error) {
			if entries, err = apply(tx, changes); err != nil {
				return err
			}
			return prune(tx, acknowledged)
		})
		s.mu.Lock()
		if s.err = err; err == nil {
			s.outbox.Stored(entries...)
		}
		s.mu.Unlock()
		if err == nil {
			notify(s.unsent)
			return nil
		}
		if !failed {
			s.logger.Error("cannot write the node's state; starting and reporting containers wait until it can", "file", s.db.Path(), "error", err)
		}
		select {
		case <-time.After(retryDelay):
		case <-s.quit:
			return err
		}
	}
}

func apply(tx *bolt.Tx, changes []Change) (entries []Entry, err error) {
	outbox := tx.Bucket(outboxBucket)
	for _, change := range changes {
		if err := putRecord(tx, change); err != nil {
			return nil, err
		}
		if change.Transition == nil {
			continue
		}
		entry := change.entry
		entries = append(entries, entry)
		if err := putJSON(outbox, binary.BigEndian.AppendUint64(nil, entry.Sequence), entry); err != nil {
			return nil, err
		}
		if err := outbox.SetSequence(entry.Sequence); err != nil {
			return nil, err
		}
	}
	return entries, nil
}

func putRecord(tx *bolt.Tx, change Change) error {
	id := []byte(change.ID)
	if len(id) == 0 {
		return nil
	} else if change.Open {
		return tx.Bucket(openBucket).Put(id, change.Record)
	} else if change.KeepUntil.IsZero() {
		return tx.Bucket(liveBucket).Put(id, change.Record)
	}
	if err := errors.Join(tx.Bucket(liveBucket).Delete(id), tx.Bucket(openBucket).Delete(id)); err != nil {
		return err
	}
	expiry := binary.BigEndian.AppendUint64(nil, uint64(change.KeepUntil.UnixMilli()))
	if err := tx.Bucket(expiryBucket).Put(append(expiry, id...), nil); err != nil {
		return err
	}
	return tx.Bucket(endedBucket).Put(id, change.Record)
}

// prune rides on commits, so an idle node needs no timer for it.
func prune(tx *bolt.Tx, acknowledged uint64) error {
	outbox, expiry := tx.Bucket(outboxBucket), tx.Bucket(expiryBucket)
	for _, key := range keysThrough(outbox, acknowledged, -1) {
		if err := outbox.Delete(key); err != nil {
			return err
		}
	}
	for _, key := range keysThrough(expiry, uint64(time.Now().UnixMilli()), expiriesPerCommit) {
		if err := expiry.Delete(key); err != nil {
			return err
		}
		if err := tx.Bucket(endedBucket).Delete(key[8:]); err != nil {
			return err
		}
	}
	return nil
}

// keysThrough returns up to limit keys whose leading number is at most last.
func keysThrough(bucket *bolt.Bucket, last uint64, limit int) (keys [][]byte) {
	cursor := bucket.Cursor()
	for key, _ := cursor.First(); key != nil && len(keys) != limit && binary.BigEndian.Uint64(key) <= last; key, _ = cursor.Next() {
		keys = append(keys, slices.Clone(key))
	}
	return keys
}
