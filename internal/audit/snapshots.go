package audit

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/internal/cluster"
)

// snapshots holds each snapshot against the replay. A manager starts from one without reading what came
// before, so a false one would change the cluster with no event to show for it.
type snapshots struct {
	reader cluster.SnapshotReader
	// want is the replayed state before the snapshot that is being written, which began in slot first.
	want      *api.State
	wantBytes int64
	first     eventlog.Slot

	named eventlog.Slot   // In the header of the last commit.
	whole []eventlog.Slot // Those that passed, and that no header has named yet.
	count uint64
}

// add takes every event, before it is applied.
func (s *snapshots) add(state *cluster.State, slot eventlog.Slot, index int, event *api.Event) error {
	chunk, written := event.GetSnapshotChunk(), event.GetSnapshotWritten()
	if chunk == nil && written == nil {
		return nil
	}
	if chunk != nil && chunk.GetOffset() == 0 {
		if index != 0 {
			return fmt.Errorf("a snapshot begins at event %d of its commit, and not at the first", index)
		}
		s.want, s.first = proto.CloneOf(state.Export()), slot
		s.wantBytes = int64(proto.Size(s.want))
	}
	if s.want == nil {
		return fmt.Errorf("%s belongs to no snapshot", cluster.KindOf(event))
	}
	if chunk.GetOffset() > 2*s.wantBytes { // Chunks without end must not fill the auditor's memory.
		return fmt.Errorf("the snapshot of slot %d has passed %d bytes, and the replayed state has %d", s.first, chunk.GetOffset(), s.wantBytes)
	}
	got, err := s.reader.Add(event)
	switch {
	case err != nil || got == nil:
		return err
	case written.GetFirstSlot() != uint64(s.first):
		return fmt.Errorf("the snapshot of slot %d says that it began in slot %d", s.first, written.GetFirstSlot())
	case !proto.Equal(got, s.want):
		return fmt.Errorf("the snapshot of slot %d differs from the replayed state, in its %s", s.first, firstDifference(got, s.want))
	}
	s.want, s.whole = nil, append(s.whole, s.first)
	s.count++
	return nil
}

// checkNamed takes the snapshot that a commit's header names, after the commit's events.
func (s *snapshots) checkNamed(slot eventlog.Slot) error {
	if slot == s.named {
		return nil
	}
	at := slices.Index(s.whole, slot)
	if at < 0 {
		return fmt.Errorf("the commit names a snapshot in slot %d, where no new and whole one begins", slot)
	}
	s.named, s.whole = slot, s.whole[at+1:]
	return nil
}

func firstDifference(a, b *api.State) string {
	fields := a.ProtoReflect().Descriptor().Fields()
	for i := range fields.Len() {
		if field := fields.Get(i); !a.ProtoReflect().Get(field).Equal(b.ProtoReflect().Get(field)) {
			return string(field.Name())
		}
	}
	return "unknown fields"
}
