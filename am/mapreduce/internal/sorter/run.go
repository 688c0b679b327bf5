package sorter

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
)

// A run is records in order, and then a trailer: the size of its longest record and a CRC-32, 4 bytes
// each. A record is two varints, its key and its value. The first varint is the key's length plus 1,
// or 0 where the key is left out because it repeats the last. A run with no record has no bytes.
const (
	maxHeaderBytes = 2 * binary.MaxVarintLen32
	trailerBytes   = 8
	// maxRepeatedKey bounds the copy that a reader or a writer keeps of its last key.
	maxRepeatedKey = 1 << 10
	ioBytes        = 128 << 10
)

// ErrDamaged is a run whose bytes are not those that were written.
var ErrDamaged = errors.New("sorted records are damaged")

// Run is where a run lies in a file.
type Run struct {
	Offset, Size int64
	file         io.ReaderAt
	longest      int
}

// readHeader returns a size of 0 if the data ends first.
func readHeader(data []byte) (first, second, size int) {
	if len(data) >= 2 && data[0]|data[1] < 0x80 {
		return int(data[0]), int(data[1]), 2
	}
	return readLongHeader(data)
}

func readLongHeader(data []byte) (first, second, size int) {
	a, n := binary.Uvarint(data)
	b, m := binary.Uvarint(data[max(n, 0):])
	if n <= 0 || m <= 0 || a|b >= 1<<31 {
		return 0, 0, 0
	}
	return int(a), int(b), n + m
}

// File is what runs are kept in.
type File interface {
	io.ReaderAt
	io.WriterAt
}

// runWriter writes runs one after another. After an error it writes nothing more.
type runWriter struct {
	run     Run // The one that is being written.
	file    File
	buffer  []byte
	lastKey []byte
	repeats bool // Whether lastKey is set.
	sum     uint32
	err     error
}

func newRunWriter(file File, offset int64) *runWriter {
	return &runWriter{run: Run{Offset: offset, file: file}, file: file, buffer: make([]byte, 0, ioBytes)}
}

func (w *runWriter) add(key, value []byte) error {
	mark := len(key) + 1
	if w.repeats && bytes.Equal(key, w.lastKey) {
		mark, key = 0, nil
	} else if w.repeats = len(key) <= maxRepeatedKey; w.repeats {
		w.lastKey = append(w.lastKey[:0], key...)
	}
	size := maxHeaderBytes + len(key) + len(value)
	if w.run.longest = max(w.run.longest, size); size > cap(w.buffer)-len(w.buffer) {
		w.flush()
	}
	w.buffer = binary.AppendUvarint(binary.AppendUvarint(w.buffer, uint64(mark)), uint64(len(value)))
	if size <= cap(w.buffer) {
		w.buffer = append(append(w.buffer, key...), value...)
		return w.err
	}
	w.flush()
	w.send(key)
	w.send(value)
	return w.err
}

func (w *runWriter) flush() {
	w.send(w.buffer)
	w.buffer = w.buffer[:0]
}

func (w *runWriter) send(data []byte) {
	if w.err == nil {
		_, w.err = w.file.WriteAt(data, w.run.Offset+w.run.Size)
		w.run.Size, w.sum = w.run.Size+int64(len(data)), crc32.Update(w.sum, crc32.IEEETable, data)
	}
}

// write makes a run of some records.
func (w *runWriter) write(records Records) (Run, error) {
	if err := records(w.add); err != nil || w.run.longest == 0 {
		return w.run, err
	}
	w.buffer = binary.BigEndian.AppendUint32(w.buffer, uint32(w.run.longest))
	w.buffer = binary.BigEndian.AppendUint32(w.buffer, crc32.Update(w.sum, crc32.IEEETable, w.buffer))
	w.flush()
	run := w.run
	w.run, w.repeats, w.sum = Run{Offset: run.Offset + run.Size, file: w.file}, false, 0
	return run, w.err
}

// Receive copies a run of a known size into a file, and checks it.
func Receive(file File, offset, size int64, source io.Reader) (Run, error) {
	run := Run{Offset: offset, Size: size, file: file}
	if size == 0 {
		return run, nil
	} else if size < trailerBytes {
		return run, ErrDamaged
	}
	sum, records := crc32.NewIEEE(), io.LimitReader(source, size-trailerBytes)
	if _, err := io.CopyBuffer(io.MultiWriter(io.NewOffsetWriter(file, offset), sum), records, make([]byte, min(size, ioBytes))); err != nil {
		return run, err
	}
	var trailer [trailerBytes]byte
	if _, err := io.ReadFull(source, trailer[:]); err != nil {
		return run, err
	}
	if crc32.Update(sum.Sum32(), crc32.IEEETable, trailer[:4]) != binary.BigEndian.Uint32(trailer[4:]) {
		return run, ErrDamaged
	}
	run.longest = int(binary.BigEndian.Uint32(trailer[:]))
	return run, nil
}

// memory is what reading the run takes.
func (r Run) memory() int { return int(min(r.Size, int64(max(ioBytes, r.longest)))) }

// cursor reads a run.
type cursor struct {
	key, value []byte
	prefix     uint64
	rank       int // Its place among the runs of a merge.

	file       io.ReaderAt
	next, end  int64  // Of what is still in the file.
	buffer     []byte // Its length is what has been read.
	start      int
	keyStorage []byte
}

func (r Run) open(rank int) *cursor {
	return &cursor{rank: rank, file: r.file, next: r.Offset, end: r.Offset + max(0, r.Size-trailerBytes), buffer: make([]byte, 0, r.memory())}
}

// advance moves to the next record, and reports whether its key is known to repeat the last. At the end it returns io.EOF.
func (c *cursor) advance() (repeats bool, err error) {
	for {
		data := c.buffer[c.start:]
		mark, valueBytes, header := readHeader(data)
		keyEnd := header + max(0, mark-1)
		if header == 0 || keyEnd+valueBytes > len(data) {
			if err := c.fill(); err != nil {
				return false, err
			}
			continue
		}
		c.value, c.start = data[keyEnd:keyEnd+valueBytes], c.start+keyEnd+valueBytes
		if mark > 0 {
			c.key = data[header:keyEnd]
			c.prefix = prefixOf(c.key)
		}
		return mark == 0, nil
	}
}

func (c *cursor) fill() error {
	if len(c.key) <= maxRepeatedKey { // The next record may rely on it.
		c.keyStorage = append(c.keyStorage[:0], c.key...)
		c.key = c.keyStorage
	}
	kept := copy(c.buffer, c.buffer[c.start:])
	wanted := int(min(c.end-c.next, int64(cap(c.buffer)-kept)))
	if wanted == 0 && kept == 0 {
		return io.EOF
	} else if wanted == 0 {
		return ErrDamaged
	}
	c.buffer, c.start = c.buffer[:kept+wanted], 0
	n, err := c.file.ReadAt(c.buffer[kept:], c.next)
	if c.next += int64(n); n == wanted {
		return nil
	} else if errors.Is(err, io.EOF) {
		return ErrDamaged
	}
	return err
}
