// Package sorter puts any number of records in the order of their keys' bytes, in bounded memory. The
// sort is stable, and allocates nothing for a record.
package sorter

import "os"

// Emit takes a record, whose bytes are valid only during the call.
type Emit func(key, value []byte) error

// Records gives some records to emit, and stops at its first error.
type Records func(emit Emit) error

// Combine replaces some sorted records of one partition. What it emits is sorted again.
type Combine func(sorted Records, emit Emit) error

// Sorter is the output of one map task.
type Sorter struct {
	merger     Merger
	partitions int
	buffer     *buffer

	combine  Combine
	combined *Sorter // It takes what combine emits.

	spillFile *os.File
	spills    *runWriter
	runs      [][]Run // By partition.
	spilled   int64
}

// New returns a sorter that takes the merger's memory. Combine may be nil. The caller must Close it.
func New(merger Merger, partitions int, combine Combine) (s *Sorter, err error) {
	s = &Sorter{merger: merger, partitions: partitions, combine: combine, runs: make([][]Run, partitions)}
	size := merger.MemoryBytes
	if combine != nil {
		merger.MemoryBytes /= 4
		size -= merger.MemoryBytes
		if s.combined, err = New(merger, partitions, nil); err != nil {
			return nil, err
		}
	}
	if s.buffer, err = newBuffer(size); err != nil && s.combined != nil {
		s.combined.Close()
	}
	return s, err
}

// Add takes a copy of a record.
func (s *Sorter) Add(partition int, key, value []byte) error {
	if s.buffer.add(partition, key, value) {
		return nil
	}
	if err := s.drain(s.spill); err != nil || s.buffer.add(partition, key, value) {
		return err
	}
	return s.spill(partition, func(emit Emit) error { return emit(key, value) }) // It is larger than the buffer.
}

func (s *Sorter) drain(take func(partition int, sorted Records) error) error {
	return s.buffer.drain(s.partitions, func(partition int, entries []entry) error {
		return take(partition, func(emit Emit) error {
			for i, e := range entries {
				if i%warmBatch == 0 {
					s.buffer.warm(entries[i:])
				}
				if err := emit(s.buffer.record(e)); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

func (s *Sorter) spill(partition int, sorted Records) (err error) {
	if s.combine != nil {
		return s.combine(sorted, func(key, value []byte) error { return s.combined.Add(partition, key, value) })
	}
	if s.spills == nil {
		if s.spillFile, err = Scratch(s.merger.Dir); err != nil {
			return err
		}
		s.spills = newRunWriter(s.spillFile, 0)
	}
	run, err := s.spills.write(sorted)
	s.runs[partition], s.spilled = append(s.runs[partition], run), s.spilled+run.Size
	return err
}

// Finish writes one run for each partition. It is the last call before Close.
func (s *Sorter) Finish(file File) ([]Run, error) {
	final, writer := make([]Run, s.partitions), newRunWriter(file, 0)
	write := func(partition int, sorted Records) (err error) {
		final[partition], err = writer.write(sorted)
		return err
	}
	if s.spills == nil && s.combine == nil {
		return final, s.drain(write)
	}
	if err := s.drain(s.spill); err != nil {
		return nil, err
	}
	s.buffer.free() // The merge needs its room.
	if s.combine != nil {
		return s.combined.Finish(file)
	}
	for partition, runs := range s.runs {
		if err := s.merger.Merge(runs, func(merged Records) error { return write(partition, merged) }); err != nil {
			return nil, err
		}
	}
	return final, nil
}

// SpilledBytes counts what did not fit in memory.
func (s *Sorter) SpilledBytes() int64 {
	if s.combined != nil {
		return s.combined.spilled
	}
	return s.spilled
}

// Close frees the memory and the spills.
func (s *Sorter) Close() {
	if s.buffer.free(); s.spillFile != nil {
		_ = s.spillFile.Close()
	}
	if s.combined != nil {
		s.combined.Close()
	}
}
