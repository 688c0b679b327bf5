package scheduler

import (
	"cmp"
	"slices"

	"github.com/clew/clew/internal/cluster"
)

// These bound how long a round holds up the manager. The next round goes on.
const (
	maxClaimsPerRound = 2000
	maxLooksPerRound  = 200_000 // At a container, as a possible victim.
)

type preemption struct {
	claims  []*claim // Oldest first. Dropped ones stay until the next round.
	victims map[*cluster.Container]*claim
	due     []*claim             // Their victims' time is up.
	spared  []*cluster.Container // Their warnings are yet to be cancelled.

	next        timer
	roundDue    bool
	stale       bool // Something has changed since the last round.
	lastRoundMs int64
	timeoutMs   int64 // When the first time-out of a starved queue or application ends, or 0.
}

func (s *Scheduler) preempts() bool {
	return s.config.GetPreemption().GetEnabled() && !s.config.GetPreemption().GetObserveOnly()
}

// planRound sets the timer for the next look for starved asks, if that could find anything new.
func (s *Scheduler) planRound() {
	p := &s.preemption
	intervalMs := s.config.GetPreemption().GetIntervalMs()
	if s.breaksDeadlocks() {
		intervalMs = deadlockIntervalMs
	} else if !s.preempts() {
		return
	}
	atMs := p.timeoutMs
	switch {
	case len(s.asks) == 0:
		p.lastRoundMs, atMs = 0, 0
	case p.stale && p.lastRoundMs+intervalMs > s.nowMs:
		atMs = p.lastRoundMs + intervalMs
	case p.stale:
		// What has only just begun to wait gets an interval in which room may come by itself.
		p.lastRoundMs, atMs = s.nowMs, s.nowMs+intervalMs
	}
	if atMs == 0 {
		s.timers.stop(&p.next)
	} else if !p.next.isSet() || p.next.atMs > atMs {
		s.timers.set(&p.next, atMs, func() { p.roundDue = true })
	}
}

// preempt does what is due. It comes after the grants, so that nothing is taken for an ask that room has come for.
func (s *Scheduler) preempt() {
	p := &s.preemption
	if p.roundDue || len(p.due) > 0 {
		if s.reviewClaims(); s.changed {
			return // A claim was dropped. Others may have counted on its victims, which the next pass finds out.
		}
	}
	if p.roundDue {
		p.roundDue, p.stale, p.lastRoundMs, p.timeoutMs = false, false, s.nowMs, 0
		for _, pool := range s.pools {
			if s.breaksDeadlocks() && !pool.borrows {
				s.breakDeadlock(pool)
			} else if !pool.borrows {
				s.startRound(pool)
			}
		}
	}
	if len(p.due) > 0 {
		drain(&p.due, s.enforce)
	}
	if len(p.spared) > 0 {
		s.cancelWarnings()
	}
}

// round is one search for victims in a pool.
type round struct {
	*Scheduler
	pool      *pool
	donors    []*donor // Those to take from first come first.
	spare     []*node  // They may have room that can be claimed without a victim.
	looksLeft int
	sawGang   bool // A search has passed over a member of a gang.
}

// pauper is a leaf with asks that may be starved.
type pauper struct {
	leaf *quota
	asks []*ask
	fill float64
}

func (s *Scheduler) startRound(p *pool) {
	var paupers []*pauper
	for q := range p.quotas() {
		if q.queue.leaf() && s.watch(q) {
			paupers = append(paupers, s.newPauper(q))
		}
	}
	config, used, total := s.config.GetPreemption(), p.partition.used(), p.partition.total
	if len(paupers) == 0 || p.fill(&used, &total) <= config.GetUtilizationThreshold() {
		return
	}
	r := &round{Scheduler: s, pool: p, looksLeft: maxLooksPerRound}
	r.findDonors()
	allowance := config.GetMaxSharePerRound() * p.weigh(&total)
	for claims := 0; len(paupers) > 0 && r.looksLeft > 0; {
		poorest := slices.MinFunc(paupers, func(a, b *pauper) int { return cmp.Compare(a.fill, b.fill) })
		made := r.claimFor(poorest)
		if len(made) == 0 {
			paupers = without(paupers, poorest)
			continue
		}
		for _, c := range made {
			for _, victim := range c.victims {
				allowance -= p.weigh(&victim.Size)
			}
		}
		// The allowance is checked afterwards, so that a container or a gang larger than it can still be served.
		if claims += len(made); allowance < 1 || claims >= maxClaimsPerRound {
			return
		}
	}
}

func (s *Scheduler) newPauper(leaf *quota) *pauper {
	p := &pauper{leaf: leaf, fill: s.owedFill(leaf)}
	for _, st := range s.rankedStakes(leaf) {
		for a := range s.asksOf(st.app) {
			if a.stake == st && a.active && !a.awaitsLocality() {
				p.asks = append(p.asks, a)
			}
		}
	}
	return p
}

func (s *Scheduler) owedFill(q *quota) float64 {
	return q.pool.fill(new(q.settled()), new(s.owed(q)))
}

// rankedStakes returns a leaf's applications in the order in which it serves them.
func (s *Scheduler) rankedStakes(leaf *quota) []*stake {
	s.order.flush()
	return slices.SortedFunc(slices.Values(leaf.stakes), func(a, b *stake) int {
		if a.rank.before(&b.rank) {
			return -1
		}
		return 1
	})
}

// claimFor claims room for the first of a leaf's asks that has grounds and victims, or returns nil.
func (r *round) claimFor(p *pauper) []*claim {
	hopeless := map[*shape]grounds{}
	for ; len(p.asks) > 0; p.asks = p.asks[1:] {
		a := p.asks[0]
		if a.keeping != nil && len(a.claims) >= a.count {
			continue
		}
		if h := r.pool.partition.hold; h != nil && len(h.doomed) > 0 && a.shape.master {
			continue // It would only come back into the deadlock.
		}
		if a.gang != nil {
			if made := r.claimForGang(a); made != nil {
				p.fill = r.owedFill(p.leaf)
				return made
			}
			continue
		}
		g := r.groundsOf(a)
		if tried, ok := hopeless[a.shape]; !g.any() || ok && tried == g {
			continue
		}
		c := r.findVictims(a, g)
		if c == nil {
			if len(a.app.blacklist)+len(a.demand.Record.GetPlaces()) == 0 && !a.demand.Record.GetStrict() {
				hopeless[a.shape] = g
			}
			continue
		}
		r.openClaim(c)
		r.warn(c)
		r.noteTaken(c)
		p.fill = r.owedFill(p.leaf)
		if p.leaf.ordering != fifoOrder {
			p.asks = append(p.asks[1:], a) // The applications take turns.
		}
		return []*claim{c}
	}
	return nil
}
