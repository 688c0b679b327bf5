package nm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/fetch"
	"github.com/clew/clew/nm/internal/localize"
)

const (
	// maxFiles is many times the jars of a Spark release.
	maxFiles = 10_000
	// maxNameBytes is the kernel's limit on a path.
	maxNameBytes    = 4096
	parallelFetches = 4
	// defaultCacheBytes is YARN's.
	defaultCacheBytes = 10 << 30
	cacheName         = "filecache"
)

var uploadURL = regexp.MustCompile(`^upload:[0-9a-f]{64}$`)

func validateFiles(spec *api.LaunchSpec) error {
	files := spec.GetFiles()
	if len(files) > maxFiles {
		return fmt.Errorf("the launch has %d files and the limit is %d: pack them in an archive", len(files), maxFiles)
	}
	names := make(map[string]bool, len(files))
	for _, file := range files {
		name := path.Clean(file.GetName())
		if err := validateFile(file, spec.GetEnvironment()); err != nil {
			return fmt.Errorf("file %.200q: %w", file.GetName(), err)
		} else if names[name] {
			return fmt.Errorf("two files are named %.200q: rename one", name)
		}
		names[name] = true
	}
	return nil
}

func validateFile(file *api.File, environment map[string]string) error {
	name, source := file.GetName(), sourceName(file)
	switch {
	case !filepath.IsLocal(name) || path.Clean(name) == "." || len(name) > maxNameBytes:
		return errors.New("its name must be a relative path inside the working folder")
	case !filepath.IsLocal(source) || source == "." || strings.Contains(source, "/"):
		return errors.New("its source name must be the name of a file, with no folder")
	case file.GetType() > api.FileType_FILE_TYPE_ARCHIVE || file.GetVisibility() > api.Visibility_VISIBILITY_PUBLIC:
		return errors.New("its type or its visibility needs a newer clew on this node")
	case uploadURL.MatchString(file.GetUrl()):
		return nil
	}
	_, local, err := localize.LocalPath(file.GetUrl())
	if err == nil && !local {
		_, err = webURL(file, environment)
	}
	return err
}

func sourceName(file *api.File) string {
	return cmp.Or(file.GetSourceName(), path.Base(file.GetName()))
}

// openFiles sets up localization and the keeping of logs. It comes before the applications are restored.
func (n *Node) openFiles() {
	n.unkept = newUnkept()
	n.web = fetch.NewTransport(fetch.CheckAddress)
	n.web.DisableKeepAlives = true // No user's request follows another's on one connection.
	n.cache = localize.Open(filepath.Join(n.options.DataDir, cacheName), cmp.Or(n.options.CacheBytes, defaultCacheBytes), localize.DefaultLimits, n.remove)
}

var visibilities = map[api.Visibility]localize.Visibility{
	api.Visibility_VISIBILITY_PRIVATE: localize.Private, api.Visibility_VISIBILITY_PUBLIC: localize.Public,
}

func (n *Node) fileRequest(c *container, file *api.File, environment map[string]string) localize.Request {
	request := localize.Request{User: c.User, Account: c.account, Resource: localize.Resource{
		URL: file.GetUrl(), Name: sourceName(file), Size: file.GetSizeBytes(),
		Archive: file.GetType() == api.FileType_FILE_TYPE_ARCHIVE, Visibility: visibilities[file.GetVisibility()],
	}}
	if uploadURL.MatchString(file.GetUrl()) {
		request.Patience = uploadPatience
		request.Remote = func(ctx context.Context) (localize.Stream, error) {
			return n.openUpload(ctx, file.GetUrl(), c.app.id), nil
		}
	} else {
		request.Patience = webPatience
		request.Remote = func(ctx context.Context) (localize.Stream, error) { return n.openWeb(ctx, file, environment) }
	}
	return request
}

// linkFiles localizes a launch's files with the container's rights, and links them into its working
// folder, which is still the node's.
func (n *Node) linkFiles(ctx context.Context, c *container, spec *api.LaunchSpec) error {
	files := spec.GetFiles()
	if len(files) == 0 {
		return nil
	}
	copies := make([]string, len(files))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelFetches)
	for i := 0; i < len(files) && ctx.Err() == nil; i++ {
		file := files[i]
		group.Go(func() (err error) {
			if copies[i], err = c.app.files.Get(ctx, n.fileRequest(c, file, spec.GetEnvironment())); err != nil {
				return fmt.Errorf("cannot localize %.200q: %w", file.GetName(), err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	root, err := os.OpenRoot(c.workDir()) // No name leads through another's link into the shared copies.
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	for i, file := range files {
		name := path.Clean(file.GetName())
		err := root.MkdirAll(path.Dir(name), 0o700)
		if err == nil {
			err = root.Symlink(copies[i], name)
		}
		if err != nil {
			return fmt.Errorf("cannot place %.200q in the working folder; no file's name may lie inside another's: %w", name, err)
		}
	}
	return nil
}
