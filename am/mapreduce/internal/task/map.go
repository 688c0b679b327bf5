package task

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"

	"github.com/clew/clew/am/mapreduce/internal/aggregate"
	"github.com/clew/clew/am/mapreduce/internal/keys"
	"github.com/clew/clew/am/mapreduce/internal/lines"
	"github.com/clew/clew/am/mapreduce/internal/sorter"
	"github.com/clew/clew/am/mapreduce/internal/storage"
	"github.com/clew/clew/internal/hadoop/shuffle"
)

// readShare is a map's progress once it has read its split.
const readShare = 0.9

func (t *task) runMap(ctx context.Context) error {
	input, err := t.systems.Open(ctx, t.Split, storage.Lining{Delimiter: t.spec.Delimiter, MaxLine: t.phase.MaxLine()})
	if err != nil {
		return err
	}
	defer input.Close()
	defer func() { t.status.add("Bytes read", input.BytesRead()) }()
	t.status.enter("reading "+t.Split.File.String(), func() float32 { return readShare * share(input.BytesRead(), t.Split.Length) })
	mapper := t.phase.Program
	valuesOnly := !mapper.Identity() && !t.spec.PassKeys
	if valuesOnly {
		mapper.In = lines.Format{}
	}
	mapped := t.status.counting("Map output records", t.through(ctx, "mapper", mapper, t.status.counting("Map input records", t.records(input, valuesOnly))))
	if t.spec.Writes(t.Task.Kind) {
		return t.writePart(ctx, mapped)
	}
	return t.sort(ctx, mapped)
}

func (t *task) records(input *storage.Input, valuesOnly bool) sorter.Records {
	var split func([]byte) (key, value []byte)
	if t.spec.KeyedInput != nil {
		split = t.spec.KeyedInput.Splitter()
	}
	return func(emit sorter.Emit) error {
		for key := []byte(nil); ; {
			value, offset, err := input.Next()
			if errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
			if split != nil {
				key, value = split(value)
			} else if !valuesOnly {
				key = strconv.AppendInt(key[:0], offset, 10)
			}
			if valuesOnly {
				key = nil
			}
			if err := emit(key, value); err != nil {
				return err
			}
		}
	}
}

// sort leaves a run for each reducer where the node's shuffle service finds it.
func (t *task) sort(ctx context.Context, mapped sorter.Records) error {
	reducers, hash, encode := t.spec.Reduce.Tasks, t.hash(), t.order.Encoder()
	sorted, err := sorter.New(t.merger(), reducers, t.combiner(ctx))
	if err != nil {
		return err
	}
	defer sorted.Close()
	if err := mapped(func(key, value []byte) error { return sorted.Add(hash.Partition(key, reducers), encode(key), value) }); err != nil {
		return err
	}
	dir := shuffle.OutputDir(os.Getenv("LOCAL_DIRS"), t.container.String())
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	file, err := os.Create(filepath.Join(dir, shuffle.DataName))
	if err != nil {
		return err
	}
	runs, err := sorted.Finish(file)
	if err := cmp.Or(err, file.Close()); err != nil {
		return err
	}
	segments := make([]shuffle.Segment, len(runs))
	for i, run := range runs {
		segments[i] = shuffle.Segment{Offset: run.Offset, RawBytes: run.Size, StoredBytes: run.Size}
		t.status.add("Map output materialized bytes", run.Size)
	}
	t.status.add("Spilled bytes", sorted.SpilledBytes())
	return shuffle.WriteIndex(dir, segments)
}

func (t *task) hash() keys.Hash {
	if t.spec.Partitioner != nil {
		return t.spec.Partitioner.Hash()
	} else if t.spec.HasOffsetKeys() {
		return keys.HashOffset
	}
	return keys.HashText
}

func (t *task) combiner(ctx context.Context) sorter.Combine {
	if t.spec.Combiner.Identity() {
		return nil
	}
	encode := t.order.Encoder()
	return func(sorted sorter.Records, emit sorter.Emit) error {
		input := t.status.counting("Combine input records", t.decoded(sorted))
		combined := aggregate.Combine(input)
		if !t.spec.Combiner.Aggregate {
			combined = t.through(ctx, "combiner", t.spec.Combiner, input)
		}
		return t.status.counting("Combine output records", combined)(func(key, value []byte) error { return emit(encode(key), value) })
	}
}
