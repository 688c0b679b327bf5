package core

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/clew/clew/am/service/internal/spec"
	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/text"
)

const (
	// stableAfter is how long an instance must have been ready for its earlier failures to be forgotten.
	stableAfter = time.Minute
	// triesAtStart ends a new service whose component never comes up, unless its file gives retries.
	triesAtStart = 3
	maxFailures  = 10
	// maxMessageBytes has room for the 4 KiB of standard error that a node reports.
	maxMessageBytes = 5 << 10
)

// Cause is whose doing a container's end was.
type Cause int

// An instance's own doing counts against it. A node's makes the host shunned for a while.
const (
	Taken Cause = iota // Preempted, lost or stopped.
	ExitedCleanly
	Crashed
	NotLaunched // Its program or a file could not be had, which may be its own doing or its node's.
	Refused     // By its node, for a reason of the node's.
)

// End is how a container ended.
type End struct {
	ContainerID string
	Cause       Cause
	Words       string
}

// Ended takes the end of a container.
func (c *Core) Ended(now time.Time, end End) {
	c.now = now
	c.placement.grants = slices.DeleteFunc(c.placement.grants, func(g grant) bool { return g.id == end.ContainerID })
	i := c.instances[end.ContainerID]
	if i == nil {
		return
	}
	s := i.slot
	c.aim(s) // While the instance still shows how far the upgrade has come.
	c.remove(i)
	if end.Cause == NotLaunched || end.Cause == Refused {
		c.placement.shun(now, i.node)
	}
	state, words := api.TaskState_TASK_STATE_RETRYING, end.Words
	switch {
	case i.leaving():
		state, words = api.TaskState_TASK_STATE_SUCCEEDED, "stopped: "+cmp.Or(i.reason, "an earlier master ordered it")
	case !s.wanted(i):
		state = api.TaskState_TASK_STATE_FAILED
	case end.Cause == ExitedCleanly && !alwaysRestarted(s.want):
		state, words, s.group.proven = api.TaskState_TASK_STATE_SUCCEEDED, "", true
		c.finish(s, succeeded)
	case end.Cause == ExitedCleanly:
		words = "exited with code 0, and should have run on; a program must stay in the foreground, or have `restart: on-failure`"
		fallthrough
	case end.Cause == Crashed || end.Cause == NotLaunched:
		state = c.blame(i, words)
	default:
		s.restarts++
	}
	c.report(i.task(), state, i.id, words)
}

// blame counts a failure against an instance, and says whether it runs again.
func (c *Core) blame(i *instance, words string) api.TaskState {
	s, policy := i.slot, i.slot.want.GetRestart()
	if !i.readySince.IsZero() && c.now.Sub(i.readySince) >= stableAfter {
		s.failures = 0
	}
	s.failures++
	s.lastFailure = text.Cut(words, maxMessageBytes)
	c.failures = append(c.failures[max(0, len(c.failures)+1-maxFailures):],
		&api.ServiceStatus_Failure{Instance: s.name(), ContainerId: i.id, TimeMs: c.now.UnixMilli(), Message: s.lastFailure})
	which := fmt.Sprintf("%s (%s)", s.name(), i.id)
	if s.failures > 1 {
		which = fmt.Sprintf("%s (%s, after %d tries)", s.name(), i.id, s.failures)
	}

	givenUp := policy.GetWhen() == api.ServiceComponent_Restart_WHEN_NEVER || policy.Retries != nil && s.failures > int(policy.GetRetries())
	hopeless := givenUp || policy.Retries == nil && !s.group.proven && s.failures >= triesAtStart
	switch {
	case s.promoted:
		c.abandon(which + ": " + s.lastFailure)
	case hopeless && !c.record.GetWasReady():
		c.end(true, "the service did not start: "+which+": "+s.lastFailure)
	case givenUp:
		c.finish(s, failed)
	default:
		s.restarts++
		s.notBefore = c.now.Add(doubled(spec.Duration(policy.GetBackoffMs()), s.failures-1, spec.Duration(policy.GetMaxBackoffMs())))
		return api.TaskState_TASK_STATE_RETRYING
	}
	return api.TaskState_TASK_STATE_FAILED
}

func doubled(first time.Duration, times int, most time.Duration) time.Duration {
	for ; times > 0 && first < most; times-- {
		first *= 2
	}
	return min(first, most)
}

func alwaysRestarted(component *api.ServiceComponent) bool {
	return component.GetRestart().GetWhen() == api.ServiceComponent_Restart_WHEN_UNSPECIFIED
}

// outcome says whether a slot runs again.
type outcome int

const (
	open outcome = iota
	succeeded
	failed
)

func (c *Core) finished(component string, revision int32) *api.ServiceRecord_Finished {
	for _, f := range c.record.GetFinished() {
		if f.GetRevision() == revision && f.GetComponent() == component {
			return f
		}
	}
	return nil
}

func (c *Core) outcome(s *slot) outcome { return c.outcomeAt(s, s.revision) }

func (c *Core) outcomeAt(s *slot, revision int32) outcome {
	f := c.finished(s.group.name, revision)
	if _, found := slices.BinarySearch(f.GetSucceeded(), int32(s.index)); found {
		return succeeded
	}
	if slices.Contains(f.GetFailed(), int32(s.index)) {
		return failed
	}
	return open
}

func (c *Core) finish(s *slot, how outcome) {
	if c.outcome(s) != open {
		return
	}
	f := c.finished(s.group.name, s.revision)
	if f == nil {
		f = &api.ServiceRecord_Finished{Component: s.group.name, Revision: s.revision}
		c.record.Finished = append(c.record.Finished, f)
	}
	if c.unsaved = true; how == succeeded {
		f.Succeeded = append(f.Succeeded, int32(s.index))
		slices.Sort(f.Succeeded)
	} else {
		f.Failed = append(f.Failed, int32(s.index))
	}
}

// tidy forgets the outcomes of instances that no version has any more.
func (c *Core) tidy() {
	c.record.Finished = slices.DeleteFunc(c.record.Finished, func(f *api.ServiceRecord_Finished) bool {
		var count int32
		for _, version := range c.versions() {
			if version.GetRevisions()[f.GetComponent()] == f.GetRevision() {
				count = max(count, version.GetCounts()[f.GetComponent()])
			}
		}
		gone := func(index int32) bool { return index >= count }
		f.Succeeded, f.Failed = slices.DeleteFunc(f.Succeeded, gone), slices.DeleteFunc(f.Failed, gone)
		return len(f.GetSucceeded())+len(f.GetFailed()) == 0
	})
	c.unsaved = true
}
