package rpc

import (
	"bufio"
	"context"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// api.LinkCall describes the protocol of links.
const (
	LinkPath     = "/link"
	linkProtocol = "clew-link/1"
	// linkBufferBytes takes an everyday frame in one read. A manager has such a buffer for each node and master.
	linkBufferBytes = 1 << 10
	// maxFrameBytes leaves room for what surrounds a request.
	maxFrameBytes = MaxRequestBytes + 1<<10
)

// Method is a unary call, of a client or a handler.
type Method[Request, Response any] = func(context.Context, *connect.Request[Request]) (*connect.Response[Response], error)

// frame returns a message behind its length, to be sent in one write.
func frame(message proto.Message) ([]byte, error) {
	size := proto.Size(message)
	framed := protowire.AppendVarint(make([]byte, 0, protowire.SizeBytes(size)), uint64(size))
	return proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(framed, message)
}

func readFrame(from *bufio.Reader, into proto.Message, limit int64) error {
	return protodelim.UnmarshalOptions{MaxSize: limit}.UnmarshalFrom(from, into)
}

// asMessage is for the type parameters of a Method, which Connect leaves unconstrained.
func asMessage[M any](message *M) proto.Message { return any(message).(proto.Message) }
