package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/clew/clew/internal/dfs"
)

// The names in a job's staging folder, and the mark of whole output.
const (
	triesName    = "tries"
	receiptsName = "receipts"
	chosenName   = "chosen"
	successName  = "_SUCCESS"
)

const cleanTries = 3

// stage is how one kind of file system keeps output out of sight, and then shows it.
type stage interface {
	dfs.Source
	prepare(ctx context.Context) error
	put(ctx context.Context, path string, content []byte) error
	begin(ctx context.Context, try string) error
	create(ctx context.Context, try, name string) (io.WriteCloser, error)
	// claim fails if something else has taken the output's place.
	claim(ctx context.Context) error
	// publish may be cut short and called again.
	publish(ctx context.Context, tries []string) error
	clean(ctx context.Context) error
}

// Output is a job's output folder, and the staging folder that holds the work until it is whole.
// A try is named by its container.
type Output struct {
	stage           stage
	folder, staging Location
}

// Output touches nothing yet.
func (s *Systems) Output(folder Location, application string) (*Output, error) {
	source, err := s.source(folder)
	if err != nil {
		return nil, err
	}
	o := &Output{folder: folder}
	switch source := source.(type) {
	case *bucket:
		o.staging = folder.Join("_temporary", application)
		o.stage = uploads{source, folder, o.staging}
	case dfs.FileSystem:
		o.staging = folder.Join("..", "_temporary."+application)
		o.stage = renames{source, folder, o.staging}
	}
	return o, nil
}

func errExists(folder Location) error {
	return fmt.Errorf("the output %.500s already exists; remove it, or give another -output", folder)
}

// CheckFree fails if the output exists.
func (o *Output) CheckFree(ctx context.Context) error {
	_, err := o.stage.Stat(ctx, o.folder.Path)
	if _, link := os.Readlink(o.folder.Path); link == nil && o.folder.Scheme == "file" { // Even one that leads nowhere is in the rename's way.
		return errExists(o.folder)
	} else if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return fmt.Errorf("the output cannot be made: %w", err)
	}
	return errExists(o.folder)
}

// Prepare makes the staging folder, unless it exists.
func (o *Output) Prepare(ctx context.Context) error {
	if err := o.stage.prepare(ctx); err != nil {
		return fmt.Errorf("the output %s cannot be made: %w", o.folder, err)
	}
	return nil
}

// Begin makes a try's folder. Outside S3, whatever is put there is published with its part.
func (o *Output) Begin(ctx context.Context, try string) error { return o.stage.begin(ctx, try) }

// FolderOf returns a try's folder.
func (o *Output) FolderOf(try string) Location { return o.staging.Join(triesName, try) }

// Create makes a file of a try that has begun.
func (o *Output) Create(ctx context.Context, try, name string) (io.WriteCloser, error) {
	return o.stage.create(ctx, try, name)
}

// PutReceipt records that a try has done all its work.
func (o *Output) PutReceipt(ctx context.Context, try string, receipt []byte) error {
	return o.stage.put(ctx, o.staging.Join(receiptsName, try).Path, receipt)
}

// Receipt returns what was put. A try that died meanwhile may have left only a part of it.
func (o *Output) Receipt(ctx context.Context, try string) ([]byte, error) {
	return readAll(ctx, o.stage, o.staging.Join(receiptsName, try).Path)
}

// Receipts lists the tries that have one.
func (o *Output) Receipts(ctx context.Context) ([]string, error) {
	return names(ctx, o.stage, o.staging.Join(receiptsName).Path)
}

// Chosen returns the tries of a Publish that has begun, and whether one has.
func (o *Output) Chosen(ctx context.Context) (tries []string, begun bool, err error) {
	content, err := readAll(ctx, o.stage, o.staging.Join(chosenName).Path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, false, nil
	}
	list, whole := strings.CutSuffix(string(content), "\n")
	return strings.Fields(list), whole, err
}

// Publish makes the files of some tries the output, with _SUCCESS. After a crash, call it again with what Chosen returns.
func (o *Output) Publish(ctx context.Context, tries []string) error {
	_, begun, err := o.Chosen(ctx)
	if err == nil && !begun {
		if err = o.stage.claim(ctx); err == nil {
			err = o.stage.put(ctx, o.staging.Join(chosenName).Path, []byte(strings.Join(tries, " ")+"\n"))
		}
	}
	if err != nil {
		return err
	}
	return o.stage.publish(ctx, tries)
}

// Clean removes all that the job wrote, except output that is whole.
func (o *Output) Clean(ctx context.Context) error {
	err := o.stage.clean(ctx)
	for try := 1; err != nil && try < cleanTries; try++ { // A task that is being stopped may just have added a file.
		err = o.stage.clean(ctx)
	}
	if err != nil {
		return fmt.Errorf("%s is left behind, and may be removed: %w", o.staging, err)
	}
	return nil
}

func readAll(ctx context.Context, source dfs.Source, path string) ([]byte, error) {
	file, err := source.Open(ctx, path, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(file)
}

// names takes a missing folder for an empty one.
func names(ctx context.Context, source dfs.Source, folder string) (names []string, err error) {
	infos, err := source.List(ctx, folder)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, info := range infos {
		names = append(names, info.Name)
	}
	return names, err
}
