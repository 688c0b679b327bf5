// Package lines reads and writes records as lines of text, by Hadoop's rules.
package lines

import (
	"bytes"
	"errors"
	"io"
)

const bufferBytes = 128 << 10

// ErrTooLong is a line that is longer than its reader's limit.
var ErrTooLong = errors.New("a line is too long")

// Reader splits a stream at LF, CR and CRLF, or at a delimiter of its own. The last line needs no end.
type Reader struct {
	source    io.Reader
	delimiter []byte
	limit     int

	buffer []byte // Its length is what has been read.
	start  int
	// lf and cr are the first of each from start on, or the buffer's length. Knowing both, no byte is searched twice.
	lf, cr  int
	dropped int64 // Bytes that lay before the buffer.
	err     error
}

// NewReader takes lines of up to limit bytes. An empty delimiter means the usual line ends.
func NewReader(source io.Reader, delimiter string, limit int) *Reader {
	return &Reader{source: source, delimiter: []byte(delimiter), limit: limit, buffer: make([]byte, 0, bufferBytes)}
}

// Offset is that of the next line, from the start of the stream.
func (r *Reader) Offset() int64 { return r.dropped + int64(r.start) }

// Next returns a line without its end, which is valid until the next call, or io.EOF.
func (r *Reader) Next() ([]byte, error) {
	if len(r.delimiter) > 0 {
		return r.nextDelimited()
	}
	for {
		if r.lf < r.start {
			r.lf = r.find('\n', r.start)
		}
		if r.cr < r.start {
			r.cr = r.find('\r', r.start)
		}
		switch size := len(r.buffer); {
		case r.lf < r.cr:
			return r.take(r.lf, 1)
		case r.cr+1 == r.lf && r.lf < size:
			return r.take(r.cr, 2)
		case r.cr+1 < size, r.cr < size && r.err != nil: // A CR at the very end may yet be followed by LF.
			return r.take(r.cr, 1)
		case r.err != nil:
			return r.last()
		}
		searched, cr := len(r.buffer)-r.start, r.cr-r.start
		r.fill()
		r.lf, r.cr = r.find('\n', r.start+searched), r.find('\r', r.start+cr)
	}
}

func (r *Reader) nextDelimited() ([]byte, error) {
	for searched := 0; ; r.fill() {
		if at := bytes.Index(r.buffer[r.start+searched:], r.delimiter); at >= 0 {
			return r.take(r.start+searched+at, len(r.delimiter))
		} else if r.err != nil {
			return r.last()
		}
		searched = max(0, len(r.buffer)-r.start-len(r.delimiter)+1)
	}
}

func (r *Reader) find(b byte, from int) int {
	if at := bytes.IndexByte(r.buffer[from:], b); at >= 0 {
		return from + at
	}
	return len(r.buffer)
}

func (r *Reader) take(end, endBytes int) ([]byte, error) {
	line := r.buffer[r.start:end]
	if len(line) > r.limit {
		return nil, ErrTooLong
	}
	r.start = end + endBytes
	return line, nil
}

func (r *Reader) last() ([]byte, error) {
	if r.start == len(r.buffer) || !errors.Is(r.err, io.EOF) {
		return nil, r.err
	}
	return r.take(len(r.buffer), 0)
}

// fill reads more, after making room if there is little.
func (r *Reader) fill() {
	rest, most := r.buffer[r.start:], r.limit+len(r.delimiter)+len("\r\n")
	if len(rest) >= most {
		r.err = ErrTooLong
		return
	}
	if cap(r.buffer)-len(r.buffer) < bufferBytes/2 {
		room := r.buffer[:0]
		if len(rest) > cap(room)/2 && cap(room) < most {
			room = make([]byte, 0, min(4*cap(room), most+bufferBytes))
		}
		r.buffer, r.dropped, r.start = append(room, rest...), r.Offset(), 0
	}
	var n int
	n, r.err = r.source.Read(r.buffer[len(r.buffer):cap(r.buffer)])
	r.buffer = r.buffer[:len(r.buffer)+n]
}
