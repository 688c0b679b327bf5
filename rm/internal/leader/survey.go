package leader

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/clew/clew/rm/internal/scheduler"
)

const (
	// Each survey is charged surveyCost times as long as it took. So however many pages are open, they take a tenth of the loop.
	surveyCost = 10
	// surveyCredit is how much rest can be saved up, so that a page which makes two calls need not wait between them.
	surveyCredit = 500 * time.Millisecond
)

// surveys lets the queries that arrive together share one.
type surveys struct {
	begun atomic.Uint64

	mu        sync.Mutex
	last      *scheduler.Survey
	notBefore time.Time
}

// Survey is FreshBoard, and also returns the queues in full, or nil if the board stays as it is. Callers share it.
func (t *Term) Survey(ctx context.Context) *scheduler.Survey {
	s := &t.surveys
	before := s.begun.Load()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.begun.Load() > before && s.last != nil {
		return s.last // It began after this call did.
	}
	if sleep(ctx, time.Until(s.notBefore)) != nil {
		return nil
	}
	s.begun.Add(1)
	s.last = nil
	if request := (&boardRequest{wantsSurvey: true}); t.ask(ctx, request) {
		s.last = request.survey
		s.charge(time.Now(), request.took)
	}
	return s.last
}

func (s *surveys) charge(now time.Time, took time.Duration) {
	if earliest := now.Add(-surveyCredit); s.notBefore.Before(earliest) {
		s.notBefore = earliest
	}
	s.notBefore = s.notBefore.Add(surveyCost * took)
}
