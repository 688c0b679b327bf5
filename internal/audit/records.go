package audit

import (
	"bytes"
	"context"
	"slices"

	"github.com/clew/clew/eventlog"
)

// magic begins every commit, in every version of the format.
var magic = []byte("\x89CLW")

// disguiseWatch looks among other producers' records for commits whose magic number was changed. The hash
// does not cover that number, and at the end of a topic no later commit shows the gap.
type disguiseWatch struct {
	eventlog.Store
	newest eventlog.Position
}

func (w *disguiseWatch) Read(ctx context.Context, from eventlog.Offset, maxBytes int) ([]eventlog.Record, error) {
	records, err := w.Store.Read(ctx, from, maxBytes)
	for _, record := range records {
		if len(record.Value) > len(magic) && !bytes.HasPrefix(record.Value, magic) {
			record.Value = slices.Concat(magic, record.Value[len(magic):])
			if commit, sound := decode(ctx, w.Store, record); sound && commit.Slot > w.newest.Slot {
				w.newest = commit.Position
			}
		}
	}
	return records, err
}

// decode returns the commit in a record, if the record matches its hash. The commit may not have won.
func decode(ctx context.Context, store eventlog.Store, record eventlog.Record) (eventlog.Commit, bool) {
	commit, err := eventlog.ReadAt(ctx, oneRecord{store, record}, record.Offset)
	return commit, err == nil
}

// oneRecord answers every read with a record that is already at hand.
type oneRecord struct {
	eventlog.Store
	record eventlog.Record
}

func (o oneRecord) Read(context.Context, eventlog.Offset, int) ([]eventlog.Record, error) {
	return []eventlog.Record{o.record}, nil
}
