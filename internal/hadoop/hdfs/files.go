package hdfs

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"

	library "github.com/colinmarc/hdfs/v2"
)

// errErasureCoded is for what the library would read as garbage.
const errErasureCoded = refusal("it is erasure-coded, and clew reads and writes only replicated files; use a folder without that policy")

func erasureCoded(info fs.FileInfo) bool {
	return info.Sys().(*library.FileStatus).GetEcPolicy() != nil
}

// Reader is an open file, which ends with the context that opened it.
type Reader struct {
	Status
	path  string
	file  *library.FileReader
	lease lease
	err   error
}

// Open implements dfs.Source.
func (f *FileSystem) Open(ctx context.Context, path string, offset int64) (io.ReadCloser, error) {
	r, err := f.OpenFile(ctx, path, offset)
	if err != nil {
		return nil, err
	}
	return r, nil
}

// OpenFile succeeds only if the user may read the file.
func (f *FileSystem) OpenFile(ctx context.Context, path string, offset int64) (_ *Reader, err error) {
	r := &Reader{path: path}
	r.lease, err = f.begin(ctx, path, func(s *session) (err error) {
		if r.file, err = s.Open(path); err != nil {
			return err
		}
		switch r.Status = statusOf(r.file.Stat()); {
		case r.Folder:
			return refusal("it is a folder")
		case erasureCoded(r.file.Stat()):
			return errErasureCoded
		}
		if _, err := r.file.Read(nil); err != nil && !errors.Is(err, io.EOF) { // This asks for its blocks, and so for the right.
			return err
		}
		if _, err := r.file.Seek(offset, io.SeekStart); err != nil {
			return refusal("it is shorter than it was")
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return r, nil
}

func (r *Reader) Read(p []byte) (n int, err error) {
	if r.err != nil {
		return 0, r.err
	}
	err = guarded(func() (err error) {
		n, err = r.file.Read(p)
		return err
	})
	if err == io.EOF { //nolint:errorlint // A wrapped one is a connection's.
		return n, err
	}
	r.err = r.lease.explain(r.path, err)
	return n, r.err
}

// Close may be called again.
func (r *Reader) Close() error {
	if !errors.Is(r.err, fs.ErrClosed) {
		_ = r.file.Close() // Nothing that was read can be lost.
		r.lease.end(r.err)
		r.err = fs.ErrClosed
	}
	return nil
}

type writer struct {
	path  string
	file  *library.FileWriter
	lease lease
	err   error
}

// Create implements dfs.FileSystem. The writer ends with the context.
func (f *FileSystem) Create(ctx context.Context, path string) (_ io.WriteCloser, err error) {
	w := &writer{path: path}
	w.lease, err = f.begin(ctx, path, func(s *session) error {
		if old, err := s.status(path); err == nil && old.Folder {
			return refusal("it is a folder")
		} else if err == nil {
			if err := unlessMissing(s.Remove(path)); err != nil {
				return err
			}
		}
		defaults, err := s.ServerDefaults()
		if err != nil {
			return err
		}
		w.file, err = s.CreateFile(path, cmp.Or(int(f.replication), defaults.Replication), cmp.Or(f.blockSize, defaults.BlockSize), 0o666&^f.Umask)
		if err != nil {
			return err
		}
		info, err := s.Stat(path)
		if err == nil && erasureCoded(info) {
			_ = s.Remove(path) // It is empty.
			return errErasureCoded
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return w, nil
}

func (w *writer) Write(p []byte) (n int, err error) {
	if w.err != nil || len(p) == 0 { // The library would begin a block, which must not stay empty.
		return 0, w.err
	}
	n, err = w.file.Write(p)
	w.err = w.lease.explain(w.path, err)
	return n, w.err
}

func (w *writer) Close() error {
	if errors.Is(w.err, fs.ErrClosed) {
		return w.err
	}
	err := w.err
	if err == nil {
		err = w.lease.explain(w.path, w.file.Close())
	}
	if err != nil {
		_ = w.file.Abandon() // This ends the library's goroutines, whatever the name node says.
	}
	w.lease.end(err)
	w.err = fs.ErrClosed
	return err
}
