// Package localize brings files and archives to a node. Each is fetched once, however many
// containers need it, and appears whole or not at all.
//
// An application asks each source once, with its own submitter's rights, which version it holds.
// Only then may it share a copy of that version, so the cache gives nobody what the source would not.
package localize

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/clew/clew/internal/rpc"
	"github.com/clew/clew/nm/internal/account"
)

// Visibility says who shares a copy.
type Visibility int

// The visibilities are YARN's.
const (
	OfApplication Visibility = iota
	Private
	Public
)

// Resource is one thing to fetch.
type Resource struct {
	URL     string
	Name    string // The source's base name, whose ending says how an archive is packed.
	Archive bool
	// Pattern keeps a jar, and unpacks beside it the entries that match. It needs Archive.
	Pattern string
	Size    int64 // Checked if it is above 0.
	// ModifiedMs is checked unless it is 0, if the source has such a time.
	ModifiedMs int64
	Visibility Visibility
}

// Request is a resource, and who wants it.
type Request struct {
	Resource
	User    string
	Account *account.Account
	// Remote opens a URL that is not file://. A retryable error, from it or from the content, is
	// tried again while Patience lasts.
	Remote   func(context.Context) (Stream, error)
	Patience time.Duration
}

// Stream is a remote source that has agreed to be read.
type Stream struct {
	io.ReadCloser
	// Version names the source and its content. Without one, the copy is not shared.
	Version string
	// Size is 0 or less if it is not known.
	Size int64
	// Walk is set for a folder, which has no content of its own. It visits each folder, with nil, before what is in it.
	Walk func(visit func(name string, content io.Reader) error) error
}

// Application holds the resources of one application. Its folder has, for each, a copy or a link to a shared one.
type Application struct {
	cache   *Cache
	dir     string
	ctx     context.Context // A fetch outlives the container that began it.
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	fetches map[Resource]*fetch
	held    []*sharedCopy
}

type fetch struct {
	done chan struct{}
	path string
	err  error
}

// Application takes up what an earlier node manager held for the application. Call it once for each.
func (c *Cache) Application(id string) *Application {
	a := &Application{cache: c, dir: filepath.Join(c.dir, applicationsName, id), fetches: map[Resource]*fetch{}}
	a.ctx, a.cancel = context.WithCancel(context.Background())
	links, _ := os.ReadDir(a.dir)
	for _, link := range links {
		if target, err := os.Readlink(filepath.Join(a.dir, link.Name())); err == nil {
			if e := c.hold(filepath.Base(target)); e != nil {
				a.held = append(a.held, e)
			}
		}
	}
	return a
}

// Close ends the fetches under way. It leaves the copies.
func (a *Application) Close() {
	a.mu.Lock()
	a.cancel()
	a.mu.Unlock()
	a.running.Wait()
}

// Remove closes, removes the application's own copies, and lets go of the shared ones.
func (a *Application) Remove() {
	a.Close()
	a.cache.remove(a.dir)
	a.cache.release(a.held...)
	a.held = nil
}

// Get returns the path of a local copy, fetching it if nobody has.
func (a *Application) Get(ctx context.Context, r Request) (string, error) {
	a.mu.Lock()
	f := a.fetches[r.Resource]
	if f == nil && a.ctx.Err() == nil {
		f = &fetch{done: make(chan struct{})}
		a.fetches[r.Resource] = f
		a.running.Go(func() {
			defer close(f.done)
			if f.path, f.err = a.fetch(r); f.err != nil {
				a.mu.Lock()
				defer a.mu.Unlock()
				delete(a.fetches, r.Resource) // The next container tries again.
			}
		})
	}
	a.mu.Unlock()
	if f == nil {
		return "", a.ctx.Err()
	}
	select {
	case <-f.done:
		return f.path, f.err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

func keyOf(r Resource, scope string) string {
	described := fmt.Appendf(nil, "%q %q %q %t %d %d", scope, r.URL, r.Name, r.Archive, r.Size, r.Visibility)
	if r.Pattern != "" || r.ModifiedMs != 0 { // Otherwise the key is that of an earlier release's copy.
		described = fmt.Appendf(described, " %q %d", r.Pattern, r.ModifiedMs)
	}
	sum := sha256.Sum256(described)
	return hex.EncodeToString(sum[:16])
}

var errAskAgain = errors.New("the shared copy did not come to be")

func (a *Application) fetch(r Request) (string, error) {
	place := filepath.Join(a.dir, keyOf(r.Resource, ""))
	path := filepath.Join(place, r.Name)
	if _, err := os.Lstat(path); err == nil {
		return path, nil
	}
	a.cache.remove(place)
	if err := a.cache.makeFolders(a.dir); err != nil {
		return "", err
	}
	for {
		if err := rpc.Retry(a.ctx, r.Patience, func() error { return a.bring(r, place) }); !errors.Is(err, errAskAgain) {
			return path, err
		}
	}
}

// bring puts a folder with the resource at place, or a link to one.
func (a *Application) bring(r Request, place string) error {
	from, err := openSource(a.ctx, r, a.cache.limits)
	if err != nil {
		return err
	}
	closeSource := sync.OnceValue(from.Close)
	defer func() { _ = closeSource() }()
	if r.Visibility == OfApplication || from.version() == "" {
		return a.build(r, from, func(int64) string { return place })
	}
	shared, scope := r.Resource, r.User
	if r.Account != nil { // The copy is that account's, and a node may be started with another.
		scope = fmt.Sprint(r.Account.UID, " ", r.User)
	}
	if shared.URL = from.version(); r.Visibility == Public {
		scope = ""
	}
	e, first := a.cache.claim(keyOf(shared, scope))
	if first {
		var bytes int64
		err = a.build(r, from, func(built int64) string {
			bytes = built
			return a.cache.path(e.key, bytes)
		})
		a.cache.settle(e, bytes, err == nil)
	} else {
		_ = closeSource()
		err = a.cache.await(a.ctx, e, r.Name)
	}
	if err == nil {
		err = os.Symlink(a.cache.path(e.key, e.bytes), place)
	}
	if err != nil {
		a.cache.release(e)
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.held = append(a.held, e)
	return nil
}

// build fills a folder that nobody else can enter, gives it away, and moves it to its place.
func (a *Application) build(r Request, from source, place func(bytes int64) string) error {
	scratch, err := a.cache.scratch()
	if err != nil {
		return err
	}
	defer a.cache.remove(scratch)
	b := builder{ctx: a.ctx, limits: a.cache.limits, public: r.Visibility == Public, scratch: scratch}
	if err := b.fill(r.Resource, from); err != nil {
		return err
	}
	if !b.public {
		if err := r.Account.Give(b.dir()); err != nil {
			return err
		}
	}
	return os.Rename(b.dir(), place(b.diskBytes))
}
