package sim

import (
	"errors"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/rm/internal/core"
)

// job is what a user submits: tasks, of which some or all must succeed.
type job struct {
	id            string
	tasks, needed int
	taskSize      *api.Resource
	longestTask   time.Duration
	checkpoint    int // The successes that a master has saved for the next.
	master        *master
	submitted     bool
	killed        bool
	gang          bool // It asks for all the tasks that are left at once, when none runs.
}

func (w *world) addJob() {
	j := &job{
		tasks: 1 + w.random.IntN(5), longestTask: pick(w, time.Second, 6*time.Second, 20*time.Second),
		taskSize: &api.Resource{MemoryMb: pick[int64](w, 512, 1024, 2048, 2048), Vcores: 1},
	}
	j.needed = max(1, j.tasks-pick(w, 0, 0, 1))
	if j.gang = w.chance(0.25); j.gang { // Any node has room for it beside its master.
		j.taskSize.MemoryMb, j.tasks = 1024, min(j.tasks, 3)
		j.needed = j.tasks
	}
	w.jobs = append(w.jobs, j)
	name := pick(w, "u1", "u2")
	user, l := &caller{w: w, name: name, host: newHost(name)}, w.newLife()
	l.after(w.between(0, w.storm/2), func() {
		call(user, l, masterTimeout, always(&api.NewApplicationRequest{}), func(issued *api.NewApplicationResponse, err error) {
			if j.id = issued.GetApplicationId(); err != nil {
				w.fail(progress, "%s got no id: %v", name, err)
				return
			}
			w.submit(user, l, j)
		})
	})
}

func (w *world) submit(user *caller, l *life, j *job) {
	request := &api.SubmitApplicationRequest{
		Submission: &api.Submission{
			ApplicationId: j.id, Queue: pick(w, w.queues...), KeepContainers: w.chance(0.5), MasterResource: &api.Resource{MemoryMb: 1024, Vcores: 1},
		},
		MasterLaunch: &api.LaunchSpec{Arguments: []string{"master"}, Environment: map[string]string{"SECRET": "s"}},
	}
	call(user, l, masterTimeout, always(request), func(_ *api.SubmitApplicationResponse, err error) {
		// The port answers ErrNotLive from history.
		if j.submitted = true; err != nil && !errors.Is(err, core.ErrNotLive) {
			w.fail(progress, "%s was refused: %v", j.id, err)
		}
		if !w.chance(0.15) {
			return
		}
		l.after(w.between(0, 5*time.Second), func() {
			j.killed = true
			call(user, l, masterTimeout, always(&api.KillApplicationRequest{ApplicationId: j.id}), func(*api.KillApplicationResponse, error) {})
		})
	})
}
