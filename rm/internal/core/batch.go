package core

import (
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/eventlog"
)

const (
	// chunkBytes leaves room in a commit for what surrounds a chunk.
	chunkBytes = eventlog.MaxPayloadBytes - 4096
	// snapshotRatio keeps snapshots to about a ninth of the log.
	snapshotRatio = 8
	// commitOverheadBytes stands for a commit's header, so that a log of ticks gets snapshots too.
	commitOverheadBytes = 200
	eventsField         = 1 // Of api.EventBatch.
)

var canonical = proto.MarshalOptions{Deterministic: true}

// Commit is the next thing to append.
type Commit struct {
	Payload []byte
	TimeMs  int64
	Events  int
	// Through is how many of this leader's events are durable once it wins. Compare it with Emitted.
	Through uint64
	// Snapshot is the first slot of a snapshot that this commit completes, or 0.
	Snapshot eventlog.Slot
}

// batch holds the events that wait for a commit, already encoded and split into payloads.
type batch struct {
	pending []Commit
	emitted uint64
	slot    uint64 // Of the last commit that was cut.
	// usualBytes is a moving average of the payloads, so that the next seldom has to grow.
	usualBytes int

	snapshotBytes, grownBytes, lastSnapshotBytes int64
}

func (b *batch) add(event *api.Event) {
	size := canonical.Size(event)
	framed := protowire.SizeTag(eventsField) + protowire.SizeBytes(size)
	if framed > eventlog.MaxPayloadBytes {
		panic(fmt.Errorf("an event of %d bytes fits no commit", size))
	}
	if len(b.pending) == 0 || len(b.pending[len(b.pending)-1].Payload)+framed > eventlog.MaxPayloadBytes {
		b.pending = append(b.pending, Commit{Payload: make([]byte, 0, b.usualBytes+b.usualBytes/2)})
	}
	commit := &b.pending[len(b.pending)-1]
	payload := protowire.AppendVarint(protowire.AppendTag(commit.Payload, eventsField, protowire.BytesType), uint64(size))
	payload, err := proto.MarshalOptions{Deterministic: true, UseCachedSize: true}.MarshalAppend(payload, event)
	if err != nil {
		panic(err)
	}
	b.emitted++
	commit.Payload, commit.Events, commit.Through = payload, commit.Events+1, b.emitted
	if written := event.GetSnapshotWritten(); written != nil {
		commit.Snapshot = eventlog.Slot(written.GetFirstSlot())
	}
}

// Emitted counts this leader's events. A reply may leave once as many are durable as there were when it was made.
func (c *Core) Emitted() uint64 { return c.batch.emitted }

// Backlog is how many commits it takes to write the events that wait.
func (c *Core) Backlog() int { return len(c.batch.pending) }

// Cut returns the next commit. With no backlog it is a tick, which has no events.
func (c *Core) Cut() Commit {
	b := &c.batch
	commit := Commit{Through: b.emitted}
	if len(b.pending) > 0 {
		commit, b.pending[0] = b.pending[0], Commit{}
		b.pending = b.pending[1:]
	}
	commit.TimeMs = c.now
	b.slot++
	b.usualBytes += (len(commit.Payload) - b.usualBytes) / 8
	b.grownBytes += int64(len(commit.Payload)) + commitOverheadBytes
	if len(b.pending) == 0 {
		c.state.Advance(b.slot, c.now)
		if b.snapshotBytes > 0 && b.grownBytes >= max(b.snapshotBytes, snapshotRatio*b.lastSnapshotBytes) {
			c.snapshot()
		}
	}
	return commit
}

// snapshot writes the state into the log. No event may be waiting: the state must be that of a whole commit.
func (c *Core) snapshot() {
	data := encode(c.state.Export())
	for offset := 0; offset < len(data); offset += chunkBytes {
		c.emit(managerActor, api.Cause_CAUSE_HOUSEKEEPING, &api.Event{Body: &api.Event_SnapshotChunk{SnapshotChunk: &api.SnapshotChunk{
			Offset: int64(offset), Data: data[offset:min(offset+chunkBytes, len(data))],
		}}})
	}
	size := int64(len(data))
	c.emit(managerActor, api.Cause_CAUSE_HOUSEKEEPING, &api.Event{Body: &api.Event_SnapshotWritten{SnapshotWritten: &api.SnapshotWritten{
		FirstSlot: c.batch.slot + 1, SizeBytes: size,
	}}})
	c.batch.lastSnapshotBytes, c.batch.grownBytes = size, -size
}

func encode(message proto.Message) []byte {
	data, err := canonical.Marshal(message)
	if err != nil {
		panic(err)
	}
	return data
}

// known copies a caller's message without the fields that this build does not know. In the log they
// would take on a meaning under a later one.
func known[M proto.Message](message M) (M, error) {
	data, err := proto.Marshal(message)
	copied := message.ProtoReflect().New().Interface().(M)
	if err == nil {
		err = proto.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(data, copied)
	}
	if err != nil {
		return copied, invalid("the request cannot be stored: %v", err)
	}
	return copied, nil
}
