package shell

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/clew/clew/am"
	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

// A host that takes no launch is blacklisted for a pause, which doubles each time up to 32 seconds.
// It is never shunned for good, since it may be the only one.
const (
	firstPause   = 250 * time.Millisecond
	maxDoublings = 7
	// maxPauses come to a minute. If a node still refuses then, while no task runs or has ended on
	// another, the job gives up.
	maxPauses = 8
)

// runner is one attempt at a job.
type runner struct {
	master  *am.Master
	tasks   *tasks
	indexes map[string]int // Of the tasks in containers, by container id.

	firstPause time.Duration
	pauses     map[string]int // In a row, by node id.
	fruitless  int            // Pauses on all nodes since a task last ran to an end.
	paused     sync.Map       // The hosts that are blacklisted now.
}

func run(ctx context.Context, job Job, options am.Options, firstPause time.Duration) error {
	master, err := am.Register(ctx, options)
	if err != nil {
		return err
	}
	defer master.Close()
	r := &runner{master: master, tasks: newTasks(job), indexes: map[string]int{},
		firstPause: firstPause, pauses: map[string]int{}}
	if err := r.recover(ctx); err != nil {
		return err
	}
	r.ask()
	for !r.tasks.over() {
		master.SetProgress(float64(r.tasks.finished()) / float64(job.Count))
		event, err := master.Next(ctx)
		if refusal, refused := errors.AsType[*am.AskError](err); refused {
			r.tasks.fatal = refusal.Error()
		} else if err != nil {
			return err
		}
		switch event := event.(type) { // A task that is warned of preemption runs until it is killed.
		case am.Granted:
			r.granted(event.Grant.GetContainerId())
		case am.Ended:
			if r.ended(event) {
				r.ask()
			}
		}
	}
	status, diagnostics := r.tasks.outcome()
	return master.Finish(ctx, status, diagnostics)
}

// recover learns what earlier attempts did.
func (r *runner) recover(ctx context.Context) error {
	for ended, err := range r.master.Earlier(ctx) {
		if err != nil {
			return fmt.Errorf("reading what earlier attempts did: %w", err)
		}
		r.tasks.recall(ended)
	}
	// A container whose launch the manager has not heard of may hold any task. Its end says which,
	// so no task starts until then.
	unnamed := map[string]bool{}
	for _, grant := range r.master.Registration().GetInherited() {
		if index, adopted := r.tasks.adopt(grant.GetTask()); adopted {
			r.indexes[grant.GetContainerId()] = index
			continue
		}
		if grant.GetTask() == "" {
			unnamed[grant.GetContainerId()] = true
		}
		r.master.Stop(grant.GetContainerId())
	}
	for len(unnamed) > 0 {
		event, err := r.master.Next(ctx)
		if err != nil {
			return err
		}
		if ended, ok := event.(am.Ended); ok && unnamed[ended.ContainerID] {
			delete(unnamed, ended.ContainerID)
			r.tasks.recall(ended)
		} else if ok {
			r.ended(ended)
		}
	}
	return nil
}

// ask asks for all the containers that are needed, so that a slot is filled with no call to the manager.
func (r *runner) ask() {
	if job := r.tasks.job; r.tasks.waiting() > 0 && !r.tasks.over() {
		r.master.Ask(&api.Ask{Resource: job.Resource, Label: job.Label, Count: int32(r.tasks.waiting())})
	}
}

func (r *runner) granted(containerID string) {
	if r.tasks.waiting() == 0 {
		r.master.Release(containerID)
		return
	}
	index := r.tasks.start()
	r.indexes[containerID] = index
	r.master.Launch(containerID, taskName(index), r.tasks.job.taskLaunch(index))
	r.master.Report(&api.TaskTransition{Task: taskName(index), State: api.TaskState_TASK_STATE_STARTED, ContainerId: containerID})
}

// ended reports whether the container's task needs another.
func (r *runner) ended(ended am.Ended) bool {
	index, ours := r.indexes[ended.ContainerID]
	if !ours {
		return false
	}
	delete(r.indexes, ended.ContainerID)
	transition := &api.TaskTransition{Task: taskName(index), State: r.tasks.end(index, ended), ContainerId: ended.ContainerID}
	if !ended.Succeeded() {
		transition.Message = describe(ended)
	}
	r.master.Report(transition)
	if ended.LaunchErr != nil || ended.Exit.GetReason() == api.ExitReason_EXIT_REASON_LAUNCH_FAILED {
		if !r.tasks.over() {
			r.avoid(ended)
		}
	} else if ended.Succeeded() || ended.Failed() {
		delete(r.pauses, ended.NodeID)
		r.fruitless = 0
	}
	return transition.GetState() == api.TaskState_TASK_STATE_RETRYING
}

// avoid keeps the job from spinning on a node that takes no launch.
func (r *runner) avoid(ended am.Ended) {
	host := cluster.NodeID(ended.NodeID).Host()
	if _, paused := r.paused.LoadOrStore(host, true); !paused { // Otherwise it was granted before the pause.
		pause := r.firstPause << min(r.pauses[ended.NodeID], maxDoublings)
		r.pauses[ended.NodeID]++
		r.fruitless++
		r.master.Blacklist(host)
		time.AfterFunc(pause, func() {
			r.master.Unblacklist(host)
			r.paused.Delete(host)
		})
	}
	if min(r.pauses[ended.NodeID], r.fruitless) > maxPauses && r.tasks.running == 0 {
		r.tasks.fatal = fmt.Sprintf("no node took a launch in %d rounds; the last time, %s %s", r.fruitless, ended.Task, describe(ended))
	}
}
