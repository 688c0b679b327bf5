package eventlog

import (
	"context"
	"encoding/binary"
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/segmentio/kafka-go/protocol"
	"github.com/stretchr/testify/require"
)

type fault int

const (
	dropRequest fault = iota
	dropReply
	deliverLate // The connection breaks, and the request arrives after the client has moved on.
	repeatNow
	repeatLate
	delay
	faultKinds
)

// proxy stands between clients and one broker, and mistreats whole Kafka requests.
type proxy struct {
	broker   string
	listener net.Listener
	running  sync.WaitGroup
	faulty   atomic.Bool
	injected [faultKinds]atomic.Int64 // Into appends.

	mu     sync.Mutex
	random *rand.Rand
	held   [][]byte // Appends that are still on their way.
}

func newProxy(t *testing.T, broker string) *proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	p := &proxy{broker: broker, listener: listener, random: rand.New(rand.NewPCG(1, 1))}
	p.running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			context.AfterFunc(t.Context(), func() { _ = client.Close() })
			p.running.Go(func() { p.serve(client) })
		}
	})
	t.Cleanup(func() {
		require.NoError(t, listener.Close())
		p.running.Wait()
	})
	return p
}

func (p *proxy) dial(ctx context.Context, network, _ string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, network, p.listener.Addr().String())
}

func (p *proxy) serve(client net.Conn) {
	defer func() { _ = client.Close() }()
	broker, err := net.Dial("tcp", p.broker)
	if err != nil {
		return
	}
	defer func() { _ = broker.Close() }()
	for {
		request, err := readFrame(client)
		if err != nil {
			return
		}
		chosen, arriving := p.choose(request)
		for _, old := range arriving {
			if _, err := exchange(broker, old); err != nil {
				return
			}
		}
		switch chosen {
		case dropRequest, deliverLate:
			return
		case delay:
			time.Sleep(20 * time.Millisecond)
		case repeatNow:
			_, _ = exchange(broker, request) // A failure shows in the next.
		}
		reply, err := exchange(broker, request)
		if err != nil || chosen == dropReply {
			return
		}
		if _, err := client.Write(reply); err != nil {
			return
		}
	}
}

// choose picks the request's fault, if any, and the held appends that overtake it.
func (p *proxy) choose(request []byte) (chosen fault, arriving [][]byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.faulty.Load() {
		arriving, p.held = p.held, nil
		return faultKinds, arriving
	}
	if len(p.held) > 0 && p.random.IntN(10) == 0 {
		i := p.random.IntN(len(p.held))
		arriving, p.held = [][]byte{p.held[i]}, append(p.held[:i], p.held[i+1:]...)
	}
	if protocol.ApiKey(binary.BigEndian.Uint16(request[4:])) != protocol.Produce {
		return []fault{dropReply, delay, faultKinds}[min(p.random.IntN(25), 2)], arriving
	}
	if chosen = fault(p.random.IntN(3 * int(faultKinds))); chosen < faultKinds {
		p.injected[chosen].Add(1)
	}
	if chosen == deliverLate || chosen == repeatLate {
		p.held = append(p.held, request)
	}
	return chosen, arriving
}

func exchange(broker net.Conn, request []byte) ([]byte, error) {
	if _, err := broker.Write(request); err != nil {
		return nil, err
	}
	return readFrame(broker)
}

func readFrame(r io.Reader) ([]byte, error) {
	frame := make([]byte, 4)
	if _, err := io.ReadFull(r, frame); err != nil {
		return nil, err
	}
	frame = append(frame, make([]byte, binary.BigEndian.Uint32(frame))...)
	_, err := io.ReadFull(r, frame[4:])
	return frame, err
}
