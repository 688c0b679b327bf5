// Package core decides what a service's master does. It does no I/O and reads no clock: the caller
// tells it what has happened, calls Decide, and carries out the Effects.
//
// Little has to be saved. A container's task name says which instance and revision it is, and each
// agent reports its own ports and readiness, so a new master reads the progress of an upgrade off
// the containers that it inherits.
package core

import (
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/am/service/internal/spec"
	"github.com/clew/clew/api"
)

// Effects are carried out in the order of these fields, and none before Save is durable.
type Effects struct {
	// Save is nil if the record has not changed.
	Save *api.ServiceRecord
	// Blacklist says of each host whether it goes on the list or off it.
	Blacklist   map[string]bool
	Asks        []*api.Ask
	Launches    []Launch
	Release     []string
	Stop        []string
	Transitions []*api.TaskTransition
	// Finish is set once the service is over.
	Finish *api.ServiceRecord_End
	// Wake is when Decide must be called again, if nothing happens before. Zero is never.
	Wake time.Time
}

// Launch starts an instance in a container.
type Launch struct {
	ContainerID string
	Component   *api.ServiceComponent
	Index       int
	Revision    int32
}

// Core is one attempt's view of a service. It is not safe for concurrent use.
type Core struct {
	now     time.Time
	record  *api.ServiceRecord
	unsaved bool

	groups    map[string]*group
	instances map[string]*instance // By container id.
	failures  []*api.ServiceStatus_Failure

	// step is the one slot whose instance is being replaced by one of another revision.
	step      *slot
	stepSince time.Time

	placement placement
	effects   Effects
	wake      time.Time
}

// FirstRecord returns the record of a new service, whose spec is valid.
func FirstRecord(service *api.ServiceSpec) *api.ServiceRecord {
	return &api.ServiceRecord{Current: nextVersion(nil, 1, service), LastVersion: 1}
}

// New takes over a record. Call Adopt for each inherited container before the first Decide.
func New(record *api.ServiceRecord, now time.Time) *Core {
	return &Core{now: now, record: proto.CloneOf(record), unsaved: true,
		groups: map[string]*group{}, instances: map[string]*instance{}, placement: newPlacement()}
}

// Decide works out what follows from all that the core has been told.
func (c *Core) Decide(now time.Time) Effects {
	overslept := !c.wake.IsZero() && now.Sub(c.wake) > HoldTime
	c.now, c.wake = now, time.Time{}
	c.listen(overslept)
	if !c.Recovering() {
		c.plan()
		c.advanceRollout()
		c.place(c.reconcile())
		c.judge()
	}
	c.watch()
	effects := c.effects
	if c.unsaved {
		effects.Save = proto.CloneOf(c.record)
	}
	effects.Wake = c.wake
	c.effects, c.unsaved = Effects{}, false
	return effects
}

// due reports whether a time has come. If not, the core is woken then.
func (c *Core) due(at time.Time) bool {
	if !c.now.Before(at) {
		return true
	}
	if c.wake.IsZero() || at.Before(c.wake) {
		c.wake = at
	}
	return false
}

func (c *Core) report(task string, state api.TaskState, containerID, message string) {
	c.effects.Transitions = append(c.effects.Transitions, &api.TaskTransition{Task: task, State: state, ContainerId: containerID, Message: message})
}

// watch lists the containers whose ends the next master must look up if it does not inherit them.
// An instance that is always restarted needs no such care, so its starts cost no saves.
func (c *Core) watch() {
	var watched []string
	for _, id := range slices.Sorted(maps.Keys(c.instances)) {
		if i := c.instances[id]; !i.leaving() && len(watched) < spec.MaxInstances && !alwaysRestarted(c.componentOf(i)) {
			watched = append(watched, id)
		}
	}
	if !slices.Equal(watched, c.record.GetWatched()) {
		c.record.Watched, c.unsaved = watched, true
	}
}

// judge notes that the service has come up, or that it is over.
func (c *Core) judge() {
	if c.record.GetEnd() == nil && !c.record.GetWasReady() && c.whole() {
		c.record.WasReady, c.unsaved = true, true
	}
	if len(c.instances) > 0 {
		return
	}
	if failed, spent := c.spent(); spent {
		c.end(failed != "", failed)
	}
	c.effects.Finish = c.record.GetEnd()
}

// end begins to stop the service. The first reason stands.
func (c *Core) end(failed bool, message string) {
	if c.record.GetEnd() == nil {
		c.record.End, c.unsaved = &api.ServiceRecord_End{Failed: failed, Message: message}, true
	}
}

// whole reports whether every instance is ready or has succeeded.
func (c *Core) whole() bool {
	for s := range c.slots() {
		if s.want != nil && !c.available(s) {
			return false
		}
	}
	return true
}

// spent reports whether no instance will ever run again, and why if that is a failure. A component
// that is scaled to 0 keeps the service open.
func (c *Core) spent() (failure string, spent bool) {
	if c.record.GetNext() != nil || slices.Contains(slices.Collect(maps.Values(c.record.GetCurrent().GetCounts())), 0) {
		return "", false
	}
	for s := range c.slots() {
		switch outcome := c.outcome(s); {
		case outcome == failed && failure == "":
			failure = s.name() + " failed and is not restarted"
			if s.lastFailure != "" {
				failure += ": " + s.lastFailure
			}
		case s.want != nil && outcome == open && c.blocker(s) == "":
			return "", false
		}
	}
	return failure, true
}
