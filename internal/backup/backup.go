// Package backup copies a cluster: to a backup and back, from the embedded log to Kafka, and out of a
// damaged log. Commits are copied byte for byte, so their hashes stay. Nothing is ever overwritten,
// every file is private to its owner, and a copy that was interrupted can be run again.
//
// A backup is laid out like a manager's data folder, so whatever reads the one reads the other.
package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/internal/audit"
	"github.com/clew/clew/internal/auth"
)

// Names in a data folder.
const (
	logName   = "log"
	keyName   = "cluster.key"
	storeName = "store"
)

// Source is a cluster to copy.
type Source struct {
	Log eventlog.Store
	// KeyFile holds the cluster's keys. Empty leaves them out.
	KeyFile string
	// Uploads may be nil, which leaves them out.
	Uploads Uploads
}

// Progress hears how far a step, such as "verifying", has come.
type Progress func(step string, reached eventlog.Position)

func (p Progress) of(step string) func(eventlog.Position) {
	if p == nil {
		return nil
	}
	return func(reached eventlog.Position) { p(step, reached) }
}

// Result says what a copy holds.
type Result struct {
	// Head is the last commit of the source that is in the copy.
	Head eventlog.Position
	// Added counts the commits that this run copied.
	Added  uint64
	KeyID  string
	HasKey bool
	// Uploads counts the source's uploads that the copy holds. BadUploads did not match their digests.
	Uploads    int
	BadUploads []string
	// GivenUp is nil unless a new log has ended what was live: see Target.KeepRunning.
	GivenUp *GivenUp
}

// KeyError means that the key of a log is not where it was looked for.
type KeyError struct {
	ID  string
	Err error
}

func (e *KeyError) Error() string {
	return fmt.Sprintf("the log is sealed with key %s, which is not at hand (%v)", e.ID, e.Err)
}

// Save makes a backup in a folder that is absent or empty, or brings an earlier one of the same cluster up
// to date. The cluster may be running: the backup is its state at one commit, with the uploads of that time.
func Save(ctx context.Context, source Source, dir string, progress Progress) (Result, error) {
	var result Result
	note, err := readNote[backupNote](dir, backupName)
	if err != nil {
		return result, err
	}
	if entries, err := os.ReadDir(dir); note == nil && (len(entries) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist)) {
		return result, fmt.Errorf("%s is neither an empty folder nor a backup; name a new folder", dir)
	}
	if result.KeyID, err = keyIDOf(ctx, source.Log); err != nil {
		return result, err
	}
	if note != nil && note.KeyID != result.KeyID {
		return result, fmt.Errorf("%s is the backup of another cluster; name a new folder", dir)
	}
	head, err := eventlog.Head(ctx, source.Log)
	if err != nil {
		return result, err
	}
	// Before any commit is copied, or a backup that was whole could be left with a log that it cannot open.
	rotated, err := rotations(ctx, source.Log, note, head.Slot)
	if err != nil {
		return result, err
	}
	keyIDs := append([]string{result.KeyID}, rotated...)
	keys, err := readKeys(filepath.Join(dir, keyName), keyIDs...)
	if err != nil {
		if keys, err = readKeys(source.KeyFile, keyIDs...); err != nil {
			return result, err
		}
	}
	if note == nil {
		if err := cmp.Or(os.MkdirAll(dir, 0o700), os.Chmod(dir, 0o700)); err != nil {
			return result, err
		}
		if err := writeNote(dir, backupName, backupNote{Version: noteVersion, KeyID: result.KeyID}); err != nil {
			return result, err
		}
	}
	log, err := eventlog.OpenEmbedded(filepath.Join(dir, logName))
	if err != nil {
		return result, err
	}
	defer func() { _ = log.Close() }() // Every append was flushed. The lock keeps a second backup out until now.
	if err := result.copyLog(ctx, source.Log, log, head.Slot, progress); err != nil {
		return result, err
	}
	// After the log: a file is uploaded before the submission that names it.
	if err := result.copyFiles(ctx, keys, keyIDs, filepath.Join(dir, keyName), source.Uploads, filepath.Join(dir, storeName)); err != nil {
		return result, err
	}
	return result, writeNote(dir, backupName, backupNote{
		Version: noteVersion, KeyID: result.KeyID, Slot: result.Head.Slot, Hash: result.Head.Hash.String(), Time: audit.UTC(result.Head.TimeMs),
		RotatedKeyIDs: rotated,
	})
}

func (r *Result) copyLog(ctx context.Context, from, to eventlog.Store, through eventlog.Slot, progress Progress) error {
	before, err := eventlog.Head(ctx, to)
	if err != nil {
		return err
	}
	if r.Head, err = eventlog.Copy(ctx, from, to, eventlog.CopyOptions{Through: through, Progress: progress.of("copying")}); err != nil {
		return err
	}
	r.Added = uint64(r.Head.Slot - before.Slot)
	return nil
}

func (r *Result) copyFiles(ctx context.Context, keys auth.Keys, keyIDs []string, keyFile string, uploads Uploads, store string) (err error) {
	if r.HasKey, err = addKeys(keyFile, keys, keyIDs); err != nil || uploads == nil {
		return err
	}
	r.Uploads, r.BadUploads, err = copyUploads(ctx, uploads, store)
	return err
}

// keyIDOf reads the first event of a log.
func keyIDOf(ctx context.Context, log eventlog.Store) (string, error) {
	first, err := eventlog.FindSlot(ctx, log, 1)
	if errors.Is(err, eventlog.ErrAhead) {
		return "", fmt.Errorf("%s is empty, so there is nothing to copy", log)
	} else if err != nil {
		return "", err
	}
	commit, err := eventlog.ReadAt(ctx, log, first.Offset)
	if err != nil {
		return "", err
	}
	var batch api.EventBatch
	if proto.Unmarshal(commit.Payload, &batch) != nil || len(batch.GetEvents()) == 0 || batch.GetEvents()[0].GetClusterCreated() == nil {
		return "", fmt.Errorf("%s does not begin with the creation of a cluster; check it with `clew audit verify`", log)
	}
	return batch.GetEvents()[0].GetClusterCreated().GetKeyId(), nil
}
