package blob

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"net/url"
	"os"
	"path"
	"strings"
	"time"

	"github.com/clew/clew/internal/hadoop/hdfs"
	"github.com/clew/clew/internal/s3"
)

// tidyPatience is for the calls that have no context of their own.
const tidyPatience = 10 * time.Second

// hdfsFolder is a Store in HDFS, with the layout of a Folder. Only the manager's user can read it.
type hdfsFolder struct {
	files *hdfs.FileSystem
	root  string
	above *hdfs.FileSystem // With the site's umask, for the folders above root: one may be /tmp.
}

func openHDFS(location, confDir string) (Store, error) {
	u, err := url.Parse(location)
	if err != nil || u.User != nil || path.Clean("/"+u.Path) == "/" {
		return nil, errors.New("a store in HDFS is a URL with a folder, such as hdfs://namenode:8020/clew; its user is HADOOP_USER_NAME")
	}
	variable := func(name string) string {
		if name == "HADOOP_CONF_DIR" {
			return confDir
		}
		return os.Getenv(name)
	}
	h := hdfsFolder{root: path.Clean(u.Path)}
	if h.files, err = hdfs.Open(u.Host, variable); err == nil {
		h.above, err = hdfs.Open(u.Host, variable)
	}
	if err != nil {
		return nil, fmt.Errorf("the store %s: %w", location, err)
	}
	h.files.Umask = 0o077
	return h, nil
}

// OpenBelow is OpenAt for a folder in one of Hadoop's locations, where a bare path is one in fs.defaultFS.
func OpenBelow(location, folder, confDir string) (Store, error) {
	if s3.IsURL(location) {
		return OpenAt(strings.TrimSuffix(location, "/")+"/"+folder, confDir)
	}
	site, err := hdfs.LoadSite(confDir)
	if err != nil {
		return nil, err
	}
	u, err := url.Parse(location)
	if err != nil || !path.IsAbs(u.Path) {
		return nil, errors.New("it is neither a URL nor an absolute path")
	} else if u, err = site.Qualify(*u); err != nil {
		return nil, err
	}
	return OpenAt((&url.URL{Scheme: u.Scheme, Host: u.Host, Path: path.Join(u.Path, folder)}).String(), confDir)
}

func (h hdfsFolder) path(key string) string { return path.Join(h.root, key) }

func (h hdfsFolder) makeFolder(ctx context.Context, folder string) error {
	if err := h.above.MakeFolder(ctx, path.Dir(h.root)); err != nil {
		return err
	}
	return h.files.MakeFolder(ctx, folder)
}

func (h hdfsFolder) Prepare(ctx context.Context) error {
	if err := h.makeFolder(ctx, h.root); err != nil {
		return err
	}
	_, err := h.files.List(ctx, h.root)
	return err
}

func (h hdfsFolder) Room() (free, total int64, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), tidyPatience)
	defer cancel()
	return h.files.Room(ctx)
}

func (h hdfsFolder) Put(ctx context.Context, key string, size int64, content io.Reader) error {
	partial := path.Join(path.Dir(h.path(key)), "partial-"+rand.Text())
	file, err := h.create(ctx, partial)
	if errors.Is(err, fs.ErrNotExist) { // Delete took the folder meanwhile.
		file, err = h.create(ctx, partial)
	}
	if err != nil {
		return err
	}
	_, err = io.CopyN(file, content, size)
	if closeErr := file.Close(); err == nil {
		err = closeErr
	}
	if err == nil {
		err = h.files.Replace(ctx, partial, h.path(key))
	}
	if err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tidyPatience)
		defer cancel()
		_ = h.files.Remove(ctx, partial) // Or a sweep will.
	}
	return err
}

func (h hdfsFolder) create(ctx context.Context, name string) (io.WriteCloser, error) {
	if err := h.makeFolder(ctx, path.Dir(name)); err != nil {
		return nil, err
	}
	return h.files.Create(ctx, name)
}

func (h hdfsFolder) Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	file, err := h.files.Open(ctx, h.path(key), offset)
	if err != nil {
		return nil, err
	}
	return struct {
		io.Reader
		io.Closer
	}{io.LimitReader(file, length), file}, nil
}

func (h hdfsFolder) Stat(ctx context.Context, key string) (Info, error) {
	status, err := h.files.Status(ctx, h.path(key))
	return Info{key, status.Size, status.Modified}, err
}

func (h hdfsFolder) List(ctx context.Context, folder string) iter.Seq2[Info, error] {
	return func(yield func(Info, error) bool) {
		err := h.files.Walk(ctx, h.path(folder), func(name string, status hdfs.Status) error {
			if !status.Folder && !yield(Info{path.Join(folder, name), status.Size, status.Modified}, nil) {
				return fs.SkipAll
			}
			return nil
		})
		if err != nil && !errors.Is(err, fs.SkipAll) && !errors.Is(err, fs.ErrNotExist) {
			yield(Info{}, err)
		}
	}
}

// Delete takes folders with their last object, but for the topmost: each costs the name node memory.
func (h hdfsFolder) Delete(ctx context.Context, key string) error {
	if err := h.files.Remove(ctx, h.path(key)); err != nil {
		return err
	}
	for dir := path.Dir(key); strings.Contains(dir, "/") && h.files.Remove(ctx, h.path(dir)) == nil; {
		dir = path.Dir(dir)
	}
	return nil
}
