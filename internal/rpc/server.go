package rpc

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"syscall"
	"time"

	"connectrpc.com/connect"

	"github.com/clew/clew/api"
)

// MaxRequestBytes bounds a request. It is far above any message that is accepted, so that an
// oversized diagnostic is cut, and an oversized spec refused with its own limit named.
const MaxRequestBytes = 16 << 20

// MaxUploadBytes is more than ten times Flink's distribution.
const MaxUploadBytes = 4 << 30

// UserHeader carries the caller's name under simple authentication.
const UserHeader = "Clew-User"

// ProxyHeader carries the name of the user for whom the caller acts.
const ProxyHeader = "Clew-Proxy-For"

// PassHeader carries a caller's pass to a master.
const PassHeader = "Clew-Master-Pass"

// compressFromBytes keeps everyday messages away from gzip, which costs more than it saves on them.
const compressFromBytes = 1 << 20

// HandlerOptions are the options of every handler. Handlers return *api.Error.
func HandlerOptions() connect.HandlerOption {
	return connect.WithHandlerOptions(connect.WithReadMaxBytes(MaxRequestBytes),
		connect.WithCompressMinBytes(compressFromBytes), connect.WithInterceptors(wireErrors{}))
}

type wireErrors struct{}

func (wireErrors) WrapUnary(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, request connect.AnyRequest) (connect.AnyResponse, error) {
		response, err := next(ctx, request)
		return response, ToWire(WithCause(ctx, err))
	}
}

func (wireErrors) WrapStreamingHandler(next connect.StreamingHandlerFunc) connect.StreamingHandlerFunc {
	return func(ctx context.Context, conn connect.StreamingHandlerConn) error {
		return ToWire(WithCause(ctx, next(ctx, conn)))
	}
}

func (wireErrors) WrapStreamingClient(next connect.StreamingClientFunc) connect.StreamingClientFunc {
	return next
}

// WithCause replaces the error of a call that the server itself ended, by the *api.Error that it gave as the cause.
func WithCause(ctx context.Context, err error) error {
	if cause, ok := errors.AsType[*api.Error](context.Cause(ctx)); ok && err != nil {
		return cause
	}
	return err
}

// Bearer returns the token of a request, or "".
func Bearer(header http.Header) string {
	scheme, token, _ := strings.Cut(header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return token
}

// Listen opens a port, and says what to do if it is taken.
func Listen(address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("%s is in use; stop what listens there, or choose another port with --listen: %w", address, syscall.EADDRINUSE)
	}
	return listener, err
}

// NewServer returns a server that speaks HTTP/1.1, and HTTP/2 for gRPC clients.
func NewServer(handler http.Handler) *http.Server {
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	return &http.Server{Handler: handler, Protocols: &protocols, MaxHeaderBytes: 64 << 10,
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * idleTimeout}
}
