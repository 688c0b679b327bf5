// Package fetch makes HTTP requests to servers outside the cluster, at URLs that may hold secrets.
package fetch

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"syscall"
	"time"
)

const (
	dialTimeout = 10 * time.Second
	// stall is how long a connection may carry nothing. A transfer has no other time limit.
	stall          = 30 * time.Second
	maxRedirects   = 5
	maxHeaderBytes = 64 << 10
)

// ErrRedirect is the cause of a redirect that was not followed.
var ErrRedirect = errors.New("the server's redirect is refused")

// NewTransport asks check about each address as it is dialled, so that no name or redirect gets round it.
// It uses no proxy, which would do the dialling, and leaves a compressed file as it is.
func NewTransport(check func(netip.AddrPort) error) *http.Transport {
	return &http.Transport{
		DialContext:        Dialer{Check: check, Stall: stall}.DialContext,
		DisableCompression: true, MaxResponseHeaderBytes: maxHeaderBytes, MaxIdleConnsPerHost: 8, IdleConnTimeout: stall / 2,
	}
}

// Dialer connects to the addresses that Check allows. A connection fails once nothing has passed, either way, for Stall.
type Dialer struct {
	Check func(netip.AddrPort) error
	Stall time.Duration
}

// DialContext is net.Dialer's.
func (d Dialer) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: dialTimeout, Control: func(_, address string, _ syscall.RawConn) error {
		parsed, err := netip.ParseAddrPort(address)
		if err != nil {
			return err
		}
		return d.Check(parsed)
	}}
	conn, err := dialer.DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return watchedConn{conn, d.Stall}, nil
}

type watchedConn struct {
	net.Conn
	stall time.Duration
}

func (c watchedConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.stall))
	return c.Conn.Read(p)
}

func (c watchedConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.stall))
	return c.Conn.Write(p)
}

// Get follows redirects. Its errors quote no URL.
func Get(ctx context.Context, transport http.RoundTripper, rawURL string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, rawURL, nil)
	if err != nil {
		return nil, errors.New("its URL is malformed")
	}
	response, err := (&http.Client{Transport: transport, CheckRedirect: checkRedirect}).Do(request)
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	if err != nil && strings.Contains(err.Error(), "Location header") { // net/http quotes it, and gives the error no type.
		err = fmt.Errorf("%w: it names a malformed URL", ErrRedirect)
	}
	return response, err
}

func checkRedirect(next *http.Request, before []*http.Request) error {
	next.Header.Del("Referer") // It would show the last URL's query to the next server.
	switch scheme := next.URL.Scheme; {
	case len(before) > maxRedirects:
		return fmt.Errorf("%w: there are more than %d", ErrRedirect, maxRedirects)
	case scheme != "https" && (scheme != "http" || before[len(before)-1].URL.Scheme == "https"):
		return fmt.Errorf("%w: it leads from %s to %.20q", ErrRedirect, before[len(before)-1].URL.Scheme, scheme)
	}
	return nil
}
