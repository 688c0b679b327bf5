package localize

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/clew/clew/api"
)

// origin counts the times that its content is read.
type origin struct {
	version, content string
	reads            atomic.Int32
	gate             chan struct{} // If set, reading waits for it.
	fault            error         // Of the first read.
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func (o *origin) request(name, user string, visibility Visibility) Request {
	begin := readerFunc(func([]byte) (int, error) {
		first := o.reads.Add(1) == 1
		if o.gate != nil {
			<-o.gate
		}
		if first && o.fault != nil {
			return 0, o.fault
		}
		return 0, io.EOF
	})
	return Request{Resource: Resource{URL: "http://origin", Name: name, Visibility: visibility}, User: user, Remote: func(context.Context) (Stream, error) {
		return Stream{ReadCloser: io.NopCloser(io.MultiReader(begin, strings.NewReader(o.content))), Version: o.version}, nil
	}}
}

func get(t *testing.T, app *Application, r Request) string {
	path, err := app.Get(t.Context(), r)
	require.NoError(t, err)
	return read(t, path)
}

func TestOneDownloadServesAllWhoMayShareIt(t *testing.T) {
	for visibility, downloads := range map[Visibility]int32{OfApplication: 4, Private: 2, Public: 1} {
		dir, o := t.TempDir(), &origin{version: "1", content: "data"}
		users := map[string]string{"a1": "ada", "a2": "ada", "b1": "bob", "b2": "bob"}
		for range 2 { // The second node manager downloads nothing.
			cache := Open(dir, 1<<20, DefaultLimits, remove)
			var group errgroup.Group
			for id, user := range users {
				app := cache.Application(id)
				for range 10 {
					group.Go(func() error {
						_, err := app.Get(t.Context(), o.request("f", user, visibility))
						return err
					})
				}
			}
			require.NoError(t, group.Wait())
			require.Equal(t, downloads, o.reads.Load())
		}
		require.Len(t, filesIn(t, dir), int(downloads))
	}
}

func TestEachApplicationAsksTheSourceAndThenKeepsItsVersion(t *testing.T) {
	cache, o := Open(t.TempDir(), 1<<20, DefaultLimits, remove), &origin{version: "1", content: "old"}
	r, first := o.request("f", "ada", Public), cache.Application("first")
	require.Equal(t, "old", get(t, first, r))

	refused := r
	refused.Remote = func(context.Context) (Stream, error) { return Stream{}, errors.New("403") }
	_, err := cache.Application("refused").Get(t.Context(), refused)
	require.ErrorContains(t, err, "403")

	o.version, o.content = "2", "new"
	require.Equal(t, "new", get(t, cache.Application("second"), r))
	require.Equal(t, "old", get(t, first, r))
	for _, content := range []string{"unversioned", "and changed"} {
		o.version, o.content = "", content
		require.Equal(t, content, get(t, cache.Application(content), r))
	}
}

func TestAFailedDownloadFailsOnlyItsOwnApplication(t *testing.T) {
	cache := Open(t.TempDir(), 1<<20, DefaultLimits, remove)
	o := &origin{version: "1", content: "data", gate: make(chan struct{}), fault: errors.New("not for ada")}
	ada, failed := cache.Application("ada"), make(chan error)
	go func() {
		_, err := ada.Get(t.Context(), o.request("f", "ada", Public))
		failed <- err
	}()
	require.Eventually(t, func() bool { return o.reads.Load() == 1 }, time.Minute, time.Millisecond)
	bob := o.request("f", "bob", Public)
	bob.Remote = func(ctx context.Context) (Stream, error) {
		stream, err := o.request("f", "bob", Public).Remote(ctx)
		stream.ReadCloser = closing{stream.ReadCloser, o.gate} // Bob closes his source once he waits for Ada.
		return stream, err
	}
	require.Equal(t, "data", get(t, cache.Application("bob"), bob))
	require.ErrorContains(t, <-failed, "not for ada")
	require.Equal(t, "data", get(t, ada, o.request("f", "ada", Public)))
	require.EqualValues(t, 2, o.reads.Load())
}

type closing struct {
	io.Reader
	closed chan struct{}
}

func (c closing) Close() error {
	select {
	case <-c.closed:
	default:
		close(c.closed)
	}
	return nil
}

func TestABrokenDownloadStartsAgainAndAHugeOneNever(t *testing.T) {
	app := Open(t.TempDir(), 0, DefaultLimits, remove).Application("a")
	o := &origin{content: "data", fault: api.Errorf(api.ErrorKind_ERROR_KIND_UNREACHABLE, "broke off")}
	r := o.request("f", "ada", OfApplication)
	r.Patience = time.Minute
	require.Equal(t, "data", get(t, app, r))

	r.Name, r.Remote = "huge", func(context.Context) (Stream, error) {
		return Stream{ReadCloser: io.NopCloser(iotest.ErrReader(errors.New("it was read"))), Size: DefaultLimits.Bytes + 1}, nil
	}
	_, err := app.Get(t.Context(), r)
	require.ErrorContains(t, err, "more than the limit")
}

func TestPastItsSizeTheCacheDropsTheLongestUnused(t *testing.T) {
	const room = 250_000
	dir, o := t.TempDir(), &origin{version: "1", content: strings.Repeat("x", 100_000)}
	cache := Open(dir, room, DefaultLimits, remove)
	use := func(id string, visibility Visibility, names ...string) *Application {
		app := cache.Application(id)
		for _, name := range names {
			require.Len(t, get(t, app, o.request(name, "ada", visibility)), len(o.content))
		}
		return app
	}
	use("0", OfApplication, "own").Remove()
	for _, name := range []string{"a", "b", "a", "c"} {
		use("1", Private, name).Remove()
	}
	require.ElementsMatch(t, []string{"a", "c"}, filesIn(t, dir))

	use("2", Public, "d", "e", "f").Close()
	require.ElementsMatch(t, []string{"d", "e", "f"}, filesIn(t, dir), "what is held stays, also past the size")

	for _, left := range []string{filepath.Join(dir, "boot-earlier"), filepath.Join(cache.dir, scratchName, "1")} {
		require.NoError(t, os.WriteFile(left, nil, 0o600))
	}
	cache = Open(dir, room, DefaultLimits, remove)
	adopted := cache.Application("2")
	cache.Tidy()
	require.ElementsMatch(t, []string{"d", "e", "f"}, filesIn(t, dir))
	adopted.Remove()
	require.Len(t, filesIn(t, dir), 2)
}

func TestACopyThatWasDeletedIsFetchedAgain(t *testing.T) {
	cache, o := Open(t.TempDir(), 1<<20, DefaultLimits, remove), &origin{version: "1", content: "data"}
	path, err := cache.Application("1").Get(t.Context(), o.request("f", "ada", Private))
	require.NoError(t, err)
	require.NoError(t, os.Remove(path))
	require.Equal(t, "data", get(t, cache.Application("2"), o.request("f", "ada", Private)))
}
