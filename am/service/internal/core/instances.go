package core

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/am/service/internal/spec"
	"github.com/clew/clew/api"
)

const (
	// HoldTime is the longest that an agent's call may wait for news, and so the time between its calls.
	HoldTime = 5 * time.Second
	// silentAfter is three calls missed. A silent instance leaves the endpoints. It is replaced only
	// when its container has ended, since it may be running still.
	silentAfter = 3 * HoldTime
)

// instance is a container that runs, or is about to.
type instance struct {
	id, node string
	slot     *slot
	revision int32

	// report is nil until its agent has called this master.
	report     *api.InstanceReport
	heardAt    time.Time // Zero if it is not expected to call yet: its files may take long.
	silent     bool
	readySince time.Time
	warned     bool

	// It has left the endpoints since drainingSince, and was told to stop at toldAt, for a reason.
	drainingSince, toldAt time.Time
	reason                string
	forced                bool
}

func (i *instance) task() string { return spec.TaskName(i.slot.group.name, i.slot.index, i.revision) }

func (i *instance) ready() bool {
	return i.report.GetPhase() == api.InstancePhase_INSTANCE_PHASE_READY && !i.silent && !i.leaving()
}

func (i *instance) serving() bool { return i.ready() && i.drainingSince.IsZero() }

// leaving is past recall, unlike draining.
func (i *instance) leaving() bool {
	return !i.toldAt.IsZero() || i.report.GetPhase() == api.InstancePhase_INSTANCE_PHASE_STOPPING
}

// componentOf returns the newest spec of an instance's revision, or nil if no version has that any more.
func (c *Core) componentOf(i *instance) *api.ServiceComponent {
	for _, version := range c.versions() {
		if name := i.slot.group.name; version.GetRevisions()[name] == i.revision {
			return spec.Component(version.GetSpec(), name)
		}
	}
	return nil
}

func (c *Core) add(s *slot, id, node string, revision int32) *instance {
	i := &instance{id: id, node: node, slot: s, revision: revision}
	s.instances, c.instances[id] = append(s.instances, i), i
	return i
}

func (c *Core) remove(i *instance) {
	i.slot.instances = slices.DeleteFunc(i.slot.instances, func(other *instance) bool { return other == i })
	delete(c.instances, i.id)
}

// Adopt takes over a container of an earlier attempt.
func (c *Core) Adopt(id, node, task string) {
	component, index, revision, ok := spec.ParseTask(task)
	if !ok {
		c.effects.Stop = append(c.effects.Stop, id)
		return
	}
	s := c.slot(component, index)
	c.add(s, id, node, revision).heardAt, s.group.started = c.now, true
}

// Recovering reports whether an inherited instance has yet to call, and may still. Until then the
// endpoints would be short, and any decision a guess.
func (c *Core) Recovering() bool {
	for _, i := range c.instances {
		if i.report == nil && !i.heardAt.IsZero() && !i.silent {
			return true
		}
	}
	return false
}

// Heard takes an agent's call, and reports whether it brought anything to Decide on.
func (c *Core) Heard(now time.Time, id string, report *api.InstanceReport) (news bool) {
	i := c.instances[id]
	if i == nil {
		return false
	}
	news = i.silent
	i.heardAt, i.silent = now, false
	if i.report != nil && report.GetNumber() <= i.report.GetNumber() {
		return news
	}
	if i.report = proto.CloneOf(report); i.ready() && i.readySince.IsZero() {
		i.readySince, i.slot.group.proven = now, true
		c.placement.forgive(i.node)
	}
	return true
}

// MustStop reports whether an agent is to end its instance.
func (c *Core) MustStop(id string) bool {
	i := c.instances[id]
	return i == nil || !i.toldAt.IsZero()
}

// Warned notes that the manager wants a container back, or no longer does.
func (c *Core) Warned(id string, warned bool) {
	if i := c.instances[id]; i != nil {
		i.warned = warned
	}
}

// listen marks the instances that have stopped calling. A master that was held up blames none of them.
func (c *Core) listen(overslept bool) {
	for _, i := range c.instances {
		if i.heardAt.IsZero() || i.silent {
			continue
		}
		if overslept {
			i.heardAt = c.now
		}
		i.silent = c.due(i.heardAt.Add(silentAfter))
	}
}
