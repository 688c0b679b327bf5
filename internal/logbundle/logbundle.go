// Package logbundle is the form in which ended containers' logs are kept: a zip file with a folder
// for each container, which holds those of its logs that are not empty. An entry's comment is the
// number of bytes that were dropped from its start, if any were.
package logbundle

import (
	"archive/zip"
	"compress/flate"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strconv"
	"time"

	"github.com/clew/clew/api"
)

const (
	// PieceBytes is the most of a log that one message carries.
	PieceBytes = 256 << 10
	// compressFromBytes spares the logs of trivial jobs the setting up of a compressor.
	compressFromBytes = 4 << 10
)

// Notice stands in a log for the bytes from one offset to another, which are gone.
func Notice(from, to int64) *api.ReadLogResponse {
	return &api.ReadLogResponse{
		Data: fmt.Appendf(nil, "[clew: %d bytes were dropped here, to keep this container's logs under the node's cap]\n", to-from), NextOffset: to,
	}
}

// Writer makes a bundle.
type Writer struct {
	zip *zip.Writer
	// Entries and Bytes count what has been added, before compression.
	Entries int
	Bytes   int64
}

// NewWriter starts a bundle, which Close completes.
func NewWriter(to io.Writer) *Writer {
	w := &Writer{zip: zip.NewWriter(to)}
	var compressor *flate.Writer
	w.zip.RegisterCompressor(zip.Deflate, func(to io.Writer) (_ io.WriteCloser, err error) {
		if compressor == nil {
			compressor, err = flate.NewWriter(nil, flate.BestSpeed)
		}
		compressor.Reset(to)
		return compressor, err
	})
	return w
}

// AddContainer says that the bundle has all of a container's logs.
func (w *Writer) AddContainer(id string) error {
	w.Entries++
	_, err := w.zip.CreateHeader(&zip.FileHeader{Name: id + "/", Modified: time.Now()})
	return err
}

// AddLog adds the part of a log that follows the dropped bytes.
func (w *Writer) AddLog(container string, log fs.FileInfo, dropped int64, content io.Reader) error {
	header := &zip.FileHeader{Name: container + "/" + log.Name(), Modified: log.ModTime()}
	if log.Size()-dropped >= compressFromBytes {
		header.Method = zip.Deflate
	}
	if dropped > 0 {
		header.Comment = strconv.FormatInt(dropped, 10)
	}
	entry, err := w.zip.CreateHeader(header)
	if err != nil {
		return err
	}
	size, err := io.Copy(entry, content)
	w.Entries, w.Bytes = w.Entries+1, w.Bytes+size
	return err
}

// Close writes the list of entries.
func (w *Writer) Close() error { return w.zip.Close() }

// ErrAbsent means that a bundle does not have a container.
var ErrAbsent = errors.New("the container's logs were not kept")

// NoSuchLog is the answer for a name that a container did not write. Its two standard logs are only empty.
func NoSuchLog(container, name string) error {
	if name == "stdout" || name == "stderr" {
		return nil
	}
	return api.Errorf(api.ErrorKind_ERROR_KIND_NOT_FOUND, "container %s has no log named %.100q; try stdout or stderr", container, name)
}

// Read sends one log from a bundle, with the bytes and offsets that its node would send.
func Read(bundle io.ReaderAt, size int64, request *api.ReadLogRequest, send func(*api.ReadLogResponse) error) error {
	archive, err := zip.NewReader(bundle, size)
	if err != nil {
		return err
	}
	folder, present := request.GetContainerId()+"/", false
	for _, entry := range archive.File {
		if entry.Name == folder {
			present = true
		} else if entry.Name == folder+request.GetFile() {
			return readEntry(entry, request.GetOffset(), send)
		}
	}
	if !present {
		return ErrAbsent
	}
	return NoSuchLog(request.GetContainerId(), request.GetFile())
}

func readEntry(entry *zip.File, offset int64, send func(*api.ReadLogResponse) error) error {
	dropped, _ := strconv.ParseInt(entry.Comment, 10, 64)
	size := dropped + int64(entry.UncompressedSize64)
	if offset < 0 {
		offset = max(0, size+offset)
	}
	if offset < dropped {
		if err := send(Notice(offset, dropped)); err != nil {
			return err
		}
		offset = dropped
	}
	if offset >= size {
		return nil
	}
	content, err := entry.Open()
	if err != nil {
		return err
	}
	defer func() { _ = content.Close() }()
	if _, err := io.CopyN(io.Discard, content, offset-dropped); err != nil {
		return err
	}
	for { // To the end, where the checksum is compared.
		data, err := io.ReadAll(io.LimitReader(content, PieceBytes))
		if offset += int64(len(data)); err != nil || len(data) == 0 {
			return err
		}
		if err := send(&api.ReadLogResponse{Data: data, NextOffset: offset}); err != nil {
			return err
		}
	}
}
