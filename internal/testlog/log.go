// Package testlog writes valid histories to an event log, for tests and benchmarks: by hand, event by
// event, with a [Log], or from a seed with a [Generator]. Each event is applied before it is written,
// so no history is one that the state would refuse.
package testlog

import (
	"context"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/internal/cluster"
)

// Log gathers events, and writes them as commits. An event that does not apply is a mistake in the test, and panics.
type Log struct {
	State *cluster.State // After every event so far, committed or not.
	NowMs int64          // The time of the next event, and of the next commit.

	writer  *eventlog.Writer
	payload []byte
	events  int
}

// NewLog begins a history in an empty store: a cluster, its leader and its configuration. Nothing is committed yet.
func NewLog(store eventlog.Store, startMs int64, config *api.Config) *Log {
	return newLog(store, startMs, config, "test")
}

func newLog(store eventlog.Store, startMs int64, config *api.Config, keyID string) *Log {
	l := &Log{State: cluster.New(), NowMs: startMs, writer: eventlog.NewWriter(store, eventlog.Position{})}
	l.Emit(&api.ClusterCreated{TimestampMs: startMs, FeatureLevel: cluster.FeatureLevel, KeyId: keyID})
	l.ElectLeader()
	l.Emit(&api.ConfigChanged{Config: config})
	return l
}

// Position is that of the last commit.
func (l *Log) Position() eventlog.Position { return l.writer.Position() }

// Emit adds an event of the manager's, given its body, such as an *api.ApplicationMoved.
func (l *Log) Emit(body proto.Message) {
	l.EmitAs(&api.Actor{Kind: api.ActorKind_ACTOR_KIND_MANAGER}, api.Cause_CAUSE_HOUSEKEEPING, l.NowMs, body)
}

// EmitAs adds an event with a given actor, cause and time.
func (l *Log) EmitAs(actor *api.Actor, cause api.Cause, timeMs int64, body proto.Message) {
	event := NewEvent(timeMs, body)
	event.Actor, event.Cause = actor, cause
	// Encoded batches, laid end to end, are one batch.
	payload, err := proto.MarshalOptions{Deterministic: true}.MarshalAppend(l.payload, &api.EventBatch{Events: []*api.Event{event}})
	if err == nil {
		err = l.State.Apply(event)
	}
	if err != nil {
		panic(fmt.Errorf("the test's history is not valid: %w", err))
	}
	l.payload, l.events = payload, l.events+1
}

// NewEvent wraps a body in an event.
func NewEvent(timeMs int64, body proto.Message) *api.Event {
	event := &api.Event{TimeMs: timeMs}
	message := body.ProtoReflect()
	event.ProtoReflect().Set(bodyFields[message.Descriptor()], valueOf(message))
	return event
}

// Commit writes the events since the last commit. With none it writes a tick.
func (l *Log) Commit(ctx context.Context) (eventlog.Commit, error) {
	commit, err := l.writer.Append(ctx, l.NowMs, l.payload)
	if err == nil {
		l.payload, l.events = l.payload[:0], 0
		l.State.Advance(uint64(commit.Slot), commit.TimeMs)
	}
	return commit, err
}

// Snapshot returns the bodies of the events of a snapshot, which must begin the next commit. Call
// NameSnapshot once the last has been emitted.
func (l *Log) Snapshot(chunkBytes int) (bodies []proto.Message, first eventlog.Slot) {
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(l.State.Export())
	if err != nil || l.events > 0 {
		panic(fmt.Errorf("a snapshot cannot follow %d uncommitted events: %v", l.events, err)) //nolint:errorlint // It may be nil.
	}
	var offset int64
	for chunk := range slices.Chunk(data, chunkBytes) {
		bodies, offset = append(bodies, &api.SnapshotChunk{Offset: offset, Data: chunk}), offset+int64(len(chunk))
	}
	first = l.Position().Slot + 1
	return append(bodies, &api.SnapshotWritten{FirstSlot: uint64(first), SizeBytes: offset}), first
}

// NameSnapshot makes commits name a whole snapshot, from the next one on.
func (l *Log) NameSnapshot(first eventlog.Slot) { l.writer.NameSnapshot(first) }
