package shell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/clew/clew/am"
	"github.com/clew/clew/api"
)

// gangRunner is one attempt at a job whose tasks run together. A try goes from an ask for all the containers
// to the end of the last of them, and only then is it judged: a member that dies with its node or is preempted
// may be heard of after the members whose programs failed for want of it.
type gangRunner struct {
	master *am.Master
	job    Job
	saved  gangState
	try    *try
	fatal  string
}

// try is one run of a gang.
type try struct {
	granted []*api.Grant
	live    map[string]bool // Members, by container id.
	strays  map[string]bool // Containers that are no members, and have to end before the next try.
	ends    []am.Ended
	broken  bool // It cannot succeed, and its members have been told to stop.
	roll    *roll
}

func newTry() *try { return &try{live: map[string]bool{}, strays: map[string]bool{}} }

func (t *try) over() bool { return len(t.live)+len(t.strays) == 0 && (t.broken || len(t.ends) > 0) }

func runGang(ctx context.Context, job Job, options am.Options) error {
	door := newDoor()
	options.Serve, options.Handler = true, door
	master, err := am.Register(ctx, options)
	if err != nil {
		return err
	}
	defer master.Close()
	door.open(master)
	g := &gangRunner{master: master, job: job, try: newTry()}
	if err := g.recover(ctx); err != nil {
		return err
	}
	for {
		if err := g.play(ctx); err != nil {
			return err
		}
		if status, diagnostics := g.judge(); status != api.FinalStatus_FINAL_STATUS_UNSPECIFIED {
			return master.Finish(ctx, status, diagnostics)
		}
		if err := g.save(ctx); err != nil {
			return err
		}
		g.try = newTry()
		g.ask(job.Count)
	}
}

func (g *gangRunner) ask(count int) {
	g.master.Ask(&api.Ask{Resource: g.job.Resource, Label: g.job.Label, Count: int32(count), Gang: true})
}

// play follows a try to its end.
func (g *gangRunner) play(ctx context.Context) error {
	for !g.try.over() && g.fatal == "" {
		g.showStatus()
		event, err := g.master.Next(ctx)
		if refusal, refused := errors.AsType[*am.AskError](err); refused {
			g.fatal = refusal.Error()
		} else if err != nil {
			return err
		}
		switch event := event.(type) {
		case am.Granted:
			g.granted(event.Grant)
		case am.Ended:
			g.ended(event)
		case am.Posted:
			if err := g.admit(ctx, event.Value.(arrival)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (g *gangRunner) granted(grant *api.Grant) {
	t, id := g.try, grant.GetContainerId()
	if t.broken || t.roll != nil {
		t.strays[id] = true
		g.master.Release(id)
		return
	}
	if t.live[id], t.granted = true, append(t.granted, grant); len(t.granted) < g.job.Count {
		return
	}
	roll := newRoll(t.granted)
	slices.SortStableFunc(t.granted, func(a, b *api.Grant) int { return cmp.Compare(a.GetNodeId(), b.GetNodeId()) })
	for rank, grant := range t.granted {
		id := grant.GetContainerId()
		roll.layout.Add(grant.GetNodeId())
		g.master.Launch(id, taskName(rank), g.job.taskLaunch(rank))
		g.master.Report(&api.TaskTransition{Task: taskName(rank), State: api.TaskState_TASK_STATE_STARTED, ContainerId: id})
	}
	t.roll = roll
}

func (g *gangRunner) ended(ended am.Ended) {
	t := g.try
	if delete(t.strays, ended.ContainerID); !t.live[ended.ContainerID] {
		return
	}
	delete(t.live, ended.ContainerID)
	if t.ends = append(t.ends, ended); !ended.Succeeded() {
		g.abandon()
	}
	if ended.NeverRan() {
		if pauses := g.master.Avoid(ended.NodeID); pauses > maxPauses {
			g.fatal = fmt.Sprintf("no node took a launch in %d rounds; the last time, %s %s", pauses, ended.Task, ended.Describe())
		}
	}
}

// abandon stops the members that are left.
func (g *gangRunner) abandon() {
	t := g.try
	if t.broken {
		return
	}
	if t.broken = true; t.roll == nil {
		g.ask(0) // A manager that failed between two grants may still owe the rest.
	}
	for _, id := range slices.Sorted(maps.Keys(t.live)) {
		g.master.Stop(id)
	}
}

func (g *gangRunner) showStatus() {
	t := g.try
	phase := &api.Phase{Name: "gang", Tasks: int32(g.job.Count), Failed: int32(g.saved.Failures)}
	summary := "waiting for room for the whole gang"
	switch {
	case t.broken:
		summary = "stopping the gang"
	case g.saved.Running != nil:
		summary, phase.Running, phase.Succeeded = "running", int32(len(t.live)), int32(len(t.ends))
		phase.Progress = float32(len(t.ends)) / float32(g.job.Count)
	case t.roll != nil:
		summary = fmt.Sprintf("%d of %d tasks are ready to start", t.roll.present, g.job.Count)
	}
	g.master.SetStatus(&api.MasterStatus{
		Summary: fmt.Sprintf("try %d: %s", g.saved.Tries+1, summary), Progress: phase.GetProgress(), Phases: []*api.Phase{phase},
	})
}
