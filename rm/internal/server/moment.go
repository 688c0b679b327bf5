package server

import (
	"context"
	"sync"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/projections"
	"github.com/clew/clew/rm/internal/leader"
	"github.com/clew/clew/rm/internal/scheduler"
)

const (
	// clockSlack is how far a caller's clock may run ahead of the manager's before its "now" is the future.
	clockSlack = time.Minute
	// recallFor keeps a past moment while a page asks for its parts.
	recallFor = 10 * time.Second
)

// past is a moment of history. Callers share it.
type past struct {
	*projections.Moment
	survey *scheduler.Survey
}

// recollection is the past moment that was last asked for.
type recollection struct {
	mu     sync.Mutex
	timeMs int64
	slot   eventlog.Slot // Of the last commit, if that was not after the moment. A later one could then change it.
	past   *past
	expiry *time.Timer
}

// recall returns the cluster at a time. The projections must have caught up.
func (s *Server) recall(timeMs int64) (*past, error) {
	if timeMs < 0 || timeMs > s.Candidate.Clock.NowMs()+clockSlack.Milliseconds() {
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, "%s is not in the past; give an earlier time, or none for the present",
			time.UnixMilli(timeMs).UTC().Format(time.RFC3339))
	}
	var slot eventlog.Slot
	if last := s.Projections.Position(); last.TimeMs <= timeMs {
		slot = last.Slot
	}
	r := &s.recalled
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.past != nil && r.timeMs == timeMs && r.slot == slot {
		return r.past, nil
	}
	moment, err := s.Projections.MomentAt(timeMs)
	if err != nil {
		return nil, err
	}
	r.timeMs, r.slot, r.past = timeMs, slot, &past{moment, scheduler.Recall(moment.Cluster, moment.Config, moment.Nodes, moment.Leaves)}
	if r.expiry == nil {
		r.expiry = time.AfterFunc(recallFor, r.forget)
	}
	r.expiry.Reset(recallFor)
	return r.past, nil
}

func (r *recollection) forget() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.past = nil
}

// survey returns the queues in full and their counts of applications, at a time or, given 0, now.
func (s *Server) survey(ctx context.Context, term *leader.Term, atMs int64) (*scheduler.Survey, map[string]*api.ApplicationCounts, error) {
	if atMs == 0 {
		if survey := term.Survey(ctx); survey != nil {
			counts, err := s.Projections.Counts()
			return survey, counts, err
		}
		atMs = s.Candidate.Clock.NowMs() // The log is stalled, and history has all that is committed.
	}
	then, err := s.recall(atMs)
	if err != nil {
		return nil, nil, err
	}
	return then.survey, then.Counts, nil
}

// timeOf returns the time that a request asks about.
func (s *Server) timeOf(atMs int64) int64 {
	if atMs == 0 {
		return s.Candidate.Clock.NowMs()
	}
	return atMs
}
