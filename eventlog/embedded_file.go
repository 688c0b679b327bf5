package eventlog

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

const (
	embeddedFile = "commits.db"
	// lockPatience lets a process that was just killed finish dying.
	lockPatience = time.Second

	// releaseEvery so many appends, each of which maps some tens of KiB of the file into this process.
	releaseEvery = 64
)

// OpenEmbedded opens the log in a folder, and creates both if need be.
// It fails with [ErrInUse] while any other process has the log open.
func OpenEmbedded(dir string) (Store, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("cannot create the log's folder: %w", err)
	}
	return openEmbedded(dir, false)
}

// OpenEmbeddedReadOnly opens the log in a folder, and changes nothing there. It fails with [ErrNoLog] if there is
// none, and with [ErrInUse] while a manager has it open. It opens a log whose end is damaged, to read the rest.
func OpenEmbeddedReadOnly(dir string) (Store, error) {
	if info, err := os.Stat(filepath.Join(dir, embeddedFile)); errors.Is(err, fs.ErrNotExist) || (err == nil && info.Size() == 0) {
		return nil, fmt.Errorf("%w in %s; check the data folder", ErrNoLog, dir)
	}
	return openEmbedded(dir, true)
}

func openEmbedded(dir string, readOnly bool) (Store, error) {
	s := &embedded{path: filepath.Join(dir, embeddedFile), changed: make(chan struct{})}
	// The free list is written at every append, as by default: it is a page long, and without it each start
	// would walk the whole file.
	options := &bolt.Options{Timeout: lockPatience, ReadOnly: readOnly, NoStatistics: true}
	options.OpenFile = func(name string, flag int, mode os.FileMode) (file *os.File, err error) {
		s.file, err = os.OpenFile(name, flag, mode)
		return s.file, err
	}
	err := s.guard(0, func() (err error) {
		if s.db, err = bolt.Open(s.path, 0o600, options); err != nil {
			return s.explainOpen(err)
		}
		return s.prepare()
	})
	if err != nil {
		if s.db != nil && !is[*DamagedError](err) {
			_ = s.db.Close()
		} else if s.file != nil {
			_ = s.abandon()
		}
		return nil, err
	}
	return s, nil
}

func (s *embedded) explainOpen(err error) error {
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		return fmt.Errorf("%w: another process has %s open; stop it, or use another data folder", ErrInUse, s)
	case is[syscall.Errno](err):
		return fmt.Errorf("cannot open the log: %w", err)
	}
	if info, statErr := os.Stat(s.path); statErr == nil && info.Size() > 0 {
		return s.damaged(0, fmt.Sprintf("the file's header cannot be read (%v)", err))
	}
	return fmt.Errorf("cannot create %s: %w", s, err)
}

// prepare finds the end of the log, and makes what a writer found there durable.
func (s *embedded) prepare() error {
	fresh := false
	err := s.db.View(func(tx *bolt.Tx) error {
		if fresh = tx.ID() <= 1; fresh {
			return nil
		}
		return s.findEnd(tx)
	})
	if err != nil || s.db.IsReadOnly() {
		return err
	}
	if !fresh {
		// The last writer may have been killed between a write and its flush.
		return s.db.Sync()
	}
	// The names go first, so that a log which has its bucket is known to have them.
	dir := filepath.Dir(s.path)
	if err := syncFolder(dir); err != nil {
		return err
	}
	if err := syncFolder(filepath.Dir(dir)); err != nil && !errors.Is(err, fs.ErrPermission) {
		return err
	}
	s.writes++
	return s.db.Update(func(tx *bolt.Tx) error {
		_, err := tx.CreateBucket(recordsBucket)
		return err
	})
}

// findEnd holds the count of records against the last key. bbolt has a checksum on neither, and an end that is
// too low would have history overwritten.
func (s *embedded) findEnd(tx *bolt.Tx) error {
	p := s.pagesOf(tx)
	root, counted, err := p.records()
	if err != nil {
		return s.damaged(0, err.Error())
	}
	keyed, err := p.keysEnd(root)
	if err == nil && counted != keyed {
		err = fmt.Errorf("the file counts %d records, but its keys end at %d", counted, keyed)
	}
	if s.end = max(counted, keyed); s.db.IsReadOnly() && s.end > 0 {
		return nil
	}
	if err == nil {
		err = p.checkFreeList()
	}
	if err != nil {
		return s.damaged(max(s.end-1, 0), err.Error())
	}
	return nil
}

func syncFolder(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

// guard turns bbolt's answer to a damaged page, a panic or a fault in the mapped file, into an error.
func (s *embedded) guard(at Offset, use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = s.damaged(at, fmt.Sprintf("a page of the file cannot be read (%.200v)", cause))
		}
	}()
	return use()
}

func (s *embedded) damaged(at Offset, reason string) error {
	return &DamagedError{Log: s.path, Offset: at, Reason: reason}
}

// abandon lets go of the file without bbolt's help. Its mapping stays, and would keep the lock alive.
func (s *embedded) abandon() error {
	return errors.Join(syscall.Flock(int(s.file.Fd()), syscall.LOCK_UN), s.file.Close())
}

// releaseMapping keeps the pages that appends have touched from piling up in this process's resident memory.
// They stay in the kernel's cache. The open transaction pins the mapping.
func (s *embedded) releaseMapping(tx *bolt.Tx) {
	// A file that was cut short is mapped only in part, and what lies after the mapping is not ours.
	if info, err := s.file.Stat(); err == nil && info.Size() >= tx.Size() {
		_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, s.db.Info().Data, uintptr(tx.Size()), syscall.MADV_DONTNEED) // Only advice.
	}
}
