package task

import (
	"bytes"
	"context"
	"sync/atomic"
	"time"

	"github.com/clew/clew/am/mapreduce/internal/aggregate"
	"github.com/clew/clew/am/mapreduce/internal/job"
	"github.com/clew/clew/am/mapreduce/internal/sorter"
)

func (t *task) runReduce(ctx context.Context) error {
	scratch, err := sorter.Scratch(".")
	if err != nil {
		return err
	}
	defer func() { _ = scratch.Close() }()
	file := &meteredFile{File: scratch}
	runs, err := t.copyOutputs(ctx, file)
	if err != nil {
		return err
	}
	var size int64
	for _, run := range runs {
		size += run.Size
	}
	t.began = time.Now()
	t.status.add("Reduce shuffle bytes", size)
	t.status.enter("reducing", func() float32 { return job.CopiedShare + (1-job.CopiedShare)*share(file.read.Load(), size) })
	return t.merger().Merge(runs, func(merged sorter.Records) error { return t.reduce(ctx, merged, size == 0) })
}

func (t *task) reduce(ctx context.Context, merged sorter.Records, empty bool) error {
	input := t.status.counting("Reduce input records", t.countingGroups(t.decoded(merged)))
	reduced := aggregate.Reduce(input)
	if !t.phase.Program.Aggregate {
		reduced = t.through(ctx, "reducer", t.phase.Program, input)
	}
	if empty { // Hadoop runs a reducer that has no input, and drops what it writes.
		if err := reduced(func(_, _ []byte) error { return nil }); err != nil {
			return err
		}
		reduced = func(sorter.Emit) error { return nil }
	}
	return t.writePart(ctx, t.status.counting("Reduce output records", reduced))
}

func (t *task) countingGroups(sorted sorter.Records) sorter.Records {
	return func(emit sorter.Emit) error {
		var groups int64
		var last []byte
		defer func() { t.status.add("Reduce input groups", groups) }()
		return sorted(func(key, value []byte) error {
			if groups == 0 || !bytes.Equal(key, last) {
				groups, last = groups+1, append(last[:0], key...)
			}
			return emit(key, value)
		})
	}
}

// meteredFile counts what the merge has read, which is a reducer's progress.
type meteredFile struct {
	sorter.File
	read atomic.Int64
}

func (f *meteredFile) ReadAt(data []byte, offset int64) (int, error) {
	f.read.Add(int64(len(data)))
	return f.File.ReadAt(data, offset)
}
