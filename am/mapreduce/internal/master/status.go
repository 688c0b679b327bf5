package master

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/clew/clew/am/mapreduce/internal/job"
	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/text"
)

const jobGroup = "Job Counters"

type counterName struct{ group, name string }

// count is a value of the counter at a place in totals. A finished map keeps its counts, in case it is lost.
type count struct {
	place int
	value int64
}

// totals adds up the counters of the tries that won.
type totals struct {
	places   map[counterName]int
	values   []int64
	overflow bool
}

func (t *totals) place(name counterName) (place int, fits bool) {
	if place, known := t.places[name]; known {
		return place, true
	}
	if len(t.values) >= job.MaxCounters && name.group != jobGroup {
		t.overflow = true
		return 0, false
	}
	if t.places == nil {
		t.places = map[counterName]int{}
	}
	t.places[name], t.values = len(t.values), append(t.values, 0)
	return len(t.values) - 1, true
}

func (t *totals) bump(name string) {
	place, _ := t.place(counterName{jobGroup, name})
	t.values[place]++
}

func (t *totals) add(counters []*api.Counter) []count {
	counts := make([]count, 0, len(counters))
	for _, counter := range counters {
		if place, fits := t.place(counterName{counter.GetGroup(), counter.GetName()}); fits {
			t.values[place] += counter.GetValue()
			counts = append(counts, count{place, counter.GetValue()})
		}
	}
	return counts
}

func (t *totals) subtract(counts []count) {
	for _, c := range counts {
		t.values[c.place] -= c.value
	}
}

func (t *totals) list() (counters []*api.Counter) {
	for name, place := range t.places {
		counters = append(counters, &api.Counter{Group: name.group, Name: name.name, Value: t.values[place]})
	}
	slices.SortFunc(counters, func(a, b *api.Counter) int {
		return cmp.Or(cmp.Compare(a.GetGroup(), b.GetGroup()), cmp.Compare(a.GetName(), b.GetName()))
	})
	return counters
}

// status adds to the finished tasks the furthest try of each other.
func (s *schedule) status() *api.MasterStatus {
	partial := map[job.Kind]float32{}
	var running []count
	var oldest *try
	for _, one := range s.tries {
		if one == slices.MaxFunc(one.live, func(a, b *try) int { return cmp.Compare(a.report.GetProgress(), b.report.GetProgress()) }) {
			partial[one.id.Kind] += min(one.report.GetProgress(), 0.99)
			running = append(running, s.totals.add(one.report.GetCounters())...)
		}
		if one.report != nil && (oldest == nil || one.container < oldest.container) {
			oldest = one
		}
	}
	status := &api.MasterStatus{Counters: s.totals.list()}
	s.totals.subtract(running)
	for _, p := range []*phase{s.maps, s.reduces} {
		progress := float32(1)
		if !p.done() {
			progress = (float32(p.succeeded) + partial[p.kind]) / float32(p.Tasks)
		}
		if p == s.maps || p.Tasks > 0 {
			status.Phases = append(status.Phases, &api.Phase{Name: string(p.kind), Progress: progress,
				Tasks: int32(p.Tasks), Running: int32(p.running), Succeeded: int32(p.succeeded), Failed: int32(p.failed)})
		}
	}
	for _, p := range status.GetPhases() {
		status.Progress += p.GetProgress() / float32(len(status.GetPhases()))
	}
	if status.Summary = progressLine(status); oldest != nil {
		status.Summary += fmt.Sprintf("; %s has run longest, and says: %s", oldest.id, oldest.report.GetStatus())
	}
	return status
}

// progressLine is Hadoop's "map 40% reduce 0%".
func progressLine(status *api.MasterStatus) string {
	var percent [2]int
	for i, p := range status.GetPhases() {
		percent[i] = int(100 * p.GetProgress())
	}
	return fmt.Sprintf("map %d%% reduce %d%%", percent[0], percent[1])
}

// counterLines lays counters out as Hadoop does.
func counterLines(counters []*api.Counter) string {
	var lines strings.Builder
	fmt.Fprintf(&lines, "Counters: %d", len(counters))
	for i, counter := range counters {
		if i == 0 || counter.GetGroup() != counters[i-1].GetGroup() {
			fmt.Fprintf(&lines, "\n\t%s", text.Line(counter.GetGroup()))
		}
		fmt.Fprintf(&lines, "\n\t\t%s=%d", text.Line(counter.GetName()), counter.GetValue())
	}
	return lines.String()
}
