package storage

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"sync/atomic"

	"github.com/clew/clew/am/mapreduce/internal/lines"
)

const (
	byteOrderMark = "\xEF\xBB\xBF"
	readBytes     = 128 << 10
)

// Lining says where the lines of input end, and how long they may be.
type Lining struct {
	// Delimiter is empty for LF, CR and CRLF.
	Delimiter string
	MaxLine   int
}

// Input reads the lines of a split.
type Input struct {
	split Split
	file  counted
	lines *lines.Reader
	last  int64 // The greatest offset, from the split's, at which one of its lines begins.
}

type counted struct {
	io.ReadCloser
	bytes atomic.Int64
	ended bool
}

func (c *counted) Read(p []byte) (int, error) {
	n, err := c.ReadCloser.Read(p)
	c.bytes.Add(int64(n))
	c.ended = errors.Is(err, io.EOF)
	return n, err
}

// Open starts on a split. The caller must Close the result.
func (s *Systems) Open(ctx context.Context, split Split, lining Lining) (*Input, error) {
	source, err := s.source(split.File)
	if err != nil {
		return nil, err
	}
	in := &Input{split: split, last: split.Length}
	if in.file.ReadCloser, err = source.Open(ctx, split.File.Path, split.Offset); isMissing(err) {
		return nil, fmt.Errorf("the input %s is gone, or this node does not see it; every node needs it under that name", split.File)
	} else if err != nil {
		return nil, err
	}
	var content io.Reader = &in.file
	codec, err := codecOf(split.File.Path)
	if codec != nil {
		content, err = codec(bufio.NewReaderSize(content, readBytes))
		in.last = math.MaxInt64
	}
	in.lines = lines.NewReader(content, lining.Delimiter, lining.MaxLine)
	if err == nil && split.Offset > 0 {
		if _, err = in.lines.Next(); errors.Is(err, io.EOF) { // It is the last line of the split before.
			err = nil
		}
	}
	if err != nil {
		in.Close()
		return nil, in.fault(err)
	}
	return in, nil
}

// Next returns a line, valid until the next call, and its offset in the file. At the end it returns io.EOF.
func (in *Input) Next() (line []byte, offset int64, err error) {
	if offset = in.lines.Offset(); offset > in.last {
		return nil, 0, io.EOF
	}
	if line, err = in.lines.Next(); err != nil {
		if !errors.Is(err, io.EOF) {
			return nil, 0, in.fault(err)
		} else if in.file.ended && in.BytesRead() < in.split.Length {
			return nil, 0, in.fault(errors.New("it has become shorter since the job was submitted"))
		}
		return nil, 0, io.EOF
	}
	if offset += in.split.Offset; offset == 0 {
		if string(line) == byteOrderMark && in.lines.Offset() == int64(len(line)) { // The file has only the mark.
			return nil, 0, io.EOF
		}
		line = bytes.TrimPrefix(line, []byte(byteOrderMark))
	}
	return line, offset, nil
}

func (in *Input) fault(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("it ends too soon")
	}
	return fmt.Errorf("reading the input %s: %w", in.split.File, err)
}

// BytesRead is how much of the split has been taken from its file. Any goroutine may ask.
func (in *Input) BytesRead() int64 { return min(in.file.bytes.Load(), in.split.Length) }

// Close ends the reading.
func (in *Input) Close() { _ = in.file.Close() }
