package sorter

import (
	"bytes"
	"errors"
	"io"
	"os"
	"slices"
)

// Merger merges any number of runs in bounded memory.
type Merger struct {
	// Dir takes the files of merges that need several passes.
	Dir string
	// MemoryBytes and FanIn bound what is merged at once, which is two runs at the least.
	MemoryBytes, FanIn int
}

// Merge gives use the records of all the runs in order, once the passes before the last are done. Of
// equal keys, an earlier run's come first.
func (m Merger) Merge(runs []Run, use func(Records) error) error {
	runs = slices.DeleteFunc(slices.Clone(runs), func(r Run) bool { return r.Size == 0 })
	for m.fitting(runs) < len(runs) {
		file, err := Scratch(m.Dir)
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
		if runs, err = m.pass(runs, newRunWriter(file, 0)); err != nil {
			return err
		}
	}
	return use(func(emit Emit) error { return mergeAtOnce(runs, emit) })
}

// pass merges neighbours, and stops as soon as what is left can be merged at once.
func (m Merger) pass(runs []Run, writer *runWriter) (fewer []Run, err error) {
	for len(runs) > 1 {
		if len(fewer)+len(runs) <= m.FanIn {
			if all := slices.Concat(fewer, runs); m.fitting(all) == len(all) {
				return all, nil
			}
		}
		group := runs[:m.fitting(runs)]
		merged, err := writer.write(func(emit Emit) error { return mergeAtOnce(group, emit) })
		if err != nil {
			return nil, err
		}
		fewer, runs = append(fewer, merged), runs[len(group):]
	}
	return append(fewer, runs...), nil
}

// fitting counts the first runs that can be merged at once.
func (m Merger) fitting(runs []Run) int {
	memory := 0
	for i, run := range runs {
		if memory += run.memory(); i >= 2 && (i >= m.FanIn || memory > m.MemoryBytes) {
			return i
		}
	}
	return len(runs)
}

func mergeAtOnce(runs []Run, emit Emit) error {
	heap := make([]*cursor, len(runs))
	for i, run := range runs {
		heap[i] = run.open(i)
		if _, err := heap[i].advance(); err != nil {
			return errors.Join(ErrDamaged, err)
		}
	}
	for i := len(heap)/2 - 1; i >= 0; i-- {
		siftDown(heap, i)
	}
	for len(heap) > 0 {
		first := heap[0]
		if err := emit(first.key, first.value); err != nil {
			return err
		}
		repeats, err := first.advance()
		if err != nil {
			if !errors.Is(err, io.EOF) {
				return err
			}
			heap[0], heap = heap[len(heap)-1], heap[:len(heap)-1]
		}
		if !repeats {
			siftDown(heap, 0)
		}
	}
	return nil
}

// siftDown is container/heap's, without a call through an interface for each comparison.
func siftDown(heap []*cursor, i int) {
	for child := 2*i + 1; child < len(heap); i, child = child, 2*child+1 {
		if child+1 < len(heap) && heap[child+1].before(heap[child]) {
			child++
		}
		if !heap[child].before(heap[i]) {
			return
		}
		heap[i], heap[child] = heap[child], heap[i]
	}
}

func (c *cursor) before(other *cursor) bool {
	if c.prefix != other.prefix {
		return c.prefix < other.prefix
	}
	return c.breaksTie(other)
}

func (c *cursor) breaksTie(other *cursor) bool {
	if goesOn(c.prefix) {
		if order := bytes.Compare(c.key, other.key); order != 0 {
			return order < 0
		}
	}
	return c.rank < other.rank
}

// Scratch returns a file with no name, whose room is free once it is closed.
func Scratch(dir string) (*os.File, error) {
	file, err := os.CreateTemp(dir, ".runs-")
	if err == nil {
		_ = os.Remove(file.Name()) // Otherwise it goes with the container's folder.
	}
	return file, err
}
