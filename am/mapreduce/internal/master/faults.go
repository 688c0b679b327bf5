package master

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/clew/clew/am/mapreduce/internal/job"
	"github.com/clew/clew/api"
)

const (
	// A task reports each second. After doubtAfter of silence its node is probed, and after silentAfter it gets a copy.
	doubtAfter  = 4 * time.Second
	silentAfter = 30 * time.Second
	// leastDelay is how far a try must be behind its peers to be worth a copy, however short they were.
	leastDelay = 5 * time.Second
	// copiesShare bounds the copies of slow tries: one for this many that run.
	copiesShare = 10
	// starvedAfter is how long a map waits for room before a reducer that needs it gives way.
	starvedAfter = 2 * time.Second
)

// lost runs a map again whose output a reducer cannot get and, if its node is silent, all the maps there.
func (s *schedule) lost(loss job.Loss) {
	t := s.task(job.TaskID{Kind: job.Map, Index: loss.Output.Map})
	if t == nil || t.result == nil || t.result.container != loss.Output.Container {
		return // That is known already.
	}
	gone := []*task{t}
	if loss.WholeNode {
		s.doubt(loss.Output.NodeURL)
		gone = slices.DeleteFunc(slices.Clone(s.maps.tasks), func(t *task) bool { return t.result == nil || t.result.nodeURL != loss.Output.NodeURL })
	}
	for _, t := range gone {
		s.transition(t, t.result.container, api.TaskState_TASK_STATE_RETRYING, "its output was lost: "+loss.Why)
		s.totals.subtract(t.result.counters)
		s.totals.bump("Lost map outputs")
		s.maps.succeeded, s.maps.took, t.result = s.maps.succeeded-1, s.maps.took-t.result.took, nil
		s.maps.setWanted(t, true)
	}
	s.note("map output on %s is lost, and is made again by %d of the maps: %s", loss.Output.NodeURL, len(gone), loss.Why)
}

// doubt has a node probed. The manager takes minutes to give up on one, and grants its room meanwhile.
func (s *schedule) doubt(nodeURL string) {
	if _, probing := s.probed[nodeURL]; !probing {
		s.probed[nodeURL] = false
		s.probe(nodeURL)
	}
}

func (s *schedule) nodeAnswers(nodeURL string, answers bool) {
	if s.probed[nodeURL] = !answers; answers {
		for _, container := range s.parked[nodeURL] {
			s.Release(container)
		}
		delete(s.probed, nodeURL)
		delete(s.parked, nodeURL)
	}
}

// tick looks for what no event tells of: silence, slowness, and maps that find no room.
func (s *schedule) tick() {
	copies := 0
	var slow []*try
	for _, container := range slices.Sorted(maps.Keys(s.tries)) {
		one := s.tries[container]
		silence, p := s.now.Sub(one.heard), s.phase(one.id.Kind)
		if silence > doubtAfter {
			s.doubt(one.nodeURL)
		}
		down := silence > doubtAfter && s.probed[one.nodeURL]
		switch {
		case s.spec.Timeout > 0 && silence > s.spec.Timeout+silentAfter && (down || one.report != nil): // Otherwise its files are on their way.
			s.Release(container)
			s.retry(one, !down, fmt.Sprintf("it sent no report for %s; its node may be down, or unable to reach the master", silence.Truncate(time.Second)))
		case !p.Speculate:
		case down:
			s.Release(container)
			s.retry(one, false, "neither it nor its node answers")
		case len(one.live) > 1 || one.wanted:
			copies++
		case one.report != nil && silence > silentAfter:
			p.setWanted(one.task, true)
		case s.isSlow(one):
			slow = append(slow, one)
		}
	}
	if len(slow) > 0 && copies/2 <= len(s.tries)/copiesShare {
		slowest := slices.MinFunc(slow, func(a, b *try) int { return a.moved.Compare(b.moved) })
		s.phase(slowest.id.Kind).setWanted(slowest.task, true)
	}
	s.makeRoom()
}

// isSlow reports whether a new try would likely end sooner, by the mean of those that have ended.
func (s *schedule) isSlow(one *try) bool {
	p, began, progress := s.phase(one.id.Kind), one.began, float64(one.report.GetProgress())
	if p.succeeded == 0 || p.wanted > 0 || one.failures >= p.MaxTries || p == s.reduces && !s.maps.done() {
		return false
	}
	if p == s.reduces && s.mapsEnded.After(began) {
		began = s.mapsEnded
	}
	mean, age := p.took/time.Duration(p.succeeded), s.now.Sub(began)
	margin := max(mean, leastDelay)
	return age > mean+margin && (s.now.Sub(one.moved) > margin || age.Seconds()*(1-progress) > mean.Seconds()*progress)
}

// makeRoom ends the deadlock of reducers that hold all the room while they wait for a map that has none.
func (s *schedule) makeRoom() {
	var victim *try
	starved := s.maps.asked > 0
	for _, one := range s.tries {
		if one.id.Kind == job.Map {
			starved = starved && (one.wanted || len(one.live) > 1) // Any other map will soon leave its room.
		} else if one.report.GetProgress() < job.CopiedShare && (victim == nil || one.container > victim.container) {
			victim = one
		}
	}
	switch {
	case !starved || victim == nil:
		s.starvedSince = time.Time{}
	case s.starvedSince.IsZero():
		s.starvedSince = s.now
	case s.now.Sub(s.starvedSince) >= starvedAfter:
		s.starvedSince = s.now
		s.Stop(victim.container)
		s.retry(victim, false, "it gave its room to a map that it was waiting for")
	}
}

func lastLine(text string) string {
	text = strings.TrimSpace(text)
	return strings.TrimPrefix(text[strings.LastIndexByte(text, '\n')+1:], "clew: ")
}
