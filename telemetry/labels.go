package telemetry

import (
	"fmt"
	"strings"
	"sync"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

// Spans and metrics name an outcome with the same word.
const (
	outcomeSucceeded = "succeeded"
	outcomeFailed    = "failed"
	outcomeKilled    = "killed"
	outcomeEnded     = "ended"
	outcomePreempted = "preempted"
	outcomeLost      = "lost"
	outcomeStopped   = "stopped"
)

// Past these bounds, series are added up under labelOther. Together they keep a scrape under
// about 30,000 series.
const (
	maxUsagePairs = 1000
	maxQueues     = 200
	maxNodes      = 500

	labelOther = "other"
)

func enumLabel(value fmt.Stringer, prefix string) string {
	return strings.ToLower(strings.TrimPrefix(value.String(), prefix))
}

func applicationOutcome(app *api.Application) string {
	return outcomeOf(app.GetState(), app.GetFinalStatus())
}

func outcomeOf(state api.ApplicationState, status api.FinalStatus) string {
	switch {
	case state == api.ApplicationState_APPLICATION_STATE_KILLED, status == api.FinalStatus_FINAL_STATUS_KILLED:
		return outcomeKilled
	case state == api.ApplicationState_APPLICATION_STATE_FAILED, status == api.FinalStatus_FINAL_STATUS_FAILED:
		return outcomeFailed
	case status == api.FinalStatus_FINAL_STATUS_SUCCEEDED:
		return outcomeSucceeded
	}
	return outcomeEnded
}

func containerOutcome(exit *api.Exit) string {
	if cluster.Failed(exit) {
		return outcomeFailed
	}
	switch exit.GetReason() {
	case api.ExitReason_EXIT_REASON_EXITED:
		return outcomeSucceeded
	case api.ExitReason_EXIT_REASON_PREEMPTED:
		return outcomePreempted
	case api.ExitReason_EXIT_REASON_NODE_LOST, api.ExitReason_EXIT_REASON_EXPIRED:
		return outcomeLost
	}
	return outcomeStopped
}

// wentWrong reports whether a container failed or was taken away. One that its own application
// stopped is no error.
func wentWrong(exit *api.Exit) bool {
	outcome := containerOutcome(exit)
	return outcome != outcomeSucceeded && outcome != outcomeStopped
}

// queueLabels gives the first maxQueues queues a label of their own.
type queueLabels struct {
	mu    sync.Mutex
	known map[string]struct{}
}

func (q *queueLabels) of(queue string) string {
	q.mu.Lock()
	defer q.mu.Unlock()
	if _, ok := q.known[queue]; !ok {
		// A rejected application may have no queue.
		if queue == "" || len(q.known) == maxQueues {
			return labelOther
		}
		if q.known == nil {
			q.known = map[string]struct{}{}
		}
		q.known[queue] = struct{}{}
	}
	return queue
}
