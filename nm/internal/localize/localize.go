// Package localize brings an application's files and archives to a node. Each is
// fetched once, however many containers need it, and appears whole or not at all.
package localize

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"sync"

	"github.com/clew/clew/nm/internal/uptime"
)

// Resource is one thing to fetch.
type Resource struct {
	URL     string
	Name    string // The source's base name, whose ending says how an archive is packed.
	Archive bool
	Size    int64 // Checked unless 0.
}

// Download writes the content of a URL that is not file:// to an empty file.
// It must fail rather than write more than maxBytes.
type Download func(ctx context.Context, url string, to *os.File, maxBytes int64) error

// Cache is one application's folder of resources.
type Cache struct {
	dir      string
	download Download
	limits   Limits
	ctx      context.Context // A fetch outlives the container that began it.
	cancel   context.CancelFunc
	running  sync.WaitGroup

	mu      sync.Mutex
	fetches map[Resource]*fetch
}

type fetch struct {
	done chan struct{}
	path string
	err  error
}

// NewCache uses dir, and creates it when it is first needed.
func NewCache(dir string, download Download, limits Limits) *Cache {
	ctx, cancel := context.WithCancel(context.Background())
	return &Cache{dir: dir, download: download, limits: limits, ctx: ctx, cancel: cancel, fetches: map[Resource]*fetch{}}
}

// Close ends the fetches under way. It leaves the folder.
func (c *Cache) Close() {
	c.mu.Lock()
	c.cancel()
	c.mu.Unlock()
	c.running.Wait()
}

// Get returns the path of r's local copy, fetching it if nobody has.
func (c *Cache) Get(ctx context.Context, r Resource) (string, error) {
	c.mu.Lock()
	f := c.fetches[r]
	if f == nil && c.ctx.Err() == nil {
		f = &fetch{done: make(chan struct{})}
		c.fetches[r] = f
		c.running.Go(func() {
			defer close(f.done)
			if f.path, f.err = c.fetch(r); f.err != nil {
				c.mu.Lock()
				defer c.mu.Unlock()
				delete(c.fetches, r) // The next container tries again.
			}
		})
	}
	c.mu.Unlock()
	if f == nil {
		return "", c.ctx.Err()
	}
	select {
	case <-f.done:
		return f.path, f.err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

func (c *Cache) fetch(r Resource) (string, error) {
	// Copies are not synced, so one from before a reboot is not trusted.
	key := sha256.Sum256(fmt.Appendf(nil, "%s %#v", uptime.Now().Boot, r))
	final := filepath.Join(c.dir, hex.EncodeToString(key[:12]))
	path := filepath.Join(final, r.Name)
	if _, err := os.Lstat(path); err == nil {
		return path, nil
	}
	partial := final + ".partial"
	_ = os.RemoveAll(partial)
	if err := os.MkdirAll(partial, dirMode); err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(partial) }()
	copied := filepath.Join(partial, r.Name)
	if err := c.place(r, copied); err != nil {
		return "", err
	}
	return path, os.Rename(partial, final)
}

// place puts r at target.
func (c *Cache) place(r Resource, target string) error {
	source, local, err := LocalPath(r.URL)
	if err != nil {
		return err
	}
	if !local {
		source = target + ".download"
		defer func() { _ = os.Remove(source) }()
		f, err := os.OpenFile(source, os.O_CREATE|os.O_EXCL|os.O_RDWR, fileMode)
		if err != nil {
			return err
		}
		if err := errors.Join(c.download(c.ctx, r.URL, f, c.limits.Bytes), f.Close()); err != nil {
			return err
		}
	}
	info, err := os.Stat(source)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%s does not exist on this node: upload it, or put it in a folder that every node mounts", source)
	case err != nil:
		return err
	case info.IsDir():
		return c.writeIn(target, func(w *writer) error { return w.copyTree(source) })
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is neither a file nor a folder", source)
	case r.Size != 0 && info.Size() != r.Size:
		return fmt.Errorf("it has %d bytes, and had %d when it was submitted: submit again", info.Size(), r.Size)
	case !local && (!r.Archive || formatOf(r.Name) == notArchive):
		return os.Rename(source, target)
	}
	f, err := os.Open(source)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	if !r.Archive || formatOf(r.Name) == notArchive {
		return c.writeIn(filepath.Dir(target), func(w *writer) error { return w.file(r.Name, f) })
	}
	return c.writeIn(target, func(w *writer) error { return w.unpack(f, info.Size(), formatOf(r.Name)) })
}

func (c *Cache) writeIn(dir string, write func(*writer) error) error {
	if err := os.MkdirAll(dir, dirMode); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	return write(&writer{ctx: c.ctx, root: root, limits: c.limits})
}

// LocalPath returns the path that a file: URL names. For any other URL, local is false.
func LocalPath(rawURL string) (path string, local bool, err error) {
	u, err := url.Parse(rawURL)
	if err != nil {
		return "", false, errors.New("its URL is malformed")
	} else if u.Scheme != "file" {
		return "", false, nil
	} else if u.Host != "" && u.Host != "localhost" || !filepath.IsAbs(u.Path) {
		return "", false, errors.New("a file URL needs an absolute path, as in file:///data/input")
	}
	return u.Path, true, nil
}
