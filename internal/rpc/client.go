package rpc

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/text"
)

const (
	dialTimeout = 2 * time.Second
	idleTimeout = time.Minute
	// maxResponseBytes has room for the whole state of a very large cluster.
	maxResponseBytes = 1 << 30
)

// Credentials say who calls. Both are sent: a manager under simple authentication believes the name.
type Credentials struct {
	Token string
	User  string
	// ProxyFor is the user for whom the caller acts, if not for itself.
	ProxyFor string
}

// Peer sends requests, with credentials, to whichever of a list of servers answers. After a server
// fails or is unavailable, the next request goes to the next. It is a connect.HTTPClient.
type Peer struct {
	urls        []*url.URL
	current     atomic.Uint32
	credentials Credentials
	transport   *http.Transport
	dialer      *net.Dialer
	watched     bool
	lastAnswer  atomic.Pointer[answer] // To a probe.
	links       links
}

// NewPeer checks the addresses, which are URLs or HOST:PORT. It makes no connection.
func NewPeer(addresses []string, credentials Credentials) (*Peer, error) {
	// Probes find a peer that vanished during a long wait.
	dialer := &net.Dialer{Timeout: dialTimeout, KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 10 * time.Second, Interval: 2 * time.Second, Count: 3}}
	peer := &Peer{credentials: credentials, dialer: dialer, transport: &http.Transport{
		DialContext: dialer.DialContext, TLSHandshakeTimeout: 5 * time.Second, MaxIdleConnsPerHost: 16, IdleConnTimeout: idleTimeout,
	}}
	for _, name := range []string{credentials.User, credentials.ProxyFor} {
		if text.Line(name) != name { // No request could carry it, which would look like a server that is away.
			return nil, api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, "%.100q is not a user's name, which is printable text; check HADOOP_USER_NAME and HADOOP_PROXY_USER", name)
		}
	}
	for _, address := range addresses {
		address = strings.TrimSpace(address)
		if !strings.Contains(address, "://") {
			address = "http://" + address
		}
		parsed, err := url.Parse(address)
		if err != nil || parsed.Host == "" || parsed.User != nil || strings.Trim(parsed.Path, "/") != "" ||
			parsed.Scheme != "http" && parsed.Scheme != "https" {
			return nil, api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, "%q is not an address such as http://127.0.0.1:8088", address)
		}
		peer.urls = append(peer.urls, &url.URL{Scheme: parsed.Scheme, Host: parsed.Host})
	}
	if len(peer.urls) == 0 {
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, "no address is given; give one such as http://127.0.0.1:8088")
	}
	peer.links.dialing, peer.links.to = make(chan struct{}, 1), make([]linkState, len(peer.urls))
	return peer, nil
}

// CallFrom sets the address that connections come from. It must come before the first request.
func (p *Peer) CallFrom(address net.IP) { p.dialer.LocalAddr = &net.TCPAddr{IP: address} }

// URL returns the base of requests. Do replaces its host with that of the server in use.
func (p *Peer) URL() string { return p.urls[0].String() }

// Do sends one request. If no server answers, the error's kind is UNREACHABLE.
func (p *Peer) Do(request *http.Request) (*http.Response, error) {
	return p.send(request, p.current.Load())
}

// server returns the index of the server whose turn it is.
func (p *Peer) server(turn uint32) int { return int(turn) % len(p.urls) }

func (p *Peer) send(request *http.Request, turn uint32) (*http.Response, error) {
	server := p.urls[p.server(turn)]
	request = request.Clone(request.Context())
	request.URL.Scheme, request.URL.Host, request.Host = server.Scheme, server.Host, server.Host
	if p.credentials.Token != "" {
		request.Header.Set("Authorization", "Bearer "+p.credentials.Token)
	}
	if p.credentials.User != "" {
		request.Header.Set(UserHeader, p.credentials.User)
	}
	if p.credentials.ProxyFor != "" {
		request.Header.Set(ProxyHeader, p.credentials.ProxyFor)
	}
	var response *http.Response
	var err error
	if p.watched {
		response, err = p.sendWatched(request, server, turn)
	} else {
		response, err = p.transport.RoundTrip(request)
	}
	if err != nil && !errors.Is(err, context.Canceled) || err == nil && response.StatusCode == http.StatusServiceUnavailable {
		p.current.CompareAndSwap(turn, turn+1)
	}
	if err != nil && request.Context().Err() == nil {
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_UNREACHABLE, "cannot reach %s: %v", server, err)
	}
	return response, err
}

// Mark returns a function that moves on from the server now in use. A stream needs it: its refusal comes
// under the status 200, so Do does not see it.
func (p *Peer) Mark() (moveOn func()) {
	turn := p.current.Load()
	return func() { p.current.CompareAndSwap(turn, turn+1) }
}

// Close drops the idle connections.
func (p *Peer) Close() {
	p.transport.CloseIdleConnections()
	p.links.closeIdle()
}

// Dial makes a service's client, whose unary calls return *api.Error:
//
//	admin := rpc.Dial(peer, apiconnect.NewAdminServiceClient)
func Dial[C any](peer *Peer, newClient func(connect.HTTPClient, string, ...connect.ClientOption) C) C {
	return newClient(peer, peer.URL(), TypedErrors())
}

// TypedErrors makes a client's unary calls return *api.Error.
func TypedErrors() connect.ClientOption {
	typed := connect.UnaryInterceptorFunc(func(next connect.UnaryFunc) connect.UnaryFunc {
		return func(ctx context.Context, request connect.AnyRequest) (connect.AnyResponse, error) {
			response, err := next(ctx, request)
			return response, FromWire(ctx, err)
		}
	})
	return connect.WithClientOptions(connect.WithReadMaxBytes(maxResponseBytes), connect.WithInterceptors(typed))
}

// CheckText refuses a request that cannot be encoded, which would look like a broken connection.
func CheckText(request any) error {
	if _, err := proto.Marshal(request.(proto.Message)); err != nil {
		return api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, "a name or a value in the request is not UTF-8; give it as UTF-8 text")
	}
	return nil
}

// Forever is a patience that only the context ends.
const Forever = time.Duration(1<<63 - 1)

// A call that never gives up says so, or a wrong address or certificate would be a silent hang.
const (
	warnAfter = 10 * time.Second
	warnEvery = 5 * time.Minute
)

// Call makes a unary call, and repeats it while its error is retryable and patience lasts. Each try
// gets timeout, after which the server counts as unreachable.
func Call[Request, Response any](ctx context.Context, timeout, patience time.Duration,
	method Method[Request, Response], request *Request,
) (*Response, error) {
	var response *connect.Response[Response]
	warnAt := time.Now().Add(warnAfter)
	err := Retry(ctx, patience, func() (err error) {
		try, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		response, err = method(try, connect.NewRequest(request))
		if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
			err = api.Errorf(api.ErrorKind_ERROR_KIND_UNREACHABLE, "the server gave no answer in %s", timeout)
		}
		if patience == Forever && api.Retryable(err) && time.Now().After(warnAt) {
			warnAt = time.Now().Add(warnEvery)
			slog.WarnContext(ctx, "still trying to reach the manager", "error", err)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return response.Msg, nil
}

// For as long as a takeover lasts, a caller gets round three managers in about a second.
const (
	takeoverTime  = 5 * time.Second
	takeoverPause = 400 * time.Millisecond
)

// Retry repeats try while its error is retryable and patience lasts. The pauses grow to about a
// second, with jitter, so that a restarted manager is found soon but not by all at once.
func Retry(ctx context.Context, patience time.Duration, try func() error) error {
	started := time.Now()
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		err := try()
		if !api.Retryable(err) || time.Since(started) >= patience {
			return err
		}
		if time.Since(started) < takeoverTime {
			pause = min(pause, takeoverPause)
		}
		select {
		case <-time.After(pause/2 + rand.N(pause/2)):
		case <-ctx.Done():
			return errors.Join(ctx.Err(), err)
		}
	}
}
