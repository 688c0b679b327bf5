package servicefile

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/text"
)

var (
	archiveName = regexp.MustCompile(`(?i)\.(zip|jar|tar|tar\.gz|tgz)$`)
	urlStart    = regexp.MustCompile(`^([a-z][a-z0-9]*://|file:/)`)
)

// files reads a list of SOURCE or SOURCE#NAME.
func (v value) files(kind api.FileType) (files []*api.File) {
	for _, item := range v.items() {
		source, ok := item.scalar()
		if !ok {
			continue
		}
		file, name := &api.File{Type: kind}, ""
		if mark := strings.LastIndexByte(source, '#'); mark > 0 {
			source, name = source[:mark], source[mark+1:]
		}
		if urlStart.MatchString(source) {
			item.remote(source, file)
		} else {
			item.local(source, file)
		}
		file.Name = path.Clean(cmp.Or(name, file.GetSourceName()))
		archive := kind == api.FileType_FILE_TYPE_ARCHIVE
		// A URL such as /download?id=7 does not say what it is, and then the name does.
		if base := file.GetSourceName(); base == "." || base == "/" || archive && !archiveName.MatchString(base) {
			file.SourceName = path.Base(file.GetName())
		}
		if file.GetUrl() != "" && archive && !archiveName.MatchString(file.GetSourceName()) {
			item.fail("%.200q would not be unpacked: an archive's name ends in .zip, .jar, .tar, .tar.gz or .tgz; pack it so, or list it under `files`", file.GetName())
		}
		files = append(files, file)
	}
	return files
}

func (v value) local(source string, file *api.File) {
	if !filepath.IsAbs(source) {
		source = filepath.Join(v.dir, source)
	}
	switch info, err := os.Stat(source); {
	case errors.Is(err, fs.ErrNotExist):
		v.fail("the file %.500q does not exist; a path is relative to the folder of this file", source)
	case err != nil:
		v.fail("%v", err)
	case !info.Mode().IsRegular():
		v.fail("%.500q is not a regular file; pack a folder with tar or zip, and list it under `archives`", source)
	default:
		// Until it is sent, a stand-in for its URL lets the limits be checked.
		file.Url = fmt.Sprintf("upload:%x", sha256.Sum256([]byte(source)))
		file.SourceName, file.SizeBytes, file.Executable = filepath.Base(source), info.Size(), info.Mode()&0o111 != 0
		v.Uploads = append(v.Uploads, Upload{Path: source, File: file})
	}
}

// remote reads a URL that the nodes fetch. One of S3 is not signed here, since a service outlives any signature.
func (v value) remote(source string, file *api.File) {
	switch u, err := url.Parse(source); {
	case err != nil:
		v.fail("the URL is malformed; write %%25 for a %% in it, and %%23 for a #")
	case u.Scheme == "file" && u.Host != "" && u.Host != "localhost":
		v.fail("a file URL needs an absolute path, as in file:///data/input")
	case u.Scheme != "file" && (!slices.Contains([]string{"http", "https", "s3"}, u.Scheme) || u.Hostname() == ""):
		v.fail("a node cannot fetch %.500s; give a path, or a file://, http://, https:// or s3:// URL", text.PublicURL(source))
	default:
		file.Url, file.SourceName = source, path.Base(u.Path)
	}
}
