package shell

import (
	"fmt"

	"github.com/clew/clew/am"
	"github.com/clew/clew/api"
)

// maxUnseen is how often a task may outlive its supervisor uncounted. It may be what kills the supervisor.
const maxUnseen = 3

// tasks keeps the score of a job. On a first attempt, its memory grows only with the tasks that are
// between tries.
type tasks struct {
	job Job
	// next is the lowest index that this attempt has not looked at. Of those from there on, skip
	// marks the ones that an earlier attempt finished or left running.
	next int
	skip []bool
	// again holds the tasks to run once more, which go first.
	again    []int
	failures map[int]int
	unseen   map[int]int

	running, succeeded, failed int
	firstFailure               string
	// fatal, once set, is why the job ends without waiting for its tasks.
	fatal string
}

func newTasks(job Job) *tasks {
	return &tasks{job: job, failures: map[int]int{}, unseen: map[int]int{}}
}

func (t *tasks) finished() int { return t.succeeded + t.failed }

// waiting is the number of tasks that need a container.
func (t *tasks) waiting() int { return t.job.Count - t.finished() - t.running }

func (t *tasks) over() bool { return t.fatal != "" || t.finished() == t.job.Count }

// start picks a task for a container. One must be waiting.
func (t *tasks) start() (index int) {
	t.running++
	if len(t.again) > 0 {
		index, t.again = t.again[0], t.again[1:]
		return index
	}
	for t.skip != nil && t.skip[t.next] {
		t.next++
	}
	t.next++
	return t.next - 1
}

// end scores a try that start or adopt began.
func (t *tasks) end(index int, ended am.Ended) api.TaskState {
	t.running--
	state := t.score(index, ended)
	if state == api.TaskState_TASK_STATE_RETRYING {
		t.again = append(t.again, index)
	}
	return state
}

// recall scores a try of an earlier attempt. It must come before any start.
func (t *tasks) recall(ended am.Ended) {
	if index, open := t.open(ended.Task); open {
		t.skip[index] = t.score(index, ended) != api.TaskState_TASK_STATE_RETRYING
	}
}

// adopt takes over a running try, unless its task has finished or is running. It must come before any start.
func (t *tasks) adopt(task string) (index int, adopted bool) {
	if index, adopted = t.open(task); adopted {
		t.skip[index] = true
		t.running++
	}
	return index, adopted
}

func (t *tasks) open(task string) (int, bool) {
	if t.skip == nil {
		t.skip = make([]bool, t.job.Count)
	}
	index, ok := TaskIndex(task)
	return index, ok && index < t.job.Count && !t.skip[index]
}

func (t *tasks) score(index int, ended am.Ended) api.TaskState {
	if ended.Succeeded() {
		t.succeeded++
		delete(t.failures, index)
		delete(t.unseen, index)
		return api.TaskState_TASK_STATE_SUCCEEDED
	}
	counted := ended.Failed()
	if ended.Exit.GetReason() == api.ExitReason_EXIT_REASON_STATUS_LOST {
		t.unseen[index]++
		counted = t.unseen[index] > maxUnseen
	}
	badSpec := api.KindOf(ended.LaunchErr) == api.ErrorKind_ERROR_KIND_INVALID
	if !badSpec && !counted {
		return api.TaskState_TASK_STATE_RETRYING
	}
	tries := t.failures[index] + 1
	if !badSpec && tries <= t.job.Retries {
		t.failures[index] = tries
		return api.TaskState_TASK_STATE_RETRYING
	}
	delete(t.failures, index)
	t.failed++
	which := fmt.Sprintf("%s (%s)", taskName(index), ended.ContainerID)
	if tries > 1 {
		which = fmt.Sprintf("%s (%s, after %d tries)", taskName(index), ended.ContainerID, tries)
	}
	if t.fatal == "" && (badSpec || ended.Exit.GetReason() == api.ExitReason_EXIT_REASON_LAUNCH_FAILED) {
		t.fatal = which + ": " + ended.Describe()
	} else if t.failed == 1 {
		t.firstFailure = which + ": " + ended.Describe()
	}
	return api.TaskState_TASK_STATE_FAILED
}

// outcome is what the master reports once the job is over.
func (t *tasks) outcome() (api.FinalStatus, string) {
	const failed = api.FinalStatus_FINAL_STATUS_FAILED
	switch {
	case t.fatal != "":
		return failed, t.fatal
	case t.failed == 0:
		return api.FinalStatus_FINAL_STATUS_SUCCEEDED, ""
	case t.job.Count == 1:
		return failed, t.firstFailure
	case t.failed == 1:
		return failed, fmt.Sprintf("1 of %d tasks failed; it was %s", t.job.Count, t.firstFailure)
	}
	return failed, fmt.Sprintf("%d of %d tasks failed; the first was %s", t.failed, t.job.Count, t.firstFailure)
}
