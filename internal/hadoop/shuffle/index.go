package shuffle

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
)

// The two files of a map's output.
const (
	DataName  = "file.out"
	IndexName = "file.out.index"
)

// MaxReducers keeps an index under 24 MiB, which is read for each request.
const MaxReducers = 1_000_000

const (
	segmentBytes  = 24
	checksumBytes = 8
)

// Segment is the part of a map's data file that one reducer gets.
type Segment struct {
	Offset int64
	// RawBytes is its length before any compression, and is only passed on.
	RawBytes    int64
	StoredBytes int64
}

// OutputDir is where a map task leaves its output, given its LOCAL_DIRS.
func OutputDir(localDir, mapID string) string { return filepath.Join(localDir, "output", mapID) }

// WriteIndex completes an output whose data file is written. It takes one segment for each reducer.
func WriteIndex(dir string, segments []Segment) error {
	index, err := binary.Append(nil, binary.BigEndian, segments)
	if err != nil {
		return err
	}
	index = binary.BigEndian.AppendUint64(index, uint64(crc32.ChecksumIEEE(index)))
	path := filepath.Join(dir, IndexName)
	if err := os.WriteFile(path+".partial", index, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".partial", path)
}

// ReadSegment checks a whole index, and returns one reducer's entry.
func ReadSegment(index io.ReaderAt, reducer int) (Segment, error) {
	const limit = MaxReducers*segmentBytes + checksumBytes
	size, err := io.Copy(io.Discard, io.NewSectionReader(index, 0, limit+1))
	end := size - checksumBytes
	switch {
	case err != nil:
		return Segment{}, err
	case size > limit:
		return Segment{}, fmt.Errorf("the index is for more than the limit of %d reducers", MaxReducers)
	case end < 0 || end%segmentBytes != 0 || !checksumHolds(index, end):
		return Segment{}, errDamagedIndex
	case reducer < 0 || int64(reducer) >= end/segmentBytes:
		return Segment{}, fmt.Errorf("the index is for %d reducers, and has no number %d", end/segmentBytes, reducer)
	}
	var s Segment
	err = binary.Read(io.NewSectionReader(index, int64(reducer)*segmentBytes, segmentBytes), binary.BigEndian, &s)
	if err != nil || min(s.Offset, s.RawBytes, s.StoredBytes) < 0 {
		return Segment{}, errDamagedIndex
	}
	return s, nil
}

// checksumHolds takes little memory, since a container wrote the index and the node reads it.
func checksumHolds(index io.ReaderAt, end int64) bool {
	sum := crc32.NewIEEE()
	_, err := io.Copy(sum, io.LimitReader(io.NewSectionReader(index, 0, end), end))
	var stored uint64
	return err == nil && binary.Read(io.NewSectionReader(index, end, checksumBytes), binary.BigEndian, &stored) == nil && stored == uint64(sum.Sum32())
}

var errDamagedIndex = errors.New("the index is damaged")
