package nm

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/rpc"
	"github.com/clew/clew/nm/internal/localize"
)

const (
	// maxFiles is many times the jars of a Spark release.
	maxFiles = 10_000
	// maxNameBytes is the kernel's limit on a path.
	maxNameBytes    = 4096
	parallelFetches = 4
	// downloadPatience rides out a manager's restart, so that it fails no container.
	downloadPatience = 10 * time.Minute
	// downloadStall is how long a manager may send nothing before the download starts again.
	downloadStall = 30 * time.Second
)

var uploadURL = regexp.MustCompile(`^upload:[0-9a-f]{64}$`)

func validateFiles(files []*api.File) error {
	if len(files) > maxFiles {
		return fmt.Errorf("the launch has %d files and the limit is %d: pack them in an archive", len(files), maxFiles)
	}
	names := make(map[string]bool, len(files))
	for _, file := range files {
		name := path.Clean(file.GetName())
		if err := validateFile(file); err != nil {
			return fmt.Errorf("file %.200q: %w", file.GetName(), err)
		} else if names[name] {
			return fmt.Errorf("two files are named %.200q: rename one", name)
		}
		names[name] = true
	}
	return nil
}

func validateFile(file *api.File) error {
	name, source := file.GetName(), sourceName(file)
	switch {
	case !filepath.IsLocal(name) || path.Clean(name) == "." || len(name) > maxNameBytes:
		return errors.New("its name must be a relative path inside the working folder")
	case !filepath.IsLocal(source) || source == "." || strings.Contains(source, "/"):
		return errors.New("its source name must be the name of a file, with no folder")
	case file.GetType() > api.FileType_FILE_TYPE_ARCHIVE:
		return errors.New("its type needs a newer clew on this node")
	case uploadURL.MatchString(file.GetUrl()):
		return nil
	}
	_, local, err := localize.LocalPath(file.GetUrl())
	if err == nil && !local { // The URL is not repeated: it may hold a password.
		return errors.New("a node fetches only upload:SHA256 and file:// URLs")
	}
	return err
}

func sourceName(file *api.File) string {
	return cmp.Or(file.GetSourceName(), path.Base(file.GetName()))
}

// linkFiles localizes files and links them into a working folder.
func linkFiles(ctx context.Context, cache *localize.Cache, files []*api.File, workDir string) error {
	if len(files) == 0 {
		return nil
	}
	copies := make([]string, len(files))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelFetches)
	for i := 0; i < len(files) && ctx.Err() == nil; i++ {
		file := files[i]
		group.Go(func() (err error) {
			copies[i], err = cache.Get(ctx, localize.Resource{
				URL: file.GetUrl(), Name: sourceName(file), Size: file.GetSizeBytes(), Archive: file.GetType() == api.FileType_FILE_TYPE_ARCHIVE,
			})
			if err != nil {
				return fmt.Errorf("cannot localize %.200q: %w", file.GetName(), err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	root, err := os.OpenRoot(workDir) // No name leads through another's link into the shared copies.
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

// download fetches an upload from a manager, and checks it against the hash that names it.
func (n *Node) download(ctx context.Context, url string, to *os.File, maxBytes int64) error {
	return rpc.Retry(ctx, downloadPatience, func() error {
		if err := to.Truncate(0); err != nil {
			return err
		}
		return n.downloadOnce(ctx, strings.TrimPrefix(url, "upload:"), io.NewOffsetWriter(to, 0), maxBytes)
	})
}

func (n *Node) downloadOnce(ctx context.Context, sum string, to io.Writer, maxBytes int64) error {
	brokeOff := func(err error) error {
		return api.Errorf(api.ErrorKind_ERROR_KIND_UNREACHABLE, "the download broke off: %v", err)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(downloadStall, func() { cancel(errors.New("the manager sends nothing")) })
	defer stall.Stop()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, n.managers.URL()+"/files/"+sum, nil)
	if err != nil {
		return err
	}
	response, err := n.managers.Do(request)
	if err != nil {
		return brokeOff(err)
	}
	defer func() { _ = response.Body.Close() }()
	switch code := response.StatusCode; {
	case code == http.StatusNotFound:
		return errors.New("the manager does not have this upload: submit again")
	case code >= http.StatusBadGateway:
		return brokeOff(errors.New(response.Status))
	case code != http.StatusOK:
		return fmt.Errorf("the manager answered %s", response.Status)
	}
	hash := sha256.New()
	size, err := io.Copy(io.MultiWriter(to, hash, keepAlive{stall}), io.LimitReader(response.Body, maxBytes))
	switch diskErr := new(fs.PathError); {
	case errors.As(err, &diskErr):
		return err
	case err != nil:
		return brokeOff(err)
	case hex.EncodeToString(hash.Sum(nil)) == sum:
		return nil
	case size == maxBytes:
		return fmt.Errorf("it takes more than the limit of %d bytes: split it", maxBytes)
	}
	return errors.New("the manager's copy does not match its checksum: submit again")
}

// keepAlive puts off a timer whenever bytes pass.
type keepAlive struct{ timer *time.Timer }

func (k keepAlive) Write(p []byte) (int, error) {
	k.timer.Reset(downloadStall)
	return len(p), nil
}
