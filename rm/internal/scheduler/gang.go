package scheduler

import (
	"slices"

	"github.com/clew/clew/api"
)

// gangRoundMs is how often, while gangs wait and things change, their holds and deadlocks are looked into.
const gangRoundMs = 1000

// gang is what an ask has when it is granted all at once or not at all. It sleeps until a review finds
// room for all of it. It is then served at its turn in the order or, if the room was kept for it, before.
type gang struct {
	tooLarge bool // It would not fit even if it were alone. It is then not active.
	torn     bool // The last leader granted only a part of it.
	claimed  int  // For how many members the sums count a claim.
	patience
}

type gangs struct {
	waiting  int
	torn     bool
	next     timer
	roundDue bool

	looks      int // At containers and nodes, to judge holds, in one Run.
	looksInRun uint64
	alone      occupancy // Scratch space.
}

// gangLine is the gangs that wait for a partition's nodes.
type gangLine struct {
	gangs        []*ask
	gangBed      roster[*ask]
	hold         *hold
	holdLapsedMs int64 // When the last hold came to nothing.
}

// members is how many containers the ask takes at a time.
func (a *ask) members() int {
	if a.gang == nil {
		return 1
	}
	return a.count
}

func (a *ask) hasClaims() bool { return a.keeping != nil && len(a.claims) > 0 }

func (s *Scheduler) homePools() []*pool { return s.pools[:len(s.pools)-len(s.lenders)] }

func (s *Scheduler) addGang(a *ask) {
	part := a.pool().partition
	a.gang = &gang{torn: a.demand.Record.GetGrantedGang() != 0}
	part.gangs = append(part.gangs, a)
	s.gangs.waiting++
	s.gangs.torn = s.gangs.torn || a.gang.torn
}

func (s *Scheduler) removeGang(a *ask) {
	part := a.pool().partition
	s.giveUpRoom(a)
	part.gangs = without(part.gangs, a)
	if s.gangs.waiting--; s.gangs.waiting == 0 {
		s.timers.stop(&s.gangs.next)
	}
}

func (s *Scheduler) giveUpRoom(a *ask) {
	if a.holds() {
		s.releaseHold(a.pool().partition)
	}
	for a.hasClaims() {
		s.dropClaim(a.claims[len(a.claims)-1])
	}
}

// mendGangs finishes the grants that the last leader began, before anybody else takes their room. If the
// room has gone it takes the members back, which their master treats like any other loss of a member.
func (s *Scheduler) mendGangs() {
	s.gangs.torn = false
	for _, p := range s.homePools() {
		for _, a := range slices.Clone(p.partition.gangs) {
			if a.gang.torn && a.demand.Record.GetGrantedGang() != 0 {
				s.mendGang(a)
			}
		}
	}
}

func (s *Scheduler) mendGang(a *ask) {
	a.gang.torn = false
	members := a.app.source.Gang(a.demand.Record.GetGrantedGang())
	if len(members) > 0 && !members[0].Stopping() && s.presentBound(a).reason == noObstacle {
		s.grantGang(a)
		return
	}
	for _, c := range members {
		if c.Stopping() {
			continue
		}
		event := s.event(api.Cause_CAUSE_SCHEDULING)
		event.Body = &api.Event_ContainerStopRequested{ContainerStopRequested: &api.ContainerStopRequested{
			ContainerId: c.Record.GetId(), NodeId: c.Record.GetNodeId(),
			Stop: &api.Stop{
				Reason:      api.ExitReason_EXIT_REASON_EXPIRED,
				Diagnostics: "the manager failed while it granted this gang, and the next one found no room for the rest",
			},
		}}
		s.emit(event)
	}
}

// reviewGangs serves the gangs whose kept room has come, and puts those that fit back into the order.
func (s *Scheduler) reviewGangs() {
	if !s.gangs.next.isSet() {
		s.timers.set(&s.gangs.next, s.nowMs+gangRoundMs, func() { s.gangs.roundDue = true })
	}
	for _, p := range s.homePools() {
		for _, a := range slices.Clone(p.partition.gangs) {
			s.reviewGang(a)
		}
	}
}

func (s *Scheduler) reviewGang(a *ask) {
	part := a.pool().partition
	if tooLarge := s.boundAlone(a).reason != noObstacle; tooLarge != a.gang.tooLarge {
		a.gang.tooLarge = tooLarge
		s.refreshActive(a)
	}
	if !a.active || s.userIsOver(a) || a.hasClaims() && !s.claimsCanServe(a) {
		s.giveUpRoom(a)
	}
	if a.holds() {
		s.advanceHold(part.hold)
	}
	switch ready := s.ready(a); {
	case ready && (a.holds() || a.hasClaims()):
		s.grantGang(a)
	case a.holds() && part.hold.overdue:
		s.lapseHold(part.hold)
	case ready && a.bed != nil:
		s.wake(a)
	case !ready && a.bed != &part.gangBed:
		s.sleep(a, &part.gangBed)
	}
}

// userIsOver reports whether the share among users stops a gang. It does not stop one that ends a deadlock: the
// masters that are stopped for it ask again, and so lower its user's share.
func (s *Scheduler) userIsOver(a *ask) bool {
	if a.holds() && len(a.pool().partition.hold.doomed) > 0 {
		return false
	}
	return a.tenant != nil && s.overLimit(a.tenant, &a.tenant.used)
}

// ready reports whether all of a gang can be granted now.
func (s *Scheduler) ready(a *ask) bool {
	h := a.pool().partition.hold
	return a.active && !s.userIsOver(a) && (h == nil || !s.bars(h, a)) && s.presentBound(a).reason == noObstacle
}

// serveGang is a gang's turn in the order. Like any grant, it first lets those ahead of it keep the room.
func (s *Scheduler) serveGang(a *ask) {
	if !s.ready(a) {
		s.sleep(a, &a.pool().partition.gangBed)
		return
	}
	if !a.holds() && !a.hasClaims() {
		places := a.spread()
		if s.yieldToGangs(a, places[0].node) || slices.ContainsFunc(places, func(p berth) bool { return s.reserveAhead(a, p.node) }) {
			return
		}
	}
	s.grantGang(a)
}

// grantGang grants every member. It does not stop at the limit of a Run.
func (s *Scheduler) grantGang(a *ask) {
	places := a.spread()
	s.giveUpRoom(a)
	for _, p := range places {
		for range p.members {
			s.grant(a, p.node)
		}
	}
}

func (s *Scheduler) gangRound() {
	s.gangs.roundDue = false
	for _, p := range s.homePools() {
		if h := p.partition.hold; h != nil && h.awaitsMasters() {
			s.planHold(h)
		}
	}
	s.breakGangDeadlock()
}
