package core

import (
	"fmt"
	"slices"
	"time"

	"github.com/clew/clew/am/service/internal/spec"
	"github.com/clew/clew/api"
)

// stopSlack is how long past its grace an agent may take before its node is told to end it.
const stopSlack = 5 * time.Second

// reconcile retires the instances that have to go, and returns the slots that need a container.
func (c *Core) reconcile() (needy []*slot) {
	var stopsLater map[string]bool
	if c.record.GetEnd() != nil {
		stopsLater = c.dependedOn()
	}
	for s := range c.slots() {
		if stopsLater[s.group.name] {
			continue
		}
		keeper := s.keeper()
		replacing := keeper == nil && c.mayStart(s) && (s == c.step || !s.has(s.holdsOn))
		inPlace := replacing && (s.want.GetStopFirst() || c.cramped(s))
		for _, i := range s.instances {
			c.retire(i, c.whyRetire(i, keeper, inPlace))
		}
		// Never a third: an instance that is slow to go must not let them pile up.
		if replacing && (len(s.instances) == 0 || len(s.instances) == 1 && !inPlace) {
			needy = append(needy, s)
		}
	}
	return needy
}

// keeper returns the instance that is to stay, if the slot has one. One that serves and is about
// to be preempted will do only where its replacement could not run beside it.
func (s *slot) keeper() (best *instance) {
	rank := func(i *instance) int {
		switch {
		case i == nil || !s.wanted(i) || i.leaving() || i.warned && i.ready() && !s.want.GetStopFirst():
			return 0
		case i.serving():
			return 3
		case i.ready():
			return 2
		}
		return 1
	}
	for _, i := range s.instances {
		if rank(i) > rank(best) {
			best = i
		}
	}
	return best
}

// holdsOn reports whether an instance of another revision does the slot's work until the slot's turn comes.
func (s *slot) holdsOn(i *instance) bool {
	return !s.wanted(i) && !i.leaving() && (i.ready() || i.silent)
}

// standIn returns the one instance that serves until the keeper is ready, or nil.
func (s *slot) standIn(keeper *instance) (best *instance) {
	for _, i := range s.instances {
		if i != keeper && !i.leaving() && (i.ready() || i.silent) && (best == nil || i.serving() && !best.serving()) {
			best = i
		}
	}
	return best
}

func (c *Core) mayStart(s *slot) bool {
	return s.want != nil && c.outcome(s) == open && c.due(s.notBefore) && c.blocker(s) == ""
}

// whyRetire says why an instance has to go now, or returns "".
func (c *Core) whyRetire(i, keeper *instance, inPlace bool) string {
	switch s := i.slot; {
	case i == keeper:
		return ""
	case c.record.GetEnd() != nil:
		return "the service is stopping"
	case s.want == nil:
		return "it is no longer needed"
	case inPlace, keeper != nil && keeper.ready(), c.outcome(s) == succeeded, i != s.standIn(keeper):
		return "it is replaced by " + spec.TaskName(s.group.name, s.index, s.revision)
	}
	return ""
}

// dependedOn returns the components that a running one starts after, directly or not.
func (c *Core) dependedOn() map[string]bool {
	needed := map[string]bool{}
	for _, later := range slices.Backward(c.record.GetCurrent().GetSpec().GetComponents()) {
		if needed[later.GetName()] || slices.ContainsFunc(c.group(later.GetName()).slots, func(s *slot) bool { return len(s.instances) > 0 }) {
			for _, name := range later.GetAfter() {
				needed[name] = true
			}
		}
	}
	return needed
}

// retire moves an instance on through draining, being told and being forced. With no reason, one
// that only drains returns to the endpoints.
func (c *Core) retire(i *instance, reason string) {
	if !i.leaving() && reason == "" {
		i.drainingSince = time.Time{}
		return
	}
	component := c.componentOf(i)
	if i.toldAt.IsZero() {
		if i.drainingSince.IsZero() {
			i.drainingSince = c.now
		}
		hasClients := !i.readySince.IsZero() && !i.leaving() && len(i.report.GetPorts()) > 0 && c.record.GetEnd() == nil
		if hasClients && !c.due(i.drainingSince.Add(spec.Duration(component.GetDrainMs()))) {
			return
		}
		i.toldAt, i.reason = c.now, reason
	}
	if !i.forced && (i.report == nil || c.due(i.toldAt.Add(spec.Duration(component.GetGraceMs())+stopSlack))) {
		i.forced, c.effects.Stop = true, append(c.effects.Stop, i.id)
	}
}

func (c *Core) launch(s *slot, id, node string) {
	i := c.add(s, id, node, s.revision)
	c.effects.Launches = append(c.effects.Launches, Launch{ContainerID: id, Component: s.want, Index: s.index, Revision: s.revision})
	message := ""
	if s.failures > 0 {
		message = fmt.Sprintf("try %d", s.failures+1)
	}
	c.report(i.task(), api.TaskState_TASK_STATE_STARTED, id, message)
}
