package e2e

import (
	"bytes"
	"context"
	wire "encoding/binary"
	"io"
	"net"
	"net/netip"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// link is a loopback proxy that can be cut. While it is, nothing passes and nothing is refused, as in a partition.
type link struct {
	addr, target string
	// readReply takes the next piece of what the target says.
	readReply func(io.Reader) ([]byte, error)

	mu     sync.Mutex
	whole  chan struct{} // Closed unless the link is cut.
	life   context.Context
	hangUp context.CancelFunc
}

func newLink(t testing.TB, target string, readReply func(io.Reader) ([]byte, error)) *link {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	l := &link{addr: listener.Addr().String(), target: target, readReply: readReply, whole: make(chan struct{})}
	l.life, l.hangUp = context.WithCancel(context.Background())
	close(l.whole)
	var running sync.WaitGroup
	running.Go(func() {
		for {
			caller, err := listener.Accept()
			if err != nil {
				return
			}
			life, _ := l.state()
			running.Go(func() { l.serve(life, caller.(*net.TCPConn)) })
		}
	})
	t.Cleanup(func() {
		require.NoError(t, listener.Close())
		l.hangUp()
		running.Wait()
	})
	return l
}

// kafkaLinks gives one client a link to each broker. The brokers' addresses in replies become the links'.
func kafkaLinks(t testing.TB, brokers []string) []*link {
	links := make([]*link, len(brokers))
	onWire := func(address string) []byte {
		parsed := netip.MustParseAddrPort(address)
		return wire.BigEndian.AppendUint32([]byte(parsed.Addr().String()), uint32(parsed.Port()))
	}
	readFrame := func(r io.Reader) ([]byte, error) {
		frame := make([]byte, 4)
		if _, err := io.ReadFull(r, frame); err != nil {
			return nil, err
		}
		frame = append(frame, make([]byte, wire.BigEndian.Uint32(frame))...)
		_, err := io.ReadFull(r, frame[4:])
		for _, l := range links {
			frame = bytes.ReplaceAll(frame, onWire(l.target), onWire(l.addr))
		}
		return frame, err
	}
	for i, broker := range brokers {
		links[i] = newLink(t, broker, readFrame)
	}
	return links
}

func readSome(r io.Reader) ([]byte, error) {
	data := make([]byte, 8<<10)
	n, err := r.Read(data)
	return data[:n], err
}

func (l *link) state() (life context.Context, whole <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.life, l.whole
}

func (l *link) cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.whole = make(chan struct{})
}

// mend lets what was held arrive late, as TCP does. With reset, that is lost, and every connection breaks.
func (l *link) mend(reset bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if reset {
		l.hangUp()
		l.life, l.hangUp = context.WithCancel(context.Background())
	}
	close(l.whole)
}

// pass waits while the link is cut, and reports whether the connection is still wanted.
func (l *link) pass(life context.Context) bool {
	_, whole := l.state()
	select {
	case <-whole:
	case <-life.Done():
	}
	return life.Err() == nil
}

func (l *link) serve(life context.Context, caller *net.TCPConn) {
	life, end := context.WithCancel(life)
	defer end()
	context.AfterFunc(life, func() { _ = caller.Close() })
	if !l.pass(life) {
		return
	}
	target, err := net.Dial("tcp", l.target)
	if err != nil {
		return
	}
	context.AfterFunc(life, func() { _ = target.Close() })
	var both sync.WaitGroup
	both.Go(func() { l.carry(life, caller, target.(*net.TCPConn), readSome) })
	l.carry(life, target.(*net.TCPConn), caller, l.readReply)
	end()
	both.Wait()
}

func (l *link) carry(life context.Context, from, to *net.TCPConn, read func(io.Reader) ([]byte, error)) {
	defer func() { _ = to.CloseWrite() }()
	for {
		data, err := read(from)
		if !l.pass(life) || err != nil {
			return
		}
		if _, err := to.Write(data); err != nil {
			return
		}
	}
}
