package cluster

import (
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
)

// SnapshotReader puts a snapshot together from the events that follow its first slot.
type SnapshotReader struct {
	data []byte
}

// Add takes the next event. With the one that completes a snapshot it returns the state as it was
// before the snapshot's first slot; until then it returns nil.
func (r *SnapshotReader) Add(event *api.Event) (*api.State, error) {
	if chunk := event.GetSnapshotChunk(); chunk != nil {
		if chunk.GetOffset() == 0 {
			r.data = nil // A leader that died may have left part of another.
		}
		if chunk.GetOffset() != int64(len(r.data)) {
			return nil, fmt.Errorf("a snapshot's chunk at %d follows %d bytes", chunk.GetOffset(), len(r.data))
		}
		r.data = append(r.data, chunk.GetData()...)
	}
	written := event.GetSnapshotWritten()
	if written == nil {
		return nil, nil
	}
	data := r.data
	r.data = nil
	if written.GetSizeBytes() != int64(len(data)) {
		return nil, fmt.Errorf("the snapshot at slot %d has %d of its %d bytes", written.GetFirstSlot(), len(data), written.GetSizeBytes())
	}
	state := &api.State{}
	if err := proto.Unmarshal(data, state); err != nil {
		return nil, fmt.Errorf("the snapshot at slot %d: %w", written.GetFirstSlot(), err)
	}
	return state, nil
}
