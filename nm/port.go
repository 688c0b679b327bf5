package nm

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	hadoopGreeting = "hrpc"
	// greetingPatience is what the HTTP server gives a request's header.
	greetingPatience = 10 * time.Second
	// acceptPause follows a failure to accept, such as having no descriptor left.
	acceptPause = 50 * time.Millisecond
)

// port shares the node's one socket between HTTP and Hadoop's RPC, since a Java master dials the node's id.
type port struct {
	socket net.Listener
	hadoop *branch // Nil unless an adapter wants it.
	ctx    context.Context
	cancel context.CancelFunc
}

func newPort(socket net.Listener) *port {
	p := &port{socket: socket}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	return p
}

func (p *port) close() {
	p.cancel()
	_ = p.socket.Close()
}

func (p *port) hadoopListener() net.Listener {
	if p.hadoop == nil {
		p.hadoop = p.newBranch()
	}
	return p.hadoop
}

// open starts to accept, and returns the listener for all but Hadoop's RPC.
func (p *port) open(tasks *sync.WaitGroup) net.Listener {
	if p.hadoop == nil {
		return p.socket
	}
	web := p.newBranch()
	tasks.Go(func() {
		for {
			conn, err := p.socket.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err != nil {
				pause(p.ctx, acceptPause)
				continue
			}
			tasks.Go(func() { p.sort(conn.(*net.TCPConn), web) })
		}
	})
	return web
}

func (p *port) sort(conn *net.TCPConn, to *branch) {
	keep := context.AfterFunc(p.ctx, func() { _ = conn.Close() })
	isHadoop, err := opensWith(conn, hadoopGreeting)
	if !keep() || err != nil {
		_ = conn.Close()
		return
	}
	if isHadoop {
		to = p.hadoop
	}
	select {
	case to.conns <- conn:
	case <-to.ctx.Done():
		_ = conn.Close()
	}
}

// opensWith leaves the bytes in the kernel, so the connection needs no wrapper and keeps sendfile.
func opensWith(conn *net.TCPConn, greeting string) (bool, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return false, err
	}
	_ = conn.SetReadDeadline(time.Now().Add(greetingPatience))
	var seen string
	err = raw.Read(func(fd uintptr) (done bool) {
		start := make([]byte, len(greeting))
		n, _, err := syscall.Recvfrom(int(fd), start, syscall.MSG_PEEK)
		if seen = string(start[:max(0, n)]); errors.Is(err, syscall.EAGAIN) {
			return false
		}
		return seen == "" || seen == greeting || !strings.HasPrefix(greeting, seen)
	})
	return seen == greeting, errors.Join(err, conn.SetReadDeadline(time.Time{}))
}

// branch is a listener for some of a port's connections.
type branch struct {
	address net.Addr
	conns   chan net.Conn
	ctx     context.Context
	cancel  context.CancelFunc
}

func (p *port) newBranch() *branch {
	b := &branch{address: p.socket.Addr(), conns: make(chan net.Conn)}
	b.ctx, b.cancel = context.WithCancel(p.ctx)
	return b
}

func (b *branch) Addr() net.Addr { return b.address }

func (b *branch) Accept() (net.Conn, error) {
	select {
	case conn := <-b.conns:
		return conn, nil
	case <-b.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (b *branch) Close() error {
	b.cancel()
	return nil
}
