package logbundle

import (
	"archive/zip"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/clew/clew/api"
)

// List names a container's logs in a bundle, with the sizes that its node would give. The two standard ones
// are there even if they were empty.
func List(bundle io.ReaderAt, size int64, container string) ([]*api.LogFile, error) {
	archive, err := zip.NewReader(bundle, size)
	if err != nil {
		return nil, err
	}
	files := map[string]*api.LogFile{}
	for _, entry := range archive.File {
		name, ours := strings.CutPrefix(entry.Name, container+"/")
		if ours && name != "" {
			dropped, _ := strconv.ParseInt(entry.Comment, 10, 64)
			files[name] = &api.LogFile{Name: name, SizeBytes: dropped + int64(entry.UncompressedSize64), ModifiedMs: entry.Modified.UnixMilli()}
		}
		for _, standard := range []string{"stderr", "stdout"} {
			if ours && files[standard] == nil {
				files[standard] = &api.LogFile{Name: standard, ModifiedMs: entry.Modified.UnixMilli()}
			}
		}
	}
	if len(files) == 0 {
		return nil, ErrAbsent
	}
	return slices.SortedFunc(maps.Values(files), func(a, b *api.LogFile) int { return strings.Compare(a.GetName(), b.GetName()) }), nil
}
