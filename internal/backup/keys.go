package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/internal/auth"
)

// readKeys returns all the keys of a file that has those with the ids, or nil if no file is named.
func readKeys(path string, ids ...string) (auth.Keys, error) {
	if path == "" {
		return nil, nil
	}
	keys, err := auth.ReadKeys(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("there is no %s", path)
	}
	for _, id := range ids {
		if err == nil && keys.Find(id) == nil {
			err = fmt.Errorf("%s holds %s", path, keys.Newest())
		}
		if err != nil {
			return nil, &KeyError{ID: id, Err: err}
		}
	}
	return keys, nil
}

// addKeys writes keys to a file, which keeps any others that it has. It reports whether those with the ids are there.
func addKeys(path string, keys auth.Keys, ids []string) (whole bool, _ error) {
	had, _ := auth.ReadKeys(path)
	if all := keys.With(had); len(all) > len(had) {
		if err := all.Write(path); err != nil {
			return false, err
		}
	}
	_, err := readKeys(path, ids...)
	return err == nil, nil
}

// rotations returns the ids of the keys that a log was rotated to, through a slot. It reads only what the note does not cover.
func rotations(ctx context.Context, log eventlog.Store, note *backupNote, through eventlog.Slot) ([]string, error) {
	if note == nil {
		note = &backupNote{}
	}
	ids := slices.Clone(note.RotatedKeyIDs)
	if note.Slot >= through {
		return ids, nil
	}
	from, err := eventlog.FindSlot(ctx, log, note.Slot)
	if err != nil {
		return nil, err
	}
	for reader := eventlog.NewReader(log, from); reader.Position().Slot < through; {
		commit, err := reader.Next(ctx)
		if err == io.EOF { //nolint:errorlint // Wrapped, it is a broken connection.
			return nil, fmt.Errorf("%s ends before slot %d, which it had; try again", log, through)
		} else if err != nil {
			return nil, err
		}
		var batch api.EventBatch
		_ = proto.Unmarshal(commit.Payload, &batch) // A backup copies what it cannot read; a restore verifies.
		for _, event := range batch.GetEvents() {
			if rotated := event.GetKeyRotated(); rotated != nil {
				ids = append(ids, rotated.GetKeyId())
			}
		}
	}
	return ids, nil
}
