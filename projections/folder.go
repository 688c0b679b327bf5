package projections

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/dgraph-io/badger/v4"
)

const (
	// reserveBytes is left free for Badger's own work: its write-ahead files and a compaction. It
	// maps its files, so a full disk would kill the process.
	reserveBytes = 128 << 20
	// closingBytes is room for the tables that Badger writes as it closes.
	closingBytes = 4 * memTableBytes
	// lockPatience lets a process that was just killed finish dying.
	lockPatience = time.Second
)

var (
	errNoRoom  = errors.New("the disk is nearly full")
	errRemoved = errors.New("the folder or its files were removed")
)

// badgerFiles is all that Badger creates, in an order of removal that is safe to interrupt.
var badgerFiles = []string{"*.mem", badger.ManifestFilename + "*", "*.sst", "*.vlog", "*" + badger.KeyRegistryFileName, "DISCARD"}

// folder is the directory of the projections. It stays locked while one store replaces another.
type folder struct {
	path string
	lock *os.File
}

func lockFolder(path string) (*folder, error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, fmt.Errorf("cannot create the folder for the projections: %w", err)
	}
	lock, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot open the folder for the projections: %w", err)
	}
	for giveUp := time.Now().Add(lockPatience); ; time.Sleep(lockPatience / 50) {
		err = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			break
		}
		if time.Now().After(giveUp) {
			err = errors.New("another process is using it; stop that one, or use another data folder")
			break
		}
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot lock %s: %w", path, err), lock.Close())
	}
	return &folder{path: path, lock: lock}, nil
}

func (f *folder) unlock() error { return f.lock.Close() }

// held reports whether the path still leads to the directory that was locked.
func (f *folder) held() bool {
	locked, lockedErr := f.lock.Stat()
	named, namedErr := os.Stat(f.path)
	return lockedErr == nil && namedErr == nil && os.SameFile(locked, named)
}

// intact reports whether the folder and the store in it are still there.
func (f *folder) intact() bool {
	_, err := os.Stat(filepath.Join(f.path, badger.ManifestFilename))
	return err == nil && f.held()
}

// regain creates and locks the directory again if someone has removed it.
func (f *folder) regain() error {
	if f.held() {
		return nil
	}
	fresh, err := lockFolder(f.path)
	if err != nil {
		return err
	}
	err = f.unlock()
	f.lock = fresh.lock
	return err
}

// clear removes Badger's files, and nothing else.
func (f *folder) clear() error {
	entries, err := os.ReadDir(f.path)
	if err != nil {
		return fmt.Errorf("cannot clear the projections: %w", err)
	}
	for _, pattern := range badgerFiles {
		for _, entry := range entries {
			if match, _ := filepath.Match(pattern, entry.Name()); !match {
				continue
			}
			if err := os.RemoveAll(filepath.Join(f.path, entry.Name())); err != nil {
				return fmt.Errorf("cannot clear the projections: %w", err)
			}
		}
	}
	return nil
}

// checkRoom refuses a write of some size that would eat into the reserve.
func (p *Projections) checkRoom(writeBytes int64) error {
	free, err := p.freeBytes(p.folder.path)
	if err != nil {
		return fmt.Errorf("cannot measure the free space in %s: %w", p.folder.path, err)
	}
	// What is written lies in a write-ahead file and in a table at once.
	if need := reserveBytes + 2*writeBytes; free < need {
		return fmt.Errorf("%w: %s has %d MiB free, and the projections need %d MiB; free some space", errNoRoom, p.folder.path, free>>20, need>>20)
	}
	return nil
}

func freeBytes(dir string) (int64, error) {
	var disk syscall.Statfs_t
	err := syscall.Statfs(dir, &disk)
	return int64(disk.Bavail) * int64(disk.Bsize), err //nolint:unconvert // The types differ between systems.
}
