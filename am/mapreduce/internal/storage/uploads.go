package storage

import (
	"cmp"
	"context"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"
)

const (
	// pieceBytes is held in memory. S3 takes maxPieces, so a file has at most 156 GiB.
	pieceBytes = 16 << 20
	maxPieces  = 10_000
	// Parallel is how many small calls to a file system are made at once.
	Parallel = 16
)

// uploads stages a file as a multipart upload to its final key, which shows nothing until it is
// completed. S3 has no rename, and this copies no byte.
type uploads struct {
	*bucket
	folder, staging Location
}

// pending is the object that stands for an upload in the staging folder.
type pending struct {
	Name, UploadID string
	Tags           []string
}

func (u uploads) prepare(ctx context.Context) error {
	return u.put(ctx, u.staging.Join("begun").Path, nil) // A job that may not write fails here, before its work.
}

func (u uploads) put(ctx context.Context, path string, content []byte) error {
	_, err := u.call(ctx, request{method: http.MethodPut, path: path, body: content})
	return err
}

func (u uploads) remove(ctx context.Context, path string, query url.Values) error {
	if _, err := u.call(ctx, request{method: http.MethodDelete, path: path, query: query}); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (u uploads) begin(context.Context, string) error { return nil }

func (u uploads) create(ctx context.Context, try, name string) (io.WriteCloser, error) {
	return &upload{uploads: u, ctx: ctx, try: try, pending: pending{Name: name}}, nil
}

type upload struct {
	uploads
	ctx     context.Context
	try     string
	pending pending
	piece   []byte
}

func (w *upload) Write(data []byte) (int, error) {
	if w.piece == nil {
		w.piece = make([]byte, 0, pieceBytes)
	}
	for rest := data; len(rest) > 0; {
		n := min(len(rest), pieceBytes-len(w.piece))
		if w.piece, rest = append(w.piece, rest[:n]...), rest[n:]; len(w.piece) == pieceBytes {
			if err := w.sendPiece(); err != nil {
				return 0, err
			}
		}
	}
	return len(data), nil
}

func (w *upload) sendPiece() error {
	target := w.folder.Join(w.pending.Name)
	if len(w.pending.Tags) == maxPieces {
		return fmt.Errorf("%s passes the limit of %d GiB for a file in S3; use more reducers", target, pieceBytes*maxPieces>>30)
	}
	if w.pending.UploadID == "" {
		started, err := ask[struct {
			ID string `xml:"UploadId"`
		}](w.ctx, w.bucket, request{method: http.MethodPost, path: target.Path, query: url.Values{"uploads": {""}}})
		if err != nil {
			return err
		}
		w.pending.UploadID = started.ID
		if err := w.record(); err != nil { // Now it can be aborted, whatever becomes of this try.
			return err
		}
	}
	header, err := w.call(w.ctx, request{method: http.MethodPut, path: target.Path, body: w.piece,
		query: url.Values{"uploadId": {w.pending.UploadID}, "partNumber": {strconv.Itoa(len(w.pending.Tags) + 1)}}})
	w.piece, w.pending.Tags = w.piece[:0], append(w.pending.Tags, header.Get("ETag"))
	return err
}

func (w *upload) record() error {
	content, err := json.Marshal(w.pending)
	return cmp.Or(err, w.put(w.ctx, w.staging.Join(triesName, w.try).Path, content))
}

func (w *upload) Close() error {
	if len(w.piece) > 0 {
		if err := w.sendPiece(); err != nil {
			return err
		}
	}
	return w.record()
}

// eachPending visits the files of some tries. A try with lazy output may have none.
func (u uploads) eachPending(ctx context.Context, tries []string, visit func(try string, p pending) error) error {
	return each(tries, func(try string) error {
		content, err := readAll(ctx, u, u.staging.Join(triesName, try).Path)
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		var p pending
		if err := cmp.Or(err, json.Unmarshal(content, &p)); err != nil {
			return err
		}
		return visit(try, p)
	})
}

func each(items []string, do func(string) error) error {
	var group errgroup.Group
	group.SetLimit(Parallel)
	for _, item := range items {
		group.Go(func() error { return do(item) })
	}
	return group.Wait()
}

func (u uploads) claim(ctx context.Context) error {
	present, err := names(ctx, u, u.folder.Path)
	if slices.ContainsFunc(present, func(name string) bool { return name != "_temporary" }) {
		return errExists(u.folder)
	}
	return err
}

func (u uploads) publish(ctx context.Context, tries []string) error {
	if err := u.eachPending(ctx, tries, func(_ string, p pending) error { return u.complete(ctx, p) }); err != nil {
		return err
	}
	return u.put(ctx, u.folder.Join(successName).Path, nil)
}

func (u uploads) complete(ctx context.Context, p pending) error {
	target := u.folder.Join(p.Name).Path
	if p.UploadID == "" {
		return u.put(ctx, target, nil)
	}
	type part struct {
		PartNumber int
		ETag       string
	}
	var parts struct {
		XMLName xml.Name `xml:"CompleteMultipartUpload"`
		Part    []part
	}
	for i, tag := range p.Tags {
		parts.Part = append(parts.Part, part{i + 1, tag})
	}
	body, err := xml.Marshal(parts)
	if err != nil {
		return err
	}
	// S3 may answer 200 and then send an error, which is an element of another name.
	_, err = ask[struct {
		XMLName xml.Name `xml:"CompleteMultipartUploadResult"`
	}](ctx, u.bucket, request{method: http.MethodPost, path: target, query: url.Values{"uploadId": {p.UploadID}}, body: body})
	if errors.Is(err, fs.ErrNotExist) { // An earlier call may have completed it.
		_, err = u.call(ctx, request{method: http.MethodHead, path: target})
	}
	return err
}

func (u uploads) clean(ctx context.Context) error {
	content, err := readAll(ctx, u, u.staging.Join(chosenName).Path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	chosen := map[string]bool{}
	for try := range strings.FieldsSeq(string(content)) {
		chosen[try] = true
	}
	_, err = u.call(ctx, request{method: http.MethodHead, path: u.folder.Join(successName).Path})
	whole := err == nil
	if !whole && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	tries, err := names(ctx, u, u.staging.Join(triesName).Path)
	if err := cmp.Or(err, u.eachPending(ctx, tries, func(try string, p pending) (err error) {
		target := u.folder.Join(p.Name).Path
		if p.UploadID != "" && (!chosen[try] || !whole) {
			err = u.remove(ctx, target, url.Values{"uploadId": {p.UploadID}})
		}
		if err == nil && chosen[try] && !whole {
			err = u.remove(ctx, target, nil)
		}
		return err
	})); err != nil {
		return err
	}
	var staged []string
	err = u.pages(ctx, u.staging.Path, "", func(page listing) bool {
		for _, o := range page.Contents {
			staged = append(staged, o.Key)
		}
		return true
	})
	return cmp.Or(err, each(staged, func(key string) error { return u.remove(ctx, key, nil) }))
}
