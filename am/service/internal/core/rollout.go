package core

import (
	"fmt"
	"slices"
	"time"

	"github.com/clew/clew/api"
)

const (
	// roomPatience is how long a replacement waits for room beside the old instance before it takes that one's.
	roomPatience = 15 * time.Second
	// stepPatience is how long an upgrade waits for one instance to be launched.
	stepPatience = 10 * time.Minute
)

// advanceRollout picks the slot to replace next. A rollback needs no state of its own: it is the
// replacing of whatever is not at the current version.
func (c *Core) advanceRollout() {
	if c.record.GetEnd() != nil {
		c.step = nil
		return
	}
	if c.step == nil || !c.behind(c.step) {
		c.step, c.stepSince = c.nextStep(), c.now
	}
	switch s := c.step; {
	case c.record.GetNext() == nil:
	case s == nil:
		c.commit()
	case s.promoted && s.keeper() != nil:
		c.stepSince = c.now
	case c.due(c.stepSince.Add(stepPatience)):
		c.abandon(fmt.Sprintf("%s could not be launched in %s: %s", s.name(), stepPatience, c.waitsFor(s)))
	default:
		s.promoted = true
		c.aim(s)
	}
}

// behind reports whether a slot has yet to reach, or to settle at, the version that is being rolled out.
func (c *Core) behind(s *slot) bool {
	if c.record.GetNext() == nil {
		// The end of a step waits for the old instance to be gone and the new one to be ready.
		return s.want != nil && (s.has(func(i *instance) bool { return !s.wanted(i) }) || s == c.step && c.outcome(s) == open && !c.settled(s))
	}
	return c.changes(s) && (!s.promoted || !c.settled(s))
}

func (c *Core) settled(s *slot) bool {
	if c.outcome(s) == succeeded {
		return len(s.instances) == 0
	}
	return len(s.instances) == 1 && s.wanted(s.instances[0]) && s.instances[0].ready()
}

// nextStep goes through the components in start order. Within one, it first ends what has begun,
// and then takes the slots that serve nobody, whose replacing costs nothing.
func (c *Core) nextStep() (best *slot) {
	urgency := func(s *slot) int {
		switch {
		case s.promoted || len(s.instances) > 1:
			return 2
		case !s.has((*instance).ready):
			return 1
		}
		return 0
	}
	for s := range c.slots() {
		if c.behind(s) && (best == nil || urgency(s) > urgency(best) && (s.group == best.group || urgency(s) == 2)) {
			best = s
		}
	}
	return best
}

// cramped reports whether the step has waited long for room, and the other instances can carry its load.
func (c *Core) cramped(s *slot) bool {
	if s != c.step {
		return false
	}
	others := slices.DeleteFunc(slices.Clone(s.group.slots), func(other *slot) bool { return other == s || other.want == nil })
	return len(others) > 0 && !slices.ContainsFunc(others, func(other *slot) bool { return !other.has((*instance).serving) }) &&
		c.due(c.stepSince.Add(roomPatience))
}

func upgradeTask(version *api.ServiceRecord_Version) string {
	return fmt.Sprintf("upgrade to v%d", version.GetNumber())
}

func (c *Core) begin(next *api.ServiceRecord_Version, by string) {
	c.record.Next, c.record.Message, c.step = next, "", nil
	c.revive(func(string) bool { return true })
	c.report(upgradeTask(next), api.TaskState_TASK_STATE_STARTED, "", fmt.Sprintf("from v%d, by %s", c.record.GetCurrent().GetNumber(), by))
}

func (c *Core) commit() {
	r := c.record
	c.report(upgradeTask(r.GetNext()), api.TaskState_TASK_STATE_SUCCEEDED, "", "")
	r.Previous, r.Current, r.Next = r.GetCurrent(), r.GetNext(), nil
	c.tidy()
	c.plan()
}

// abandon gives up the upgrade in progress, which begins its rollback.
func (c *Core) abandon(why string) {
	r := c.record
	r.Message = fmt.Sprintf("version %d was given up for version %d: %s", r.GetNext().GetNumber(), r.GetCurrent().GetNumber(), why)
	c.report(upgradeTask(r.GetNext()), api.TaskState_TASK_STATE_FAILED, "", why)
	r.Next, c.step = nil, nil
	c.tidy()
	c.plan()
	c.due(c.now.Add(time.Millisecond))
}
