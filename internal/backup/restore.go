package backup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/internal/audit"
	"github.com/clew/clew/internal/cluster"
)

// Restore verifies a backup, and makes a cluster of it.
func Restore(ctx context.Context, dir string, target Target, progress Progress) (Result, error) {
	note, err := readNote[backupNote](dir, backupName)
	if err != nil {
		return Result{}, err
	} else if note == nil {
		return Result{}, fmt.Errorf("%s is not a backup: it has no %s; name a folder that `clew backup` made", dir, backupName)
	}
	noted, err := eventlog.ParseHash(note.Hash)
	if err != nil {
		return Result{}, fmt.Errorf("the backup in %s was never finished; run `clew backup` again, or take what it has with `clew log salvage --data %s`", dir, dir)
	}
	source := Source{KeyFile: filepath.Join(dir, keyName)}
	if !exists(source.KeyFile) {
		source.KeyFile = ""
	}
	if source.Uploads, err = OpenStore(filepath.Join(dir, storeName)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Result{}, err
	}
	if source.Log, err = eventlog.OpenEmbeddedReadOnly(filepath.Join(dir, logName)); err != nil {
		return Result{}, err
	}
	defer func() { _ = source.Log.Close() }()
	if err := target.check(ctx, note.KeyID); err != nil {
		return Result{}, err
	}
	report, err := audit.Verify(ctx, source.Log, audit.Options{Noted: &noted, Progress: progress.of("verifying")})
	if err != nil {
		return Result{}, fmt.Errorf("nothing was restored, as the backup fails verification: %w; `clew log salvage --data %s` takes its valid part", err, dir)
	}
	return target.install(ctx, source, report, progress)
}

// Damage is why a salvage stopped, and what it left behind.
type Damage struct {
	Fault *audit.Fault
	Loss  audit.Loss
}

// Salvage makes a cluster of the commits that come before the first bad one. A sound log is copied whole,
// and has no Damage.
func Salvage(ctx context.Context, source Source, target Target, progress Progress) (Result, *Damage, error) {
	keyID, err := keyIDOf(ctx, source.Log)
	if _, damaged := errors.AsType[*eventlog.DamagedError](err); damaged {
		return Result{}, nil, fmt.Errorf("nothing can be salvaged: %w", err)
	} else if err != nil {
		return Result{}, nil, err
	}
	if _, err := readKeys(source.KeyFile, keyID); err != nil {
		return Result{}, nil, err
	}
	if err := target.check(ctx, keyID); err != nil {
		return Result{}, nil, err
	}
	var damage *Damage
	report, err := audit.Verify(ctx, source.Log, audit.Options{Progress: progress.of("verifying")})
	if fault, ok := errors.AsType[*audit.Fault](err); ok && report.Head.Slot > 0 {
		damage = &Damage{Fault: fault}
		if damage.Loss, err = audit.Survey(ctx, source.Log, fault); err == nil {
			lost, _ := cluster.ParseAppID(damage.Loss.LastSubmitted) // There may be none.
			target.lostApplication = lost.Sequence
			// Again, since part of the bad commit may have been applied.
			report, err = audit.Verify(ctx, source.Log, audit.Options{Through: report.Head.Slot, Progress: progress.of("replaying")})
		}
	}
	if err != nil {
		return Result{}, nil, err
	}
	result, err := target.install(ctx, source, report, progress)
	return result, damage, err
}

// Migrate copies the embedded log of a stopped manager to a topic. The old log stays, but no manager
// starts on it again.
func Migrate(ctx context.Context, dir string, kafka eventlog.KafkaOptions, progress Progress) (Result, error) {
	target := Target{Data: dir, Kafka: &kafka}
	if exists(filepath.Join(dir, backupName)) {
		return Result{}, fmt.Errorf("%s is a backup; put it in Kafka with `clew restore`", dir)
	}
	if err := CheckEmbedded(dir); err != nil {
		return Result{}, err
	}
	// Held to the end, it keeps a manager from adding what the topic would lack.
	log, err := eventlog.OpenEmbeddedReadOnly(filepath.Join(dir, logName))
	if errors.Is(err, eventlog.ErrInUse) {
		return Result{}, fmt.Errorf("a manager is running on %s; stop it first", dir)
	} else if err != nil {
		return Result{}, err
	}
	defer func() { _ = log.Close() }()
	var result Result
	if result.KeyID, err = keyIDOf(ctx, log); err != nil {
		return result, err
	}
	if err := target.checkTopic(ctx); err != nil {
		return result, err
	}
	report, err := audit.Verify(ctx, log, audit.Options{Progress: progress.of("verifying")})
	if err != nil {
		return result, fmt.Errorf("nothing was moved: %w", err)
	}
	err = target.fillTopic(ctx, func(topic eventlog.Store) error { return result.copyLog(ctx, log, topic, report.Head.Slot, progress) })
	return result, err
}
