package backup

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/clew/clew/internal/blob"
)

// uploadStore is the uploads of a --store, which can be added to.
type uploadStore interface {
	Uploads
	prepare(ctx context.Context) error
	fetch(ctx context.Context, from Uploads, digest string) error
	sync() error
}

func uploadsIn(store string) (uploadStore, error) {
	objects, err := blob.Open(store)
	if err != nil {
		return nil, err
	} else if dir, local := objects.(blob.Folder); local {
		return folder(filepath.Join(string(dir), uploadsName)), nil
	}
	return bucket{objects}, nil
}

// bucket holds the uploads of a store in S3.
type bucket struct{ objects blob.Store }

func (b bucket) prepare(ctx context.Context) error { return b.objects.Prepare(ctx) }
func (b bucket) sync() error                       { return nil }

func (b bucket) List(ctx context.Context) (names []string, _ error) {
	for object, err := range b.objects.List(ctx, uploadsName) {
		if err != nil {
			return nil, err
		}
		names = append(names, path.Base(object.Key))
	}
	return names, nil
}

func (b bucket) Open(ctx context.Context, digest string) (io.ReadCloser, error) {
	return b.objects.Get(ctx, path.Join(uploadsName, digest), 0, blob.ToEnd)
}

// fetch goes by way of a temporary file, since S3 must be told the size first.
func (b bucket) fetch(ctx context.Context, from Uploads, digest string) error {
	key := path.Join(uploadsName, digest)
	if _, err := b.objects.Stat(ctx, key); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	dir, err := os.MkdirTemp("", "clew-upload-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	if err := folder(dir).fetch(ctx, from, digest); err != nil {
		return err
	}
	file, err := os.Open(filepath.Join(dir, digest))
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return b.objects.Put(ctx, key, info.Size(), file)
}
