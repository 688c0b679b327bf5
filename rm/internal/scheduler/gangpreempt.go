package scheduler

import (
	"slices"

	"github.com/clew/clew/internal/cluster"
)

// gangID names a gang that has been granted.
type gangID struct {
	app    *cluster.App
	number int64
}

func gangOf(c *cluster.Container) gangID { return gangID{c.App, c.Record.GetGang()} }

func sameGang(a, b *cluster.Container) bool { return a.Record.GetGang() != 0 && gangOf(a) == gangOf(b) }

// withItsGang returns a victim, and the members that are of no use without it. They are warned with
// it, and their room counts as coming free, so that no second gang is broken for room that the first leaves.
func (r *round) withItsGang(victim *cluster.Container) []*cluster.Container {
	if victim.Record.GetGang() == 0 {
		return []*cluster.Container{victim}
	}
	r.looksLeft -= len(victim.App.Containers)
	return slices.DeleteFunc(victim.App.Gang(victim.Record.GetGang()), r.spoken)
}

// claimForGang claims room for every member of a gang, or returns nil and takes nothing.
func (r *round) claimForGang(a *ask) []*claim {
	g := r.groundsOf(a)
	if !g.any() || r.userIsOver(a) || a.tenant != nil && r.userBound(a, a.tenant.used).reason != noObstacle {
		return nil
	}
	trial := r.tryGang(a, g)
	for _, c := range trial {
		r.countClaim(c, -1)
	}
	if len(trial) < a.count {
		for _, c := range trial {
			for _, victim := range c.victims {
				r.unmark(victim)
			}
		}
		r.donors, r.spare = nil, nil // The lists have dropped those victims.
		r.findDonors()
		return nil
	}
	r.giveUpRoom(a)
	for _, c := range trial {
		r.openClaim(c)
	}
	for _, c := range trial {
		r.warn(c)
	}
	return trial
}

// tryGang finds room for as many members as it can, what is free first. The claims are counted and not yet open.
func (r *round) tryGang(a *ask, g grounds) (trial []*claim) {
	add := func(c *claim) bool {
		if c == nil {
			return false
		}
		r.countClaim(c, 1)
		if trial = append(trial, c); len(c.victims) > 0 {
			r.noteTaken(c)
		}
		return len(trial) < a.count
	}
	r.flush()
	for n := range r.pool.partition.all.withRoom(a, free) {
		for a.shape.need.FitsIn(n.prospect()) {
			if !add(r.clearHeadroom(a, n, g)) {
				return trial
			}
		}
	}
	for add(r.findVictims(a, g)) {
	}
	return trial
}

// clearHeadroom claims room that a node has, with whatever victims the ask's queues need for headroom.
func (r *round) clearHeadroom(a *ask, n *node, g grounds) *claim {
	for most := range itsApplication + 1 {
		if c := r.clear(&claim{ask: a, node: n}, g, nil, most); c != nil {
			return c
		}
	}
	return nil
}

// claimsCanServe reports whether a gang's claims are whole, and will bring all that it lacks.
func (s *Scheduler) claimsCanServe(a *ask) bool {
	return len(a.claims) == a.count &&
		(slices.ContainsFunc(a.claims, func(c *claim) bool { return len(c.victims) > 0 }) || s.limitBound(a, a.takenOf).reason == noObstacle)
}
