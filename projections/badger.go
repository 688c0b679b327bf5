package projections

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
	"github.com/dgraph-io/badger/v4/table"
	"github.com/dgraph-io/ristretto/v2/z"
)

// Badger's compactors wake forty times a second, which is most of what an idle manager may spend, and
// they keep their buffers. They cannot be stopped, so Badger is opened with them only while they have work.
const (
	memTableBytes = 4 << 20
	// compactAtTables is how many tables at level 0 are work for the compactors.
	compactAtTables = 5
	// rowOverheadBytes is about what a row takes in a memtable beside its value.
	rowOverheadBytes = 128
)

func openStore(dir string, logger *slog.Logger) (*store, error) {
	s := &store{dir: dir, logger: logger}
	if err := s.reopen(false); err != nil {
		return nil, err
	}
	return s, nil
}

// reopen opens Badger, with compactors if they are asked for or overdue. Queries wait for it.
func (s *store) reopen(compact bool) error {
	s.use.Lock()
	defer s.use.Unlock()
	if err := s.release(); err != nil {
		return err
	}
	settings := badger.DefaultOptions(s.dir).WithLogger(badgerLogger{s.logger}).WithMetricsEnabled(false).
		WithBypassLockGuard(true).WithDetectConflicts(false).
		WithMemTableSize(memTableBytes).WithNumMemtables(2).WithNumLevelZeroTables(compactAtTables).WithNumCompactors(0).
		WithCompression(options.None).WithBlockCacheSize(0).
		WithValueThreshold(512 << 10).WithValueLogFileSize(128 << 20).
		WithChecksumVerificationMode(options.OnBlockRead).WithVerifyValueChecksum(true)
	return guard(func() error {
		levelZero, err := checkTables(settings)
		if err != nil {
			return err
		}
		if s.compacting = compact || levelZero >= compactAtTables; s.compacting {
			settings.NumCompactors = 2
		}
		db, err := badger.Open(settings)
		if err == nil {
			s.db = db
		}
		return err
	})
}

// prepare starts the compactors before a write that will need them. Without them Badger would block it for ever.
func (s *store) prepare(writeBytes int) error {
	if s.compacting || s.db.Levels()[0].NumTables+writeBytes/memTableBytes < compactAtTables {
		return nil
	}
	return s.reopen(true)
}

// rest stops the compactors, unless they still have work.
func (s *store) rest() error {
	for _, level := range s.db.Levels() {
		if level.Adjusted >= 1 {
			return nil
		}
	}
	return s.reopen(false)
}

func (s *store) close() error {
	s.use.Lock()
	defer s.use.Unlock()
	return s.release()
}

func (s *store) release() error {
	db := s.db
	if s.db = nil; db == nil {
		return nil
	}
	return guard(db.Close)
}

// checkTables opens each table where a panic can be caught, and counts those at level 0. Badger opens
// them on goroutines of its own, where a damaged index would end the process.
func checkTables(settings badger.Options) (levelZero int, _ error) {
	file, err := os.Open(filepath.Join(settings.Dir, badger.ManifestFilename))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	defer func() { _ = file.Close() }()
	manifest, _, err := badger.ReplayManifestFile(file, settings.ExternalMagicVersion, settings)
	if err != nil {
		return 0, err
	}
	for id, listed := range manifest.Tables {
		if listed.Level == 0 {
			levelZero++
		}
		name := table.NewFilename(id, settings.Dir)
		mapped, err := z.OpenMmapFile(name, os.O_RDONLY, 0)
		if err != nil {
			return 0, fmt.Errorf("%s: %w", name, err)
		}
		err = guard(func() error {
			_, err := table.OpenTable(mapped, table.Options{BlockSize: settings.BlockSize, ChkMode: settings.ChecksumVerificationMode})
			return err
		})
		if err := errors.Join(err, z.Munmap(mapped.Data), mapped.Fd.Close()); err != nil {
			return 0, fmt.Errorf("%s: %w", name, err)
		}
	}
	return levelZero, nil
}

// badgerLogger passes on Badger's troubles, and drops its chatter.
type badgerLogger struct{ logger *slog.Logger }

func (l badgerLogger) Errorf(format string, args ...any) { l.Warningf(format, args...) }
func (l badgerLogger) Infof(string, ...any)              {}
func (l badgerLogger) Debugf(string, ...any)             {}

func (l badgerLogger) Warningf(format string, args ...any) {
	l.logger.Warn("the projections' store reports a fault", "message", fmt.Sprintf("%.500s", strings.TrimSpace(fmt.Sprintf(format, args...))))
}
