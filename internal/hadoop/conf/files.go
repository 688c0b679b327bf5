package conf

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// MaxFileBytes bounds one file, and also a file together with all that it includes.
// A capacity-scheduler.xml with 1,000 queues takes about 1 MiB.
const MaxFileBytes = 16 << 20

// Dir is a configuration directory. Unlike os.DirFS it also opens absolute names and names above
// the directory, which Hadoop's files often use for includes and for the allocation file.
type Dir string

// Open implements fs.FS.
func (d Dir) Open(name string) (fs.File, error) { return os.Open(d.resolve(name)) }

// Stat implements fs.StatFS.
func (d Dir) Stat(name string) (fs.FileInfo, error) { return os.Stat(d.resolve(name)) }

func (d Dir) resolve(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(string(d), name)
}

// Exists reports whether there is anything under the name, readable or not.
func Exists(files fs.FS, name string) bool {
	_, err := fs.Stat(files, name)
	return !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrInvalid)
}

// ReadFile reads a regular file of at most MaxFileBytes. An error is a Problem.
func ReadFile(files fs.FS, name string) ([]byte, error) {
	data, err := readRegular(files, name)
	if err != nil {
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = fmt.Errorf("%w; check its name and permissions", pathErr.Err)
		}
		return nil, Position{File: name}.Problemf("", "cannot be read: %v", err)
	}
	return data, nil
}

func readRegular(files fs.FS, name string) ([]byte, error) {
	info, err := fs.Stat(files, name)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() { // Opening a pipe would wait for ever.
		return nil, errors.New("it is not a regular file; put a file in its place")
	}
	f, err := files.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	data, err := io.ReadAll(io.LimitReader(f, MaxFileBytes+1))
	if len(data) > MaxFileBytes {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB; remove what is not needed", MaxFileBytes>>20)
	}
	return data, err
}
