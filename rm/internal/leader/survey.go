package leader

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/clew/clew/rm/internal/scheduler"
)

// surveyRest is how many times as long as a survey took the loop is left alone afterwards. So however many
// pages are open, they take a tenth of the loop at most.
const surveyRest = 9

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
		s.last, s.notBefore = request.survey, time.Now().Add(surveyRest*request.took)
	}
	return s.last
}
