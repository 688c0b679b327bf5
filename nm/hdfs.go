package nm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"path"
	"strings"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/hadoop/hdfs"
	"github.com/clew/clew/nm/internal/localize"
)

// ofHadoop reports whether it takes Hadoop's configuration to say where a URL leads.
func ofHadoop(rawURL string) bool { return hdfs.IsURL(rawURL) || strings.HasPrefix(rawURL, "/") }

func parseHadoopURL(rawURL string) (*url.URL, error) {
	u, err := url.Parse(rawURL)
	if err != nil || u.User != nil || u.RawQuery != "" || !path.IsAbs(u.Path) {
		return nil, errors.New("its URL is not of the form hdfs://HOST:PORT/PATH or /PATH; write %25 for a % in it, and %3F for a ?")
	}
	return u, nil
}

// hadoopSite is Hadoop's file systems as one launch's submitter has them. Its files share their connections.
type hadoopSite struct {
	load func() (*hdfs.Site, error)
	user string

	mu     sync.Mutex
	opened map[string]*hdfs.FileSystem
}

func newHadoopSite(confDir, user string) *hadoopSite {
	return &hadoopSite{
		load: sync.OnceValues(func() (*hdfs.Site, error) { return hdfs.LoadSite(confDir) }),
		user: user, opened: map[string]*hdfs.FileSystem{},
	}
}

// qualify fills in what a file's URL leaves to fs.defaultFS.
func (s *hadoopSite) qualify(file *api.File) (*api.File, error) {
	if !ofHadoop(file.GetUrl()) {
		return file, nil
	}
	site, err := s.load()
	if err != nil {
		return nil, err
	}
	u, err := parseHadoopURL(file.GetUrl())
	if err == nil {
		u, err = site.Qualify(*u)
	}
	if err != nil {
		return nil, err
	}
	file = proto.CloneOf(file)
	file.Url = u.String()
	return file, nil
}

func (s *hadoopSite) fileSystem(authority string) (files *hdfs.FileSystem, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	site, err := s.load()
	if files = s.opened[authority]; files == nil && err == nil {
		files, err = site.Open(authority, s.user)
		s.opened[authority] = files
	}
	return files, err
}

// open makes YARN's checks: of the time, and that what is public is open to everybody.
func (s *hadoopSite) open(ctx context.Context, r localize.Resource) (stream localize.Stream, err error) {
	u, err := parseHadoopURL(r.URL)
	if err != nil {
		return stream, err
	}
	files, err := s.fileSystem(u.Host)
	if err != nil {
		return stream, err
	}
	source := hdfsSource{files, r, path.Clean(u.Path)}
	status, err := files.Status(ctx, source.path)
	if err == nil && r.Visibility == localize.Public {
		err = source.checkAncestors(ctx)
	}
	if err != nil {
		return stream, err
	}
	if status.Folder { // It has no version, since its time says nothing of what lies deeper.
		stream.ReadCloser, stream.Walk = io.NopCloser(nil), func(visit func(string, io.Reader) error) error { return source.walk(ctx, visit) }
		return stream, source.check(status)
	}
	file, err := files.OpenFile(ctx, source.path, 0)
	if err != nil {
		return stream, err
	} else if err := source.check(file.Status); err != nil {
		return stream, errors.Join(err, file.Close())
	}
	version := fmt.Sprintf("%q %d %d %d", files.URL(source.path), file.ID, file.Modified.UnixMilli(), file.Size)
	return localize.Stream{ReadCloser: file, Size: file.Size, Version: version}, nil
}

type hdfsSource struct {
	files    *hdfs.FileSystem
	resource localize.Resource
	path     string
}

func (s hdfsSource) check(status hdfs.Status) error {
	if err := s.resource.CheckTime(status.Modified); err != nil {
		return fmt.Errorf("%s %w", s.files.URL(s.path), err)
	}
	return s.checkPublic(s.path, status)
}

func (s hdfsSource) checkPublic(name string, status hdfs.Status) error {
	needed := fs.FileMode(0o004)
	if status.Folder {
		needed = 0o005
	}
	if s.resource.Visibility == localize.Public && status.Mode&needed != needed {
		return fmt.Errorf("%s %w", s.files.URL(name), localize.ErrNotPublic)
	}
	return nil
}

func (s hdfsSource) checkAncestors(ctx context.Context) error {
	for dir := s.path; dir != "/"; {
		dir = path.Dir(dir)
		if status, err := s.files.Status(ctx, dir); err != nil {
			return err
		} else if status.Mode&0o001 == 0 {
			return fmt.Errorf("%s %w", s.files.URL(s.path), localize.ErrNotPublic)
		}
	}
	return nil
}

func (s hdfsSource) walk(ctx context.Context, visit func(name string, content io.Reader) error) error {
	return s.files.Walk(ctx, s.path, func(name string, status hdfs.Status) error {
		if err := s.checkPublic(path.Join(s.path, name), status); err != nil {
			return err
		} else if status.Folder {
			return visit(name, nil)
		}
		file, err := s.files.Open(ctx, path.Join(s.path, name), 0)
		if err != nil {
			return err
		}
		return errors.Join(visit(name, file), file.Close())
	})
}
