package scheduler

import (
	"math"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

const (
	percentAmount  = api.AmountKind_AMOUNT_KIND_PERCENT
	weightAmount   = api.AmountKind_AMOUNT_KIND_WEIGHT
	absoluteAmount = api.AmountKind_AMOUNT_KIND_ABSOLUTE
	clusterPercent = api.AmountKind_AMOUNT_KIND_CLUSTER_PERCENT

	// unlimited is more than any cluster has, and can still be added to.
	unlimited = math.MaxInt64 / 4
	// slack keeps rounding from losing a unit: 30% of 20480 is 6144, not 6143.
	slack = 1e-6
)

func floor(x float64) int64 { return int64(min(x+slack, unlimited)) }

func ceil(x float64) int64 { return int64(min(math.Ceil(x-slack), unlimited)) }

func roundUp(x, step float64) float64 { return math.Ceil(x/step-slack/step) * step }

// reallot notes that a queue has come or gone. Under Capacity that changes its siblings' guarantees.
func (s *Scheduler) reallot(q *quota) {
	if !s.fair() {
		q = q.above
	}
	if q != nil && !q.unallotted {
		q.unallotted, q.pool.unallotted = true, append(q.pool.unallotted, q)
	}
}

// resize works out the amounts that depend on the size of the cluster, or on which queues exist.
func (s *Scheduler) resize() {
	for _, p := range s.pools {
		if p.partition.resized {
			s.rescale(p)
			p.root.guarantee = p.partition.total
			s.setMaximum(p.root, p.partition.total)
			s.reopen(p.root)
			s.divide(p.root, true)
		}
		drain(&p.unallotted, func(q *quota) {
			if q.unallotted = false; s.fair() {
				s.allot(q, nil, false)
			} else {
				s.divide(q, false)
			}
		})
	}
	for _, p := range s.pools {
		p.partition.resized = false
	}
}

func (s *Scheduler) rescale(p *pool) {
	total, before := s.state.Counted(p.partition.total), p.scale
	p.scale, p.kinds = [cluster.MaxResources]float64{cluster.Memory: 1}, 1
	for r := 1; r < len(total); r++ {
		if total[r] > 0 {
			p.scale[r], p.kinds = float64(max(1, total[cluster.Memory]))/float64(total[r]), r+1
		}
	}
	if p.scale == before {
		return
	}
	for q := range p.quotas() {
		s.order.touch(&q.entry)
		if q.ordering == drfOrder {
			for _, st := range q.stakes {
				s.order.touch(&st.entry)
			}
		}
	}
}

func capacityOn(config *api.QueueConfig, label string) *api.QueueCapacity {
	if label == "" {
		return config.GetCapacity()
	}
	return config.GetLabelCapacities()[label]
}

func amountOf(share *api.Share, resource string) *api.Amount {
	if amount := share.GetByResource()[resource]; amount != nil {
		return amount
	}
	return share.GetAll()
}

// divide gives a parent's children their guarantees and maximums. It goes on below those whose
// amounts have changed or, if told to, below all.
func (s *Scheduler) divide(parent *quota, all bool) {
	names, part := s.state.Names(), parent.pool.partition
	var claims [cluster.MaxResources]siblingClaims
	for _, child := range parent.queue.children {
		for r := range 2 + len(names) {
			claims[r].add(amountOf(capacityOn(child.config, part.label).GetGuarantee(), names.Name(r)))
		}
	}
	for q := range parent.children() {
		s.allot(q, &claims, all)
	}
}

func (s *Scheduler) allot(q *quota, claims *[cluster.MaxResources]siblingClaims, all bool) {
	names, parent := s.state.Names(), q.above
	guarantee, maximum, limited := q.guarantee, q.maximum, q.limit != nil
	s.setMaximum(q, parent.maximum)
	for r := range 2 + len(names) {
		amount := amountOf(capacityOn(q.queue.config, q.pool.partition.label).GetGuarantee(), names.Name(r))
		owed := amount.GetValue() // Fair's minimums are absolute, and are not scaled to fit.
		if !s.fair() {
			owed = claims[r].partOf(float64(parent.guarantee[r]), amount)
		}
		q.guarantee[r] = min(floor(owed), q.maximum[r])
	}
	if all || q.guarantee != guarantee || q.maximum != maximum || q.limit != nil || limited {
		parent.sharesStale = true
		s.order.touch(&q.entry)
		s.reopen(q)
		s.reviewTenants(q)
		s.reviewGate(q)
		s.divide(q, all)
	}
}

func (s *Scheduler) setMaximum(q *quota, above resources) {
	names, part := s.state.Names(), q.pool.partition
	share := capacityOn(q.queue.config, part.label).GetMaximum()
	q.maximum = s.maximumUnder(share, above, part.total)
	q.limit = nil
	for r := range 2 + len(names) {
		if q.maximum[r] < above[r] {
			if q.limit == nil {
				q.limit = new(noLimit)
			}
			q.limit[r] = q.maximum[r]
		}
	}
}

func (s *Scheduler) maximumUnder(share *api.Share, above, total resources) resources {
	names := s.state.Names()
	for r := range 2 + len(names) {
		switch amount := amountOf(share, names.Name(r)); amount.GetKind() {
		case percentAmount:
			above[r] = min(above[r], floor(float64(above[r])*amount.GetValue()/100))
		case clusterPercent:
			above[r] = min(above[r], floor(float64(total[r])*amount.GetValue()/100))
		case absoluteAmount:
			above[r] = min(above[r], floor(amount.GetValue()))
		}
	}
	return above
}

// siblingClaims sums the guarantees of siblings in one resource, by kind.
type siblingClaims struct{ absolute, percent, weight float64 }

func (c *siblingClaims) add(amount *api.Amount) {
	switch amount.GetKind() {
	case absoluteAmount:
		c.absolute += amount.GetValue()
	case percentAmount:
		c.percent += amount.GetValue()
	case weightAmount:
		c.weight += amount.GetValue()
	}
}

// partOf returns one sibling's part of the whole. Absolute amounts are served first, percentages
// apply to what is left, and weights share the rest. Each kind is scaled down if it does not fit.
func (c *siblingClaims) partOf(whole float64, amount *api.Amount) float64 {
	value, left := amount.GetValue(), max(0, whole-c.absolute)
	switch kind := amount.GetKind(); {
	case value == 0:
		return 0
	case kind == absoluteAmount:
		return value * min(1, whole/c.absolute)
	case kind == percentAmount:
		return left * value / max(100, c.percent)
	case kind == weightAmount:
		return left * max(0, 100-c.percent) / 100 * value / c.weight
	}
	return 0
}
