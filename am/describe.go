package am

import (
	"cmp"
	"fmt"

	"github.com/clew/clew/api"
)

var exitWords = map[api.ExitReason]string{
	api.ExitReason_EXIT_REASON_RELEASED:          "was given back",
	api.ExitReason_EXIT_REASON_EXPIRED:           "was not launched in time",
	api.ExitReason_EXIT_REASON_NODE_LOST:         "was lost with its node",
	api.ExitReason_EXIT_REASON_PREEMPTED:         "was preempted",
	api.ExitReason_EXIT_REASON_STOPPED_BY_MASTER: "was stopped",
}

// Describe says how a try ended. A node's account of a failed process has its code and the end of
// its standard error.
func (e Ended) Describe() string {
	exit := e.Exit
	words, known := exitWords[exit.GetReason()]
	switch {
	case e.LaunchErr != nil:
		return fmt.Sprintf("could not be launched on %s: %v", e.NodeID, e.LaunchErr)
	case exit.GetReason() == api.ExitReason_EXIT_REASON_LAUNCH_FAILED:
		return fmt.Sprintf("could not be launched on %s: %s", e.NodeID, exit.GetDiagnostics())
	case !known:
		return cmp.Or(exit.GetDiagnostics(), fmt.Sprintf("ended with status %d", exit.GetStatus()))
	case exit.GetDiagnostics() == "":
		return words
	}
	return words + ": " + exit.GetDiagnostics()
}
