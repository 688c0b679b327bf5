package scheduler

import (
	"math"
	"slices"

	"github.com/clew/clew/internal/cluster"
)

// starvation is since when a leaf that wants more has had too little. Each is 0 if it has not.
type starvation struct {
	belowGuaranteeMs, belowShareMs int64
}

// grounds are what an ask may preempt.
type grounds struct {
	otherLeaves bool
	ownLeaf     bool
	deficit     float64 // How far its leaf is below what it is owed, as pool.weigh measures.
}

func (g grounds) any() bool { return g.otherLeaves || g.ownLeaf }

// owed is what preemption neither takes from a queue nor lets it go beyond.
func (s *Scheduler) owed(q *quota) resources {
	if s.fair() {
		return q.fairShare()
	}
	return q.guarantee
}

// guaranteeFill is pool.fill for a queue's guarantee. A Fair minimum is judged as the order
// judges it, by one resource.
func (s *Scheduler) guaranteeFill(q *quota, amount resources) float64 {
	if !s.fair() {
		if q.pool.weigh(&q.guarantee) == 0 {
			return math.Inf(1)
		}
		return q.pool.fill(&amount, &q.guarantee)
	}
	r := cluster.Memory
	if q.above.ordering == drfOrder {
		r, _, _ = q.pool.dominant(&amount)
	}
	if q.guarantee[r] == 0 {
		return math.Inf(1)
	}
	return float64(amount[r]) / float64(q.guarantee[r])
}

// clock keeps the time since which a condition has held, and has a round come when a time-out ends.
func (s *Scheduler) clock(sinceMs *int64, holds bool, timeoutMs *int64) {
	if !holds || timeoutMs == nil {
		*sinceMs = 0
		return
	}
	if *sinceMs == 0 {
		*sinceMs = s.nowMs
	}
	if endMs := *sinceMs + *timeoutMs; endMs > s.nowMs && (s.preemption.timeoutMs == 0 || endMs < s.preemption.timeoutMs) {
		s.preemption.timeoutMs = endMs
	}
}

func (s *Scheduler) timedOut(sinceMs int64, timeoutMs *int64) bool {
	return timeoutMs != nil && (*timeoutMs == 0 || sinceMs != 0 && s.nowMs >= sinceMs+*timeoutMs)
}

// watch updates the clocks of a leaf and its applications, and reports whether any is running.
func (s *Scheduler) watch(leaf *quota) (starved bool) {
	p, rule := leaf.pool, leaf.queue.config.GetPreemption()
	if rule == nil {
		return false
	}
	wants := leaf.pending != resources{}
	s.clock(&leaf.belowGuaranteeMs, wants && s.guaranteeFill(leaf, leaf.used) < 1, rule.GuaranteeTimeoutMs)
	starved = leaf.belowGuaranteeMs != 0
	if !s.fair() || rule.FairShareTimeoutMs == nil {
		return starved
	}
	below := func(acc *account, share resources) bool {
		return acc.pending != resources{} && p.fill(&acc.used, &share) < rule.GetFairShareThreshold()
	}
	s.clock(&leaf.belowShareMs, wants && below(&leaf.account, leaf.fairShare()), rule.FairShareTimeoutMs)
	for _, st := range leaf.stakes {
		s.clock(&st.starvedMs, wants && st.app.runnable && below(&st.account, s.appShare(st)), rule.FairShareTimeoutMs)
		starved = starved || st.starvedMs != 0
	}
	return starved || leaf.belowShareMs != 0
}

// groundsOf says what one more container of an ask may preempt, counting the preemptions under way
// as done. That container must keep its queue within what is owed, which is why preemption settles.
func (s *Scheduler) groundsOf(a *ask) (g grounds) {
	st, leaf, p := a.stake, a.leaf, a.pool()
	rule := leaf.queue.config.GetPreemption()
	wanted, counted := a.size, resources{}
	if a.gang != nil { // Each of its claims is judged as all of them together.
		wanted, counted = a.size.Times(int64(a.count)), a.size.Times(int64(a.gang.claimed))
	}
	if t := st.tenant; rule == nil || t != nil && s.overLimit(t, new(t.settled().Sub(counted))) {
		return g
	}
	has := leaf.settled().Sub(counted)
	with, owed := has.Add(wanted), s.owed(leaf)
	g.deficit = (1 - p.fill(&has, &owed)) * p.weigh(&owed)
	g.otherLeaves = s.timedOut(leaf.belowGuaranteeMs, rule.GuaranteeTimeoutMs) && s.guaranteeFill(leaf, with) <= 1 && p.fill(&with, &owed) <= 1
	if !s.fair() {
		return g
	}
	appHas, appOwed := st.settled().Sub(counted), s.appShare(st)
	threshold := rule.GetFairShareThreshold()
	g.ownLeaf = s.timedOut(st.starvedMs, rule.FairShareTimeoutMs) &&
		p.fill(&appHas, &appOwed) < threshold && p.fill(new(appHas.Add(wanted)), &appOwed) <= 1
	leafStarved := s.timedOut(leaf.belowShareMs, rule.FairShareTimeoutMs) && p.fill(&has, &owed) < threshold
	g.otherLeaves = g.otherLeaves || (g.ownLeaf || leafStarved) && p.fill(&with, &owed) <= 1
	return g
}

// mayTake reports whether an ask may preempt a container. The victim must be over what it is owed,
// and must not be left further below it than the ask's side is now.
func (s *Scheduler) mayTake(a *ask, g grounds, victim *cluster.Container) bool {
	st := s.stakeOf(victim, s.nodes[victim.Node])
	p, mine, theirs := a.pool(), a.leaf, st.leaf
	if st.app == a.app || theirs.queue.config.GetPreemption().GetExempt() || a.app.gaveWayTo(victim) {
		return false
	}
	if theirs.pool.borrows {
		return true
	}
	loss := victim.Size
	if victim.Master() {
		loss = loss.Max(st.used) // The application goes with it.
	}
	spares := func(acc *account, owed resources, margin, deficit float64) bool {
		has := acc.settled()
		return p.fill(&has, &owed) > 1+margin && (1-min(1, p.fill(new(has.Sub(loss)), &owed)))*p.weigh(&owed) < deficit-slack
	}
	if mine == theirs {
		has, owed := a.stake.settled(), s.appShare(a.stake)
		return g.ownLeaf && spares(&st.account, s.appShare(st), 0, (1-p.fill(&has, &owed))*p.weigh(&owed))
	}
	if !g.otherLeaves || !spares(&theirs.account, s.owed(theirs), s.config.GetPreemption().GetIgnoredOverGuarantee(), g.deficit) {
		return false
	}
	if s.fair() {
		return p.fill(new(st.settled()), new(s.appShare(st))) > 1
	}
	// Under Capacity the same holds for the parents, up to the one that the two have in common.
	for q := theirs.above; !q.contains(mine); q = q.above {
		if !spares(&q.account, q.guarantee, 0, g.deficit) {
			return false
		}
	}
	for q := mine.above; !q.contains(theirs); q = q.above {
		if s.guaranteeFill(q, q.settled().Add(a.size)) > 1 {
			return false
		}
	}
	return true
}

// justify counts victims as leaving, one after the other, and reports whether the ask may take each at its turn.
// The members of a gang go with the first.
func (s *Scheduler) justify(a *ask, g grounds, victims []*cluster.Container) bool {
	justified := true
	for at, victim := range victims {
		justified = justified && (at > 0 && sameGang(victims[at-1], victim) || s.mayTake(a, g, victim))
		s.countLeaving(victim, 1)
	}
	return justified
}

// reviewClaims makes the decisions behind the claims again, in the order in which they were made,
// and drops those that would not be made now. One whose victims are stopping is past recall.
func (s *Scheduler) reviewClaims() {
	p := &s.preemption
	p.claims = slices.DeleteFunc(p.claims, func(c *claim) bool { return c.dropped })
	open := slices.DeleteFunc(slices.Clone(p.claims), func(c *claim) bool {
		return c.deadlock || slices.ContainsFunc(c.victims, (*cluster.Container).Stopping)
	})
	for _, c := range open {
		s.countClaim(c, -1)
		for _, victim := range c.victims {
			s.countLeaving(victim, -1)
		}
	}
	for _, c := range open {
		g := s.groundsOf(c.ask)
		justified := s.justify(c.ask, g, c.victims) && (g.any() && s.preempts() || len(c.victims) == 0)
		if s.countClaim(c, 1); !justified {
			s.dropClaim(c)
		}
	}
}
