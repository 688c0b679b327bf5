package scheduler

import (
	"cmp"
	"iter"
	"math"
	"slices"

	"github.com/clew/clew/internal/cluster"
)

// donor is a leaf that containers may be taken from.
type donor struct {
	leaf       *quota
	fill       float64
	listed     bool
	stakes     []*stake             // Those whose containers are not yet in the list below, the next to lose last.
	containers []*cluster.Container // The next to be lost first.
}

func (r *round) findDonors() {
	part := r.pool.partition
	for _, p := range []*pool{part.borrowed, r.pool} {
		if p == nil {
			continue
		}
		for q := range p.quotas() {
			if q.queue.leaf() && q.used != (resources{}) && !q.queue.config.GetPreemption().GetExempt() {
				r.donors = append(r.donors, &donor{leaf: q, fill: r.donorFill(q)})
			}
		}
	}
	r.sortDonors()
	for _, n := range part.all.nodes {
		if n.reservation != nil || len(n.claims) > 0 || n.gangSlots > 0 || n.leaving != (resources{}) {
			r.spare = append(r.spare, n)
		}
	}
}

func (r *round) donorFill(leaf *quota) float64 {
	if leaf.pool.borrows {
		return math.Inf(1)
	}
	return min(r.owedFill(leaf), math.MaxFloat64)
}

func (r *round) sortDonors() {
	slices.SortStableFunc(r.donors, func(a, b *donor) int { return cmp.Compare(b.fill, a.fill) })
}

func (r *round) noteTaken(c *claim) {
	for _, victim := range c.victims {
		n := r.nodes[victim.Node]
		if victim.Record.GetGang() != 0 && n.partition == r.pool.partition { // The other members leave room that nobody has claimed.
			r.spare = append(without(r.spare, n), n)
		}
		leaf := r.stakeOf(victim, n).leaf
		if at := slices.IndexFunc(r.donors, func(d *donor) bool { return d.leaf == leaf }); at >= 0 {
			r.donors[at].fill = r.donorFill(leaf)
		}
	}
	r.sortDonors()
	r.spare = slices.DeleteFunc(append(without(r.spare, c.node), c.node), func(n *node) bool {
		return !r.state.Counted(r.minimum).FitsIn(n.prospect())
	})
}

// toll is how much goes with a container. A search takes a higher one only if the lower are not enough.
type toll int

const (
	itself toll = iota
	itsGang
	itsApplication
)

func tollOf(c *cluster.Container) toll {
	switch {
	case c.Master():
		return itsApplication
	case c.Record.GetGang() != 0:
		return itsGang
	}
	return itself
}

func (r *round) within(c *cluster.Container, most toll) bool {
	t := tollOf(c)
	r.sawGang = r.sawGang || t == itsGang
	return t <= most
}

// byLoss puts the container that is the smallest loss first: by its toll, then the least urgent, then the newest.
func byLoss(a, b *cluster.Container) int {
	if order := cmp.Compare(tollOf(a), tollOf(b)); order != 0 {
		return order
	}
	if a.App != b.App {
		return b.ID.Compare(a.ID)
	}
	return cmp.Or(cmp.Compare(b.Record.GetDemand().GetPriority(), a.Record.GetDemand().GetPriority()), b.ID.Compare(a.ID))
}

func (r *round) spoken(c *cluster.Container) bool {
	return c.Stopping() || r.preemption.victims[c] != nil
}

// candidates yields the containers that an ask may take, the first choice first.
func (r *round) candidates(a *ask, g grounds, most toll) iter.Seq[*cluster.Container] {
	return func(yield func(*cluster.Container) bool) {
		for _, d := range r.donors {
			if own := d.leaf == a.leaf; own && !g.ownLeaf || !own && (d.fill <= 1 || !g.otherLeaves && !d.leaf.pool.borrows) {
				continue
			}
			if !d.listed {
				d.listed, d.stakes = true, r.rankedStakes(d.leaf)
			}
			for len(d.containers) > 0 && r.spoken(d.containers[0]) {
				d.containers = d.containers[1:]
			}
			for at := 0; r.looksLeft > 0 && (at < len(d.containers) || r.listNextApp(d)); at++ {
				r.looksLeft--
				if c := d.containers[at]; r.within(c, most) && !r.spoken(c) && r.mayTake(a, g, c) && !yield(c) {
					return
				}
			}
		}
	}
}

// listNextApp reports whether it added containers to a donor's list.
func (r *round) listNextApp(d *donor) bool {
	before := len(d.containers)
	for len(d.stakes) > 0 && len(d.containers) == before {
		st := pop(&d.stakes)
		for _, c := range st.app.source.Containers {
			if len(st.app.stakes) == 1 || r.stakeOf(c, r.nodes[c.Node]) == st {
				d.containers = append(d.containers, c)
			}
		}
	}
	slices.SortFunc(d.containers[before:], byLoss)
	return len(d.containers) > before
}

// findVictims returns a claim, with its victims marked, that would let one container of an ask
// run. Gangs, and then masters, are considered only if no node can be cleared without them.
func (r *round) findVictims(a *ask, g grounds) *claim {
	if r.pool.partition.couldHold(a.shape.need) == 0 {
		return nil
	}
	for most := range itsApplication + 1 {
		if most == itsGang && !r.sawGang {
			continue
		}
		search := r.nextSerial()
		try := func(n *node, first *cluster.Container) *claim {
			if n == nil || n.triedFor == search || !n.usable || !a.shape.fits(&n.capacity) || !a.allows(n) {
				return nil
			}
			n.triedFor = search
			return r.clear(&claim{ask: a, node: n}, g, first, most)
		}
		if a.gang == nil { // A gang has claimed the room that is free.
			if c := try(a.roomAnywhere(offered), nil); c != nil { // Only a queue's maximum is in the way.
				return c
			}
		}
		for _, n := range r.spare {
			if a.shape.need.FitsIn(n.prospect()) {
				if c := try(n, nil); c != nil {
					return c
				}
			}
		}
		for first := range r.candidates(a, g, most) {
			if q := a.crowdedQueue(); q == nil || q.contains(r.stakeOf(first, r.nodes[first.Node]).leaf) {
				if c := try(r.nodes[first.Node], first); c != nil {
					return c
				}
			}
		}
	}
	return nil
}

// crowdedQueue returns the lowest queue whose maximum the ask would pass even after the preemptions under way.
func (a *ask) crowdedQueue() *quota {
	for q := a.leaf; q != nil; q = q.above {
		if q.limit != nil && lacking(&a.shape.need, new(q.settled()), q.limit) >= 0 {
			return q
		}
	}
	return nil
}

// clear chooses a claim's victims, on its node and then wherever its queues need headroom. It
// returns nil, with nothing marked, if they are not enough.
func (r *round) clear(c *claim, g grounds, first *cluster.Container, most toll) *claim {
	a, n := c.ask, c.node
	take := func(victim *cluster.Container) {
		for _, one := range r.withItsGang(victim) {
			r.mark(one, c)
			c.victims = append(c.victims, one)
		}
	}
	fits := func() bool { return a.shape.need.FitsIn(n.prospect()) }
	if !fits() {
		for _, victim := range r.onNode(n, first) {
			if !fits() && !r.spoken(victim) && r.within(victim, most) && a.relievedBy(victim, n.prospect()) && r.mayTake(a, g, victim) {
				take(victim)
			}
		}
	}
	if fits() && a.crowdedQueue() != nil {
		for victim := range r.candidates(a, g, most) {
			if a.crowdedQueue().contains(r.stakeOf(victim, r.nodes[victim.Node]).leaf) {
				if take(victim); a.crowdedQueue() == nil {
					break
				}
			}
		}
	}
	enough := func() bool { return fits() && a.crowdedQueue() == nil }
	if !enough() {
		for _, victim := range c.victims {
			r.unmark(victim)
		}
		return nil
	}
	// A later victim may have made an earlier one needless, unless only the loss of that one keeps the ask's
	// parent queue within its guarantee. Without it the review would drop the claim, and the next round renew it.
	for end := len(c.victims); end > 0; {
		at := end - 1
		for at > 0 && sameGang(c.victims[at-1], c.victims[at]) {
			at--
		}
		doubted, rest := c.victims[at:end], slices.Concat(c.victims[:at], c.victims[end:])
		for _, victim := range doubted {
			r.unmark(victim)
		}
		if end = at; enough() && r.mayTakeAll(a, g, rest) {
			c.victims = rest
			continue
		}
		for _, victim := range doubted {
			r.mark(victim, c)
		}
	}
	if len(c.victims) == 0 && a.gang == nil && a.pastMaximum() != nil {
		return nil // The headroom is coming free for another claim.
	}
	return c
}

// mayTakeAll judges marked victims again, one after the other.
func (r *round) mayTakeAll(a *ask, g grounds, victims []*cluster.Container) bool {
	for _, victim := range victims {
		r.countLeaving(victim, -1)
	}
	return r.justify(a, g, victims)
}

// onNode returns a node's containers that are not spoken for, in the order in which to take them.
func (r *round) onNode(n *node, first *cluster.Container) []*cluster.Container {
	var all []*cluster.Container
	for _, c := range n.source.Containers {
		if !r.spoken(c) {
			all = append(all, c)
		}
	}
	r.looksLeft -= len(all)
	class := func(c *cluster.Container) int {
		switch {
		case c.Master():
			return 4
		case c.Record.GetGang() != 0:
			return 3
		case c == first:
			return 0
		case c.Record.GetLabel() != n.partition.label:
			return 1
		}
		return 2
	}
	slices.SortFunc(all, func(a, b *cluster.Container) int { return cmp.Or(cmp.Compare(class(a), class(b)), byLoss(a, b)) })
	return all
}

// relievedBy reports whether a container holds something of which the room has too little for the ask.
func (a *ask) relievedBy(c *cluster.Container, room resources) bool {
	for r, need := range a.shape.need {
		if need > 0 && need > room[r] && c.Size[r] > 0 {
			return true
		}
	}
	return false
}
