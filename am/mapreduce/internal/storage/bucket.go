package storage

import (
	"bytes"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/dfs"
	"github.com/clew/clew/internal/fetch"
	"github.com/clew/clew/internal/rpc"
	"github.com/clew/clew/internal/s3"
)

const (
	// s3Patience rides out the odd failed request, which S3 expects its clients to repeat.
	s3Patience = 5 * time.Second
	// maxReplyBytes is several times a listing of 1,000 keys of the greatest length.
	maxReplyBytes = 16 << 20
)

// bucket is a Source in S3, where a folder is the keys that start with its path and a slash.
type bucket struct {
	name      string
	settings  s3.Settings
	transport *http.Transport
}

func newBucket(name string, settings s3.Settings) *bucket {
	transport := fetch.NewTransport(fetch.CheckAddress)
	transport.Proxy = http.ProxyFromEnvironment
	return &bucket{name, settings, transport}
}

// request is a call on the object at a path or, for "/", on the bucket.
type request struct {
	method, path string
	query        url.Values
	header       map[string]string
	body         []byte
}

func (b *bucket) send(ctx context.Context, r request) (response *http.Response, err error) {
	object := s3.Object{Bucket: b.name, Key: strings.TrimPrefix(r.path, "/")}
	err = rpc.Retry(ctx, s3Patience, func() error {
		signed, err := b.settings.Request(ctx, r.method, object, r.query)
		if err != nil {
			return err
		}
		for name, value := range r.header {
			signed.Header.Set(name, value)
		}
		if len(r.body) > 0 {
			signed.Body, signed.ContentLength = io.NopCloser(bytes.NewReader(r.body)), int64(len(r.body))
		}
		if response, err = b.transport.RoundTrip(signed); errors.Is(err, fetch.ErrForbiddenAddress) {
			return fmt.Errorf("%s: %w", object, err)
		} else if err != nil {
			return api.Errorf(api.ErrorKind_ERROR_KIND_UNAVAILABLE, "%s is out of reach: %v", object, err)
		} else if response.StatusCode/100 == 2 {
			return nil
		}
		defer func() { _ = response.Body.Close() }()
		words, code := s3.Refusal(response)
		switch status := response.StatusCode; {
		case status == http.StatusNotFound && code != "NoSuchBucket":
			return &fs.PathError{Op: r.method, Path: object.String(), Err: fs.ErrNotExist}
		case status >= http.StatusInternalServerError, status == http.StatusTooManyRequests, code == "RequestTimeout":
			return api.Errorf(api.ErrorKind_ERROR_KIND_UNAVAILABLE, "%s answered %s", object, words)
		}
		return fmt.Errorf("%s answered %s", object, words)
	})
	return response, err
}

// call is send for a reply whose body is of no use.
func (b *bucket) call(ctx context.Context, r request) (http.Header, error) {
	response, err := b.send(ctx, r)
	if err != nil {
		return nil, err
	}
	return response.Header, response.Body.Close()
}

// ask is send for a reply in XML.
func ask[Reply any](ctx context.Context, b *bucket, r request) (reply Reply, err error) {
	response, err := b.send(ctx, r)
	if err != nil {
		return reply, err
	}
	defer func() { _ = response.Body.Close() }()
	if err := xml.NewDecoder(io.LimitReader(response.Body, maxReplyBytes)).Decode(&reply); err != nil {
		return reply, fmt.Errorf("s3://%s%s did not answer as S3 does on success: %w", b.name, r.path, err)
	}
	return reply, nil
}

type object struct {
	Key  string
	Size int64
}

type listing struct {
	XMLName               xml.Name `xml:"ListBucketResult"`
	Contents              []object
	CommonPrefixes        []struct{ Prefix string }
	IsTruncated           bool
	NextContinuationToken string
}

func prefixOf(folder string) string {
	return strings.TrimPrefix(strings.TrimSuffix(folder, "/")+"/", "/")
}

// pages lists the keys below a folder, until visit returns false. With a delimiter, deeper keys come as prefixes.
func (b *bucket) pages(ctx context.Context, folder, delimiter string, visit func(listing) bool) error {
	query := url.Values{"list-type": {"2"}, "prefix": {prefixOf(folder)}}
	if delimiter != "" {
		query.Set("delimiter", delimiter)
	}
	for {
		page, err := ask[listing](ctx, b, request{method: http.MethodGet, query: query})
		if err != nil || !visit(page) || !page.IsTruncated {
			return err
		}
		if page.NextContinuationToken == query.Get("continuation-token") {
			return fmt.Errorf("s3://%s sent a part of a listing, and no way to the rest", b.name)
		}
		query.Set("continuation-token", page.NextContinuationToken)
	}
}

func (b *bucket) Stat(ctx context.Context, at string) (dfs.Info, error) {
	info := dfs.Info{Name: path.Base(at)}
	// The listing comes first, since a refused HEAD has no words.
	err := b.pages(ctx, at, "", func(page listing) bool {
		info.Folder = len(page.Contents) > 0
		return !info.Folder
	})
	if err != nil || info.Folder || at == "/" {
		info.Folder = true
		return info, err
	}
	response, err := b.send(ctx, request{method: http.MethodHead, path: at})
	if err != nil {
		return info, err
	}
	info.Size = response.ContentLength
	return info, response.Body.Close()
}

func (b *bucket) List(ctx context.Context, folder string) (infos []dfs.Info, err error) {
	err = b.pages(ctx, folder, "/", func(page listing) bool {
		for _, o := range page.Contents {
			if !strings.HasSuffix(o.Key, "/") { // Some tools mark a folder so.
				infos = append(infos, dfs.Info{Name: path.Base(o.Key), Size: o.Size})
			}
		}
		for _, common := range page.CommonPrefixes {
			infos = append(infos, dfs.Info{Name: path.Base(common.Prefix), Folder: true})
		}
		return true
	})
	return infos, err
}

func (b *bucket) Blocks(context.Context, string) ([]dfs.Block, error) { return nil, nil }

func (b *bucket) Open(ctx context.Context, path string, offset int64) (io.ReadCloser, error) {
	d := &download{ctx: ctx, bucket: b, path: path, offset: offset}
	if err := d.connect(); err != nil {
		return nil, err
	}
	return d, nil
}

// download goes on where a connection broke off, as one does that a slow mapper leaves idle.
type download struct {
	io.ReadCloser
	ctx           context.Context
	bucket        *bucket
	path, version string
	offset, began int64
}

func (d *download) connect() error {
	header := map[string]string{}
	if d.began = d.offset; d.offset > 0 {
		header["Range"] = fmt.Sprintf("bytes=%d-", d.offset)
	}
	response, err := d.bucket.send(d.ctx, request{method: http.MethodGet, path: d.path, header: header}) //nolint:bodyclose // Close does.
	if err != nil {
		return err
	}
	version := response.Header.Get("ETag")
	if d.offset > 0 && response.StatusCode != http.StatusPartialContent || d.version != "" && version != d.version {
		_ = response.Body.Close()
		return fmt.Errorf("s3://%s%s changed while it was read, or its server sends no parts of objects", d.bucket.name, d.path)
	}
	d.ReadCloser, d.version = response.Body, version
	return nil
}

func (d *download) Read(p []byte) (int, error) {
	n, err := d.ReadCloser.Read(p)
	if d.offset += int64(n); err == nil || errors.Is(err, io.EOF) || d.offset == d.began {
		return n, err
	}
	_ = d.Close()
	return n, d.connect()
}
