package localize

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/clew/clew/nm/internal/account"
	"github.com/clew/clew/nm/internal/uptime"
)

// The folders of a cache. Only the node manager can list or change them.
const (
	applicationsName = "applications" // applications/APPLICATION/KEY/NAME
	sharedName       = "shared"       // shared/KEY-BYTES/NAME
	scratchName      = "scratch"      // What is arriving or leaving.
)

// Cache is a node's copies. Past its size, it removes the shared ones that no application holds,
// the longest unused first.
type Cache struct {
	dir       string
	maxBytes  int64
	limits    Limits
	remove    func(dir string)
	leftovers []string

	mu      sync.Mutex
	entries map[string]*sharedCopy
	bytes   int64
}

// sharedCopy is guarded by Cache.mu. Its bytes do not change once ready is closed.
type sharedCopy struct {
	key     string
	ready   chan struct{}
	whole   bool
	bytes   int64
	holders int
	used    time.Time
}

// Open takes up the copies in dir, which it creates when it is first needed. remove must delete a
// folder whatever a container has done to it.
func Open(dir string, maxBytes int64, limits Limits, remove func(dir string)) *Cache {
	// Copies are not synced, so those from before a reboot are not trusted.
	c := &Cache{dir: filepath.Join(dir, "boot-"+uptime.Now().Boot), maxBytes: maxBytes, limits: limits, remove: remove, entries: map[string]*sharedCopy{}}
	for _, parent := range []string{dir, filepath.Join(c.dir, scratchName)} {
		found, _ := os.ReadDir(parent)
		for _, old := range found {
			if path := filepath.Join(parent, old.Name()); path != c.dir {
				c.leftovers = append(c.leftovers, path)
			}
		}
	}
	copies, _ := os.ReadDir(filepath.Join(c.dir, sharedName))
	for _, found := range copies {
		key, size, _ := strings.Cut(found.Name(), "-")
		bytes, sizeErr := strconv.ParseInt(size, 10, 64)
		if info, err := found.Info(); err == nil && sizeErr == nil {
			e := &sharedCopy{key: key, ready: make(chan struct{}), whole: true, bytes: bytes, used: info.ModTime()}
			close(e.ready)
			c.entries[key], c.bytes = e, c.bytes+bytes
		}
	}
	return c
}

// Tidy removes what a crash or a reboot left, and what no longer fits. Call it once the
// applications of the last node manager are taken up.
func (c *Cache) Tidy() {
	for _, path := range c.leftovers {
		c.remove(path)
	}
	c.shrink()
}

func (c *Cache) path(key string, bytes int64) string {
	return filepath.Join(c.dir, sharedName, fmt.Sprint(key, "-", bytes))
}

func (c *Cache) makeFolders(application string) error {
	for _, dir := range []string{
		filepath.Dir(c.dir), c.dir, filepath.Join(c.dir, sharedName), filepath.Join(c.dir, scratchName), filepath.Dir(application), application,
	} {
		if err := os.Mkdir(dir, account.PassMode); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		if err := os.Chmod(dir, account.PassMode); err != nil { // Whatever the umask.
			return err
		}
	}
	return nil
}

func (c *Cache) scratch() (string, error) { return os.MkdirTemp(filepath.Join(c.dir, scratchName), "") }

// hold keeps the copy with a folder's name from being removed. It returns nil if there is none.
func (c *Cache) hold(name string) *sharedCopy {
	key, _, _ := strings.Cut(name, "-")
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.entries[key]
	if e != nil {
		e.holders++
	}
	return e
}

// claim holds an entry. The first to claim it must make the copy, and then settle it.
func (c *Cache) claim(key string) (e *sharedCopy, first bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e, first = c.entries[key], c.entries[key] == nil; first {
		e = &sharedCopy{key: key, ready: make(chan struct{})}
		c.entries[key] = e
	}
	e.holders++
	return e, first
}

func (c *Cache) settle(e *sharedCopy, bytes int64, whole bool) {
	c.mu.Lock()
	if e.whole = whole; whole {
		e.bytes, c.bytes = bytes, c.bytes+bytes
	} else {
		delete(c.entries, e.key)
	}
	close(e.ready)
	c.mu.Unlock()
	c.shrink()
}

// await waits for another's copy. That one's failure may come from its own rights, so it is not passed on.
func (c *Cache) await(ctx context.Context, e *sharedCopy, name string) error {
	select {
	case <-e.ready:
	case <-ctx.Done():
		return ctx.Err()
	}
	_, missing := os.Lstat(filepath.Join(c.path(e.key, e.bytes), name)) // Its owner can delete it.
	c.mu.Lock()
	if e.whole && missing == nil {
		c.mu.Unlock()
		return nil
	}
	c.dropAndUnlock(e)
	return errAskAgain
}

func (c *Cache) release(held ...*sharedCopy) {
	if len(held) == 0 {
		return
	}
	now := time.Now()
	for _, e := range held {
		c.mu.Lock()
		e.holders, e.used = e.holders-1, now
		path := c.path(e.key, e.bytes)
		c.mu.Unlock()
		_ = os.Chtimes(path, now, now) // For the next node manager.
	}
	c.shrink()
}

func (c *Cache) shrink() {
	c.mu.Lock()
	var idle []*sharedCopy
	if c.bytes > c.maxBytes {
		for _, e := range c.entries {
			if e.holders == 0 {
				idle = append(idle, e)
			}
		}
	}
	slices.SortFunc(idle, func(a, b *sharedCopy) int { return a.used.Compare(b.used) })
	count := 0
	for excess := c.bytes - c.maxBytes; count < len(idle) && excess > 0; count++ {
		excess -= idle[count].bytes
	}
	c.dropAndUnlock(idle[:count]...)
}

// dropAndUnlock moves copies out of the way, and removes them once others can go on.
func (c *Cache) dropAndUnlock(entries ...*sharedCopy) {
	var leaving []string
	for _, e := range entries {
		if !e.whole {
			continue
		}
		delete(c.entries, e.key)
		e.whole, c.bytes = false, c.bytes-e.bytes
		path, aside := c.path(e.key, e.bytes), filepath.Join(c.dir, scratchName, fmt.Sprint(e.key, "-", time.Now().UnixNano()))
		if os.Rename(path, aside) == nil {
			leaving = append(leaving, aside)
		} else {
			c.remove(path)
		}
	}
	c.mu.Unlock()
	for _, path := range leaving {
		c.remove(path)
	}
}
