// Package hrpc serves Hadoop's RPC, version 9: its frames, SASL DIGEST-MD5, and errors as Java's
// exceptions. It knows no protocol and no user. A fault in what a client sends ends that connection alone.
package hrpc

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/internal/hadoop/yarnpb"
)

const (
	// maxConnections has room for a master on each node of the largest cluster, and as many clients. Others wait to be accepted.
	maxConnections = 32_768
	// maxOpenCalls is for one connection, whose further calls wait unread.
	maxOpenCalls = 64
	// maxFrameBytes is above any launch that clew accepts, so that such a one is refused with its own limit named.
	maxFrameBytes = 16 << 20
	// smallFrameBytes bounds a frame from a stranger. Larger ones share largeFramesBytes, and wait their turn.
	smallFrameBytes  = 16 << 10
	largeFramesBytes = 4 * maxFrameBytes
	// largeRepliesBytes is twice the longest reply that Java takes.
	largeRepliesBytes = 256 << 20

	// patience is for the handshake, and for each frame once it has begun.
	patience = 30 * time.Second
	// idlePatience is five of the pings that a waiting client sends.
	idlePatience = 5 * time.Minute
)

// Caller is who is at the other end of a connection.
type Caller struct {
	// Token is what Redeem gave. Without one, the caller says that it is User, acting for ProxyFor if that is set.
	Token, User, ProxyFor string
	Remote                string
}

// Protocol is a set of methods, by name.
type Protocol map[string]Method

// Method answers one kind of call.
type Method struct {
	newRequest func() proto.Message
	answer     func(context.Context, proto.Message) (proto.Message, error)
}

// Handle makes a method of a function. A nil response is an empty one.
func Handle[Request, Response proto.Message](answer func(context.Context, Request) (Response, error)) Method {
	return Method{
		newRequest: func() proto.Message {
			var none Request
			return none.ProtoReflect().New().Interface()
		},
		answer: func(ctx context.Context, request proto.Message) (proto.Message, error) {
			return answer(ctx, request.(Request))
		},
	}
}

// Exception is an error that the client throws as a Java class.
type Exception struct{ Class, Message string }

func (e *Exception) Error() string { return e.Message }

// Server answers on any number of listeners. Its functions' errors should be of type *Exception.
type Server struct {
	// Protocols are named by their Java interfaces.
	Protocols map[string]Protocol
	// Redeem finds the token of an identifier whose password the client knows. Nil means that no token is taken.
	Redeem func(identifier []byte, knows func(password []byte) bool) (token string, err error)
	// Admit is asked once for each connection. Its refusal ends that.
	Admit func(Caller) error
	// Around runs each call.
	Around func(ctx context.Context, caller Caller, call func(context.Context) error) error
	// OnUnknown hears of each call that no method answers. The names are the client's own words.
	OnUnknown func(protocol, method string)
	Logger    *slog.Logger
}

// Serve closes the listener when ctx ends, and returns after its last call.
func (s *Server) Serve(ctx context.Context, listener net.Listener) {
	var open sync.WaitGroup
	defer open.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer func() { _ = listener.Close() }()
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	places, memory := semaphore.NewWeighted(maxConnections), newMemory()
	for places.Acquire(ctx, 1) == nil {
		socket, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil { // As when the process is out of descriptors.
			places.Release(1)
			s.Logger.Warn("a Hadoop connection could not be accepted", "error", err)
			select {
			case <-ctx.Done():
			case <-time.After(time.Second):
			}
			continue
		}
		open.Go(func() {
			defer places.Release(1)
			s.converse(ctx, socket, memory)
		})
	}
}

// The exceptions of the transport itself.
const (
	classServer         = "org.apache.hadoop.ipc.RpcServerException"
	classNoSuchMethod   = "org.apache.hadoop.ipc.RpcNoSuchMethodException"
	classNoSuchProtocol = "org.apache.hadoop.ipc.RpcNoSuchProtocolException"
	classVersion        = "org.apache.hadoop.ipc.RPC$VersionMismatch"
	// ClassRetry makes a client call again, under high availability at the next manager.
	ClassRetry = "java.io.IOException"
	// ClassInvalidToken makes a client give up at once.
	ClassInvalidToken = "org.apache.hadoop.security.token.SecretManager$InvalidToken"
)

// fault is an exception with Hadoop's code for it.
type fault struct {
	code yarnpb.ErrorCode
	*Exception
}

func (f fault) Unwrap() error { return f.Exception }

// withCode gives a code to an error that has none.
func withCode(code yarnpb.ErrorCode, err error) fault {
	if known, ok := errors.AsType[fault](err); ok {
		return known
	}
	if exception, ok := errors.AsType[*Exception](err); ok {
		return fault{code, exception}
	}
	return fault{code, &Exception{classServer, err.Error()}}
}
