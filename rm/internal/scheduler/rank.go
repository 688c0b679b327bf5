package scheduler

import (
	"math"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

const (
	fifoOrder        = api.Ordering_ORDERING_FIFO
	fairOrder        = api.Ordering_ORDERING_FAIR
	drfOrder         = api.Ordering_ORDERING_DRF
	utilizationOrder = api.Ordering_ORDERING_UTILIZATION
	priorityOrder    = api.Ordering_ORDERING_PRIORITY_UTILIZATION
)

// The tiers of the fair orderings.
const (
	needyTier = iota
	weighedTier
	weightlessTier
)

func (q *quota) standing() (rank, marks) {
	m := q.entry.children.marks.minus(q.full)
	if !m.any() {
		return rank{}, m
	}
	var r rank
	taken := q.taken()
	switch ordering := q.above.ordering; {
	case q.pool.borrows:
		r.share = q.pool.weigh(taken)
	case ordering == fairOrder || ordering == drfOrder:
		q.rankFairly(&r, taken, ordering)
	case ordering == utilizationOrder || ordering == priorityOrder:
		guarantee := q.pool.weigh(&q.guarantee)
		if guarantee > 0 {
			r.share, r.tie = q.pool.fill(taken, &q.guarantee), -guarantee
		} else {
			r.tier, r.share = 2<<32, q.pool.weigh(taken)
		}
		if ordering == priorityOrder {
			r.tier -= int64(q.queue.config.GetPriority())
			if guarantee > 0 && r.share >= 1 {
				r.tier += 1 << 32
			}
		}
	}
	return r, m
}

func (q *quota) rankFairly(r *rank, taken *resources, ordering api.Ordering) {
	most, first, second := cluster.Memory, float64(taken[cluster.Memory]), 0.0
	if ordering == drfOrder {
		most, first, second = q.pool.dominant(taken)
	}
	owed := q.guarantee[most]
	if ordering == fairOrder {
		owed = min(owed, q.used[most]+q.pending[most])
	}
	switch weight := q.weight; {
	case taken[most] < owed:
		r.tier, r.share = needyTier, float64(taken[most])/float64(owed)
	case weight > 0:
		r.tier, r.share, r.tie = weighedTier, first/weight, second/weight
	default:
		r.tier, r.share, r.tie = weightlessTier, first, second
	}
}

func (t *tenant) standing() (rank, marks) {
	if t.atLimit || len(t.children.slots) == 0 {
		return rank{}, marks{}
	}
	return t.children.front().rank, t.children.marks
}

func (st *stake) standing() (rank, marks) {
	r := rank{age: int64(st.age)}
	switch st.leaf.ordering {
	case fairOrder:
		r.share = float64(st.taken()[cluster.Memory]) / st.weight()
	case drfOrder:
		_, first, second := st.pool.dominant(st.taken())
		weight := st.weight()
		r.share, r.tie = first/weight, second/weight
	default:
		r.tier = -int64(st.app.priority)
	}
	return r, st.children.marks
}

func (st *stake) weight() float64 {
	if !st.leaf.sizeBased {
		return 1
	}
	return max(1, math.Log2(float64(1+st.used[cluster.Memory]+st.pending[cluster.Memory])))
}

func (a *ask) standing() (rank, marks) {
	key := &a.demand.Key
	r := rank{
		tier: int64(key.Priority), share: float64(key.RequestID),
		tie: float64(key.Requested[cluster.Memory]), age: key.Requested[cluster.Vcores],
	}
	var m marks
	if !a.active {
		return r, m
	}
	if a.gang != nil {
		if a.bed == nil {
			m.wanted = loneShapes
		}
		return r, m
	}
	bit := a.shape.sieve()
	if bit == 0 || a.bed != nil || a.reservesInQueue() {
		bit = loneShapes
	}
	if a.bed == nil {
		m.wanted = bit
	}
	if a.wouldReserve() && (a.bed != nil || bit != loneShapes) {
		m.reserves = bit
	}
	return r, m
}

// outranks reports whether an ask comes before one of another application in the same pool.
func (a *ask) outranks(other *ask) bool {
	mine, theirs := a.leaf, other.leaf
	if mine == theirs {
		return a.stake.rank.before(&other.stake.rank)
	}
	for mine.above != theirs.above {
		if mine.depth >= theirs.depth {
			mine = mine.above
		} else {
			theirs = theirs.above
		}
	}
	return mine.rank.before(&theirs.rank)
}
