package backup

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/durable"
)

// Uploads are users' files, each named by its SHA-256.
type Uploads interface {
	List(ctx context.Context) ([]string, error)
	Open(ctx context.Context, digest string) (io.ReadCloser, error)
}

var (
	digestForm = regexp.MustCompile(`^[0-9a-f]{64}$`)
	errDigest  = errors.New("the content does not match its digest")
)

const uploadsName = "uploads"

// folder holds the uploads of a store.
type folder string

func (f folder) prepare(context.Context) error { return os.MkdirAll(string(f), 0o700) }
func (f folder) sync() error                   { return durable.SyncFolder(string(f)) }

// OpenStore reads the uploads in a manager's --store. Its error is fs.ErrNotExist if no manager has used it.
func OpenStore(store string) (Uploads, error) {
	uploads, err := uploadsIn(store)
	if dir, local := uploads.(folder); local {
		_, err = os.Stat(filepath.Dir(string(dir)))
	}
	if err != nil {
		return nil, err
	}
	return uploads, nil
}

func (f folder) List(context.Context) ([]string, error) {
	entries, err := os.ReadDir(string(f))
	if errors.Is(err, fs.ErrNotExist) { // The first upload makes the folder.
		return nil, nil
	}
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names, err
}

func (f folder) Open(_ context.Context, digest string) (io.ReadCloser, error) {
	return os.Open(filepath.Join(string(f), digest))
}

// copyUploads adds to a store the uploads that it lacks. One bad file must not cost the rest.
func copyUploads(ctx context.Context, from Uploads, store string) (held int, bad []string, err error) {
	to, err := uploadsIn(store)
	if err != nil {
		return 0, nil, err
	}
	if err := to.prepare(ctx); err != nil {
		return 0, nil, err
	}
	names, err := from.List(ctx)
	if err != nil {
		return 0, nil, err
	}
	for _, name := range names {
		if !digestForm.MatchString(name) { // An upload that is still arriving.
			continue
		}
		switch err := to.fetch(ctx, from, name); {
		case err == nil:
			held++
		case errors.Is(err, errDigest):
			bad = append(bad, name)
		case !errors.Is(err, errExpired):
			return held, bad, fmt.Errorf("copying upload %s: %w", name, err)
		}
	}
	return held, bad, to.sync()
}

var errExpired = errors.New("the upload was removed after it was listed")

// fetch makes a file appear whole or not at all.
func (f folder) fetch(ctx context.Context, from Uploads, digest string) error {
	path := filepath.Join(string(f), digest)
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	content, err := from.Open(ctx, digest)
	if errors.Is(err, fs.ErrNotExist) || api.KindOf(err) == api.ErrorKind_ERROR_KIND_NOT_FOUND {
		return errExpired
	} else if err != nil {
		return err
	}
	defer func() { _ = content.Close() }()
	file, err := os.CreateTemp(string(f), "partial-*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	hash := sha256.New()
	_, err = io.Copy(io.MultiWriter(file, hash), content)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if hex.EncodeToString(hash.Sum(nil)) != digest {
		return errDigest
	}
	return os.Rename(file.Name(), path)
}
