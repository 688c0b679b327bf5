package localize

import (
	"archive/tar"
	"archive/zip"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// Limits bound what one resource may put on the disk.
type Limits struct {
	Bytes   int64
	Entries int
}

// DefaultLimits are several times a large Python environment with its GPU libraries.
var DefaultLimits = Limits{Bytes: 64 << 30, Entries: 2_000_000}

const (
	// maxZipListBytes bounds a zip's list of entries, which is held in memory. It is about 400,000 entries.
	maxZipListBytes = 64 << 20
	// maxPathBytes is the kernel's limit on a path.
	maxPathBytes = 4096
)

// modes makes files read-only, since containers share them. Any may be run, as in YARN.
func modes(public bool) (file, dir fs.FileMode) {
	if public {
		return 0o555, 0o755
	}
	return 0o500, 0o700
}

func tooLarge(limits Limits) error {
	return fmt.Errorf("it takes more than the limit of %d bytes: split it", limits.Bytes)
}

type format int

const (
	notArchive format = iota
	zipFormat
	tarFormat
	tarGzipFormat
)

func formatOf(name string) format {
	switch name = strings.ToLower(name); {
	case strings.HasSuffix(name, ".zip"), strings.HasSuffix(name, ".jar"):
		return zipFormat
	case strings.HasSuffix(name, ".tar.gz"), strings.HasSuffix(name, ".tgz"):
		return tarGzipFormat
	case strings.HasSuffix(name, ".tar"):
		return tarFormat
	}
	return notArchive
}

// writer creates files under one root, within limits. The root refuses any
// path that leaves it, also by way of a link that an earlier entry made.
type writer struct {
	ctx    context.Context
	root   *os.Root
	limits Limits
	used   Limits
	public bool
}

// prepare counts an entry, makes its parent folders and clears its place.
func (w *writer) prepare(name string) (string, error) {
	if err := w.ctx.Err(); err != nil {
		return "", err
	}
	if len(name) > maxPathBytes {
		return "", fmt.Errorf("entry %.200q has a path longer than %d bytes", name, maxPathBytes)
	}
	if !filepath.IsLocal(name) {
		return "", fmt.Errorf("entry %.200q lies outside the archive's folder: pack it with relative paths", name)
	}
	name = path.Clean(name)
	if err := w.makeDir(path.Dir(name)); err != nil {
		return "", err
	}
	if info, err := w.root.Lstat(name); err == nil && !info.IsDir() {
		_ = w.root.Remove(name) // The later of two entries wins.
	}
	return name, w.count()
}

func (w *writer) count() error {
	if w.used.Entries++; w.used.Entries > w.limits.Entries {
		return fmt.Errorf("it holds more than the limit of %d files: split it", w.limits.Entries)
	}
	return nil
}

// makeDir is MkdirAll, but counts the folders that a deep name implies.
func (w *writer) makeDir(name string) error {
	if _, err := w.root.Stat(name); name == "." || !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := errors.Join(w.count(), w.ctx.Err()); err != nil {
		return err
	}
	if err := w.makeDir(path.Dir(name)); err != nil {
		return err
	}
	return w.mkdir(name)
}

func (w *writer) mkdir(name string) error {
	_, mode := modes(w.public)
	if err := w.root.MkdirAll(name, mode); err != nil || !w.public {
		return err
	}
	return w.root.Chmod(name, mode) // Whatever the umask.
}

func (w *writer) dir(name string) error {
	name, err := w.prepare(name)
	if err != nil {
		return err
	}
	return w.mkdir(name)
}

func (w *writer) file(name string, content io.Reader) error {
	name, err := w.prepare(name)
	if err != nil {
		return err
	}
	mode, _ := modes(w.public)
	f, err := w.root.OpenFile(name, os.O_CREATE|os.O_EXCL|os.O_WRONLY, mode)
	if err != nil {
		return err
	}
	return errors.Join(w.copy(f, content), f.Chmod(mode), f.Close())
}

func (w *writer) copy(to io.Writer, from io.Reader) error {
	const step = 4 << 20 // Between looks at the context.
	for w.ctx.Err() == nil {
		n, err := io.CopyN(to, from, min(step, w.limits.Bytes-w.used.Bytes+1))
		if w.used.Bytes += n; w.used.Bytes > w.limits.Bytes {
			return tooLarge(w.limits)
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return w.ctx.Err()
}

// symlink allows any target, since a Python environment links to the system's
// interpreter. Nothing is ever written through a link that leaves the root.
func (w *writer) symlink(name, target string) error {
	name, err := w.prepare(name)
	if err != nil {
		return err
	}
	return w.root.Symlink(target, name)
}

func (w *writer) hardLink(name, target string) error {
	name, err := w.prepare(name)
	if err != nil {
		return err
	}
	return w.root.Link(target, name)
}

func (w *writer) unpack(f *io.SectionReader, packing format) error {
	switch packing {
	case zipFormat:
		return w.unzip(f, func(string) bool { return true })
	case tarGzipFormat:
		return w.untarGzip(f)
	default:
		return w.untar(f)
	}
}

func (w *writer) untarGzip(r io.Reader) error {
	plain, err := gzip.NewReader(r)
	if err != nil {
		return fmt.Errorf("it is not the gzip file that its name promises: %w", err)
	}
	// Headers alone can inflate without end, and write nothing.
	if err := w.untar(&budget{w: w, r: plain, left: w.limits.Bytes + int64(w.limits.Entries)*4*maxPathBytes}); err != nil {
		return err
	}
	return w.copy(io.Discard, plain) // The checksum comes last.
}

// budget fails a read past a number of bytes, or after the fetch has ended.
type budget struct {
	w    *writer
	r    io.Reader
	left int64
}

func (b *budget) Read(p []byte) (int, error) {
	if b.left < 0 {
		return 0, tooLarge(b.w.limits)
	} else if err := b.w.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := b.r.Read(p)
	b.left -= int64(n)
	return n, err
}

func (w *writer) untar(r io.Reader) error {
	archive := tar.NewReader(r)
	for {
		h, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("it is not a whole tar archive: %w", err)
		}
		switch h.Typeflag {
		case tar.TypeDir:
			err = w.dir(h.Name)
		case tar.TypeReg, tar.TypeGNUSparse:
			err = w.file(h.Name, archive)
		case tar.TypeSymlink:
			err = w.symlink(h.Name, h.Linkname)
		case tar.TypeLink:
			err = w.hardLink(h.Name, h.Linkname)
		case tar.TypeXGlobalHeader: // git archive writes one.
			err = w.count()
		default:
			err = fmt.Errorf("entry %.200q is a device or a pipe: pack only files, folders and links", h.Name)
		}
		if err != nil {
			return err
		}
	}
}

// zipList fails once a zip's list of entries has taken too much.
type zipList struct {
	io.ReaderAt
	left int64
}

var errZipList = errors.New("its list of entries takes more than the limit of 64 MiB: pack it with tar, or split it")

func (z *zipList) ReadAt(p []byte, offset int64) (int, error) {
	if z.left -= int64(len(p)); z.left < 0 {
		return 0, errZipList
	}
	return z.ReaderAt.ReadAt(p, offset)
}

func (w *writer) unzip(f *io.SectionReader, wanted func(name string) bool) error {
	list := &zipList{f, maxZipListBytes}
	archive, err := zip.NewReader(list, f.Size())
	if list.left = math.MaxInt64; errors.Is(err, errZipList) {
		return err
	} else if err != nil {
		return fmt.Errorf("it is not a whole zip archive: %w", err)
	}
	for _, entry := range archive.File {
		if !wanted(entry.Name) {
			continue
		}
		if err := w.unzipEntry(entry); err != nil {
			return err
		}
	}
	return nil
}

func (w *writer) unzipEntry(entry *zip.File) error {
	name := strings.ReplaceAll(entry.Name, `\`, "/") // As PowerShell writes them.
	if name == "/" {
		return nil
	}
	if strings.HasSuffix(name, "/") {
		return w.dir(name)
	}
	content, err := entry.Open()
	if err != nil {
		return fmt.Errorf("entry %.200q: %w", name, err)
	}
	defer func() { _ = content.Close() }()
	if entry.Mode()&fs.ModeSymlink == 0 {
		return w.file(name, content)
	}
	target, err := io.ReadAll(io.LimitReader(content, maxPathBytes))
	if err != nil {
		return err
	}
	return w.symlink(name, string(target))
}
