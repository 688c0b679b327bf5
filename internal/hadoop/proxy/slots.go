package proxy

import (
	"fmt"
	"net/http"
	"sync"
)

const (
	// maxFetches bounds the connections that masters can hold open. A browser makes six at a time.
	maxFetches = 512
	// maxViewerFetches keeps one user, with a master that never answers, from closing the proxy to all.
	maxViewerFetches = 128
)

// slots counts the fetches under way.
type slots struct {
	mu       sync.Mutex
	taken    int
	byViewer map[string]int
}

func (s *slots) take(viewer string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byViewer[viewer] == maxViewerFetches {
		return refusal{http.StatusServiceUnavailable, fmt.Sprintf("the proxy is fetching %d pages for %s, which is one user's limit; try again", maxViewerFetches, viewer)}
	} else if s.taken == maxFetches {
		return refusal{http.StatusServiceUnavailable, fmt.Sprintf("the proxy is fetching %d pages, which is its limit; try again", maxFetches)}
	}
	s.taken++
	s.byViewer[viewer]++
	return nil
}

func (s *slots) release(viewer string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.taken--
	if s.byViewer[viewer]--; s.byViewer[viewer] == 0 {
		delete(s.byViewer, viewer)
	}
}
