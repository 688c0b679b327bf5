package scheduler

import (
	"fmt"
	"slices"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

// claim is room on a node that preemption is freeing for one container of an ask. On every node,
// what is free and what is leaving together cover the claims.
type claim struct {
	ask      *ask
	node     *node
	victims  []*cluster.Container // Those that have not ended. Some may be on other nodes, for a queue's headroom.
	deadlock bool                 // It is owed to no share: it ends a deadlock of masters.
	deadline timer
	dropped  bool
}

func (s *Scheduler) openClaim(c *claim) {
	a := c.ask
	if r := c.node.reservation; r != nil {
		s.release(r)
	}
	a.keeps().claims, c.node.claims = append(a.keeps().claims, c), append(c.node.claims, c)
	s.preemption.claims = append(s.preemption.claims, c)
	s.countClaim(c, 1)
	s.trimKept(a)
	s.touchNode(c.node)
	s.doubtWait(a.app)
}

func (s *Scheduler) countClaim(c *claim, sign int64) {
	a := c.ask
	if a.gang != nil {
		a.gang.claimed += int(sign)
	}
	addTimes(&c.node.claimed, &a.shape.need, sign)
	s.keep(a.stake, reservedSum, &a.size, sign)
	s.keep(a.stake, claimedSum, &a.size, sign)
	s.order.touch(&a.entry)
}

// dropClaim ends a claim. Its victims are spared, unless they are stopping already.
func (s *Scheduler) dropClaim(c *claim) {
	a := c.ask
	c.dropped = true
	a.claims, c.node.claims = without(a.claims, c), without(c.node.claims, c)
	s.timers.stop(&c.deadline)
	s.countClaim(c, -1)
	s.reopenFrom(a.leaf)
	s.touchNode(c.node)
	s.doubtWait(a.app)
	for _, victim := range c.victims {
		if !victim.Stopping() {
			s.unmark(victim)
			s.touchNode(s.nodes[victim.Node])
			s.preemption.spared = append(s.preemption.spared, victim)
		}
	}
}

func (s *Scheduler) mark(victim *cluster.Container, c *claim) {
	s.preemption.victims[victim] = c
	s.countLeaving(victim, 1)
}

func (s *Scheduler) unmark(victim *cluster.Container) {
	delete(s.preemption.victims, victim)
	s.countLeaving(victim, -1)
}

func (s *Scheduler) countLeaving(victim *cluster.Container, sign int64) {
	n := s.nodes[victim.Node]
	addTimes(&n.leaving, &victim.Size, sign)
	s.keep(s.stakeOf(victim, n), leavingSum, &victim.Size, sign)
}

func (s *Scheduler) victimEnded(victim *cluster.Container) {
	if victim.Record.GetPreemption() == nil {
		return
	}
	if c := s.preemption.victims[victim]; c != nil {
		s.unmark(victim)
		c.victims = without(c.victims, victim)
		if !c.dropped {
			s.touchNode(c.node)
		}
	}
}

// prospect is the room that the node will have once its victims are gone and its claims are served.
func (n *node) prospect() resources { return n.source.Free().Add(n.leaving).Sub(n.claimed) }

// serveClaims grants the claims whose room has come, and drops those whose room will not.
func (s *Scheduler) serveClaims(n *node) {
	for at := len(n.claims) - 1; at >= 0; at-- {
		c := n.claims[at]
		if need := c.ask.shape.need; !c.ask.allows(n) || !need.FitsIn(n.prospect().Add(need)) {
			s.dropClaim(c)
		}
	}
	for _, c := range slices.Clone(n.claims) {
		a := c.ask
		switch {
		case c.dropped, a.gang != nil: // A gang's claims are served together.
		case !a.allows(n): // The grant before used up the places that it names.
			s.dropClaim(c)
		case a.shape.need.FitsIn(n.source.Free()) && a.pastMaximum() == nil && c.leavesEnough():
			s.dropClaim(c)
			s.grant(a, n)
		case len(c.victims) == 0 && a.pastMaximum() != nil:
			s.dropClaim(c)
		}
	}
}

// leavesEnough reports whether the node's other claims stay covered if this one is served now, and its victims spared.
func (c *claim) leavesEnough() bool {
	n := c.node
	others := n.claimed.Sub(c.ask.shape.need)
	left := n.prospect().Add(others)
	for _, victim := range c.victims {
		if victim.Node == n.source && !victim.Stopping() {
			left = left.Sub(victim.Size)
		}
	}
	return others.FitsIn(left)
}

// warn tells the victims' masters, and starts the time that they have.
func (s *Scheduler) warn(c *claim) {
	s.cancelWarnings()
	deadlineMs := s.nowMs + s.config.GetPreemption().GetKillAfterMs()
	s.announce(c, deadlineMs)
	s.setDeadline(c, deadlineMs)
}

func (s *Scheduler) announce(c *claim, deadlineMs int64) {
	record := c.ask.app.source.Record
	for _, victim := range c.victims {
		event := s.event(api.Cause_CAUSE_PREEMPTION)
		event.Body = &api.Event_PreemptionWarned{PreemptionWarned: &api.PreemptionWarned{
			ContainerId: victim.Record.GetId(), NodeId: victim.Record.GetNodeId(),
			Preemption: &api.Preemption{
				ApplicationId: record.GetId(), Demand: c.ask.demand.Record.GetKey(), Queue: record.GetQueue(),
				User: record.GetUser(), TraceId: record.GetTraceId(), WarnedMs: s.nowMs, DeadlineMs: deadlineMs,
			},
		}}
		s.emit(event)
	}
}

func (s *Scheduler) setDeadline(c *claim, atMs int64) {
	if atMs <= s.nowMs {
		s.preemption.due = append(s.preemption.due, c)
	} else if len(c.victims) > 0 {
		s.timers.set(&c.deadline, atMs, func() { s.preemption.due = append(s.preemption.due, c) })
	}
}

func (s *Scheduler) cancelWarnings() {
	drain(&s.preemption.spared, func(victim *cluster.Container) {
		if s.state.Containers[victim.ID] == nil || victim.Stopping() || victim.Record.GetPreemption() == nil {
			return
		}
		event := s.event(api.Cause_CAUSE_PREEMPTION)
		event.Body = &api.Event_PreemptionCancelled{PreemptionCancelled: &api.PreemptionCancelled{
			ContainerId: victim.Record.GetId(), NodeId: victim.Record.GetNodeId(),
		}}
		s.emit(event)
	})
}

// enforce stops the victims of a claim whose time is up.
func (s *Scheduler) enforce(c *claim) {
	if c.dropped {
		return
	}
	record := c.ask.app.source.Record
	why := fmt.Sprintf("queue %s was below its share", record.GetQueue())
	if c.deadlock {
		why = "masters held the room that every waiting task needed; this master starts again when there is room"
	}
	for _, victim := range slices.Clone(c.victims) {
		if victim.Stopping() {
			continue
		}
		event := s.event(api.Cause_CAUSE_PREEMPTION)
		event.Body = &api.Event_ContainerStopRequested{ContainerStopRequested: &api.ContainerStopRequested{
			ContainerId: victim.Record.GetId(), NodeId: victim.Record.GetNodeId(),
			Stop: &api.Stop{
				Reason: api.ExitReason_EXIT_REASON_PREEMPTED, Requester: record.GetId(),
				Diagnostics: fmt.Sprintf("preempted for %s of user %s: %s", record.GetId(), record.GetUser(), why),
			},
		}}
		s.emit(event)
	}
}

// adoptClaims takes up the preemptions that the state shows to be under way. Those for a gang begin again,
// since the state does not show the members for which room was free.
func (s *Scheduler) adoptClaims() {
	warned := map[cluster.ContainerID]*cluster.Container{}
	for id, c := range s.state.Containers {
		if c.Record.GetPreemption() != nil {
			warned[id] = c
		}
	}
	var claims []*claim
	ofGang := map[gangID]*claim{}
	for _, victim := range cluster.Sorted(warned) {
		n, a := s.nodes[victim.Node], s.beneficiary(victim.Record.GetPreemption())
		at := slices.IndexFunc(n.claims, func(c *claim) bool { return c.ask == a && !a.shape.need.FitsIn(n.prospect().Add(a.shape.need)) })
		var c *claim
		switch fellows, seen := ofGang[gangOf(victim)]; {
		case seen && victim.Record.GetGang() != 0: // It shares their fate.
			c = fellows
		case at >= 0:
			c = n.claims[at]
		case a != nil && a.gang == nil && n.usable && n.partition == a.pool().partition && len(a.keeps().claims) < a.count:
			c = &claim{ask: a, node: n, deadlock: s.breaksDeadlocks()}
			s.openClaim(c)
			claims = append(claims, c)
		}
		if ofGang[gangOf(victim)] = c; c == nil {
			s.preemption.spared = append(s.preemption.spared, victim)
			continue
		}
		c.victims = append(c.victims, victim)
		s.mark(victim, c)
	}
	for _, c := range claims {
		s.setDeadline(c, c.victims[0].Record.GetPreemption().GetDeadlineMs())
	}
}

func (s *Scheduler) beneficiary(p *api.Preemption) *ask {
	id, idErr := cluster.ParseAppID(p.GetApplicationId())
	key, keyErr := s.state.DemandKey(p.GetDemand())
	if source := s.state.Apps[id]; source != nil && idErr == nil && keyErr == nil {
		if a := s.asks[source.Demand(key)]; a != nil && a.active {
			return a
		}
	}
	return nil
}
