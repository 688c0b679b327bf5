package scheduler

import (
	"maps"
	"slices"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

const (
	// logAfterMs is how long a cause must hold to be worth an event.
	logAfterMs = 1000

	// An application's own changes are followed at once. What others do can change its cause too,
	// so after any change all who wait are looked at again: a few at once, and many in steps.
	sweepAtOnce = 32
	sweepSteps  = 10
	sweepStepMs = 100
)

// cause is the part of a wait that does not change with the figures.
type cause struct {
	reason api.WaitReason
	queue  string
	master bool
}

func loggedCause(source *cluster.App) cause {
	w := cluster.CurrentWait(source.Record).GetWait()
	return cause{w.GetReason(), w.GetQueue(), w.GetMaster()}
}

// lacksRoom is true of the causes between which an ask in a busy cluster changes many times a second.
func (c cause) lacksRoom() bool {
	return c.reason == api.WaitReason_WAIT_REASON_NODES_FULL || c.reason == api.WaitReason_WAIT_REASON_RESERVED
}

type waitTracker struct {
	cause   cause
	sinceMs int64 // When the cause began, while it is not in the log.
	log     timer
	inLog   bool // The log has the cause, which spares a look at the record.
	doubted bool
	gone    bool
	seat    int
}

func (a *app) seat() *int { return &a.wait.seat }

type waits struct {
	waiting roster[*app]
	doubted []*app
	stale   bool // Something has changed since the sweep began.
	next    int  // Where the sweep goes on.
	unswept int
	step    timer
}

// Wait returns why the application's first unmet ask is not granted, or nil if it has none. It is
// valid after Run.
func (s *Scheduler) Wait(source *cluster.App) *api.Wait {
	a := s.apps[source]
	if a == nil {
		return nil
	}
	if k := s.firstAsk(a); k != nil {
		s.flush()
		o := s.obstacleOf(k)
		if o.reason == noObstacle && a.gatedAsk != nil { // The sweep has yet to find that the limit has risen.
			o = s.gateObstacle(k, &k.leaf.lastLimit)
		}
		if o.reason != noObstacle {
			return s.describe(k, o)
		}
	}
	return nil
}

// TakeChangedWaits returns the applications whose cause of waiting has changed or ended since the
// last call, oldest first.
func (s *Scheduler) TakeChangedWaits() []cluster.AppID {
	if len(s.changedWaits) == 0 {
		return nil
	}
	ids := slices.SortedFunc(maps.Keys(s.changedWaits), cluster.AppID.Compare)
	s.changedWaits = map[cluster.AppID]struct{}{}
	return ids
}

func (s *Scheduler) resumeWait(a, before *app) {
	if before != nil {
		a.wait.cause, a.wait.sinceMs = before.wait.cause, before.wait.sinceMs
	}
	s.doubtWait(a)
}

func (s *Scheduler) forgetWait(a *app) {
	if a.wait.gone = true; a.wait.cause != (cause{}) {
		s.changedWaits[a.source.ID] = struct{}{}
	}
	s.timers.stop(&a.wait.log)
	s.waits.waiting.remove(a)
}

func (s *Scheduler) doubtWait(a *app) {
	if !a.wait.doubted {
		a.wait.doubted, s.waits.doubted = true, append(s.waits.doubted, a)
	}
}

func (s *Scheduler) reviewWaits() {
	w := &s.waits
	s.reviewDoubted()
	if w.stale {
		w.stale, w.unswept = false, len(w.waiting)
	}
	switch {
	case len(w.waiting) <= sweepAtOnce:
		s.timers.stop(&w.step)
		s.sweep(w.unswept)
	case w.unswept > 0 && !w.step.isSet():
		s.timers.set(&w.step, s.nowMs+sweepStepMs, func() {})
		s.sweep(min(w.unswept, len(w.waiting)/sweepSteps+1))
	}
}

func (s *Scheduler) sweep(count int) {
	w := &s.waits
	for range count {
		w.next = (w.next + 1) % len(w.waiting)
		s.doubtWait(w.waiting[w.next])
	}
	w.unswept -= count
	s.reviewDoubted()
}

func (s *Scheduler) reviewDoubted() {
	if len(s.waits.doubted) > 0 {
		s.flush()
		drain(&s.waits.doubted, s.reviewWait)
	}
}

func (s *Scheduler) reviewWait(a *app) {
	t := &a.wait
	if t.doubted = false; t.gone {
		return
	}
	var now cause
	var o obstacle
	k := s.firstAsk(a)
	if k == nil {
		s.waits.waiting.remove(a)
	} else {
		s.waits.waiting.add(a)
		if o = s.obstacleOf(k); o.reason == noObstacle && a.gatedAsk != nil {
			s.reviewGate(k.leaf)
			return
		} else if o.reason != noObstacle {
			now = cause{o.reason, o.queuePath(k), k.shape.master}
		}
	}
	if now == t.cause && t.inLog {
		return
	}
	logged := loggedCause(a.source)
	t.inLog = false
	if now != t.cause {
		if !now.lacksRoom() || !t.cause.lacksRoom() || now.master != t.cause.master || logged.lacksRoom() {
			t.sinceMs = 0
		}
		t.cause, s.changedWaits[a.source.ID] = now, struct{}{}
	}
	if now != logged && t.sinceMs == 0 {
		t.sinceMs = s.nowMs
	}
	switch {
	case now == logged:
	case now == cause{}:
		s.logWait(a, nil, s.nowMs)
	case s.nowMs >= t.sinceMs+logAfterMs:
		s.logWait(a, s.describe(k, o), t.sinceMs)
	default:
		if logged != (cause{}) && logged.master != now.master {
			s.logWait(a, nil, s.nowMs) // The master's wait is over, whatever follows it.
		}
		if !t.log.isSet() || t.log.atMs != t.sinceMs+logAfterMs {
			s.timers.set(&t.log, t.sinceMs+logAfterMs, func() { s.doubtWait(a) })
		}
		return
	}
	t.sinceMs, t.inLog = 0, true
	s.timers.stop(&t.log)
}

func (s *Scheduler) logWait(a *app, w *api.Wait, atMs int64) {
	event := s.event(api.Cause_CAUSE_SCHEDULING)
	event.TimeMs = atMs
	event.Body = &api.Event_WaitChanged{WaitChanged: &api.WaitChanged{ApplicationId: a.source.Record.GetId(), Wait: w}}
	s.emit(event)
}
