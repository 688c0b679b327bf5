package web

import (
	"cmp"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

// tone is the class that gives something the colour of its meaning.
type tone string

const (
	bad  tone = "bad"
	warn tone = "warn"
	good tone = "good"
	busy tone = "busy"
	idle tone = "idle"
)

// badge is a state, in a word and a colour.
type badge struct {
	Label string
	Tone  tone
}

func appBadge(report *api.ApplicationReport) badge {
	switch app := report.GetApplication(); {
	case report.GetWait() != nil && app.GetState() == api.ApplicationState_APPLICATION_STATE_RUNNING:
		return badge{"Running, waits", warn}
	case report.GetWait() != nil:
		return badge{"Waiting", warn}
	case !cluster.Finished(app):
		return badge{word(app.GetState()), busy}
	case app.GetFinalStatus() == api.FinalStatus_FINAL_STATUS_SUCCEEDED:
		return badge{"Succeeded", good}
	case app.GetFinalStatus() == api.FinalStatus_FINAL_STATUS_FAILED:
		return badge{"Failed", bad}
	case app.GetFinalStatus() == api.FinalStatus_FINAL_STATUS_KILLED:
		return badge{"Killed", idle}
	default:
		return badge{word(app.GetState()), idle}
	}
}

var attemptTones = map[api.AttemptState]tone{
	api.AttemptState_ATTEMPT_STATE_SCHEDULED: warn, api.AttemptState_ATTEMPT_STATE_FINISHED: idle,
	api.AttemptState_ATTEMPT_STATE_FAILED: bad, api.AttemptState_ATTEMPT_STATE_KILLED: idle,
}

func attemptBadge(attempt *api.Attempt) badge {
	return badge{word(attempt.GetState()), cmp.Or(attemptTones[attempt.GetState()], busy)}
}

func containerBadge(container *api.Container) badge {
	switch exit := container.GetExit(); {
	case container.GetEndedMs() == 0:
		return badge{word(container.GetState()), busy}
	case cluster.Failed(exit):
		return badge{"Failed", bad}
	case cluster.Preempted(container):
		return badge{"Preempted", warn}
	case exit.GetReason() == api.ExitReason_EXIT_REASON_NODE_LOST:
		return badge{"Lost", warn}
	case exit.GetReason() == api.ExitReason_EXIT_REASON_EXITED:
		return badge{"Succeeded", good}
	}
	return badge{"Stopped", idle}
}

var nodeTones = map[api.NodeState]tone{
	api.NodeState_NODE_STATE_RUNNING: good, api.NodeState_NODE_STATE_UNHEALTHY: bad,
	api.NodeState_NODE_STATE_LOST: bad, api.NodeState_NODE_STATE_DECOMMISSIONING: warn,
}

func nodeTone(node *api.Node) tone { return cmp.Or(nodeTones[node.GetState()], idle) }

func nodeBadge(node *api.Node) badge { return badge{word(node.GetState()), nodeTone(node)} }

// trouble is what is known of why a node is not running.
func trouble(node *api.Node) string {
	if node.GetState() == api.NodeState_NODE_STATE_RUNNING {
		return ""
	}
	return cmp.Or(node.GetHealthReport(), node.GetDiagnostics())
}
