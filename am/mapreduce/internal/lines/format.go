package lines

import (
	"bytes"
	"io"
)

// Format says how a line stands for a key and a value.
type Format struct {
	Separator string
	// KeyFields is how many fields of a line that is read make its key.
	KeyFields int
	// KeyOnly makes the whole line the key.
	KeyOnly bool
}

// Splitter returns a function that parts a line into key and value. A line with too few separators is all key.
func (f Format) Splitter() func(line []byte) (key, value []byte) {
	separator := []byte(f.Separator)
	return func(line []byte) (key, value []byte) {
		if f.KeyOnly {
			return line, nil
		}
		for from, fields := 0, 1; ; fields++ {
			at := bytes.Index(line[from:], separator)
			if at < 0 {
				return line, nil
			}
			if from += at + len(separator); fields >= f.KeyFields {
				return line[:from-len(separator)], line[from:]
			}
		}
	}
}

// Writer buffers lines. After an error it writes nothing more.
type Writer struct {
	target io.Writer
	format Format
	buffer []byte
	err    error
}

// NewWriter writes to a target, in pieces of about 128 KiB.
func NewWriter(target io.Writer, format Format) *Writer {
	return &Writer{target: target, format: format, buffer: make([]byte, 0, bufferBytes)}
}

// Write adds a line. The separator follows the key even if the value is empty.
func (w *Writer) Write(key, value []byte) error {
	separator := w.format.Separator
	if w.format.KeyOnly {
		separator, value = "", nil
	}
	if size := len(key) + len(separator) + len(value) + 1; size > cap(w.buffer)-len(w.buffer) {
		_ = w.Flush()
		if size > cap(w.buffer) {
			w.send(key)
			w.send([]byte(separator))
			w.send(value)
			key, separator, value = nil, "", nil
		}
	}
	w.buffer = append(append(append(append(w.buffer, key...), separator...), value...), '\n')
	return w.err
}

// Flush writes what is buffered.
func (w *Writer) Flush() error {
	w.send(w.buffer)
	w.buffer = w.buffer[:0]
	return w.err
}

func (w *Writer) send(data []byte) {
	if w.err == nil && len(data) > 0 {
		_, w.err = w.target.Write(data)
	}
}
