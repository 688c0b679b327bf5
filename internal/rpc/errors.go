// Package rpc is the Connect plumbing that clew's clients and servers share: errors that keep their
// kind, credentials, size limits, and finding the manager that answers.
package rpc

import (
	"context"
	"errors"
	"strings"

	"connectrpc.com/connect"

	"github.com/clew/clew/api"
)

var codes = map[api.ErrorKind]connect.Code{
	api.ErrorKind_ERROR_KIND_INVALID:         connect.CodeInvalidArgument,
	api.ErrorKind_ERROR_KIND_UNAUTHENTICATED: connect.CodeUnauthenticated,
	api.ErrorKind_ERROR_KIND_DENIED:          connect.CodePermissionDenied,
	api.ErrorKind_ERROR_KIND_NOT_FOUND:       connect.CodeNotFound,
	api.ErrorKind_ERROR_KIND_INVALID_ASK:     connect.CodeInvalidArgument,
	api.ErrorKind_ERROR_KIND_REJECTED:        connect.CodeFailedPrecondition,
	api.ErrorKind_ERROR_KIND_CONFLICT:        connect.CodeFailedPrecondition,
	api.ErrorKind_ERROR_KIND_NOT_REGISTERED:  connect.CodeFailedPrecondition,
	api.ErrorKind_ERROR_KIND_ATTEMPT_ENDED:   connect.CodeFailedPrecondition,
	api.ErrorKind_ERROR_KIND_NODE_EXCLUDED:   connect.CodeFailedPrecondition,
	api.ErrorKind_ERROR_KIND_UNAVAILABLE:     connect.CodeUnavailable,
	api.ErrorKind_ERROR_KIND_NOT_LEADER:      connect.CodeUnavailable,
	api.ErrorKind_ERROR_KIND_UNREACHABLE:     connect.CodeUnavailable,
	api.ErrorKind_ERROR_KIND_INTERNAL:        connect.CodeInternal,
}

// ToWire gives a handler's error its Connect code, and its kind as a detail.
func ToWire(err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	if api.KindOf(err) == api.ErrorKind_ERROR_KIND_UNSPECIFIED && errors.Is(err, context.DeadlineExceeded) {
		// The caller's own deadline, which the server may meet a moment before the caller does.
		err = api.Errorf(api.ErrorKind_ERROR_KIND_UNAVAILABLE, "the call took longer than its caller allows")
	}
	kind := wireKind(err)
	wire := connect.NewError(codes[kind], errors.New(err.Error()))
	if detail, err := connect.NewErrorDetail(&api.Error{Kind: kind}); err == nil {
		wire.AddDetail(detail)
	}
	return wire
}

func wireKind(err error) api.ErrorKind {
	kind := api.KindOf(err)
	if _, known := codes[kind]; !known {
		return api.ErrorKind_ERROR_KIND_INTERNAL
	}
	return kind
}

// FromWire turns the error of a call into an *api.Error, or into the error of ctx if that is over.
// Clients from Dial do it for unary calls; the reader of a stream does it itself.
func FromWire(ctx context.Context, err error) error {
	var typed *api.Error
	var wire *connect.Error
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.As(err, &typed):
		return typed
	case !errors.As(err, &wire):
		return err
	}
	for _, detail := range wire.Details() {
		if value, err := detail.Value(); err == nil {
			if sent, ok := value.(*api.Error); ok {
				return &api.Error{Kind: sent.GetKind(), Message: wire.Message()}
			}
		}
	}
	switch {
	case wire.Code() == connect.CodeResourceExhausted:
		return api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, "%s", wire.Message())
	case wire.Code() == connect.CodeUnimplemented:
		return api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, "the server does not know this call (%s); check that the address is clew's", wire.Message())
	case connect.IsWireError(wire) && wire.Code() == connect.CodeInvalidArgument,
		// Connect has no type for a request that it cannot encode, such as one with text that is not UTF-8.
		strings.HasPrefix(wire.Message(), "marshal message:"):
		return api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, "%s", wire.Message())
	}
	// What is left is a connection that broke, or a proxy's answer.
	return api.Errorf(api.ErrorKind_ERROR_KIND_UNREACHABLE, "the call broke off: %s", wire.Message())
}
