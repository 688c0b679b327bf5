package storage

import (
	"compress/bzip2"
	"fmt"
	"io"
	"path"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
)

// maxZstdWindow is that of zstd's levels up to 19, four times over.
const maxZstdWindow = 32 << 20

type decompressor func(io.Reader) (io.Reader, error)

// codecOf goes by a file's ending, as Hadoop does. It returns nil for plain text.
func codecOf(file string) (decompressor, error) {
	switch path.Ext(file) {
	case ".gz":
		return func(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) }, nil
	case ".deflate":
		return func(r io.Reader) (io.Reader, error) { return zlib.NewReader(r) }, nil
	case ".bz2":
		return func(r io.Reader) (io.Reader, error) { return bzip2.NewReader(r), nil }, nil
	case ".zst":
		return func(r io.Reader) (io.Reader, error) {
			return zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		}, nil
	case ".snappy", ".lz4", ".lzo", ".lzo_deflate":
		return nil, fmt.Errorf("clew cannot read the input %.500s; compress it as .gz, .bz2, .zst or .deflate, or not at all", file)
	}
	return nil, nil
}

// Compress returns a writer for the files with an ending, which is .gz, .deflate, .zst or none.
// Closing it leaves the target open.
func Compress(target io.Writer, ending string) (io.WriteCloser, error) {
	switch ending {
	case ".gz":
		return gzip.NewWriter(target), nil
	case ".deflate":
		return zlib.NewWriter(target), nil
	case ".zst":
		return zstd.NewWriter(target, zstd.WithEncoderConcurrency(1))
	}
	return plain{target}, nil
}

type plain struct{ io.Writer }

func (plain) Close() error { return nil }
