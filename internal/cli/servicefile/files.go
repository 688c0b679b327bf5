package servicefile

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cli/source"
)

// files reads a list of SOURCE or SOURCE#NAME.
func (v value) files(kind api.FileType) (files []*api.File) {
	for _, item := range v.items() {
		from, ok := item.scalar()
		if !ok {
			continue
		}
		file, name := &api.File{Type: kind}, ""
		if mark := strings.LastIndexByte(from, '#'); mark > 0 {
			from, name = from[:mark], from[mark+1:]
		}
		locate := item.local
		if source.IsURL(from) {
			locate = item.remote
		}
		source.SetNames(file, locate(from, file), name)
		if file.GetUrl() != "" && kind == api.FileType_FILE_TYPE_ARCHIVE && !source.IsArchive(file.GetSourceName()) {
			item.fail("%.200q would not be unpacked: an archive's name ends in .zip, .jar, .tar, .tar.gz or .tgz; pack it so, or list it under `files`", file.GetName())
		}
		files = append(files, file)
	}
	return files
}

// local notes a file for upload, and returns its path.
func (v value) local(path string, file *api.File) string {
	if !filepath.IsAbs(path) {
		path = filepath.Join(v.dir, path)
	}
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
		v.fail("the file %.500q does not exist; a path is relative to the folder of this file", path)
	case err != nil:
		v.fail("%v", err)
	case !info.Mode().IsRegular():
		v.fail("%.500q is not a regular file; pack a folder with tar or zip, and list it under `archives`", path)
	default:
		// Until it is sent, a stand-in for its URL lets the limits be checked.
		file.Url = fmt.Sprintf("upload:%x", sha256.Sum256([]byte(path)))
		file.SizeBytes, file.Executable = info.Size(), info.Mode()&0o111 != 0
		v.Uploads = append(v.Uploads, Upload{Path: path, File: file})
	}
	return path
}

// remote reads a URL that the nodes fetch, and returns the path in it. One of S3 is not signed
// here, since a service outlives any signature.
func (v value) remote(url string, file *api.File) string {
	path, err := source.PathOf(url)
	if err != nil {
		v.fail("%v", err)
		return ""
	}
	file.Url = url
	return path
}
