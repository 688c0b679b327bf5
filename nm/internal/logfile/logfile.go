// Package logfile caps and reads a container's log folder.
//
// Containers write straight to their files, so a cap cannot stand in the way of
// a write. Trim gives the oldest blocks back to the file system instead. Offsets
// stay what they were, and the hole at a file's start is the record of how much
// was dropped.
package logfile

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/clew/clew/nm/internal/kernel"
)

// The files that receive a container's standard output and standard error.
const (
	Stdout = "stdout"
	Stderr = "stderr"
)

// blockBytes is the unit in which file systems free space.
const blockBytes = 4096

// List returns the regular files of a log folder, by name.
func List(dir string) ([]fs.FileInfo, error) {
	entries, err := os.ReadDir(dir)
	var files []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() {
			files = append(files, info)
		}
	}
	return files, err
}

// Trim drops the start of the largest files until the folder holds at most
// capBytes, and reports whether it dropped anything. A cap of 0 is no cap.
func Trim(dir string, capBytes int64) (trimmed bool, err error) {
	if capBytes <= 0 {
		return false, nil
	}
	files, err := List(dir)
	if err != nil {
		return false, err
	}
	// Small files stay whole; the others share what is left.
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return cmp.Compare(a.Size(), b.Size()) })
	for i, info := range files {
		share := max(capBytes/int64(len(files)-i), 2*blockBytes)
		if info.Size() > share {
			dropped, dropErr := dropStart(dir, info.Name(), roundUp(roundUp(info.Size())-share))
			trimmed, err = trimmed || dropped, errors.Join(err, dropErr)
		}
		capBytes -= min(share, roundUp(info.Size()))
	}
	return trimmed, err
}

func roundUp(n int64) int64 { return (n + blockBytes - 1) / blockBytes * blockBytes }

func dropStart(dir, name string, length int64) (bool, error) {
	f, err := open(dir, name, os.O_WRONLY)
	if err != nil {
		return false, err
	}
	defer func() { _ = f.Close() }()
	if Dropped(f) >= length {
		return false, nil
	}
	if err := kernel.FreeStart(f, length); err != nil {
		return false, fmt.Errorf("free the start of %s: %w", f.Name(), err)
	}
	return true, nil
}

// Open opens one log for reading. The container controls the folder, so
// anything but a regular file directly in it counts as missing.
func Open(dir, name string) (*os.File, error) { return open(dir, name, os.O_RDONLY) }

func open(dir, name string, flag int) (*os.File, error) {
	missing := &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	if name != filepath.Base(name) {
		return nil, missing
	}
	f, err := os.OpenFile(filepath.Join(dir, name), flag|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if errors.Is(err, syscall.ELOOP) {
		return nil, missing
	} else if err != nil {
		return nil, err
	}
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		_ = f.Close()
		return nil, missing
	}
	return f, nil
}

// Dropped returns the offset of the first byte that f still holds.
func Dropped(f *os.File) int64 {
	offset, err := f.Seek(0, unix.SEEK_DATA)
	if err != nil {
		return 0
	}
	return offset
}

// ReadAt reads up to limit bytes from offset, or from the first byte after it
// that was kept, and returns the offset at which the data starts.
func ReadAt(f *os.File, offset int64, limit int) (data []byte, start int64, err error) {
	info, err := f.Stat()
	if err != nil || info.Size() <= offset {
		return nil, offset, err
	}
	data = make([]byte, min(int64(limit), info.Size()-offset))
	for start = offset; ; {
		n, err := f.ReadAt(data, start)
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, offset, err
		}
		// Asked after the read, so that a concurrent Trim cannot pass for zeros.
		kept := Dropped(f)
		if kept <= start {
			return data[:n], start, nil
		}
		start = kept
	}
}

// Tail returns up to limit bytes from the end of a log, and nothing if it is unreadable.
func Tail(dir, name string, limit int) []byte {
	f, err := Open(dir, name)
	if err != nil {
		return nil
	}
	defer func() { _ = f.Close() }()
	size, _ := f.Seek(0, io.SeekEnd)
	data, _, _ := ReadAt(f, max(0, size-int64(limit)), limit)
	return data
}
