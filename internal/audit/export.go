package audit

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/internal/cluster"
)

// Entry is one event with its place in the chain. Through encoding/json, which drops protojson's
// spacing, the same event always gives the same bytes.
type Entry struct {
	Slot       eventlog.Slot     `json:"slot"`
	Index      int               `json:"index"`
	Hash       string            `json:"hash"`
	CommitTime string            `json:"commitTime"`
	Time       string            `json:"time"`
	Kind       cluster.EventKind `json:"kind"`
	Event      json.RawMessage   `json:"event"`
}

// Export gives each event that was committed at or after sinceMs and before untilMs; 0 leaves an end open.
// It goes by the commit's time, which never goes back: so adjoining periods hold every event once,
// however late a node reported it.
func Export(ctx context.Context, store eventlog.Store, sinceMs, untilMs int64, emit func(Entry) error) error {
	var after eventlog.Position
	if sinceMs != 0 {
		var err error
		if after, err = eventlog.FindTime(ctx, store, sinceMs-1); err != nil {
			return err
		}
	}
	for reader := eventlog.NewReader(store, after); ; {
		commit, err := reader.Next(ctx)
		if err == io.EOF || err == nil && untilMs != 0 && commit.TimeMs >= untilMs { //nolint:errorlint // Wrapped, it is a broken connection.
			return nil
		} else if err != nil {
			return err
		}
		if err := exportCommit(commit, emit); err != nil {
			return fmt.Errorf("slot %d: %w", commit.Slot, err)
		}
	}
}

func exportCommit(commit eventlog.Commit, emit func(Entry) error) error {
	var batch api.EventBatch
	err := proto.Unmarshal(commit.Payload, &batch)
	if err != nil {
		return err
	}
	entry := Entry{Slot: commit.Slot, Hash: commit.Hash.String(), CommitTime: UTC(commit.TimeMs)}
	for index, event := range batch.GetEvents() {
		if event.GetBody() == nil {
			return cluster.ErrUnknownEvent
		}
		// An export travels further than the log: it needs no ciphertext, and a snapshot only repeats the events.
		if launch := event.GetApplicationSubmitted().GetLaunch(); launch != nil {
			launch.Secrets = nil
		}
		if sealed := event.GetMasterStateSaved().GetSaved().GetSealed(); sealed != nil {
			sealed.Secrets = nil
		}
		if chunk := event.GetSnapshotChunk(); chunk != nil {
			chunk.Data = nil
		}
		entry.Index, entry.Time, entry.Kind = index, UTC(event.GetTimeMs()), cluster.KindOf(event)
		if entry.Event, err = protojson.Marshal(event); err != nil {
			return err
		}
		if err := emit(entry); err != nil {
			return err
		}
	}
	return nil
}

// UTC writes a time in RFC 3339, the same on every machine.
func UTC(ms int64) string { return time.UnixMilli(ms).UTC().Format("2006-01-02T15:04:05.000Z") }
