package localize

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// entryBytes is what a file or a folder is taken to cost beyond its content.
const entryBytes = 4096

// source is a Stream, a *localFile or a *localTree.
type source interface {
	io.Closer
	version() string
}

func (s Stream) version() string { return s.Version }

func openSource(ctx context.Context, r Request, limits Limits) (source, error) {
	path, local, err := LocalPath(r.URL)
	if err != nil {
		return nil, err
	} else if local {
		return openLocal(ctx, path, r, limits)
	}
	return r.Remote(ctx)
}

// builder makes one copy, in a folder below scratch.
type builder struct {
	ctx       context.Context
	limits    Limits
	public    bool
	scratch   string
	diskBytes int64
}

func (b *builder) dir() string { return filepath.Join(b.scratch, "copy") }

func (b *builder) fill(r Resource, from source) error {
	target := filepath.Join(b.dir(), r.Name)
	if err := b.makeDir(b.dir()); err != nil {
		return err
	}
	var content io.Reader
	var size int64
	switch from := from.(type) {
	case *localTree:
		return b.writeIn(target, func(w *writer) error { return w.copyTree(from) })
	case *localFile:
		content, size = from.File, from.size
	case Stream:
		if from.Walk != nil {
			return b.writeIn(target, func(w *writer) error { return from.Walk(w.entry) })
		}
		content, size = from, from.Size
	}
	if size > b.limits.Bytes {
		return tooLarge(b.limits)
	}
	packing := formatOf(r.Name)
	if !r.Archive || packing == notArchive {
		return b.writeIn(b.dir(), func(w *writer) error {
			if err := w.file(r.Name, content); err != nil {
				return err
			}
			return checkSize(r, w.used.Bytes)
		})
	}
	packed, isFile := content.(*os.File)
	if !isFile { // A zip is read from its end, and a checksum is known only at the end.
		var err error
		if packed, err = os.Create(filepath.Join(b.scratch, "packed")); err != nil {
			return err
		}
		defer func() { _ = packed.Close() }()
		w := writer{ctx: b.ctx, limits: b.limits}
		if err := w.copy(packed, content); err != nil {
			return err
		}
		size = w.used.Bytes
	}
	if err := checkSize(r, size); err != nil {
		return err
	}
	whole := io.NewSectionReader(packed, 0, size)
	if r.Pattern != "" && strings.HasSuffix(strings.ToLower(r.Name), ".jar") {
		return b.writeIn(target, func(w *writer) error { return w.unjar(whole, r.Name, r.Pattern) })
	}
	return b.writeIn(target, func(w *writer) error { return w.unpack(whole, packing) })
}

// CheckTime fails for a source that has changed since it was submitted. Java 8 may read a time in whole seconds.
func (r Resource) CheckTime(modified time.Time) error {
	if r.ModifiedMs == 0 || r.ModifiedMs == modified.UnixMilli() || r.ModifiedMs == modified.Unix()*1000 {
		return nil
	}
	const layout = "2006-01-02T15:04:05.000Z"
	return fmt.Errorf("has changed: it was last modified at %s, and at %s when it was submitted; submit again",
		modified.UTC().Format(layout), time.UnixMilli(r.ModifiedMs).UTC().Format(layout))
}

func checkSize(r Resource, size int64) error {
	if r.Size > 0 && size != r.Size {
		return fmt.Errorf("it has %d bytes, and had %d when it was submitted: submit again", size, r.Size)
	}
	return nil
}

func (b *builder) makeDir(dir string) error {
	_, mode := modes(b.public)
	return errors.Join(os.MkdirAll(dir, mode), os.Chmod(dir, mode))
}

func (b *builder) writeIn(dir string, write func(*writer) error) error {
	if err := b.makeDir(dir); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	w := &writer{ctx: b.ctx, root: root, limits: b.limits, public: b.public}
	err = write(w)
	b.diskBytes = w.used.Bytes + int64(w.used.Entries+1)*entryBytes
	return err
}

// entry is a visitor for Stream.Walk.
func (w *writer) entry(name string, content io.Reader) error {
	if content == nil {
		return w.dir(name)
	}
	return w.file(name, content)
}
