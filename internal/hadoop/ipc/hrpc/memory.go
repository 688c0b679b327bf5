package hrpc

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
)

// memory is what one port's large frames share.
type memory struct {
	requests, replies *semaphore.Weighted

	mu     sync.Mutex
	shares map[Caller]*share
}

// share is one caller's part of the requests' memory, so that its stalled frames hold up only its own.
type share struct {
	*semaphore.Weighted
	frames int
}

func newMemory() *memory {
	return &memory{requests: semaphore.NewWeighted(largeFramesBytes), replies: semaphore.NewWeighted(largeRepliesBytes), shares: map[Caller]*share{}}
}

// forRequest waits for room for a frame.
func (m *memory) forRequest(ctx context.Context, caller Caller, bytes int64) (release func(), _ error) {
	own, leave := m.shareOf(caller)
	if err := own.Acquire(ctx, bytes); err != nil {
		leave()
		return nil, err
	}
	if err := m.requests.Acquire(ctx, bytes); err != nil {
		own.Release(bytes)
		leave()
		return nil, err
	}
	return func() {
		m.requests.Release(bytes)
		own.Release(bytes)
		leave()
	}, nil
}

func (m *memory) shareOf(caller Caller) (own *share, leave func()) {
	caller.Remote = ""
	m.mu.Lock()
	defer m.mu.Unlock()
	if own = m.shares[caller]; own == nil {
		own = &share{Weighted: semaphore.NewWeighted(maxFrameBytes)}
		m.shares[caller] = own
	}
	own.frames++
	return own, func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		if own.frames--; own.frames == 0 {
			delete(m.shares, caller)
		}
	}
}

// forReply does not wait, since the response would take its memory meanwhile.
func (m *memory) forReply(bytes int64) (release func(), ok bool) {
	if bytes <= smallFrameBytes {
		return func() {}, true
	}
	bytes = min(bytes, largeRepliesBytes)
	return func() { m.replies.Release(bytes) }, m.replies.TryAcquire(bytes)
}
