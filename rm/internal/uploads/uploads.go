// Package uploads keeps the files that users send for their containers, in a folder, by their SHA-256.
package uploads

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/rpc"
)

const (
	// MaxBytes bounds one upload.
	MaxBytes = rpc.MaxUploadBytes
	// reserveBytes stays free, since the event log may be on the same disk.
	reserveBytes = 256 << 20
	// Retention is how long a file stays after it was last sent or used, unless a live application names it.
	Retention = 7 * 24 * time.Hour
	scheme    = "upload:"
)

// Digest is a file's SHA-256, in lower-case hexadecimal.
type Digest string

// ParseDigest checks a digest, which makes it safe as a file's name.
func ParseDigest(text string) (Digest, error) {
	sum, err := hex.DecodeString(text)
	if err != nil || len(sum) != sha256.Size {
		return "", api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, "%.100q is not a SHA-256, which is 64 hexadecimal digits", text)
	}
	return Digest(hex.EncodeToString(sum)), nil
}

// DigestsOf returns the uploads that a launch spec names.
func DigestsOf(spec *api.LaunchSpec) ([]Digest, error) {
	var digests []Digest
	for _, file := range spec.GetFiles() {
		if text, ok := strings.CutPrefix(file.GetUrl(), scheme); ok {
			digest, err := ParseDigest(text)
			if err != nil {
				return nil, err
			}
			digests = append(digests, digest)
		}
	}
	return digests, nil
}

// Store is a folder of uploads. Managers may share it.
type Store struct{ dir string }

// Open takes a folder, or its file:// URL, and creates the folder if need be.
func Open(location string) (*Store, error) {
	if strings.Contains(location, "://") {
		parsed, err := url.Parse(location)
		if err != nil || parsed.Scheme != "file" || parsed.Host != "" {
			return nil, errors.New("--store takes a folder, or a URL such as file:///shared/clew; no other kind of store is supported")
		}
		location = parsed.Path
	}
	dir := filepath.Join(location, "uploads")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("opening the store: %w", err)
	}
	return &Store{dir}, nil
}

func (s *Store) path(digest Digest) string { return filepath.Join(s.dir, string(digest)) }

// Touch renews a file's retention, or reports that it is not there.
func (s *Store) Touch(digest Digest) error {
	return notFound(digest, os.Chtimes(s.path(digest), time.Time{}, time.Now()))
}

// Read opens a file.
func (s *Store) Read(digest Digest) (*os.File, error) {
	file, err := os.Open(s.path(digest))
	return file, notFound(digest, err)
}

// List returns the digests of the files that are whole.
func (s *Store) List() ([]Digest, error) {
	entries, err := os.ReadDir(s.dir)
	var digests []Digest
	for _, entry := range entries {
		if digest, err := ParseDigest(entry.Name()); err == nil {
			digests = append(digests, digest)
		}
	}
	return digests, err
}

func notFound(digest Digest, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return api.Errorf(api.ErrorKind_ERROR_KIND_NOT_FOUND, "the manager has no upload %s; send the file again", digest)
	}
	return err
}

// Write stores content of a stated size, if it has the digest. The file appears whole or not at all.
func (s *Store) Write(digest Digest, size int64, content io.Reader) error {
	if size < 0 || size > MaxBytes {
		return api.Errorf(api.ErrorKind_ERROR_KIND_INVALID,
			"an upload must state its length, of at most %d bytes (4 GiB); put a larger file in a folder that the nodes share", int64(MaxBytes))
	}
	var disk syscall.Statfs_t
	if err := syscall.Statfs(s.dir, &disk); err != nil {
		return err
	}
	if free := disk.Bavail * uint64(disk.Bsize); free < uint64(size)+reserveBytes {
		return api.Errorf(api.ErrorKind_ERROR_KIND_CONFLICT,
			"the manager's store has %d bytes free, which is too little for %d more and the 256 MiB that it keeps free; free some space there", free, size)
	}
	file, err := os.CreateTemp(s.dir, "partial-*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	hash := sha256.New()
	_, err = io.CopyN(io.MultiWriter(file, hash), content, size)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if got := hex.EncodeToString(hash.Sum(nil)); got != string(digest) {
		return api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, "the upload's SHA-256 is %s, not %s; did the file change while it was sent?", got, digest)
	}
	if err := os.Rename(file.Name(), s.path(digest)); err != nil {
		return err
	}
	dir, err := os.Open(s.dir)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// Sweep renews the files in use, and removes those whose retention ended before now.
func (s *Store) Sweep(inUse []Digest, now time.Time) error {
	for _, digest := range inUse {
		if err := os.Chtimes(s.path(digest), time.Time{}, now); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	entries, err := os.ReadDir(s.dir)
	for _, entry := range entries {
		if info, infoErr := entry.Info(); infoErr == nil && now.Sub(info.ModTime()) > Retention {
			err = errors.Join(err, os.Remove(filepath.Join(s.dir, entry.Name())))
		}
	}
	return err
}
