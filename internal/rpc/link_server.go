package rpc

import (
	"bufio"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
)

const (
	// maxLinks has room for every node and every master that a manager takes.
	maxLinks = 200_000
	// maxOpenCalls is far above a caller's two, as a call that it has given up on stays open for its wait.
	maxOpenCalls = 32
	// replyTimeout ends the link of a caller who does not read.
	replyTimeout = 30 * time.Second
)

// LinkServer serves links. The zero value knows no call.
type LinkServer struct {
	Logger *slog.Logger

	methods map[string]func(context.Context, []byte) ([]byte, error)
	serving sync.WaitGroup
	mu      sync.Mutex
	open    map[*servedLink]bool
	closed  bool
}

// Offer makes a call available on links. It must come before the first Accept.
func Offer[Request, Response any](s *LinkServer, procedure string, method Method[Request, Response]) {
	if s.methods == nil {
		s.methods, s.open = map[string]func(context.Context, []byte) ([]byte, error){}, map[*servedLink]bool{}
	}
	s.methods[procedure] = func(ctx context.Context, encoded []byte) ([]byte, error) {
		request := new(Request)
		if err := proto.Unmarshal(encoded, asMessage(request)); err != nil {
			return nil, api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, "the request of %s cannot be read: %v", procedure, err)
		}
		response, err := method(ctx, connect.NewRequest(request))
		if err != nil {
			return nil, err
		}
		return proto.Marshal(asMessage(response.Msg))
	}
}

// Accept turns a request's connection into a link, and returns at once, which frees all that HTTP held for it.
// Calls run under ctx, and the link ends with it. leave must end ctx; it is called once the link is over, or refused.
func (s *LinkServer) Accept(ctx context.Context, leave func(), w http.ResponseWriter, r *http.Request) error {
	link := &servedLink{server: s, ctx: ctx, leave: leave}
	if err := s.add(link, w, r); err != nil {
		leave()
		return err
	}
	go link.serve()
	return nil
}

func (s *LinkServer) add(link *servedLink, w http.ResponseWriter, r *http.Request) error {
	if r.ProtoMajor != 1 || !strings.EqualFold(r.Header.Get("Upgrade"), linkProtocol) {
		return api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, "a link needs HTTP/1.1 and the header Upgrade: %s", linkProtocol)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed || len(s.open) >= maxLinks {
		return api.Errorf(api.ErrorKind_ERROR_KIND_UNAVAILABLE, "the manager is stopping, or has its limit of %d links; call it by Connect", maxLinks)
	}
	conn, _, err := http.NewResponseController(w).Hijack() // Nothing is buffered: the caller waits for the status.
	if err != nil {
		return err
	}
	link.conn, s.open[link] = conn, true
	s.serving.Add(1)
	return nil
}

// Close ends every link, and waits for their calls.
func (s *LinkServer) Close() {
	s.mu.Lock()
	s.closed = true
	for link := range s.open {
		_ = link.conn.SetDeadline(time.Now()) // Closing may block, under TLS.
	}
	s.mu.Unlock()
	s.serving.Wait()
}

type servedLink struct {
	server    *LinkServer
	conn      net.Conn
	ctx       context.Context
	leave     func()
	calls     sync.WaitGroup
	openCalls atomic.Int32
	// silenced is set when the link ends for a reason that is not the calls' to tell.
	silenced atomic.Bool
	writing  sync.Mutex
}

func (l *servedLink) serve() {
	defer l.end()
	defer context.AfterFunc(l.ctx, func() { _ = l.conn.SetReadDeadline(time.Now()) })()
	if _, err := io.WriteString(l.conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: "+linkProtocol+"\r\n\r\n"); err != nil {
		return
	}
	for from := bufio.NewReaderSize(l.conn, linkBufferBytes); ; {
		call := &api.LinkCall{}
		if err := readFrame(from, call, maxFrameBytes); err != nil {
			return
		}
		if l.openCalls.Load() >= maxOpenCalls {
			l.reply(call.GetId(), nil, api.Errorf(api.ErrorKind_ERROR_KIND_UNAVAILABLE, "the link has %d calls open, which is the limit; wait for their replies", maxOpenCalls))
			continue
		}
		l.openCalls.Add(1)
		l.calls.Add(1)
		go l.answer(call)
	}
}

// end lets the open calls tell why their token has ended, if it has.
func (l *servedLink) end() {
	l.silenced.Store(l.ctx.Err() == nil)
	l.leave()
	if l.silenced.Load() {
		_ = l.conn.Close() // Which frees a reply that is stuck.
	}
	l.calls.Wait()
	_ = l.conn.Close()
	l.server.mu.Lock()
	delete(l.server.open, l)
	l.server.mu.Unlock()
	l.server.serving.Done()
}

func (l *servedLink) answer(call *api.LinkCall) {
	defer l.calls.Done()
	id := call.GetId()
	response, err := l.run(call)
	l.openCalls.Add(-1) // Before the caller can send its next.
	l.reply(id, response, WithCause(l.ctx, err))
}

func (l *servedLink) run(call *api.LinkCall) (_ []byte, err error) {
	defer func() {
		if value := recover(); value != nil { // As net/http does, so that one call cannot end the manager.
			l.server.Logger.Error("a call on a link panicked", "value", value, "stack", string(debug.Stack()))
			err = errors.New("the call failed; see the manager's log")
		}
	}()
	method := l.server.methods[call.GetProcedure()]
	if method == nil {
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, "a link does not carry %.200q; call it by Connect", call.GetProcedure())
	}
	if err := l.ctx.Err(); err != nil {
		return nil, err
	}
	return method(l.ctx, call.GetRequest())
}

func (l *servedLink) reply(id uint64, response []byte, err error) {
	if l.silenced.Load() {
		return
	}
	reply := &api.LinkReply{Id: id, Response: response}
	if err != nil {
		reply.Error = &api.Error{Kind: wireKind(err), Message: strings.ToValidUTF8(err.Error(), "?")}
	}
	framed, _ := frame(reply) // Only text that is not UTF-8 fails.
	l.writing.Lock()
	defer l.writing.Unlock()
	_ = l.conn.SetWriteDeadline(time.Now().Add(replyTimeout))
	if _, err := l.conn.Write(framed); err != nil {
		_ = l.conn.Close()
	}
}
