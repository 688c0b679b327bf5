package blob

import (
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/fetch"
	"github.com/clew/clew/internal/rpc"
	"github.com/clew/clew/internal/s3"
)

const (
	// patience rides out the odd failed request, which S3 expects its clients to repeat.
	patience = time.Second
	// maxPageBytes is several times a listing of 1,000 keys of the greatest length.
	maxPageBytes = 16 << 20
)

// bucket is a Store in S3. One PUT takes up to 5 GiB, which is more than any object of clew's.
type bucket struct {
	root      s3.Object // Its key is empty, or ends with a slash.
	variable  func(string) string
	transport *http.Transport
	pageKeys  int
}

func openBucket(location string, variable func(string) string) (Store, error) {
	root, err := s3.Parse(location)
	if err != nil {
		return nil, fmt.Errorf("--store: %w", err)
	}
	if root.Key = strings.Trim(root.Key, "/"); root.Key != "" {
		root.Key += "/"
	}
	transport := fetch.NewTransport(fetch.CheckAddress)
	transport.Proxy = http.ProxyFromEnvironment // The operator names both the proxy and the server.
	return &bucket{root: root, variable: variable, transport: transport, pageKeys: 1000}, nil
}

func (b *bucket) object(key string) s3.Object {
	return s3.Object{Bucket: b.root.Bucket, Key: b.root.Key + key}
}

// send makes one request. It reads the settings anew, so that keys can be replaced in their file.
func (b *bucket) send(ctx context.Context, method string, object s3.Object, query url.Values, complete func(*http.Request)) (*http.Response, error) {
	settings, err := s3.Load(b.variable)
	if err != nil {
		return nil, err
	}
	request, err := settings.Request(ctx, method, object, query)
	if err != nil {
		return nil, err
	}
	if complete != nil {
		complete(request)
	}
	response, err := b.transport.RoundTrip(request)
	switch {
	case errors.Is(err, fetch.ErrForbiddenAddress), err != nil && ctx.Err() != nil:
		return nil, fmt.Errorf("the store %s: %w", b.root, err)
	case err != nil:
		return nil, b.unavailable(err.Error())
	case response.StatusCode/100 == 2:
		return response, nil
	}
	defer func() { _ = response.Body.Close() }()
	words, code := s3.Refusal(response)
	switch status := response.StatusCode; {
	case status == http.StatusNotFound && code != "NoSuchBucket":
		return nil, &fs.PathError{Op: method, Path: object.String(), Err: fs.ErrNotExist}
	case status >= http.StatusInternalServerError, status == http.StatusTooManyRequests, code == "RequestTimeout":
		return nil, b.unavailable(words)
	}
	return nil, fmt.Errorf("the store %s answered %s", b.root, words)
}

func (b *bucket) unavailable(why string) error {
	return api.Errorf(api.ErrorKind_ERROR_KIND_UNAVAILABLE, "the store %s is out of reach: %s", b.root, why)
}

// ask is send for a request that has no body, and so can be repeated.
func (b *bucket) ask(ctx context.Context, method string, object s3.Object, query url.Values, complete func(*http.Request)) (response *http.Response, err error) {
	err = rpc.Retry(ctx, patience, func() (err error) {
		response, err = b.send(ctx, method, object, query, complete) //nolint:bodyclose // It is returned.
		return err
	})
	return response, err
}

func (b *bucket) Prepare(ctx context.Context) error {
	_, err := b.page(ctx, b.root.Key, "", 1)
	return err
}

func (b *bucket) Room() (free, total int64, err error) { return math.MaxInt64, math.MaxInt64, nil }

func (b *bucket) Put(ctx context.Context, key string, size int64, content io.Reader) error {
	body := &putBody{content: content, left: size}
	response, err := b.send(ctx, http.MethodPut, b.object(key), nil, func(request *http.Request) {
		if size > 0 {
			request.Body, request.ContentLength = io.NopCloser(body), size
		}
	})
	if err == nil {
		return response.Body.Close()
	} else if fault := body.fault.Load(); fault != nil {
		return *fault
	}
	return err
}

// putBody tells a fault of the content from one of the store.
type putBody struct {
	content io.Reader
	left    int64
	fault   atomic.Pointer[error]
}

func (p *putBody) Read(data []byte) (int, error) {
	if p.left == 0 {
		return 0, io.EOF
	}
	n, err := p.content.Read(data[:min(int64(len(data)), p.left)])
	if p.left -= int64(n); err != nil && p.left > 0 {
		p.fault.Store(&err)
	}
	return n, err
}

func (b *bucket) Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	part := fmt.Sprintf("bytes=%d-", offset)
	if length != ToEnd {
		part += strconv.FormatInt(offset+length-1, 10)
	}
	whole := offset == 0 && length == ToEnd
	response, err := b.ask(ctx, http.MethodGet, b.object(key), nil, func(request *http.Request) {
		if !whole {
			request.Header.Set("Range", part)
		}
	})
	if err != nil {
		return nil, err
	}
	if !whole && response.StatusCode != http.StatusPartialContent && (offset > 0 || response.ContentLength > length) {
		_ = response.Body.Close()
		return nil, fmt.Errorf("the store %s does not serve parts of objects", b.root)
	}
	return response.Body, nil
}

func (b *bucket) Stat(ctx context.Context, key string) (Info, error) {
	response, err := b.ask(ctx, http.MethodHead, b.object(key), nil, nil)
	if err != nil {
		return Info{}, err
	}
	defer func() { _ = response.Body.Close() }()
	written, err := http.ParseTime(response.Header.Get("Last-Modified"))
	return Info{key, response.ContentLength, written}, err
}

func (b *bucket) Delete(ctx context.Context, key string) error {
	response, err := b.ask(ctx, http.MethodDelete, b.object(key), nil, nil)
	if err == nil {
		return response.Body.Close()
	} else if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

type page struct {
	XMLName  xml.Name `xml:"ListBucketResult"`
	Contents []struct {
		Key          string
		Size         int64
		LastModified time.Time
	}
	IsTruncated           bool
	NextContinuationToken string
}

func (b *bucket) page(ctx context.Context, prefix, token string, keys int) (p page, err error) {
	query := url.Values{"list-type": {"2"}, "prefix": {prefix}, "max-keys": {strconv.Itoa(keys)}}
	if token != "" {
		query.Set("continuation-token", token)
	}
	response, err := b.ask(ctx, http.MethodGet, s3.Object{Bucket: b.root.Bucket}, query, nil)
	if err != nil {
		return p, err
	}
	defer func() { _ = response.Body.Close() }()
	if err := xml.NewDecoder(io.LimitReader(response.Body, maxPageBytes)).Decode(&p); err != nil {
		return p, fmt.Errorf("the store %s sent no listing; check AWS_ENDPOINT_URL: %w", b.root, err)
	} else if p.IsTruncated && (p.NextContinuationToken == "" || p.NextContinuationToken == token) {
		return p, fmt.Errorf("the store %s sent a part of a listing, and no way to the rest", b.root)
	}
	return p, nil
}

func (b *bucket) List(ctx context.Context, folder string) iter.Seq2[Info, error] {
	return func(yield func(Info, error) bool) {
		for p := (page{IsTruncated: true}); p.IsTruncated; {
			var err error
			if p, err = b.page(ctx, b.root.Key+folder+"/", p.NextContinuationToken, b.pageKeys); err != nil {
				yield(Info{}, err)
				return
			}
			for _, object := range p.Contents {
				key, ours := strings.CutPrefix(object.Key, b.root.Key)
				if ours && !strings.HasSuffix(key, "/") && !yield(Info{key, object.Size, object.LastModified}, nil) {
					return
				}
			}
		}
	}
}
