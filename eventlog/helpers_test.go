package eventlog

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/internal/testpeer"
)

func TestMain(m *testing.M) { testpeer.Main(m) }

var quiet = slog.New(slog.DiscardHandler)

func closeAtEnd(t testing.TB, store Store, err error) Store {
	t.Helper()
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	return store
}

func embeddedIn(t testing.TB, dir string) Store {
	t.Helper()
	store, err := OpenEmbedded(dir)
	return closeAtEnd(t, store, err)
}

func newEmbedded(t testing.TB) Store { return embeddedIn(t, t.TempDir()) }

func newTopicOptions(brokers ...*testpeer.Broker) KafkaOptions {
	options := KafkaOptions{Topic: "test-" + rand.Text(), Logger: quiet}
	for _, b := range brokers {
		options.Brokers = append(options.Brokers, b.Addr)
	}
	return options
}

func kafkaWith(t testing.TB, options KafkaOptions) Store {
	t.Helper()
	store, err := OpenKafka(t.Context(), options)
	return closeAtEnd(t, store, err)
}

func newKafka(t testing.TB) Store { return kafkaWith(t, newTopicOptions(testpeer.SharedKafka(t))) }

// write commits that many payloads, each ten milliseconds after the last.
func write(t testing.TB, w *Writer, count int) []Commit {
	t.Helper()
	commits := make([]Commit, count)
	for i := range commits {
		slot := w.Position().Slot + 1
		var err error
		commits[i], err = w.Append(t.Context(), 10*int64(slot), fmt.Appendf(nil, "payload %d", slot))
		require.NoError(t, err)
	}
	return commits
}

// readAll returns the commits up to the end, or up to the error.
func readAll(r *Reader) ([]Commit, error) {
	var commits []Commit
	for {
		c, err := r.Next(context.Background())
		if err == io.EOF { //nolint:errorlint // Next promises the very value.
			return commits, nil
		} else if err != nil {
			return commits, err
		}
		commits = append(commits, c)
	}
}

func history(t testing.TB, store Store) []Commit {
	t.Helper()
	commits, err := readAll(NewReader(store, Position{}))
	require.NoError(t, err)
	return commits
}

func recordOf(c Commit) []byte {
	_, record := seal(c)
	return record
}

// child is a commit that could follow parent.
func child(parent Position, payload string) Commit {
	c, _ := seal(Commit{
		Position: Position{Cluster: parent.Cluster, Slot: parent.Slot + 1, TimeMs: parent.TimeMs},
		Parent:   parent.Hash, Payload: []byte(payload),
	})
	return c
}

func withVersion(record []byte, version uint16) []byte {
	binary.BigEndian.PutUint16(record[versionAt:], version)
	hash := sha256.Sum256(record[versionAt:])
	copy(record[hashAt:], hash[:])
	return record
}

// late appends records that land where nobody expected them, as a delayed request does.
func late(t testing.TB, store Store, values ...[]byte) {
	t.Helper()
	_, err := store.Append(t.Context(), -1_000_000, values...)
	require.NoError(t, err)
}

func requireDamage(t testing.TB, err error, slot Slot, offset Offset) {
	t.Helper()
	var damage *DamagedError
	require.ErrorAs(t, err, &damage)
	require.Equal(t, slot, damage.Slot, err)
	require.Equal(t, offset, damage.Offset, err)
	require.False(t, Retryable(err))
}

// memory is a Store for tests that need thousands of logs, or to count reads. It cannot Wait.
type memory struct {
	Store
	shared      bool
	mu          sync.Mutex
	records     []Record
	recordsRead int
}

func (m *memory) Shared() bool   { return m.shared }
func (m *memory) String() string { return "memory" }

func (m *memory) End(context.Context) (Offset, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return Offset(len(m.records)), nil
}

func (m *memory) Append(_ context.Context, expect Offset, values ...[]byte) (Offset, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	first := Offset(len(m.records))
	for i, value := range values {
		m.records = append(m.records, Record{Offset: first + Offset(i), Value: slices.Clone(value), AsExpected: first == expect})
	}
	return first, nil
}

func (m *memory) Read(_ context.Context, from Offset, maxBytes int) ([]Record, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if int(from) > len(m.records) {
		return nil, ErrAhead
	}
	var records []Record
	for _, record := range m.records[from:] {
		records = append(records, record)
		if maxBytes -= len(record.Value); maxBytes <= 0 {
			break
		}
	}
	m.recordsRead += len(records)
	return records, nil
}

// hooked lets a test decide what becomes of each append.
type hooked struct {
	Store
	onAppend func(send func() (Offset, error)) (Offset, error)
}

func (h *hooked) Append(ctx context.Context, expect Offset, values ...[]byte) (Offset, error) {
	return h.onAppend(func() (Offset, error) { return h.Store.Append(context.WithoutCancel(ctx), expect, values...) })
}
