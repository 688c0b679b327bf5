package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"

	"github.com/clew/clew/internal/dfs"
)

const gatheredName = "output"

// renames gathers the output beside its place, and moves it there in one step.
type renames struct {
	dfs.FileSystem
	folder, staging Location
}

func (r renames) at(names ...string) string { return r.staging.Join(names...).Path }

func (r renames) prepare(ctx context.Context) error {
	return cmp.Or(r.MakeFolder(ctx, r.at(triesName)), r.MakeFolder(ctx, r.at(receiptsName)))
}

func (r renames) put(ctx context.Context, path string, content []byte) error {
	file, err := r.Create(ctx, path)
	if err != nil {
		return r.explain(err)
	}
	_, err = file.Write(content)
	return cmp.Or(err, file.Close())
}

func (r renames) explain(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s is gone, or this node does not see it; the output must be in a folder that every node has under that name", r.staging)
	}
	return err
}

func (r renames) begin(ctx context.Context, try string) error {
	if _, err := r.Stat(ctx, r.at(triesName)); err != nil {
		return r.explain(err)
	}
	return r.MakeFolder(ctx, r.at(triesName, try))
}

func (r renames) create(ctx context.Context, try, name string) (io.WriteCloser, error) {
	return r.Create(ctx, r.at(triesName, try, name))
}

func (r renames) claim(ctx context.Context) error { return r.MakeFolder(ctx, r.at(gatheredName)) }

func (r renames) publish(ctx context.Context, tries []string) error {
	gathered := r.at(gatheredName)
	if _, err := r.Stat(ctx, gathered); errors.Is(err, fs.ErrNotExist) { // It has been moved already.
		_, err = r.Stat(ctx, r.folder.Join(successName).Path)
		return err
	}
	for _, try := range tries {
		if err := r.gather(ctx, r.at(triesName, try), gathered); err != nil {
			return err
		}
	}
	if err := r.put(ctx, path.Join(gathered, successName), nil); err != nil {
		return err
	}
	err := r.Rename(ctx, gathered, r.folder.Path)
	if errors.Is(err, fs.ErrExist) {
		return errExists(r.folder)
	}
	return err
}

// gather moves what is in one folder to another, and merges folders of the same name.
func (r renames) gather(ctx context.Context, from, to string) error {
	infos, err := r.List(ctx, from)
	for _, info := range infos {
		source, target := path.Join(from, info.Name), path.Join(to, info.Name)
		if err = r.Rename(ctx, source, target); errors.Is(err, fs.ErrExist) && info.Folder {
			err = r.gather(ctx, source, target)
		} else if errors.Is(err, fs.ErrExist) {
			err = fmt.Errorf("two tasks wrote a file named %.200q; put $mapreduce_task_partition in its name", info.Name)
		}
		if err != nil {
			break
		}
	}
	return err
}

func (r renames) clean(ctx context.Context) error { return r.RemoveAll(ctx, r.staging.Path) }
