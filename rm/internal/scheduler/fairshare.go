package scheduler

import "github.com/clew/clew/internal/cluster"

// fractions is an amount that is not rounded. Rounding at each level would leave a nested queue a
// megabyte, and so a whole container, short.
type fractions [cluster.MaxResources]float64

// fairShares is a quota's part in the Fair policy's instantaneous shares. They do not decide the
// order, only the limit on masters and preemption, so they are worked out when they are asked for.
type fairShares struct {
	active      int       // Runnable applications, here and below.
	share       fractions // Valid once the parent's shares are.
	shared      fractions // The share that was last divided among the children.
	sharesStale bool

	// Leaves: how the share is divided among the applications, as of a Run.
	weighedInRun uint64
	weights      float64
	foremost     *stake
}

func (q *quota) countActive(change int) {
	for ; q != nil; q = q.above {
		wasActive := q.active > 0
		if q.active += change; wasActive != (q.active > 0) && q.above != nil {
			q.above.sharesStale = true
		}
	}
}

// fairShare returns the queue's instantaneous fair share. Below a parent whose policy is fair, it
// is a share of memory only.
func (q *quota) fairShare() (share resources) {
	for r, amount := range q.exactShare() {
		share[r] = floor(amount)
	}
	return share
}

func (q *quota) exactShare() *fractions {
	parent := q.above
	if parent == nil {
		for r, amount := range q.maximum {
			q.share[r] = float64(amount)
		}
		return &q.share
	}
	if whole := *parent.exactShare(); parent.sharesStale || whole != parent.shared {
		parent.shared, parent.sharesStale = whole, false
		var active []*quota
		for child := range parent.children() {
			if child.share = (fractions{}); child.active > 0 {
				active = append(active, child)
			}
		}
		kinds := 1
		if parent.ordering == drfOrder {
			kinds = q.pool.kinds
		}
		for r := range kinds {
			level := waterLevel(active, r, whole[r])
			for _, child := range active {
				child.share[r] = child.shareAt(level, r)
			}
		}
	}
	return &q.share
}

func (q *quota) shareAt(level float64, r int) float64 {
	return min(max(q.weight*level, float64(q.guarantee[r])), float64(q.maximum[r]))
}

// waterLevel finds the share of one unit of weight at which the queues' shares add up to the whole,
// or at which none can grow. Each step pins at least one queue to its minimum or maximum.
func waterLevel(queues []*quota, r int, whole float64) (level float64) {
	var open []*quota
	for _, q := range queues {
		if q.weight > 0 {
			open = append(open, q)
		} else {
			whole -= q.shareAt(0, r)
		}
	}
	for len(open) > 0 {
		weights, sum := 0.0, 0.0
		for _, q := range open {
			weights += q.weight
		}
		level = max(0, whole) / weights
		for _, q := range open {
			sum += q.shareAt(level, r)
		}
		tooMuch, unpinned := sum > whole, open[:0]
		for _, q := range open {
			if share, plain := q.shareAt(level, r), q.weight*level; tooMuch && share > plain || !tooMuch && share < plain {
				whole -= share
			} else {
				unpinned = append(unpinned, q)
			}
		}
		if len(unpinned) == len(open) {
			break
		}
		open = unpinned
	}
	return level
}

// appShare returns an application's part of its leaf's fair share.
func (s *Scheduler) appShare(st *stake) (share resources) {
	leaf := st.leaf
	if leaf.weighedInRun != s.run {
		leaf.weighedInRun, leaf.weights, leaf.foremost = s.run, 0, nil
		for _, other := range leaf.stakes {
			if other.app.runnable {
				leaf.weights += other.weight()
				if leaf.foremost == nil || byPriority(other.app, leaf.foremost.app) < 0 {
					leaf.foremost = other
				}
			}
		}
	}
	whole, ordering := leaf.fairShare(), leaf.ordering
	switch {
	case ordering == fifoOrder && st == leaf.foremost:
		return whole
	case ordering == fifoOrder || !st.app.runnable:
		return share
	case ordering == fairOrder:
		whole = resources{cluster.Memory: whole[cluster.Memory]}
	}
	for r := range share {
		share[r] = floor(float64(whole[r]) * st.weight() / leaf.weights)
	}
	return share
}
