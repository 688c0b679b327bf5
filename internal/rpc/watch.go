package rpc

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/clew/clew/api"
)

// A frozen process still has its kernel answer TCP, so only a request shows that it is gone.
const (
	probeEvery   = 3 * time.Second
	probeTimeout = 5 * time.Second
)

// Watch makes a long call end as UNREACHABLE once its server stops answering /healthz. It is for
// streams, scans and uploads, which no time-out suits. Call it before the first request.
func (p *Peer) Watch() { p.watched = true }

// sendWatched probes the server until the response's body is closed.
func (p *Peer) sendWatched(request *http.Request, server *url.URL, turn uint32) (*http.Response, error) {
	ctx, end := context.WithCancelCause(request.Context())
	first := time.AfterFunc(probeEvery, func() {
		if p.awaitSilence(ctx, server) {
			p.current.CompareAndSwap(turn, turn+1)
			end(api.Errorf(api.ErrorKind_ERROR_KIND_UNREACHABLE, "%s gave no answer in %s", server, probeTimeout))
		}
	})
	stop := func() {
		first.Stop()
		end(nil)
	}
	response, err := p.transport.RoundTrip(request.WithContext(ctx))
	if err != nil {
		stop()
		return nil, err
	}
	response.Body = watchedBody{response.Body, stop}
	return response, nil
}

// awaitSilence returns false if ctx ends first. Calls that are open together share their probes.
func (p *Peer) awaitSilence(ctx context.Context, server *url.URL) bool {
	for ticks := time.Tick(probeEvery); ; {
		if last := p.lastAnswer.Load(); last == nil || last.server != server || time.Since(last.at) > probeEvery/2 {
			if p.silent(ctx, server) {
				return ctx.Err() == nil
			}
			p.lastAnswer.Store(&answer{server, time.Now()})
		}
		select {
		case <-ticks:
		case <-ctx.Done():
			return false
		}
	}
}

// silent takes any reply, and any refusal, for a sign of life: the call itself meets the other faults.
func (p *Peer) silent(ctx context.Context, server *url.URL) bool {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	probe := &http.Request{Method: http.MethodHead, URL: &url.URL{Scheme: server.Scheme, Host: server.Host, Path: "/healthz"}, Header: http.Header{}}
	response, err := p.transport.RoundTrip(probe.WithContext(ctx))
	if err == nil {
		_ = response.Body.Close()
	}
	return os.IsTimeout(err)
}

type answer struct {
	server *url.URL
	at     time.Time
}

type watchedBody struct {
	io.ReadCloser
	stop func()
}

func (b watchedBody) Close() error {
	defer b.stop()
	return b.ReadCloser.Close()
}
