package dfs

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/clew/clew/internal/durable"
)

// Local is this machine's file system, which is the cluster's where a folder is shared.
type Local struct{}

// Stat follows links. It refuses a pipe or a device, which could not be read twice.
func (Local) Stat(_ context.Context, path string) (Info, error) {
	info, err := os.Stat(path)
	if err != nil {
		return Info{}, err
	} else if !info.IsDir() && !info.Mode().IsRegular() {
		return Info{}, &fs.PathError{Op: "stat", Path: path, Err: errors.New("it is neither a regular file nor a folder")}
	}
	return Info{Name: info.Name(), Folder: info.IsDir(), Size: info.Size()}, nil
}

// List gives a Size of -1 to what Stat refuses, so that it fails only those who want it.
func (l Local) List(ctx context.Context, folder string) ([]Info, error) {
	entries, err := os.ReadDir(folder)
	infos := make([]Info, len(entries))
	for i, entry := range entries {
		var refusal error
		if infos[i], refusal = l.Stat(ctx, filepath.Join(folder, entry.Name())); refusal != nil {
			infos[i] = Info{Name: entry.Name(), Size: -1}
		}
	}
	return infos, err
}

// Blocks returns none.
func (Local) Blocks(context.Context, string) ([]Block, error) { return nil, nil }

// Open implements Source.
func (Local) Open(_ context.Context, path string, offset int64) (io.ReadCloser, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if _, err := file.Seek(offset, io.SeekStart); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// Create implements FileSystem.
func (Local) Create(_ context.Context, path string) (io.WriteCloser, error) {
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	return syncedFile{file}, nil
}

type syncedFile struct{ *os.File }

func (f syncedFile) Close() error { return cmp.Or(f.Sync(), f.File.Close()) }

// MakeFolder implements FileSystem.
func (Local) MakeFolder(_ context.Context, path string) error { return os.MkdirAll(path, 0o777) }

// Rename makes a folder's move durable, and with it the names in that folder.
func (Local) Rename(_ context.Context, from, to string) error {
	info, err := os.Lstat(from)
	if err != nil {
		return err
	}
	if _, err := os.Lstat(to); err == nil {
		return &os.LinkError{Op: "rename", Old: from, New: to, Err: fs.ErrExist}
	}
	if !info.IsDir() {
		return os.Rename(from, to)
	}
	// Some network file systems sync no folder, so that is no failure.
	_ = durable.SyncFolder(from)
	defer func() { _ = durable.SyncFolder(filepath.Dir(to)) }()
	return os.Rename(from, to)
}

// RemoveAll implements FileSystem.
func (Local) RemoveAll(_ context.Context, path string) error { return os.RemoveAll(path) }
