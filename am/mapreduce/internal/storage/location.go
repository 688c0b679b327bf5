// Package storage finds and reads a job's input, and stages and publishes its output, in a shared
// folder, S3 or HDFS.
package storage

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/clew/clew/internal/dfs"
	"github.com/clew/clew/internal/hadoop/hdfs"
	"github.com/clew/clew/internal/s3"
)

// Location is an absolute path in a file system. As in Hadoop, nothing in it is percent-encoded.
type Location struct {
	Scheme, Authority, Path string
}

// Parse reads a URL, or a path that is taken from base.
func Parse(text string, base Location) (Location, error) {
	l := base
	if parts := regexp.MustCompile(`(?s)^([a-z][a-z0-9]*):(?://([^/]*)(/.*)?|(/.*))$`).FindStringSubmatch(text); parts != nil {
		l = Location{parts[1], parts[2], path.Clean("/" + parts[3] + parts[4])}
	} else if path.IsAbs(text) {
		l.Path = path.Clean(text)
	} else {
		l.Path = path.Join(base.Path, text)
	}
	if l.Scheme == base.Scheme && l.Authority == "" {
		l.Authority = base.Authority
	}
	switch {
	case text == "":
		return l, errors.New("a path is empty")
	case !utf8.ValidString(l.Path):
		return l, fmt.Errorf("the path %.500q is not UTF-8; rename it", l.Path)
	case l.isS3():
		_, err := s3.Parse("s3://" + l.Authority)
		return l, err
	case l.Scheme == "file" && l.Authority != "" && l.Authority != "localhost":
		return l, errors.New("a file URL needs an absolute path, as in file:///data/input")
	case l.Scheme == "file":
		l.Authority = ""
	case l.Scheme != hdfs.Scheme:
		return l, fmt.Errorf("clew cannot reach %.20s://; give a path in a folder that the nodes share, or an s3:// or hdfs:// URL", l.Scheme)
	}
	return l, nil
}

func (l Location) isS3() bool { return l.Scheme == "s3" || l.Scheme == "s3a" || l.Scheme == "s3n" }

// URL is Hadoop's spelling.
func (l Location) URL() string {
	if l.Scheme == "file" {
		return "file:" + l.Path
	}
	return l.Scheme + "://" + l.Authority + l.Path
}

func (l Location) String() string { return strings.TrimPrefix(l.URL(), "file:") }

// Join returns a location below this one.
func (l Location) Join(names ...string) Location {
	l.Path = path.Join(append([]string{l.Path}, names...)...)
	return l
}

// Systems opens each file system once. It is safe for concurrent use.
type Systems struct {
	// Variable gives the AWS_* variables, and those of HDFS.
	Variable func(string) string

	mu     sync.Mutex
	opened map[Location]dfs.Source
}

func (s *Systems) source(l Location) (source dfs.Source, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	root := Location{Scheme: l.Scheme, Authority: l.Authority}
	if source = s.opened[root]; source != nil {
		return source, nil
	}
	switch {
	case l.isS3():
		source = newBucket(l.Authority, s3.FromVariables(s.Variable))
	case l.Scheme == hdfs.Scheme:
		if source, err = hdfs.Open(l.Authority, s.Variable); err != nil {
			return nil, err
		}
	default:
		source = dfs.Local{}
	}
	if s.opened == nil {
		s.opened = map[Location]dfs.Source{}
	}
	s.opened[root] = source
	return source, nil
}

// UsesS3 reports whether any location in S3 has been opened.
func (s *Systems) UsesS3() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for root := range s.opened {
		if root.isS3() {
			return true
		}
	}
	return false
}
