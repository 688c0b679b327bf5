package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/internal/audit"
	"github.com/clew/clew/internal/durable"
)

// Target is where a cluster is put, in the terms of the manager that will start on it.
type Target struct {
	Data string
	// KeyFile and Store are inside Data by default.
	KeyFile, Store string
	// Kafka is nil for an embedded log.
	Kafka *eventlog.KafkaOptions
	// KeepRunning says that the cluster did nothing after the copy's last commit, so it can go on from
	// there. Otherwise the new log ends all that was live: see giveUp.
	KeepRunning bool
	// User is logged as the one who ended it.
	User string

	lostApplication int32 // The highest sequence number that is known to be in the lost part.
}

func (t Target) keyFile() string { return cmp.Or(t.KeyFile, filepath.Join(t.Data, keyName)) }
func (t Target) store() string   { return cmp.Or(t.Store, filepath.Join(t.Data, storeName)) }

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// check refuses a target in which anything would be overwritten.
func (t Target) check(ctx context.Context, keyID string) error {
	if info, err := os.Stat(t.Data); err == nil && !info.IsDir() {
		return fmt.Errorf("%s is not a folder; name a new or empty one", t.Data)
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if exists(filepath.Join(t.Data, backupName)) {
		return fmt.Errorf("%s is a backup; name another data folder", t.Data)
	}
	if _, err := uploadsIn(t.store()); err != nil {
		return err
	}
	moved, err := readNote[movedNote](t.Data, movedName)
	if err != nil {
		return err
	}
	// The log that a migration left behind is in nobody's way.
	retired := t.Kafka != nil && moved != nil
	if entries, _ := os.ReadDir(filepath.Join(t.Data, logName)); len(entries) > 0 && !retired {
		return fmt.Errorf("%s already has a log, and clew overwrites none; name an empty folder, or move %s aside", t.Data, filepath.Join(t.Data, logName))
	}
	if _, err := readKeys(t.keyFile(), keyID); err != nil && exists(t.keyFile()) {
		return fmt.Errorf("%s is not this cluster's key, and clew overwrites none; name an empty folder, or move the file aside", t.keyFile())
	}
	if t.Kafka != nil {
		return t.checkTopic(ctx)
	}
	if moved != nil {
		return moved.movedError(t.Data)
	}
	return nil
}

// checkTopic accepts a topic that is absent, holds no commit, or was left unfinished for this data folder.
func (t Target) checkTopic(ctx context.Context) error {
	moved, err := readNote[movedNote](t.Data, movedName)
	if err != nil || moved != nil && !moved.Finished && moved.Topic == t.Kafka.Topic {
		return err
	}
	options := *t.Kafka
	options.ReadOnly = true
	topic, err := eventlog.OpenKafka(ctx, options)
	if errors.Is(err, eventlog.ErrNoLog) {
		return nil
	} else if err != nil {
		return err
	}
	defer func() { _ = topic.Close() }()
	head, err := eventlog.Head(ctx, topic)
	if err == nil && head.Slot > 0 {
		return fmt.Errorf("%s already has a log, and clew overwrites none; name a new topic", topic)
	}
	return err
}

// install writes a verified log's commits, its key and its uploads. The log comes last, so no manager
// can start on half a cluster.
func (t Target) install(ctx context.Context, source Source, report audit.Report, progress Progress) (Result, error) {
	result := Result{KeyID: report.State.Cluster.GetKeyId()}
	var keyIDs []string
	for _, key := range report.State.Keys() {
		keyIDs = append(keyIDs, key.GetId())
	}
	keys, err := readKeys(source.KeyFile, result.KeyID) // A later one that is missing shows in HasKey.
	if err != nil {
		return result, err
	}
	if err := os.MkdirAll(t.Data, 0o700); err != nil {
		return result, err
	}
	if err := result.copyFiles(ctx, keys, keyIDs, t.keyFile(), source.Uploads, t.store()); err != nil {
		return result, err
	}
	fill := t.fillEmbedded
	if t.Kafka != nil {
		fill = t.fillTopic
	}
	err = fill(ctx, func(log eventlog.Store) error {
		if err := result.copyLog(ctx, source.Log, log, report.Head.Slot, progress); err != nil {
			return err
		}
		if result.Head.Hash != report.Head.Hash {
			return fmt.Errorf("%s changed after it was verified; try again", source.Log)
		}
		if t.KeepRunning {
			return nil
		}
		result.GivenUp, err = t.giveUp(ctx, eventlog.NewWriter(log, result.Head), report.State, time.Now())
		return err
	})
	return result, err
}

func (t Target) fillEmbedded(_ context.Context, write func(eventlog.Store) error) error {
	partial, final := filepath.Join(t.Data, logName+".partial"), filepath.Join(t.Data, logName)
	if err := os.RemoveAll(partial); err != nil {
		return err
	}
	log, err := eventlog.OpenEmbedded(partial)
	if err != nil {
		return err
	}
	if err := errors.Join(write(log), log.Close()); err != nil {
		return errors.Join(err, os.RemoveAll(partial))
	}
	_ = os.Remove(final) // An empty folder goes. One that a manager has filled meanwhile fails the rename.
	if err := os.Rename(partial, final); err != nil {
		return err
	}
	return durable.SyncFolder(t.Data)
}

func (t Target) fillTopic(ctx context.Context, write func(eventlog.Store) error) error {
	topic, err := eventlog.OpenKafka(ctx, *t.Kafka)
	if err != nil {
		return err
	}
	defer func() { _ = topic.Close() }()
	note := movedNote{Version: noteVersion, Brokers: t.Kafka.Brokers, Topic: t.Kafka.Topic}
	if err := writeNote(t.Data, movedName, note); err != nil {
		return err
	}
	if err := write(topic); err != nil {
		return fmt.Errorf("the copy is not finished, so start no manager on the topic, and run this again: %w", err)
	}
	note.Finished = true
	return writeNote(t.Data, movedName, note)
}
