package rpc

import (
	"bufio"
	"context"
	"errors"
	"io"
	"sync"

	"github.com/clew/clew/api"
)

// line is the caller's end of a link.
type line struct {
	conn    io.ReadWriteCloser
	server  string
	writing sync.Mutex

	mu     sync.Mutex
	lastID uint64
	// waiting is nil once the line is closed.
	waiting map[uint64]chan *api.LinkReply
}

func newLine(conn io.ReadWriteCloser, server string) *line {
	l := &line{conn: conn, server: server, waiting: map[uint64]chan *api.LinkReply{}}
	go l.read()
	return l
}

func (l *line) usable() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.waiting != nil
}

// call closes the line if ctx's deadline passes, since the server may be frozen or cut off.
func (l *line) call(ctx context.Context, procedure string, request []byte) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	answer := make(chan *api.LinkReply, 1)
	l.mu.Lock()
	if l.waiting == nil {
		l.mu.Unlock()
		return nil, l.brokeOff(io.ErrClosedPipe)
	}
	l.lastID++
	id := l.lastID
	l.waiting[id] = answer
	l.mu.Unlock()

	l.write(ctx, &api.LinkCall{Id: id, Procedure: procedure, Request: request})
	select {
	case reply := <-answer:
		if reply.GetError() == nil {
			return reply.GetResponse(), nil
		} else if ctx.Err() == nil {
			return nil, reply.GetError()
		}
	case <-ctx.Done():
	}
	l.take(id)
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		l.close(errors.New("another call got no answer in time"))
	}
	return nil, ctx.Err()
}

func (l *line) write(ctx context.Context, call *api.LinkCall) {
	framed, _ := frame(call) // Only text that is not UTF-8 fails.
	defer context.AfterFunc(ctx, func() { l.close(errors.New("another call was given up half sent")) })()
	l.writing.Lock()
	defer l.writing.Unlock()
	if _, err := l.conn.Write(framed); err != nil {
		l.close(err)
	}
}

func (l *line) read() {
	for from := bufio.NewReaderSize(l.conn, linkBufferBytes); ; {
		reply := &api.LinkReply{}
		if err := readFrame(from, reply, maxResponseBytes); err != nil {
			l.close(err)
			return
		}
		if answer := l.take(reply.GetId()); answer != nil {
			answer <- reply
		}
	}
}

func (l *line) take(id uint64) chan<- *api.LinkReply {
	l.mu.Lock()
	defer l.mu.Unlock()
	answer := l.waiting[id]
	delete(l.waiting, id)
	return answer
}

func (l *line) close(why error) {
	l.mu.Lock()
	waiting := l.waiting
	l.waiting = nil
	l.mu.Unlock()
	for _, answer := range waiting {
		answer <- &api.LinkReply{Error: l.brokeOff(why)}
	}
	_ = l.conn.Close()
}

func (l *line) closeIfIdle() {
	l.mu.Lock()
	idle := len(l.waiting) == 0
	if idle {
		l.waiting = nil
	}
	l.mu.Unlock()
	if idle {
		_ = l.conn.Close()
	}
}

func (l *line) brokeOff(why error) *api.Error {
	return api.Errorf(api.ErrorKind_ERROR_KIND_UNREACHABLE, "the link to %s broke off: %v", l.server, why)
}
