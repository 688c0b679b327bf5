package shell

import (
	"context"
	"errors"
	"fmt"

	"github.com/clew/clew/am"
	"github.com/clew/clew/api"
)

// maxPauses of a host come to a minute. If a node still refuses then, while no task runs or has ended on
// another, the job gives up.
const maxPauses = 8

// runner is one attempt at a job.
type runner struct {
	master  *am.Master
	tasks   *tasks
	indexes map[string]int // Of the tasks in containers, by container id.
}

func run(ctx context.Context, job Job, options am.Options) error {
	if job.Gang {
		return runGang(ctx, job, options)
	}
	master, err := am.Register(ctx, options)
	if err != nil {
		return err
	}
	defer master.Close()
	r := &runner{master: master, tasks: newTasks(job), indexes: map[string]int{}}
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
		transition.Message = ended.Describe()
	}
	r.master.Report(transition)
	if ended.NeverRan() && !r.tasks.over() {
		if pauses := r.master.Avoid(ended.NodeID); pauses > maxPauses && r.tasks.running == 0 {
			r.tasks.fatal = fmt.Sprintf("no node took a launch in %d rounds; the last time, %s %s", pauses, ended.Task, ended.Describe())
		}
	}
	return transition.GetState() == api.TaskState_TASK_STATE_RETRYING
}
