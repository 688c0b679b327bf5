package shell

import (
	"fmt"
	"slices"

	"github.com/clew/clew/am"
	"github.com/clew/clew/api"
)

const maxFailuresTold = 3

// judge scores a try that is over, and logs what became of each task. It returns no status if the gang is to run again.
func (g *gangRunner) judge() (status api.FinalStatus, diagnostics string) {
	ends, state := g.try.ends, api.TaskState_TASK_STATE_RETRYING
	cause, counted := g.causeOf(ends)
	if counted {
		g.saved.Failures++
	}
	if g.saved.Running != nil || counted {
		g.saved.Tries++
	}
	g.saved.Running = nil
	switch {
	case g.fatal != "":
		status, diagnostics = api.FinalStatus_FINAL_STATUS_FAILED, g.fatal
	case cause == nil && len(ends) == g.job.Count:
		status, state = api.FinalStatus_FINAL_STATUS_SUCCEEDED, api.TaskState_TASK_STATE_SUCCEEDED
	case cause != nil && (g.saved.Failures > g.job.Retries || hasBadSpec(*cause)):
		status, diagnostics = api.FinalStatus_FINAL_STATUS_FAILED, "the gang failed: "+describeMember(*cause)
		if g.saved.Failures > 1 {
			diagnostics = fmt.Sprintf("the gang failed %d times; the last time, %s", g.saved.Failures, describeMember(*cause))
		}
		diagnostics += otherFailures(ends, *cause)
	}
	if status == api.FinalStatus_FINAL_STATUS_FAILED {
		state = api.TaskState_TASK_STATE_FAILED
	}
	for _, ended := range ends {
		transition := &api.TaskTransition{Task: ended.Task, State: state, ContainerId: ended.ContainerID}
		switch {
		case cause == nil:
		case ended.ContainerID == cause.ContainerID || ended.Failed():
			transition.Message = ended.Describe()
		default:
			transition.Message = "its gang lost " + nameOf(*cause)
		}
		if ended.Task != "" {
			g.master.Report(transition)
		}
	}
	return status, diagnostics
}

// causeOf returns the end that broke a try, if one did, and whether it counts against the retries. What the cluster did
// comes before any failure, since programs fail when a peer goes away.
func (g *gangRunner) causeOf(ends []am.Ended) (cause *am.Ended, counted bool) {
	first := func(is func(am.Ended) bool) bool {
		at := slices.IndexFunc(ends, is)
		if at >= 0 {
			cause = &ends[at]
		}
		return at >= 0
	}
	endedBy := func(reasons ...api.ExitReason) func(am.Ended) bool {
		return func(e am.Ended) bool { return slices.Contains(reasons, e.Exit.GetReason()) }
	}
	switch {
	case first(hasBadSpec):
		return cause, true
	case first(endedBy(api.ExitReason_EXIT_REASON_PREEMPTED, api.ExitReason_EXIT_REASON_NODE_LOST)):
	case first(endedBy(api.ExitReason_EXIT_REASON_EXCEEDED_MEMORY)), first(am.Ended.Failed):
		return cause, true
	case first(endedBy(api.ExitReason_EXIT_REASON_STATUS_LOST)):
		g.saved.Unseen++
		return cause, g.saved.Unseen > maxUnseen
	default:
		first(func(e am.Ended) bool { return !e.Succeeded() })
	}
	return cause, false
}

// otherFailures tells of the members that failed in other ways. The first to be heard of may only have missed one of them.
func otherFailures(ends []am.Ended, cause am.Ended) (lines string) {
	told := []int32{cause.Exit.GetStatus()}
	for _, ended := range ends {
		if status := ended.Exit.GetStatus(); ended.Failed() && !slices.Contains(told, status) && len(told) < maxFailuresTold {
			told, lines = append(told, status), lines+"\nAlso "+describeMember(ended)
		}
	}
	return lines
}

func hasBadSpec(ended am.Ended) bool {
	return api.KindOf(ended.LaunchErr) == api.ErrorKind_ERROR_KIND_INVALID
}

func nameOf(ended am.Ended) string {
	if ended.Task == "" {
		return ended.ContainerID
	}
	return fmt.Sprintf("%s (%s)", ended.Task, ended.ContainerID)
}

func describeMember(ended am.Ended) string { return nameOf(ended) + ": " + ended.Describe() }
