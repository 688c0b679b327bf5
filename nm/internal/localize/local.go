package localize

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"syscall"

	"github.com/clew/clew/internal/s3"
	"github.com/clew/clew/nm/internal/account"
)

// openFlags keep a pipe or a terminal, put in a file's place, from holding the node up.
const openFlags = os.O_RDONLY | syscall.O_NONBLOCK | syscall.O_NOCTTY

// LocalPath returns the path that a file: URL names. For any other URL, local is false.
func LocalPath(rawURL string) (path string, local bool, err error) {
	u, err := url.Parse(rawURL)
	switch {
	case err != nil && s3.IsURL(rawURL): // Its key is not escaped.
		return "", false, nil
	case err != nil:
		return "", false, errors.New("its URL is malformed")
	case u.Scheme != "file":
		return "", false, nil
	case u.Host != "" && u.Host != "localhost" || !filepath.IsAbs(u.Path):
		return "", false, errors.New("a file URL needs an absolute path, as in file:///data/input")
	}
	return u.Path, true, nil
}

type localFile struct {
	*os.File
	size  int64
	stamp string
}

func (f *localFile) version() string { return f.stamp }

// localTree is a folder, each part of which is opened with the submitter's rights.
type localTree struct {
	root   *os.Root
	as     *account.Account
	public bool
	stamp  string
}

func (t *localTree) Close() error    { return t.root.Close() }
func (t *localTree) version() string { return t.stamp }

func openLocal(ctx context.Context, path string, r Request, limits Limits) (source, error) {
	public := r.Visibility == Public
	var file *os.File
	err := r.Account.Do(func() error {
		resolved, err := filepath.EvalSymlinks(path)
		if err == nil {
			file, err = openResolved(resolved, public)
		}
		return err
	})
	if err != nil {
		return nil, explain(path, r.User, err)
	}
	info, err := checkOpened(file, public)
	if err == nil {
		err = r.CheckTime(info.ModTime())
	}
	if err == nil && !info.IsDir() {
		return &localFile{File: file, size: info.Size(), stamp: stampOf(info)}, nil
	}
	defer func() { _ = file.Close() }()
	if err != nil {
		return nil, explain(path, r.User, err)
	}
	tree := &localTree{as: r.Account, public: public}
	if tree.root, err = os.OpenRoot(fmt.Sprint("/proc/self/fd/", file.Fd())); err != nil {
		return nil, err
	}
	if r.Visibility != OfApplication {
		if err := tree.takeStamp(ctx, limits); err != nil {
			return nil, errors.Join(err, tree.Close())
		}
	}
	return tree, nil
}

var (
	// ErrNotPublic follows the name of a source.
	ErrNotPublic = errors.New("is not open to everybody, so it cannot be public; make it so, or choose another visibility")
	errSpecial   = errors.New("is neither a file nor a folder on a disk")
)

// explain names no path but the one that the submitter gave.
func explain(path, user string, err error) error {
	switch inner, _ := errors.AsType[*fs.PathError](err); {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%s does not exist on this node: upload it, or put it in a folder that every node mounts", path)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%s cannot be read on this node with the rights that the containers of %s have", path, user)
	case inner != nil:
		return fmt.Errorf("%s: %w", path, inner.Err)
	}
	return fmt.Errorf("%s %w", path, err)
}

// checkOpened refuses /proc, where the kernel shows a process its own secrets whatever rights it has taken on.
func checkOpened(file *os.File, public bool) (fs.FileInfo, error) {
	info, err := file.Stat()
	switch {
	case err != nil:
		return nil, err
	case !info.IsDir() && !info.Mode().IsRegular() || inProc(file):
		return nil, errSpecial
	case public && (info.Mode()&0o004 == 0 || info.IsDir() && info.Mode()&0o001 == 0):
		return nil, ErrNotPublic
	}
	return info, nil
}

// Open makes the tree an fs.FS.
func (t *localTree) Open(name string) (fs.File, error) {
	var file *os.File
	err := t.as.Do(func() (err error) {
		file, err = t.root.OpenFile(name, openFlags, 0)
		return err
	})
	if err != nil {
		return nil, err
	}
	if _, err := checkOpened(file, t.public); err != nil {
		_ = file.Close()
		return nil, fmt.Errorf("%s %w", name, err)
	}
	return file, nil
}

// walk visits each link with its target, and all else opened.
func (t *localTree) walk(link func(name, target string) error, opened func(name string, file fs.File, info fs.FileInfo) error) error {
	return fs.WalkDir(t, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.Type() == fs.ModeSymlink:
			var target string
			if err := t.as.Do(func() (err error) { target, err = t.root.Readlink(name); return err }); err != nil {
				return err
			}
			return link(name, target)
		case !entry.IsDir() && !entry.Type().IsRegular():
			return fmt.Errorf("%s %w", name, errSpecial)
		}
		file, err := t.Open(name)
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
		info, err := file.Stat()
		if err != nil {
			return err
		}
		return opened(name, file, info)
	})
}

func (t *localTree) takeStamp(ctx context.Context, limits Limits) error {
	hash, counter := sha256.New(), writer{limits: limits}
	add := func(name, what string) error {
		_, _ = fmt.Fprintf(hash, "%q %q\n", name, what)
		return errors.Join(counter.count(), ctx.Err())
	}
	err := t.walk(add, func(name string, _ fs.File, info fs.FileInfo) error { return add(name, stampOf(info)) })
	t.stamp = fmt.Sprintf("folder %x", hash.Sum(nil))
	return err
}

func (w *writer) copyTree(tree *localTree) error {
	return tree.walk(w.symlink, func(name string, file fs.File, info fs.FileInfo) error {
		if info.IsDir() {
			return w.dir(name)
		}
		return w.file(name, file)
	})
}
