package pmi

import (
	"crypto/subtle"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"time"
)

const (
	// gatherPatience is how long rank 0 waits for the others to connect, and dialPatience how long each tries.
	// The first outlasts a restart of the master, which may come between its answers to two ranks.
	gatherPatience = 10 * time.Minute
	dialPatience   = 30 * time.Second
)

// ErrPeerGone is why a barrier fails.
var ErrPeerGone = errors.New("a rank has ended, or cannot be reached, without having come to MPI_Init or MPI_Finalize")

// Values are keys and values that ranks have put.
type Values map[string]string

// Exchange joins the sessions of a job. It runs through rank 0 and not through the master, whose restart then harms no barrier.
type Exchange interface {
	// Barrier waits until every rank has called it, and returns what they all brought.
	Barrier(own Values) (Values, error)
	Close()
}

// link is a connection between rank 0 and another.
type link struct {
	net.Conn
	in  *gob.Decoder
	out *gob.Encoder
}

func newLink(conn net.Conn) *link { return &link{conn, gob.NewDecoder(conn), gob.NewEncoder(conn)} }

// hub is rank 0's side. It has a link for each other rank, in their order.
type hub []*link

// Gather waits until all the other ranks have connected and shown the secret, and then closes the listener.
func Gather(listener net.Listener, secret string, size int) (Exchange, error) {
	type greeting struct {
		rank int
		conn net.Conn
	}
	greetings, done := make(chan greeting), make(chan struct{})
	defer close(done)
	defer func() { _ = listener.Close() }()
	greet := func(conn net.Conn) {
		if rank := rankOf(conn, secret); rank > 0 && rank < size {
			select {
			case greetings <- greeting{rank, conn}:
				return
			case <-done:
			}
		}
		_ = conn.Close()
	}
	go func() {
		for {
			if conn, err := listener.Accept(); err == nil {
				go greet(conn)
			} else if errors.Is(err, net.ErrClosed) {
				return
			} else {
				time.Sleep(100 * time.Millisecond) // Descriptors come free as greetings time out.
			}
		}
	}()
	h, late := make(hub, size-1), time.After(gatherPatience)
	for missing := size - 1; missing > 0; {
		select {
		case g := <-greetings:
			if h[g.rank-1] != nil {
				_ = g.conn.Close()
				continue
			}
			h[g.rank-1], missing = newLink(g.conn), missing-1
		case <-late:
			h.Close()
			return nil, fmt.Errorf("%d ranks did not connect to rank 0 at %s within %s; let the nodes reach each other's ports", missing, listener.Addr(), gatherPatience)
		}
	}
	return h, nil
}

// rankOf reads the secret and a rank, and returns 0 for a stranger. Nothing that a stranger sends is parsed.
func rankOf(conn net.Conn, secret string) int {
	greeting := make([]byte, len(secret)+4)
	_ = conn.SetReadDeadline(time.Now().Add(dialPatience))
	if _, err := io.ReadFull(conn, greeting); err != nil || subtle.ConstantTimeCompare(greeting[:len(secret)], []byte(secret)) != 1 {
		return 0
	}
	_ = conn.SetReadDeadline(time.Time{})
	return int(binary.BigEndian.Uint32(greeting[len(secret):]))
}

func (h hub) Barrier(own Values) (Values, error) {
	type part struct {
		values Values
		err    error
	}
	parts := make(chan part, len(h))
	for at, l := range h {
		go func() {
			var p part
			if l.in.Decode(&p.values) != nil {
				p.err = fmt.Errorf("%w: it is rank %d", ErrPeerGone, at+1)
			}
			parts <- p
		}()
	}
	all := Values{}
	maps.Copy(all, own)
	for range h {
		p := <-parts
		if p.err != nil {
			return nil, p.err
		}
		maps.Copy(all, p.values)
	}
	for _, l := range h {
		_ = l.out.Encode(all) // If that rank has gone, its container's end says so.
	}
	return all, nil
}

func (h hub) Close() {
	for _, l := range h {
		if l != nil {
			_ = l.Close()
		}
	}
}

// spoke is the side of any rank but 0.
type spoke struct{ *link }

// Dial connects a rank to rank 0.
func Dial(address, secret string, rank int) (Exchange, error) {
	conn, err := net.DialTimeout("tcp", address, dialPatience)
	if err == nil {
		if _, err = conn.Write(binary.BigEndian.AppendUint32([]byte(secret), uint32(rank))); err == nil {
			return spoke{newLink(conn)}, nil
		}
		_ = conn.Close()
	}
	return nil, fmt.Errorf("rank %d cannot reach rank 0: %w; let the nodes reach each other's ports", rank, err)
}

func (s spoke) Barrier(own Values) (all Values, err error) {
	if s.out.Encode(own) != nil || s.in.Decode(&all) != nil {
		return nil, fmt.Errorf("%w: it is rank 0", ErrPeerGone)
	}
	return all, nil
}

func (s spoke) Close() { _ = s.link.Close() }
