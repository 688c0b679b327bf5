package explain

import (
	"fmt"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/text"
)

// maxDetailBytes keeps a line readable. The whole text is in the application's status.
const maxDetailBytes = 1000

var endings = map[api.ExitReason]string{
	api.ExitReason_EXIT_REASON_LAUNCH_FAILED:     "could not be launched",
	api.ExitReason_EXIT_REASON_RELEASED:          "was given back by its master",
	api.ExitReason_EXIT_REASON_EXPIRED:           "expired before it was launched",
	api.ExitReason_EXIT_REASON_NODE_LOST:         "was lost with its node",
	api.ExitReason_EXIT_REASON_PREEMPTED:         "was preempted",
	api.ExitReason_EXIT_REASON_STOPPED_BY_MASTER: "was stopped by its master",
	api.ExitReason_EXIT_REASON_ATTEMPT_ENDED:     "was stopped because its attempt ended",
	api.ExitReason_EXIT_REASON_APPLICATION_ENDED: "was stopped because its application ended",
	api.ExitReason_EXIT_REASON_STATUS_LOST:       "ended unseen, because its node's supervisor had died",
	api.ExitReason_EXIT_REASON_EXCEEDED_MEMORY:   "was killed for exceeding its memory",
}

// The signals whose numbers are the same on every system that a node runs on.
var signals = map[int32]string{
	1: "SIGHUP", 2: "SIGINT", 3: "SIGQUIT", 4: "SIGILL", 6: "SIGABRT", 8: "SIGFPE", 9: "SIGKILL", 11: "SIGSEGV", 13: "SIGPIPE", 15: "SIGTERM",
}

// Exit says how a container ended, in words that follow its name: "exited with code 3". It is empty for nil.
func Exit(exit *api.Exit) string {
	if exit == nil {
		return ""
	}
	words := endings[exit.GetReason()]
	switch {
	case exit.GetReason() == api.ExitReason_EXIT_REASON_EXITED:
		words = fmt.Sprintf("exited with code %d", exit.GetCode())
	case exit.GetReason() == api.ExitReason_EXIT_REASON_SIGNALED:
		words = fmt.Sprintf("was killed by signal %d", exit.GetSignal())
		if name := signals[exit.GetSignal()]; name != "" {
			words += " (" + name + ")"
		}
	case words == "":
		words = fmt.Sprintf("ended with status %d", exit.GetStatus())
	}
	diagnostics := detail(exit.GetDiagnostics())
	if by := exit.GetRequester(); by != "" && !strings.Contains(diagnostics, by) {
		words += ", at the request of " + text.Line(by)
	}
	switch {
	case diagnostics == "" || diagnostics == words:
		return words
	case strings.HasPrefix(diagnostics, words+";"):
		return diagnostics
	case strings.HasPrefix("was "+diagnostics, words):
		return "was " + diagnostics
	}
	return words + ": " + diagnostics
}

func detail(diagnostics string) string {
	return text.Line(text.Cut(strings.Join(strings.Fields(diagnostics), " "), maxDetailBytes))
}
