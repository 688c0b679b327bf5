package client

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/rpc"
)

// maxRefusalBytes bounds what is read of a refusal, which may be a proxy's page.
const maxRefusalBytes = 4 << 10

var refusalKinds = map[int]api.ErrorKind{
	http.StatusUnauthorized:        api.ErrorKind_ERROR_KIND_UNAUTHENTICATED,
	http.StatusForbidden:           api.ErrorKind_ERROR_KIND_DENIED,
	http.StatusNotFound:            api.ErrorKind_ERROR_KIND_NOT_FOUND,
	http.StatusInternalServerError: api.ErrorKind_ERROR_KIND_INTERNAL,
	http.StatusBadGateway:          api.ErrorKind_ERROR_KIND_UNREACHABLE,
	http.StatusServiceUnavailable:  api.ErrorKind_ERROR_KIND_UNAVAILABLE,
	http.StatusGatewayTimeout:      api.ErrorKind_ERROR_KIND_UNREACHABLE,
}

// Upload stores a file with the manager, unless the same content is there, and describes it for a
// launch spec. The caller may change the result's name and type.
func (c *Client) Upload(ctx context.Context, path string) (*api.File, error) {
	name := filepath.Base(path)
	info, err := os.Stat(path) // Before opening, which would wait on a pipe.
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, "the file %q does not exist", path)
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, "%q is a folder; pack it with tar or zip, and send that as an archive", path)
	case !info.Mode().IsRegular():
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, "%q is not a regular file; save its content in one", path)
	case info.Size() > rpc.MaxUploadBytes:
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_INVALID,
			"%q has %d bytes, and the limit is %d (4 GiB); put it in a folder that the nodes share", path, info.Size(), int64(rpc.MaxUploadBytes))
	case !utf8.ValidString(name):
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, "the name of %q is not UTF-8; rename the file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	defer context.AfterFunc(ctx, func() { _ = file.Close() })() // Reading a large file takes many seconds.
	hash := sha256.New()
	size, err := io.Copy(hash, file)
	if err != nil {
		return nil, fmt.Errorf("reading %q: %w", path, cmp.Or(ctx.Err(), err))
	}
	sum := hex.EncodeToString(hash.Sum(nil))
	err = rpc.Retry(ctx, c.patience, func() error {
		probe, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		err := c.fileRequest(probe, http.MethodHead, sum, http.NoBody, 0)
		if err == nil || api.KindOf(err) == api.ErrorKind_ERROR_KIND_UNREACHABLE {
			return err
		}
		if probe.Err() != nil {
			return api.Errorf(api.ErrorKind_ERROR_KIND_UNREACHABLE, "the server gave no answer in %s", callTimeout)
		}
		// A refused HEAD has no words, so the PUT is left to say what is wrong.
		return c.fileRequest(ctx, http.MethodPut, sum, io.NewSectionReader(file, 0, size), size)
	})
	if err != nil {
		return nil, withRemedy(ctx, err)
	}
	return &api.File{Name: name, SourceName: name, Url: "upload:" + sum, Type: api.FileType_FILE_TYPE_FILE,
		Executable: info.Mode()&0o111 != 0, SizeBytes: size}, nil
}

func (c *Client) fileRequest(ctx context.Context, method, sum string, body io.Reader, size int64) error {
	if size == 0 {
		body = http.NoBody
	}
	request, err := http.NewRequestWithContext(ctx, method, c.peer.URL()+"/files/"+sum, body)
	if err != nil {
		return err
	}
	request.ContentLength = size
	response, err := c.peer.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode/100 == 2 {
		return nil
	}
	return refusal(response)
}

func refusal(response *http.Response) error {
	kind, known := refusalKinds[response.StatusCode]
	if !known {
		kind = api.ErrorKind_ERROR_KIND_INVALID
	}
	words, _ := io.ReadAll(io.LimitReader(response.Body, maxRefusalBytes)) // Any part of it helps.
	if message := strings.TrimSpace(strings.ToValidUTF8(string(words), "?")); message != "" {
		return api.Errorf(kind, "%s", message)
	}
	return api.Errorf(kind, "the request for a file was answered with %s", response.Status)
}
