package logfile

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/clew/clew/internal/logbundle"
)

// maxKeptFiles is far more than any framework writes. The rest stay on the node alone.
const maxKeptFiles = 1000

// Bundle adds an ended container's log folder to a bundle. Past maxBytes, it leaves out the start of the largest files.
func Bundle(ctx context.Context, to *logbundle.Writer, dir string, maxBytes int64) error {
	container := filepath.Base(dir)
	files, err := List(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) { // A container can do either to its own.
		return err
	}
	if err := to.AddContainer(container); err != nil {
		return err
	}
	count := 0
	files = slices.DeleteFunc(files, func(file fs.FileInfo) bool {
		standard := file.Name() == Stdout || file.Name() == Stderr
		count++
		return count > maxKeptFiles && !standard || file.Size() == 0 && standard
	})
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return cmp.Compare(a.Size(), b.Size()) })
	for i, info := range files {
		f, err := Open(dir, info.Name())
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
			continue
		} else if err != nil {
			return err
		}
		dropped := max(Dropped(f), info.Size()-maxBytes/int64(len(files)-i))
		maxBytes -= info.Size() - dropped
		stop := context.AfterFunc(ctx, func() { _ = f.Close() })
		err = to.AddLog(container, info, dropped, io.NewSectionReader(f, dropped, max(0, info.Size()-dropped)))
		stop()
		if _ = f.Close(); err != nil {
			return err
		}
	}
	return ctx.Err()
}
