package audit

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/internal/testlog"
)

// history is a log's records, which a test may change.
type history [][]byte

// generate has snapshots of several chunks, with other events between them.
func generate(t testing.TB, seed uint64, applications int) history {
	store := testlog.NewMemory()
	_, err := testlog.Write(t.Context(), store, testlog.Options{Seed: seed, Applications: applications, Nodes: 2, SnapshotBytes: 2 << 10, ChunkBytes: 400})
	require.NoError(t, err)
	var h history
	for {
		records, err := store.Read(t.Context(), eventlog.Offset(len(h)), 1<<20)
		require.NoError(t, err)
		if len(records) == 0 {
			return h
		}
		for _, record := range records {
			h = append(h, record.Value)
		}
	}
}

type sharedOrNot struct {
	eventlog.Store
	shared bool
}

func (s sharedOrNot) Shared() bool { return s.shared }

func (h history) store(t testing.TB, shared bool) eventlog.Store {
	store := testlog.NewMemory()
	_, err := store.Append(t.Context(), 0, h...)
	require.NoError(t, err)
	return sharedOrNot{store, shared}
}

// Places in a record, from docs/log-format.md.
const (
	hashAt, versionAt, parentAt, timeAt, snapshotAt, payloadAt = 4, 36, 62, 110, 118, 126
)

func (h history) events(t testing.TB, slot eventlog.Slot) []*api.Event {
	var batch api.EventBatch
	require.NoError(t, proto.Unmarshal(h[slot-1][payloadAt:], &batch))
	return batch.GetEvents()
}

func (h history) timeMs(slot eventlog.Slot) int64 {
	return int64(binary.BigEndian.Uint64(h[slot-1][timeAt:]))
}
func (h history) hash(slot eventlog.Slot) eventlog.Hash { return eventlog.Hash(h[slot-1][hashAt:]) }

// rewrite replaces a commit, and computes a new chain from there, as someone who can write to the log could.
func (h history) rewrite(slot eventlog.Slot, change func(record []byte) []byte) history {
	h = slices.Clone(h)
	for i := int(slot) - 1; i < len(h); i++ {
		record := slices.Clone(h[i])
		if i == int(slot)-1 {
			record = change(record)
		} else {
			copy(record[parentAt:], h[i-1][hashAt:versionAt])
		}
		hash := sha256.Sum256(record[versionAt:])
		copy(record[hashAt:], hash[:])
		h[i] = record
	}
	return h
}

// forge changes the first event of a kind, and returns its slot. The change returns the events that take its place.
func (h history) forge(t *testing.T, is func(*api.Event) bool, change func(*api.Event) []*api.Event) (history, eventlog.Slot) {
	for slot := eventlog.Slot(1); int(slot) <= len(h); slot++ {
		events := h.events(t, slot)
		if at := slices.IndexFunc(events, is); at >= 0 {
			payload, err := proto.Marshal(&api.EventBatch{Events: slices.Replace(events, at, at+1, change(events[at])...)})
			require.NoError(t, err)
			return h.rewrite(slot, func(record []byte) []byte { return append(record[:payloadAt], payload...) }), slot
		}
	}
	require.Fail(t, "the history has no such event")
	return nil, 0
}

func faultOf(t *testing.T, h history) *Fault {
	t.Helper()
	report, err := Verify(t.Context(), h.store(t, false), Options{})
	var fault *Fault
	require.ErrorAs(t, err, &fault)
	require.Equal(t, fault.Slot-1, report.Head.Slot)
	return fault
}
