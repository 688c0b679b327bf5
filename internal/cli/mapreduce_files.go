package cli

import (
	"archive/tar"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/clew/clew/api"
)

// taskFiles checks the files and archives. It packs each folder among them into scratch.
func (o *streamingOptions) taskFiles(scratch string) (*job, error) {
	files := &job{}
	for kind, values := range [][]string{api.FileType_FILE_TYPE_FILE: slices.Concat(o.files, o.shipped), api.FileType_FILE_TYPE_ARCHIVE: o.archives} {
		for i, value := range values {
			if slices.Contains(values[:i], value) { // Scripts often name one file as both mapper and reducer.
				continue
			}
			if path, local := strings.CutPrefix(value, "file:"); local { // In Hadoop that is the submitter's disk, not a node's.
				value = strings.TrimPrefix(path, "//")
			}
			if err := files.addFiles([]string{value}, api.FileType(kind)); err != nil {
				return nil, err
			}
		}
	}
	for i := range files.uploads {
		u := &files.uploads[i]
		if info, err := os.Stat(u.path); err == nil && info.IsDir() {
			packed := filepath.Join(scratch, fmt.Sprint(i, ".tar"))
			if err := packFolder(u.path, packed); err != nil {
				return nil, fmt.Errorf("packing the folder %.500q: %w", u.path, err)
			}
			u.path, u.kind = packed, api.FileType_FILE_TYPE_ARCHIVE
		}
	}
	return files, nil
}

func packFolder(folder, archive string) error {
	file, err := os.Create(archive)
	if err != nil {
		return err
	}
	writer := tar.NewWriter(file)
	return cmp.Or(writer.AddFS(os.DirFS(folder)), writer.Close(), file.Close())
}
