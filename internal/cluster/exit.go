package cluster

import "github.com/clew/clew/api"

// StatusInvalid is YARN's exit status for a container, or a master, that has none.
const StatusInvalid = -1000

// ExitStatus returns YARN's exit status for an exit.
func ExitStatus(exit *api.Exit) int32 {
	switch exit.GetReason() {
	case api.ExitReason_EXIT_REASON_EXITED:
		return exit.GetCode()
	case api.ExitReason_EXIT_REASON_SIGNALED:
		return 128 + exit.GetSignal()
	case api.ExitReason_EXIT_REASON_RELEASED, api.ExitReason_EXIT_REASON_EXPIRED, api.ExitReason_EXIT_REASON_NODE_LOST:
		return -100
	case api.ExitReason_EXIT_REASON_PREEMPTED:
		return -102
	case api.ExitReason_EXIT_REASON_EXCEEDED_MEMORY:
		return -104
	case api.ExitReason_EXIT_REASON_STOPPED_BY_MASTER:
		return -105
	case api.ExitReason_EXIT_REASON_ATTEMPT_ENDED:
		return -106
	case api.ExitReason_EXIT_REASON_APPLICATION_ENDED:
		return -107
	case api.ExitReason_EXIT_REASON_STATUS_LOST:
		return 154
	}
	return StatusInvalid
}

// Failed reports whether a container failed by its own fault, rather than being taken away, stopped or lost from sight.
func Failed(exit *api.Exit) bool {
	switch exit.GetReason() {
	case api.ExitReason_EXIT_REASON_EXITED:
		return exit.GetCode() != 0
	case api.ExitReason_EXIT_REASON_SIGNALED, api.ExitReason_EXIT_REASON_LAUNCH_FAILED, api.ExitReason_EXIT_REASON_EXCEEDED_MEMORY:
		return true
	}
	return false
}

// Preempted reports whether preemption ended a container.
func Preempted(container *api.Container) bool {
	return container.GetExit().GetReason() == api.ExitReason_EXIT_REASON_PREEMPTED
}
