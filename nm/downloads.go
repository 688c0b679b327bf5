package nm

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/fetch"
	"github.com/clew/clew/internal/rpc"
	"github.com/clew/clew/internal/s3"
	"github.com/clew/clew/internal/text"
	"github.com/clew/clew/nm/internal/localize"
)

const (
	// uploadPatience rides out a manager's restart, so that it fails no container.
	uploadPatience = 10 * time.Minute
	// uploadStall is how long a manager may send nothing before the download starts again.
	uploadStall = 30 * time.Second
	// webPatience rides out a server's hiccup, and is short enough for a mistyped URL to fail soon.
	webPatience = 5 * time.Second
)

func brokeOff(err error) error {
	return api.Errorf(api.ErrorKind_ERROR_KIND_UNREACHABLE, "the download broke off: %v", err)
}

// upload is read from a manager, and checked against the hash that names it. The manager is asked
// at the first read: a shared copy is one that this user was given before, or that its sender made public.
type upload struct {
	managers *rpc.Peer
	sum      string
	app      cluster.AppID
	ctx      context.Context
	cancel   context.CancelCauseFunc
	body     io.ReadCloser
	hash     hash.Hash
}

func (n *Node) openUpload(ctx context.Context, url string, app cluster.AppID) localize.Stream {
	u := &upload{managers: n.managers, sum: strings.TrimPrefix(url, "upload:"), app: app, hash: sha256.New()}
	u.ctx, u.cancel = context.WithCancelCause(ctx)
	return localize.Stream{ReadCloser: u, Version: url}
}

func (u *upload) Read(p []byte) (int, error) {
	defer time.AfterFunc(uploadStall, func() { u.cancel(errors.New("the manager sends nothing")) }).Stop()
	if u.body == nil {
		if err := u.ask(); err != nil {
			return 0, err
		}
	}
	n, err := u.body.Read(p)
	u.hash.Write(p[:n])
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return 0, brokeOff(err)
	case err != nil && hex.EncodeToString(u.hash.Sum(nil)) != u.sum:
		return 0, errors.New("the manager's copy does not match its checksum: submit again")
	}
	return n, err
}

func (u *upload) ask() error {
	request, err := http.NewRequestWithContext(u.ctx, http.MethodGet, u.managers.URL()+"/files/"+u.sum+"?application="+u.app.String(), nil)
	if err != nil {
		return err
	}
	response, err := u.managers.Do(request) //nolint:bodyclose // Close does.
	if err != nil {
		return brokeOff(err)
	}
	switch u.body = response.Body; {
	case response.StatusCode == http.StatusNotFound:
		return errors.New("the manager does not have this upload from the submitter: submit again")
	case response.StatusCode >= http.StatusBadGateway:
		return brokeOff(errors.New(response.Status))
	case response.StatusCode != http.StatusOK:
		return fmt.Errorf("the manager answered %s", response.Status)
	}
	return nil
}

func (u *upload) Close() error {
	defer u.cancel(nil)
	if u.body == nil {
		return nil
	}
	return u.body.Close()
}

// webURL returns the URL that a file is fetched at. One in S3 is signed with the launch's own
// variables, and never with the node's.
func webURL(file *api.File, environment map[string]string) (*url.URL, error) {
	raw, public := file.GetUrl(), file.GetVisibility() == api.Visibility_VISIBILITY_PUBLIC
	if s3.IsURL(raw) {
		object, err := s3.Parse(raw)
		if err != nil {
			return nil, err
		}
		settings := s3.FromVariables(func(name string) string { return environment[name] })
		if public {
			settings = settings.Anonymous()
		}
		if raw, err = settings.SignURL(object, time.Now()); err != nil {
			return nil, err
		}
	}
	u, err := url.Parse(raw)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" { // The URL is not repeated: it may hold a password.
		return nil, errors.New("a node fetches only upload:SHA256, file://, http://, https://, s3:// and hdfs:// URLs")
	}
	if _, signed := s3.WithoutSignature(*u); public && (signed || u.User != nil) {
		return nil, errors.New("it is fetched with credentials, so it cannot be public; choose another visibility")
	}
	return u, nil
}

func (n *Node) openWeb(ctx context.Context, file *api.File, environment map[string]string) (localize.Stream, error) {
	u, err := webURL(file, environment)
	if err != nil {
		return localize.Stream{}, err
	}
	name := text.Cut(text.PublicURL(u.String()), 500)
	response, err := fetch.Get(ctx, n.web, u.String())
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted || errors.Is(err, fetch.ErrForbiddenAddress) || errors.Is(err, fetch.ErrRedirect) {
		return localize.Stream{}, fmt.Errorf("%s: %w", name, err)
	} else if err != nil {
		return localize.Stream{}, api.Errorf(api.ErrorKind_ERROR_KIND_UNREACHABLE, "this node cannot reach %s: %v", name, err)
	}
	if status := response.StatusCode; status != http.StatusOK {
		defer func() { _ = response.Body.Close() }()
		words, _ := s3.Refusal(response)
		if status >= http.StatusInternalServerError || status == http.StatusTooManyRequests {
			return localize.Stream{}, api.Errorf(api.ErrorKind_ERROR_KIND_UNAVAILABLE, "%s answered %s", name, words)
		}
		return localize.Stream{}, fmt.Errorf("%s answered %s", name, words)
	}
	return localize.Stream{ReadCloser: webBody{response.Body}, Size: response.ContentLength, Version: webVersion(u, response)}, nil
}

// webVersion is empty unless the server's headers tell this content from any other that it has had.
func webVersion(asked *url.URL, response *http.Response) string {
	header := response.Header
	mark := header.Get("ETag")
	if mark == "" { // A time in whole seconds tells only once its second is over.
		modified, modifiedErr := http.ParseTime(header.Get("Last-Modified"))
		if now, err := http.ParseTime(header.Get("Date")); err == nil && modifiedErr == nil && now.Sub(modified) > time.Second {
			mark = modified.String()
		}
	}
	if mark == "" || strings.Contains(strings.ToLower(header.Get("Cache-Control")), "no-store") {
		return ""
	}
	source, _ := s3.WithoutSignature(*asked)
	answering := response.Request.URL // A mark means nothing at another place.
	return fmt.Sprintf("%q %q %q %d", source, answering.Host+answering.Path, mark, response.ContentLength)
}

type webBody struct{ io.ReadCloser }

func (b webBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = brokeOff(err)
	}
	return n, err
}
