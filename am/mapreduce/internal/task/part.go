package task

import (
	"context"
	"fmt"
	"io"

	"github.com/clew/clew/am/mapreduce/internal/lines"
	"github.com/clew/clew/am/mapreduce/internal/sorter"
	"github.com/clew/clew/am/mapreduce/internal/storage"
)

// writePart stages the task's part of the output. After an error, the master removes what there is of it.
func (t *task) writePart(ctx context.Context, records sorter.Records) error {
	if err := t.output.Begin(ctx, t.container.String()); err != nil {
		return err
	}
	part := &part{task: t, ctx: ctx}
	writer := lines.NewWriter(part, t.spec.OutputFormat)
	if err := records(writer.Write); err != nil {
		return err
	}
	if err := writer.Flush(); err != nil || part.file == nil && t.spec.LazyOutput {
		return err
	}
	if err := part.open(); err != nil {
		return err
	}
	if err := part.compressor.Close(); err != nil {
		return err
	}
	return part.file.Close()
}

// part makes its file at the first write.
type part struct {
	*task
	ctx              context.Context
	file, compressor io.WriteCloser
}

func (p *part) open() (err error) {
	if p.file != nil {
		return nil
	}
	name := fmt.Sprintf("part-%05d%s", p.Task.Index, p.spec.OutputEnding)
	if p.file, err = p.output.Create(p.ctx, p.container.String(), name); err == nil {
		p.compressor, err = storage.Compress(p.file, p.spec.OutputEnding)
	}
	return err
}

func (p *part) Write(data []byte) (int, error) {
	if err := p.open(); err != nil {
		return 0, err
	}
	p.status.add("Bytes written", int64(len(data)))
	return p.compressor.Write(data)
}
