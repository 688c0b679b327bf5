package nm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/fetch"
	"github.com/clew/clew/internal/hadoop/hdfs"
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
	case file.GetType() > api.FileType_FILE_TYPE_PATTERN || file.GetVisibility() > api.Visibility_VISIBILITY_PUBLIC:
		return errors.New("its type or its visibility needs a newer clew on this node")
	}
	if _, err := localize.CompilePattern(patternOf(file)); err != nil {
		return err
	} else if uploadURL.MatchString(file.GetUrl()) {
		return nil
	} else if ofHadoop(file.GetUrl()) {
		_, err := parseHadoopURL(file.GetUrl())
		return err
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

// patternOf is empty unless the file is of that type.
func patternOf(file *api.File) string {
	if file.GetType() != api.FileType_FILE_TYPE_PATTERN {
		return ""
	}
	return cmp.Or(file.GetPattern(), "(?s).*")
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

// localizeFile returns the path of a file's copy.
func (n *Node) localizeFile(ctx context.Context, c *container, file *api.File, environment map[string]string, site *hadoopSite) (_ string, err error) {
	if file, err = site.qualify(file); err != nil {
		return "", err
	}
	request := localize.Request{User: c.User, Account: c.account, Patience: webPatience, Resource: localize.Resource{
		URL: file.GetUrl(), Name: sourceName(file), Size: file.GetSizeBytes(), ModifiedMs: file.GetModifiedMs(),
		Archive: file.GetType() >= api.FileType_FILE_TYPE_ARCHIVE, Pattern: patternOf(file), Visibility: visibilities[file.GetVisibility()],
	}}
	if request.ModifiedMs != 0 && (hdfs.IsURL(request.URL) || strings.HasPrefix(request.URL, "file:")) {
		request.Size = 0 // YARN checks the time alone, so some frameworks take no care over the size.
	}
	switch {
	case uploadURL.MatchString(file.GetUrl()):
		request.Patience = uploadPatience
		request.Remote = func(ctx context.Context) (localize.Stream, error) {
			return n.openUpload(ctx, file.GetUrl(), c.app.id), nil
		}
	case hdfs.IsURL(file.GetUrl()):
		request.Remote = func(ctx context.Context) (localize.Stream, error) { return site.open(ctx, request.Resource) }
	default:
		request.Remote = func(ctx context.Context) (localize.Stream, error) { return n.openWeb(ctx, file, environment) }
	}
	return c.app.files.Get(ctx, request)
}

// linkFiles localizes a launch's files with the container's rights, and links them into its working
// folder, which is still the node's.
func (n *Node) linkFiles(ctx context.Context, c *container, spec *api.LaunchSpec) error {
	files := spec.GetFiles()
	if len(files) == 0 {
		return nil
	}
	copies, site := make([]string, len(files)), newHadoopSite(n.options.HadoopConfDir, c.User)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelFetches)
	for i := 0; i < len(files) && ctx.Err() == nil; i++ {
		file := files[i]
		group.Go(func() (err error) {
			if copies[i], err = n.localizeFile(ctx, c, file, spec.GetEnvironment(), site); err != nil {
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
	var spread []string
	for i, file := range files {
		name := path.Clean(file.GetName())
		if inside := wildcardEntries(c, name, copies[i]); inside != nil {
			spread = append(spread, inside...)
			continue
		}
		err := root.MkdirAll(path.Dir(name), 0o700)
		if err == nil {
			err = root.Symlink(copies[i], name)
		}
		if err != nil {
			return fmt.Errorf("cannot place %.200q in the working folder; no file's name may lie inside another's: %w", name, err)
		}
	}
	for _, target := range spread { // A file that the launch names itself comes first.
		if err := root.Symlink(target, filepath.Base(target)); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

// wildcardEntries returns the paths in a folder whose name ends in /*, and nil for any other file. Each gets
// a link of its own, which is how MapReduce sends -libjars.
func wildcardEntries(c *container, name, copied string) (paths []string) {
	if path.Base(name) != "*" {
		return nil
	}
	_ = c.account.Do(func() error { // The copy is the account's, which could have made it a link.
		entries, err := os.ReadDir(copied)
		if err == nil {
			paths = make([]string, len(entries))
		}
		for i := range paths {
			paths[i] = filepath.Join(copied, entries[i].Name())
		}
		return err
	})
	return paths
}
