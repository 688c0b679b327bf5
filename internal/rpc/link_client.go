package rpc

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
)

// linkAgainAfter is how long a server that refused a link is called by Connect. It may be an older
// manager, or stand behind a proxy.
const linkAgainAfter = time.Minute

// links are a Peer's, one at most to each server.
type links struct {
	// dialing has a token while one caller dials, and the others wait for that link.
	dialing chan struct{}
	mu      sync.Mutex
	to      []linkState
}

type linkState struct {
	line      *line
	refusedAt time.Time
}

// overLink makes a call on the peer's link, or by Connect if the server takes none.
func overLink[Response, Request any](ctx context.Context, p *Peer, procedure string, request *connect.Request[Request]) (*connect.Response[Response], error) {
	line, turn, err := p.link(ctx)
	if err != nil {
		return nil, err
	} else if line == nil {
		return connect.NewClient[Request, Response](p, p.URL()+procedure, TypedErrors()).CallUnary(ctx, request)
	}
	encoded, err := proto.Marshal(asMessage(request.Msg))
	if err != nil {
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, "the request cannot be sent: %v", err)
	} else if len(encoded) > MaxRequestBytes {
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, "the request has %d bytes, and the limit is %d", len(encoded), MaxRequestBytes)
	}
	encoded, err = line.call(ctx, procedure, encoded)
	if api.Retryable(err) || errors.Is(err, context.DeadlineExceeded) {
		p.current.CompareAndSwap(turn, turn+1)
	}
	if p.server(p.current.Load()) != p.server(turn) {
		line.closeIfIdle()
	}
	if err != nil {
		return nil, err
	}
	response := new(Response)
	if err := proto.Unmarshal(encoded, asMessage(response)); err != nil {
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_UNREACHABLE, "the answer cannot be read: %v", err)
	}
	return connect.NewResponse(response), nil
}

// link returns the link to the server in use, or nil if that refuses one.
func (p *Peer) link(ctx context.Context) (_ *line, turn uint32, _ error) {
	turn = p.current.Load()
	if line, known := p.links.find(p.server(turn)); known {
		return line, turn, nil
	}
	select {
	case p.links.dialing <- struct{}{}:
		defer func() { <-p.links.dialing }()
	case <-ctx.Done():
		return nil, turn, ctx.Err()
	}
	turn = p.current.Load()
	if line, known := p.links.find(p.server(turn)); known {
		return line, turn, nil
	}
	state, err := p.dialLink(ctx, turn)
	p.links.mu.Lock()
	defer p.links.mu.Unlock()
	p.links.to[p.server(turn)] = state
	return state.line, turn, err
}

func (l *links) find(server int) (_ *line, known bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	state := l.to[server]
	if state.line != nil {
		return state.line, state.line.usable()
	}
	return nil, time.Since(state.refusedAt) < linkAgainAfter
}

func (p *Peer) dialLink(ctx context.Context, turn uint32) (linkState, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, p.URL()+LinkPath, nil)
	if err != nil {
		return linkState{}, err
	}
	request.Header.Set("Connection", "Upgrade")
	request.Header.Set("Upgrade", linkProtocol)
	response, err := p.send(request, turn)
	if err != nil {
		return linkState{}, FromWire(ctx, err)
	}
	if conn, ok := response.Body.(io.ReadWriteCloser); ok && response.StatusCode == http.StatusSwitchingProtocols {
		return linkState{line: newLine(conn, p.urls[p.server(turn)].String())}, nil
	}
	_ = response.Body.Close()
	if response.StatusCode >= http.StatusInternalServerError { // That may pass at any moment.
		return linkState{}, nil
	}
	return linkState{refusedAt: time.Now()}, nil
}

func (l *links) closeIdle() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, state := range l.to {
		if state.line != nil {
			state.line.closeIfIdle()
		}
	}
}
