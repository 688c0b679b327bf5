package eventlog

import (
	"encoding/binary"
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

	// residentBytes is about how much of the mapped file may count as this process's memory.
	residentBytes = 4 << 20
	// readOverheadBytes stands for what the kernel maps around the pages that one read touches.
	readOverheadBytes = 16 << 10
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
	s.appended = true
	return s.db.Update(func(tx *bolt.Tx) error {
		_, err := tx.CreateBucket(recordsBucket)
		return err
	})
}

// findEnd holds the count of records against the last key. bbolt has a checksum on neither, and an end that is
// too low would have history overwritten.
func (s *embedded) findEnd(tx *bolt.Tx) error {
	bucket := tx.Bucket(recordsBucket)
	if bucket == nil {
		return s.damaged(0, "the file holds no log")
	}
	counted, keyed := Offset(bucket.Sequence()), Offset(0)
	err := s.guard(max(counted-1, 0), func() error {
		if key, _ := bucket.Cursor().Last(); key != nil {
			keyed = Offset(binary.BigEndian.Uint64(key)) + 1
		}
		return nil
	})
	if err == nil && counted != keyed {
		err = s.damaged(max(min(counted, keyed), 0), fmt.Sprintf("the file counts %d records, but its keys end at %d", counted, keyed))
	}
	s.end = max(counted, keyed)
	if s.db.IsReadOnly() && s.end > 0 {
		return nil
	}
	return err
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

// releasePages keeps a long read from leaving the whole file in this process's resident memory. The pages stay in
// the kernel's cache. It also turns on read-ahead, which bbolt turns off. The open transaction pins the mapping.
func (s *embedded) releasePages(tx *bolt.Tx, readBytes int) {
	if s.touchedBytes.Add(int64(readBytes+readOverheadBytes)) < residentBytes {
		return
	}
	s.touchedBytes.Store(0)
	info, err := s.file.Stat()
	if err != nil || info.Size() < tx.Size() {
		return // A file that was cut short is mapped only in part, and what lies after the mapping is not ours.
	}
	for _, advice := range []uintptr{syscall.MADV_NORMAL, syscall.MADV_DONTNEED} {
		_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, s.db.Info().Data, uintptr(tx.Size()), advice) // Only advice.
	}
}
