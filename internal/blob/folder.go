package blob

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"iter"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/clew/clew/internal/durable"
)

// Folder is a Store of files that only their owner can read. One that is still arriving is
// listed as partial-*, so that what a crash left is removed with the rest.
type Folder string

func (f Folder) path(key string) string { return filepath.Join(string(f), key) }

// Prepare implements Store.
func (f Folder) Prepare(context.Context) error { return os.MkdirAll(string(f), 0o700) }

// Room implements Store.
func (f Folder) Room() (free, total int64, err error) {
	var disk syscall.Statfs_t
	err = syscall.Statfs(string(f), &disk)
	return int64(disk.Bavail * uint64(disk.Bsize)), int64(disk.Blocks * uint64(disk.Bsize)), err
}

// Put implements Store.
func (f Folder) Put(_ context.Context, key string, size int64, content io.Reader) error {
	file, changed, err := createIn(filepath.Dir(f.path(key)))
	if errors.Is(err, fs.ErrNotExist) { // Delete took the folder meanwhile.
		file, changed, err = createIn(filepath.Dir(f.path(key)))
	}
	if err != nil {
		return err
	}
	if _, err = io.CopyN(file, content, size); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(file.Name(), f.path(key))
	}
	if err != nil {
		_ = os.Remove(file.Name())
		return err
	}
	for _, dir := range changed {
		err = errors.Join(err, durable.SyncFolder(dir))
	}
	return err
}

// createIn also returns the folders whose entries must be synced for the file to be found.
func createIn(dir string) (file *os.File, changed []string, err error) {
	for above := dir; ; above = filepath.Dir(above) {
		changed = append(changed, above)
		if _, err := os.Stat(above); !errors.Is(err, fs.ErrNotExist) || above == filepath.Dir(above) {
			break
		}
	}
	if err = os.MkdirAll(dir, 0o700); err == nil {
		file, err = os.CreateTemp(dir, "partial-*")
	}
	return file, changed, err
}

// Get implements Store.
func (f Folder) Get(_ context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	file, err := os.Open(f.path(key))
	if err != nil {
		return nil, err
	}
	return struct {
		io.Reader
		io.Closer
	}{io.NewSectionReader(file, offset, length), file}, nil
}

// Stat implements Store.
func (f Folder) Stat(_ context.Context, key string) (Info, error) {
	info, err := os.Stat(f.path(key))
	if err != nil {
		return Info{}, err
	}
	return Info{key, info.Size(), info.ModTime()}, nil
}

// List implements Store.
func (f Folder) List(ctx context.Context, folder string) iter.Seq2[Info, error] {
	return func(yield func(Info, error) bool) {
		err := fs.WalkDir(os.DirFS(string(f)), folder, func(key string, entry fs.DirEntry, err error) error {
			var info fs.FileInfo
			if err == nil && !entry.IsDir() {
				info, err = entry.Info()
			}
			switch {
			case err != nil && !errors.Is(err, fs.ErrNotExist):
				return err
			case info != nil && !yield(Info{key, info.Size(), info.ModTime()}, nil):
				return fs.SkipAll
			}
			return ctx.Err()
		})
		if err != nil {
			yield(Info{}, err)
		}
	}
}

// Delete implements Store. Folders go with their last object, but for the topmost.
func (f Folder) Delete(_ context.Context, key string) error {
	if err := os.Remove(f.path(key)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for dir := path.Dir(key); strings.Contains(dir, "/") && syscall.Rmdir(f.path(dir)) == nil; {
		dir = path.Dir(dir)
	}
	return nil
}
