package backup

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/clew/clew/api"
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

// folder holds the uploads of a store.
type folder string

func folderOf(store string) (folder, error) {
	if strings.Contains(store, "://") {
		parsed, err := url.Parse(store)
		if err != nil || parsed.Scheme != "file" || parsed.Host != "" {
			return "", errors.New("--store takes a folder, or a URL such as file:///shared/clew")
		}
		store = parsed.Path
	}
	return folder(filepath.Join(store, "uploads")), nil
}

// OpenStore reads the uploads in a manager's --store. Its error is fs.ErrNotExist if no manager has used it.
func OpenStore(store string) (Uploads, error) {
	uploads, err := folderOf(store)
	if err == nil {
		_, err = os.Stat(string(uploads))
	}
	if err != nil {
		return nil, err
	}
	return uploads, nil
}

func (f folder) List(context.Context) ([]string, error) {
	entries, err := os.ReadDir(string(f))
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
	to, err := folderOf(store)
	if err != nil {
		return 0, nil, err
	}
	if err := os.MkdirAll(string(to), 0o700); err != nil {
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
	return held, bad, syncFolder(string(to))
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

func syncFolder(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
