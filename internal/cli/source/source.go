// Package source reads the SOURCE[#NAME] by which a command's flag or a service's file names a file
// for its containers. No error holds the secret parts of a URL.
package source

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/s3"
	"github.com/clew/clew/internal/text"
)

var (
	archiveName = regexp.MustCompile(`(?i)\.(zip|jar|tar|tar\.gz|tgz)$`)
	urlStart    = regexp.MustCompile(`^([a-z][a-z0-9]*://|file:/)`)
)

// IsURL tells a source that the nodes fetch from a path, which is uploaded.
func IsURL(source string) bool { return urlStart.MatchString(source) }

// IsArchive reports whether a node unpacks a source of this name. Like YARN's, it would place anything else as it is.
func IsArchive(name string) bool { return archiveName.MatchString(name) }

// IsLocalName reports whether a name is that of something inside a container's folder.
func IsLocalName(name string) bool { return filepath.IsLocal(name) && name != "." }

// PathOf returns the path in a URL, or why no node could fetch it.
func PathOf(rawURL string) (string, error) {
	if s3.IsURL(rawURL) {
		object, err := s3.Parse(rawURL)
		if err == nil && (object.Key == "" || strings.HasSuffix(object.Key, "/")) {
			err = fmt.Errorf("%.500s is a folder; name one object, such as an archive", object)
		}
		return object.Key, err
	}
	switch u, err := url.Parse(rawURL); {
	case err != nil:
		return "", errors.New("the URL of a file is malformed; write %25 for a % in it, and %23 for a #")
	case u.Scheme == "file" && u.Host != "" && u.Host != "localhost":
		return "", errors.New("a file URL needs an absolute path, as in file:///data/input")
	case u.Scheme != "file" && u.Scheme != "hdfs" && (u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == ""):
		return "", fmt.Errorf("a node cannot fetch %.500s; give a path, or a file://, http://, https://, s3:// or hdfs:// URL", text.PublicURL(rawURL))
	default:
		return u.Path, nil
	}
}

// SetNames names a file whose type is set, from its source's path and the NAME, if one was given.
func SetNames(file *api.File, sourcePath, name string) {
	base := path.Base(sourcePath)
	file.SourceName, file.Name = base, path.Clean(cmp.Or(name, base))
	// A URL such as /download?id=7 does not say what it is, and then the name does.
	if !IsLocalName(base) || file.GetType() == api.FileType_FILE_TYPE_ARCHIVE && !IsArchive(base) {
		file.SourceName = path.Base(file.GetName())
	}
}
