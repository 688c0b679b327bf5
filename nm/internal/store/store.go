// Package store is a node manager's durable memory, in one bbolt file: who it
// is, which containers it has accepted, and the outbox of numbered transitions.
//
// Writes return at once and are committed in order, many to one sync. A
// transition is handed out for sending only after it is durable, so a number
// never means two things within an incarnation.
package store

import (
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/clew/clew/internal/outbox"
	"github.com/clew/clew/nm/internal/uptime"
)

const formatVersion = 1

var (
	metaBucket   = []byte("meta")   // identityKey only.
	outboxBucket = []byte("outbox") // Sequence to Entry.
	liveBucket   = []byte("live")   // Id to record.
	endedBucket  = []byte("ended")  // Id to record.
	expiryBucket = []byte("expiry") // Time and id, for each key of ended.
	openBucket   = []byte("open")   // Application's id to its record, until it closes.
	identityKey  = []byte("identity")
)

// ErrInUse means that another process has the file open.
var ErrInUse = errors.New("in use")

// Identity is what must stay the same when a node manager restarts.
type Identity struct {
	Version     int
	Incarnation string
	Host        string
	Port        int
	// From the last registration. Zero before the first.
	NodeKey            []byte
	Generation         uint64
	ClusterTimestampMs int64
	RegisteredMs       int64
}

// Entry is a transition in the outbox.
type Entry = outbox.Entry[uptime.Instant]

// Store is safe for concurrent use.
type Store struct {
	db     *bolt.DB
	logger *slog.Logger
	wake   chan struct{}
	quit   chan struct{}
	done   chan struct{}
	unsent chan struct{}

	mu       sync.Mutex
	identity Identity
	next     *Commit
	outbox   *outbox.Outbox[uptime.Instant]
	err      error // Of the last commit.
}

// Open opens or creates the store. A new one has a new incarnation.
func Open(path string, logger *slog.Logger) (s *Store, err error) {
	defer func() {
		if damage := recover(); damage != nil { // bbolt panics on a bad page.
			s, err = nil, fmt.Errorf("damaged: %v", damage)
		}
	}()
	// The wait lets the kernel finish with a node manager that was just killed.
	db, err := bolt.Open(path, 0o600, &bolt.Options{Timeout: 500 * time.Millisecond, FreelistType: bolt.FreelistMapType})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, ErrInUse
	} else if err != nil {
		return nil, err
	}
	s = &Store{
		db: db, logger: logger, next: newCommit(), outbox: &outbox.Outbox[uptime.Instant]{},
		wake: make(chan struct{}, 1), unsent: make(chan struct{}, 1),
		quit: make(chan struct{}), done: make(chan struct{}),
	}
	if err := db.Update(s.load); err != nil {
		_ = db.Close()
		return nil, err
	}
	go s.commitLoop()
	return s, nil
}

func (s *Store) load(tx *bolt.Tx) error {
	for _, name := range [][]byte{metaBucket, outboxBucket, liveBucket, endedBucket, expiryBucket, openBucket} {
		if _, err := tx.CreateBucketIfNotExists(name); err != nil {
			return err
		}
	}
	stored := tx.Bucket(metaBucket).Get(identityKey)
	if stored == nil {
		s.identity = Identity{Version: formatVersion, Incarnation: rand.Text()}
		return putJSON(tx.Bucket(metaBucket), identityKey, s.identity)
	}
	if err := json.Unmarshal(stored, &s.identity); err != nil {
		return err
	}
	if s.identity.Version > formatVersion {
		return fmt.Errorf("it has version %d and this build reads up to %d, so it needs a newer clew", s.identity.Version, formatVersion)
	}
	var entries []Entry
	err := tx.Bucket(outboxBucket).ForEach(func(key, value []byte) error {
		entries = append(entries, Entry{Sequence: binary.BigEndian.Uint64(key)})
		return json.Unmarshal(value, &entries[len(entries)-1])
	})
	s.outbox = outbox.Restore(tx.Bucket(outboxBucket).Sequence(), entries)
	return err
}

func putJSON[T Identity | Entry](bucket *bolt.Bucket, key []byte, value T) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return bucket.Put(key, encoded)
}

// Close commits what is pending. No write may follow it.
func (s *Store) Close() error {
	close(s.quit)
	<-s.done
	return errors.Join(s.Err(), s.db.Close())
}

// Err returns why the last commit failed, or nil if it did not.
func (s *Store) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// Identity returns the node's identity.
func (s *Store) Identity() Identity {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.identity
}

// SetIdentity replaces the identity, and returns once that is durable.
func (s *Store) SetIdentity(identity Identity) error {
	s.mu.Lock()
	s.identity = identity
	s.mu.Unlock()
	return s.db.Update(func(tx *bolt.Tx) error { return putJSON(tx.Bucket(metaBucket), identityKey, identity) })
}

// Live returns the committed record of each container that has not ended.
func (s *Store) Live() (map[string][]byte, error) { return s.all(liveBucket) }

// OpenApplications returns the committed record of each application that has one and has not closed.
func (s *Store) OpenApplications() (map[string][]byte, error) { return s.all(openBucket) }

func (s *Store) all(bucket []byte) (map[string][]byte, error) {
	records := map[string][]byte{}
	return records, s.db.View(func(tx *bolt.Tx) error {
		return tx.Bucket(bucket).ForEach(func(id, record []byte) error {
			records[string(id)] = slices.Clone(record)
			return nil
		})
	})
}

// Ended returns the committed record of what has ended, or nil.
func (s *Store) Ended(id string) (record []byte, err error) {
	err = s.db.View(func(tx *bolt.Tx) error {
		record = slices.Clone(tx.Bucket(endedBucket).Get([]byte(id)))
		return nil
	})
	return record, err
}

// Unsent returns the oldest durable transitions that are not acknowledged,
// within the limits, and whether more follow.
func (s *Store) Unsent(maxEntries, maxBytes int) (entries []Entry, more bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.outbox.Unsent(maxEntries, maxBytes)
}

// Grew receives when Unsent may have something new. It serves one reader.
func (s *Store) Grew() <-chan struct{} { return s.unsent }

// Acknowledge drops entries, which came from Unsent. The file learns of it with
// the next commit: a transition sent twice does no harm.
func (s *Store) Acknowledge(entries []Entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.outbox.Acknowledge(entries)
}
