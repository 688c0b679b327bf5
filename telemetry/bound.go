package telemetry

import (
	"cmp"
	"slices"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

// Beside the containers that are sure to be in a trace, it keeps these of the rest. At four spans
// each, a whole trace stays near 5,000 spans, which Jaeger and Tempo still draw.
const (
	maxKeptFailures = 200
	maxKeptSlowest  = 100
)

// selection picks the containers of a trace from a stream of them, in bounded memory.
// The order of the stream does not matter.
type selection struct {
	sure                    []*api.Container
	failures, slowest, last best
}

func newSelection(nowMs int64) *selection {
	end := func(c *api.Container) int64 { return cmp.Or(c.GetEndedMs(), nowMs) }
	return &selection{
		// A flood of preemptions must not push out the one task that crashed.
		failures: best{limit: maxKeptFailures, score: func(c *api.Container) int64 {
			if cluster.Failed(c.GetExit()) {
				return 1
			}
			return 0
		}},
		slowest: best{limit: maxKeptSlowest, score: func(c *api.Container) int64 { return end(c) - c.GetGrantedMs() }},
		// The critical path ends with it.
		last: best{limit: 1, score: func(c *api.Container) int64 {
			if c.GetExit() != nil && containerOutcome(c.GetExit()) == outcomeStopped {
				return 0
			}
			return end(c)
		}},
	}
}

func (s *selection) add(container *api.Container) {
	if cluster.Traced(container) {
		s.sure = append(s.sure, container)
		return
	}
	if container.GetExit() != nil && wentWrong(container.GetExit()) {
		s.failures.add(container)
	}
	s.slowest.add(container)
	s.last.add(container)
}

// chosen returns the containers that were kept of the rest, in the order of their grants.
func (s *selection) chosen() []*api.Container {
	all := slices.Concat(s.failures.kept, s.slowest.kept, s.last.kept)
	slices.SortFunc(all, byOrdinal)
	return slices.Compact(all)
}

func byOrdinal(a, b *api.Container) int { return cmp.Compare(a.GetOrdinal(), b.GetOrdinal()) }

// best keeps the containers with the highest scores and, among equals, the earliest.
type best struct {
	limit int
	score func(*api.Container) int64
	kept  []*api.Container // Best first.
}

func (b *best) compare(x, y *api.Container) int {
	return cmp.Or(cmp.Compare(b.score(y), b.score(x)), byOrdinal(x, y))
}

func (b *best) add(container *api.Container) {
	if len(b.kept) == b.limit {
		if b.compare(container, b.kept[b.limit-1]) > 0 {
			return
		}
		b.kept = b.kept[:b.limit-1]
	}
	place, _ := slices.BinarySearchFunc(b.kept, container, b.compare)
	b.kept = slices.Insert(b.kept, place, container)
}
