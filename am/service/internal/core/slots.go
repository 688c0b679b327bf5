package core

import (
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/clew/clew/am/service/internal/spec"
	"github.com/clew/clew/api"
)

// group is the slots of one component, in whatever versions it appears.
type group struct {
	name  string
	slots []*slot
	// started is set once the components before it have been whole. From then on, one instance of each will do.
	started bool
	// proven is set once an instance has been ready.
	proven bool
	// How many of its slots should do their part, and how many do, as of the last plan.
	wanted, available int
}

// slot is one numbered place in a component. It has one instance, or two while that is replaced.
type slot struct {
	group     *group
	index     int
	instances []*instance
	// want is what should run here, at a revision, or nil.
	want     *api.ServiceComponent
	revision int32
	// promoted is set once the upgrade in progress has reached it.
	promoted bool

	failures    int // In a row.
	restarts    int
	notBefore   time.Time
	lastFailure string
}

func (s *slot) name() string { return spec.InstanceName(s.group.name, s.index) }

func (s *slot) has(holds func(*instance) bool) bool { return slices.ContainsFunc(s.instances, holds) }

func (s *slot) wanted(i *instance) bool { return s.want != nil && i.revision == s.revision }

func (c *Core) slot(component string, index int) *slot {
	g := c.group(component)
	for len(g.slots) <= index {
		g.slots = append(g.slots, &slot{group: g, index: len(g.slots)})
	}
	return g.slots[index]
}

func (c *Core) group(name string) *group {
	if c.groups[name] == nil {
		c.groups[name] = &group{name: name}
	}
	return c.groups[name]
}

// ordered returns the groups in start order, with those that no version has last.
func (c *Core) ordered() []*group {
	var groups []*group
	for _, name := range slices.Concat(spec.Names(c.record.GetNext().GetSpec().GetComponents()),
		spec.Names(c.record.GetCurrent().GetSpec().GetComponents()), slices.Sorted(maps.Keys(c.groups))) {
		if g := c.group(name); !slices.Contains(groups, g) {
			groups = append(groups, g)
		}
	}
	return groups
}

func (c *Core) slots() iter.Seq[*slot] {
	return func(yield func(*slot) bool) {
		for _, g := range c.ordered() {
			for _, s := range g.slots {
				if !yield(s) {
					return
				}
			}
		}
	}
}

// plan makes the slots that the record calls for, says what each should run, and drops the spare ones.
func (c *Core) plan() {
	for _, g := range c.ordered() {
		count := int(max(c.record.GetCurrent().GetCounts()[g.name], c.record.GetNext().GetCounts()[g.name]))
		if count > 0 {
			c.slot(g.name, count-1)
		}
		g.wanted, g.available = 0, 0
		for _, s := range g.slots {
			if c.aim(s); s.want == nil {
				continue
			}
			if g.wanted++; c.available(s) {
				g.available++
			}
		}
		for len(g.slots) > count && len(g.slots[len(g.slots)-1].instances) == 0 {
			g.slots = g.slots[:len(g.slots)-1]
		}
		if len(g.slots) == 0 {
			delete(c.groups, g.name)
		}
	}
}

// aim sets what a slot should run. Until the upgrade reaches it, that is the current version, also after a crash.
func (c *Core) aim(s *slot) {
	version, next := c.record.GetCurrent(), c.record.GetNext()
	if revision := next.GetRevisions()[s.group.name]; !c.changes(s) {
		s.promoted = false
	} else if s.promoted || s.has(func(i *instance) bool { return i.revision == revision }) || c.outcomeAt(s, revision) != open {
		s.promoted, version = true, next
	}
	before := s.revision
	s.want, s.revision = nil, 0
	if c.record.GetEnd() == nil && s.index < int(version.GetCounts()[s.group.name]) {
		s.want, s.revision = spec.Component(version.GetSpec(), s.group.name), version.GetRevisions()[s.group.name]
	}
	if s.revision != before {
		s.failures, s.notBefore, s.lastFailure = 0, time.Time{}, ""
	}
}

// changes reports whether the upgrade in progress has something new for a slot.
func (c *Core) changes(s *slot) bool {
	current, next, name := c.record.GetCurrent(), c.record.GetNext(), s.group.name
	return s.index < int(next.GetCounts()[name]) &&
		(s.index >= int(current.GetCounts()[name]) || next.GetRevisions()[name] != current.GetRevisions()[name])
}

// available reports whether a slot does its part: it serves, or its work is done.
func (c *Core) available(s *slot) bool {
	return s.has((*instance).serving) || c.outcome(s) == succeeded ||
		c.outcomeAt(s, c.record.GetCurrent().GetRevisions()[s.group.name]) == succeeded
}

// blocker names a component that must be ready before a slot may start, or returns "".
func (c *Core) blocker(s *slot) string {
	for _, name := range s.want.GetAfter() {
		if g := c.group(name); g.available < g.wanted && (g.available == 0 || !s.group.started && !c.record.GetWasReady()) {
			return name
		}
	}
	s.group.started = true
	return ""
}
