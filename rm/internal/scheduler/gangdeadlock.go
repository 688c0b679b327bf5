package scheduler

import (
	"cmp"
	"slices"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

// breakGangDeadlock takes away masters that hold what a gang needs, and that could themselves get
// nothing even if all other applications ended. It does so under every policy: no setting could
// keep two gangs, each of which fits the cluster, from meeting like that.
func (s *Scheduler) breakGangDeadlock() {
	stuck, masters := s.stuckMasters()
	slices.SortFunc(stuck, byPriority)
	for _, owner := range stuck {
		for a := range s.asksOf(owner) {
			if a.gang != nil && a.active && !s.userIsOver(a) && s.boundIn(a, masters).reason != noObstacle && s.clearFor(a, stuck) {
				return
			}
		}
	}
}

// A gang that runs beyond its queue's share may be preempted, and find the same masters in its way again. These two
// rules keep that from going round for ever.

// gaveWayTo reports whether a container is a member or the master of a gang for which the application's own master
// was once taken. The application does not preempt that gang in turn.
func (a *app) gaveWayTo(c *cluster.Container) bool {
	if tollOf(c) == itself || !a.lostMasterTo(c.App) {
		return false
	}
	return slices.ContainsFunc(c.App.Containers, func(c *cluster.Container) bool { return tollOf(c) == itsGang }) ||
		slices.ContainsFunc(c.App.Demands, func(d *cluster.Demand) bool { return d.Record.GetGang() })
}

// wouldTakeInVain reports whether a gang has had this application's master before, and has been preempted by one that is still there.
func (s *Scheduler) wouldTakeInVain(gang, other *app) bool {
	return other.lostMasterTo(gang.source) && slices.ContainsFunc(gang.source.Record.GetPreemptors(), func(p *api.Preemptor) bool {
		id, err := cluster.ParseAppID(p.GetApplicationId())
		return err == nil && p.GetContainers() > p.GetMasters() && s.state.Apps[id] != nil && s.state.Apps[id] != other.source
	})
}

func (a *app) lostMasterTo(other *cluster.App) bool {
	return slices.ContainsFunc(a.source.Record.GetPreemptors(), func(p *api.Preemptor) bool {
		return p.GetMasters() > 0 && p.GetApplicationId() == other.Record.GetId()
	})
}

// stuckMasters returns the applications that have only a master and would stay so, and what those masters occupy.
func (s *Scheduler) stuckMasters() (stuck []*app, masters *occupancy) {
	masters = newOccupancy()
	for _, a := range s.waits.waiting {
		if m := a.masterContainer; m != nil && !m.Stopping() && len(a.source.Containers) == 1 && s.firstAsk(a) != nil {
			stuck = append(stuck, a)
			s.occupy(masters, m, 1)
		}
	}
	for before := -1; before != len(stuck); {
		before = len(stuck)
		stuck = slices.DeleteFunc(stuck, func(a *app) bool {
			canRun := s.couldRunIn(a, masters)
			if canRun {
				s.occupy(masters, a.masterContainer, -1)
			}
			return canRun
		})
	}
	return stuck, masters
}

func (s *Scheduler) couldRunIn(owner *app, o *occupancy) bool {
	for a := range s.asksOf(owner) {
		for k := range a.everywhere() {
			if s.boundIn(k, o).reason == noObstacle {
				return true
			}
		}
	}
	return false
}

// clearFor gives a gang the hold, and stops as few of the stuck masters as it needs gone once nothing else is in its way.
// It reports false, and does nothing, if the gang would wait for containers that have outlasted a hold, or if a gang
// that can run has the hold.
func (s *Scheduler) clearFor(a *ask, stuck []*app) bool {
	part := a.pool().partition
	if h := part.hold; h != nil && h.ask != a && (!slices.Contains(stuck, h.ask.app) || !h.awaitsMasters()) || a.hasClaims() || !s.mayLook() {
		return false
	}
	a.learn()
	var victims []*cluster.Container
	hope, staying := s.lasting(a, false), s.lasting(a, true)
	for _, other := range stuck {
		m := other.masterContainer
		if other == a.app || s.nodes[m.Node].partition != part {
			continue
		}
		if a.outlastedBy(m) {
			s.occupy(hope, m, -1)
		}
		exempt := s.firstAsk(other).gang == nil && other.queue.config.GetPreemption().GetExempt()
		if m.Record.GetPreemption() == nil && !exempt && !s.wouldTakeInVain(a.app, other) {
			victims = append(victims, m)
			s.occupy(staying, m, -1)
		} else {
			s.occupy(hope, m, 1)
		}
	}
	if s.boundIn(a, hope).reason != noObstacle {
		return false
	}
	if !a.holds() {
		if part.hold != nil {
			s.releaseHold(part)
		}
		s.openHold(a)
	}
	if s.boundIn(a, staying).reason != noObstacle {
		return true // Masters of running applications are in the way too.
	}
	h, present := part.hold, s.occupancyOf(part, func(c *cluster.Container) bool { return !c.Stopping() })
	if h.doomed = s.fewestFor(a, victims, staying); h.awaitsMasters() {
		s.planHold(h)
	}
	for _, m := range h.doomed {
		s.occupy(present, m, -1)
	}
	if len(h.doomed) > 0 && s.boundIn(a, present).reason == noObstacle {
		c := &claim{ask: a, victims: h.doomed, deadlock: true}
		s.announce(c, s.nowMs) // A master that has nothing else needs no time.
		s.enforce(c)
		s.changed = true
	}
	return true
}

// fewestFor spares the masters beside which the gang fits: those of plain asks first, and then in the order given.
func (s *Scheduler) fewestFor(a *ask, masters []*cluster.Container, staying *occupancy) []*cluster.Container {
	ofGang := func(m *cluster.Container) int {
		if s.firstAsk(s.apps[m.App]).gang != nil {
			return 1
		}
		return 0
	}
	slices.SortStableFunc(masters, func(x, y *cluster.Container) int { return cmp.Compare(ofGang(x), ofGang(y)) })
	return slices.DeleteFunc(masters, func(m *cluster.Container) bool {
		if s.occupy(staying, m, 1); s.boundIn(a, staying).reason == noObstacle {
			return true
		}
		s.occupy(staying, m, -1)
		return false
	})
}
