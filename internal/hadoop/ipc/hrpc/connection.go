package hrpc

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime/debug"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/internal/hadoop/yarnpb"
	"github.com/clew/clew/internal/text"
)

const (
	// KindProtobuf is the only kind of call since Hadoop 2.
	KindProtobuf    = 2
	protocolVersion = 1
	maxMessageBytes = 64 << 10
	// lastWords is how long a client gets to read why its connection ends.
	lastWords = 2 * time.Second
)

type connection struct {
	*Server
	socket net.Conn
	reader *bufio.Reader
	memory *memory
	caller Caller
	// latest is the header of the frame that was read last.
	latest  *yarnpb.CallHeader
	writing sync.Mutex
}

func (s *Server) converse(ctx context.Context, socket net.Conn, memory *memory) {
	var calls sync.WaitGroup
	defer calls.Wait()
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	context.AfterFunc(ctx, func() { _ = socket.Close() })

	c := &connection{Server: s, socket: socket, reader: bufio.NewReader(socket), memory: memory, caller: Caller{Remote: socket.RemoteAddr().String()}}
	_ = socket.SetReadDeadline(time.Now().Add(patience))
	err := c.handshake(ctx)
	for places := make(chan struct{}, maxOpenCalls); err == nil; {
		places <- struct{}{}
		var call func()
		if call, err = c.readCall(ctx); err == nil {
			calls.Go(func() {
				call()
				<-places
			})
		}
	}
	if fatal, ok := errors.AsType[fault](err); ok {
		s.Logger.Debug("a Hadoop connection was refused", "from", c.caller.Remote, "why", text.Line(fatal.Message))
		c.fail(c.latest, yarnpb.ReplyStatus_REPLY_STATUS_FATAL, fatal)
	}
	// Closing with input unread would reset the connection, and the client might lose the reason.
	if half, ok := socket.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite()
	}
	_ = socket.SetReadDeadline(time.Now().Add(lastWords))
	_, _ = io.Copy(io.Discard, c.reader)
}

func (c *connection) readLength(limit uint32) (uint32, error) {
	c.latest = nil
	var prefix [4]byte
	if _, err := io.ReadFull(c.reader, prefix[:]); err != nil {
		return 0, err
	}
	length := binary.BigEndian.Uint32(prefix[:])
	if length > limit {
		return 0, badHeader("the frame has %d bytes, and the limit here is %d", length, limit)
	}
	return length, nil
}

// readFrame reads a frame as far as its header. A large one holds its share of memory until release is called.
func (c *connection) readFrame(ctx context.Context, length uint32) (frame Frame, release func(), err error) {
	release = func() {}
	if length > smallFrameBytes {
		if release, err = c.memory.forRequest(ctx, c.caller, int64(length)); err != nil {
			return nil, nil, err
		}
		_ = c.socket.SetReadDeadline(time.Now().Add(patience))
	}
	frame = make(Frame, length)
	header := &yarnpb.CallHeader{}
	if _, err = io.ReadFull(c.reader, frame); err == nil && (frame.Next(header) != nil || header.CallId == nil) {
		err = badHeader("the frame has no header")
	}
	if err != nil {
		release()
		return nil, nil, err
	}
	c.latest = header
	return frame, release, nil
}

// readCall returns the work of the next frame.
func (c *connection) readCall(ctx context.Context) (func(), error) {
	_ = c.socket.SetReadDeadline(time.Now().Add(idlePatience))
	length, err := c.readLength(maxFrameBytes)
	if err != nil {
		return nil, err
	}
	_ = c.socket.SetReadDeadline(time.Now().Add(patience))
	frame, release, err := c.readFrame(ctx, length)
	if err != nil {
		return nil, err
	}
	header, named := c.latest, &yarnpb.MethodHeader{}
	if header.GetCallId() == CallPing {
		return release, nil
	}
	if header.GetCallId() < 0 || header.GetKind() != KindProtobuf || header.GetOperation() != 0 || frame.Next(named) != nil {
		release()
		return nil, badHeader("frame %d is not a call in protobuf", header.GetCallId())
	}
	method, refusal := c.find(named)
	if refusal != nil {
		release()
		return func() { c.fail(header, yarnpb.ReplyStatus_REPLY_STATUS_ERROR, *refusal) }, nil //nolint:nilerr // The client has been told, and the connection goes on.
	}
	request := method.newRequest()
	if err := frame.Next(request); err != nil {
		release()
		return nil, withCode(yarnpb.ErrorCode_ERROR_CODE_BAD_REQUEST, fmt.Errorf("the request of %s: %w", named.GetMethod(), err))
	}
	return func() {
		response, err := c.run(ctx, method, request)
		release()
		if err != nil {
			c.fail(header, yarnpb.ReplyStatus_REPLY_STATUS_ERROR, err)
		} else {
			c.succeed(header, response)
		}
	}, nil
}

func (c *connection) find(named *yarnpb.MethodHeader) (Method, *fault) {
	protocol, served := c.Protocols[named.GetProtocol()]
	method, known := protocol[named.GetMethod()]
	if !known {
		c.OnUnknown(named.GetProtocol(), named.GetMethod())
	}
	switch {
	case !served:
		return method, &fault{yarnpb.ErrorCode_ERROR_CODE_NO_SUCH_PROTOCOL, &Exception{classNoSuchProtocol,
			fmt.Sprintf("this port does not serve %.100q; check the addresses in yarn-site.xml", named.GetProtocol())}}
	case !known:
		return method, &fault{yarnpb.ErrorCode_ERROR_CODE_NO_SUCH_METHOD, &Exception{classNoSuchMethod,
			fmt.Sprintf("clew has no method %.100q in %s", named.GetMethod(), named.GetProtocol())}}
	case named.GetVersion() != protocolVersion:
		return method, &fault{yarnpb.ErrorCode_ERROR_CODE_PROTOCOL_VERSION, &Exception{classVersion,
			fmt.Sprintf("clew speaks version %d of %s, and the client %d", protocolVersion, named.GetProtocol(), named.GetVersion())}}
	}
	return method, nil
}

// run keeps a method's panic from stopping the daemon, as net/http does.
func (c *connection) run(ctx context.Context, method Method, request proto.Message) (response proto.Message, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			c.Logger.Error("a Hadoop call panicked", "cause", cause, "stack", string(debug.Stack()))
			err = withCode(yarnpb.ErrorCode_ERROR_CODE_SERVER, errors.New("the call met a fault in clew; the daemon's log has it"))
		}
	}()
	err = c.Around(ctx, c.caller, func(ctx context.Context) (err error) {
		response, err = method.answer(ctx, request)
		return err
	})
	return response, err
}

func replyTo(call *yarnpb.CallHeader, status yarnpb.ReplyStatus) *yarnpb.ReplyHeader {
	if call == nil {
		call = &yarnpb.CallHeader{CallId: new(int32(CallNone))}
	}
	return &yarnpb.ReplyHeader{CallId: new(uint32(call.GetCallId())), Status: &status, Version: new(uint32(Version)),
		ClientId: call.ClientId, RetryCount: call.RetryCount}
}

func (c *connection) succeed(call *yarnpb.CallHeader, response proto.Message) {
	release, ok := c.memory.forReply(int64(proto.Size(response)))
	if !ok {
		c.fail(call, yarnpb.ReplyStatus_REPLY_STATUS_ERROR, &Exception{ClassRetry, "other clients have yet to read their large replies; call again"})
		return
	}
	defer release()
	frame, err := AppendFrame(nil, replyTo(call, yarnpb.ReplyStatus_REPLY_STATUS_SUCCESS), response)
	if err != nil {
		c.fail(call, yarnpb.ReplyStatus_REPLY_STATUS_ERROR, withCode(yarnpb.ErrorCode_ERROR_CODE_SERVER, err))
		return
	}
	c.write(frame)
}

func (c *connection) fail(call *yarnpb.CallHeader, status yarnpb.ReplyStatus, err error) {
	header, failure := replyTo(call, status), withCode(yarnpb.ErrorCode_ERROR_CODE_APPLICATION, err)
	header.Code, header.Exception, header.Message = &failure.code, &failure.Class, new(text.Cut(failure.Message, maxMessageBytes))
	frame, _ := AppendFrame(nil, header) // A header always encodes.
	c.write(frame)
}

func (c *connection) write(frame []byte) {
	c.writing.Lock()
	defer c.writing.Unlock()
	_ = c.socket.SetWriteDeadline(time.Now().Add(patience))
	if _, err := c.socket.Write(frame); err != nil {
		_ = c.socket.Close() // After half a frame no other can be understood.
	}
}
