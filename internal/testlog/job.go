package testlog

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

var (
	jobTypes = []string{"SHELL", "SPARK", "MAPREDUCE"}
	jobTags  = []string{"nightly", "etl", "team:ads", "team:search", "adhoc"}
)

// job plays one application's master, and what the manager and the nodes do about it.
type job struct {
	*Generator
	app      *cluster.App
	size     *api.Resource // Of a worker.
	undone   int           // Tasks that have not succeeded.
	launched int
	failures int // Of its tasks.
	visited  []cluster.NodeID
	// preemptor is whom the job's containers may be taken for: the application that came after it.
	preemptor *api.Preemption
}

func (g *Generator) queue() string { return fmt.Sprintf("root.q%d", g.skewed(g.options.Queues)) }

func (g *Generator) newJob() {
	id := g.Issue(fmt.Sprintf("user%d", g.skewed(g.options.Users)))
	if g.chance(2) {
		g.after(g.upTo(g.options.TaskMs), func() { g.byManager(api.Cause_CAUSE_TIMEOUT, &api.ApplicationIdExpired{ApplicationId: id.String()}) })
		return
	}
	submission := &api.Submission{
		Name: fmt.Sprintf("job-%d", g.random.IntN(1000)), Type: jobTypes[g.skewed(len(jobTypes))], Queue: g.queue(),
		MasterResource: Size(1024, 1), KeepContainers: g.chance(30),
	}
	for _, tag := range g.random.Perm(len(jobTags))[:g.random.IntN(3)] {
		submission.Tags = append(submission.Tags, jobTags[tag])
	}
	g.after(g.upTo(5), func() {
		if g.chance(1) {
			g.Close(g.submit(id, submission, "the queue is stopped"))
			return
		}
		j := &job{Generator: g, app: g.Submit(id, submission), size: Size(512<<g.random.IntN(5), g.upTo(4)), undone: int(g.upTo(int64(g.options.MaxWorkers)))}
		g.jobs[id] = j
		j.begin()
	})
}

func (j *job) begin() {
	id, record := j.app.ID, j.app.Record
	if earlier := j.jobs[cluster.AppID{Cluster: id.Cluster, Sequence: id.Sequence - 1}]; earlier != nil {
		earlier.preemptor = &api.Preemption{
			ApplicationId: record.GetId(), Queue: record.GetQueue(), User: record.GetUser(), TraceId: record.GetTraceId(),
			Demand: j.app.Demands[0].Record.GetKey(),
		}
	}
	sometime := func(percent float64, do func()) {
		if j.chance(percent) {
			j.after(j.upTo(j.options.TaskMs), func() {
				if !j.app.Finished() {
					do()
				}
			})
		}
	}
	sometime(3, j.kill)
	sometime(5, func() { j.byUser("admin", &api.ApplicationMoved{ApplicationId: record.GetId(), Queue: j.queue()}) })
	sometime(2, func() {
		j.byUser(record.GetUser(), &api.ApplicationUpdated{ApplicationId: record.GetId(), Priority: new(int32(3))})
	})
	j.scheduleSoon()
}

// inAttempt plans something that lapses if the attempt or the application ends first.
func (j *job) inAttempt(delayMs int64, do func()) {
	attempt := j.app.AttemptID()
	j.after(delayMs, func() {
		if j.app.Session != nil && j.app.AttemptID() == attempt && !j.app.Finished() {
			do()
		}
	})
}

// unlessStopped plans something that lapses if the container is stopped, or ends, first.
func (j *job) unlessStopped(c *cluster.Container, delayMs int64, do func()) {
	j.after(delayMs, func() {
		if c.Record.GetEndedMs() == 0 && !c.Stopping() {
			do()
		}
	})
}

func (j *job) scheduleSoon() {
	if !j.chance(10) {
		j.inAttempt(j.upTo(20), j.schedule)
		return
	}
	askedMs := j.NowMs
	j.inAttempt(1000, func() {
		j.wait(api.WaitReason_WAIT_REASON_QUEUE_AT_MAXIMUM, askedMs)
		j.inAttempt(j.upTo(j.options.TaskMs), j.schedule)
	})
}

func (j *job) wait(reason api.WaitReason, sinceMs int64) {
	if len(j.app.Demands) == 0 || cluster.CurrentWait(j.app.Record).GetWait().GetReason() == reason {
		return
	}
	demand := j.app.Demands[0]
	j.byScheduler(api.Cause_CAUSE_SCHEDULING, sinceMs, &api.WaitChanged{ApplicationId: j.app.Record.GetId(), Wait: &api.Wait{
		Reason: reason, Queue: j.app.Record.GetQueue(), Ask: demand.Record.GetResource(), Master: demand.Key.Master,
		Resource: "memory-mb", Need: demand.Size[cluster.Memory], Nodes: int32(len(j.nodes)),
	}})
}

func (j *job) schedule() {
	const grantsAtOnce = 100 // So that one step cannot overfill a commit.
	for granted := 0; len(j.app.Demands) > 0; granted++ {
		if granted == grantsAtOnce {
			j.inAttempt(1, j.schedule)
			return
		}
		node := j.room(j.app.Demands[0].Size)
		if node == nil {
			j.wait(api.WaitReason_WAIT_REASON_NODES_FULL, j.NowMs)
			j.inAttempt(j.upTo(j.options.TaskMs), j.schedule)
			return
		}
		if cluster.CurrentWait(j.app.Record) != nil {
			j.byScheduler(api.Cause_CAUSE_SCHEDULING, j.NowMs, &api.WaitChanged{ApplicationId: j.app.Record.GetId()})
		}
		if !slices.Contains(j.visited, node.ID) {
			j.visited = append(j.visited, node.ID)
		}
		j.launch(j.Grant(j.app, node))
	}
}

func (j *job) launch(c *cluster.Container) {
	j.unlessStopped(c, j.upTo(50), func() {
		if c.Master() {
			j.Localize(c, "")
		} else {
			j.launched++
			j.Localize(c, fmt.Sprintf("task-%d", j.launched))
			j.noteTask(c, api.TaskState_TASK_STATE_STARTED)
		}
		j.unlessStopped(c, j.upTo(200), func() { j.run(c) })
	})
}

func (j *job) run(c *cluster.Container) {
	if j.chance(1) {
		j.exit(c, &api.Exit{Reason: api.ExitReason_EXIT_REASON_LAUNCH_FAILED, Diagnostics: "no such file"})
		return
	}
	j.Run(c)
	lifeMs := j.upTo(2*j.options.TaskMs) - 1
	if j.chance(2) {
		lifeMs *= 20
	}
	if j.chance(6) {
		j.unlessStopped(c, j.upTo(lifeMs+1), func() { j.preempt(c) })
	}
	switch {
	case j.chance(5):
		j.unlessStopped(c, lifeMs/2, func() { j.exit(c, Exited(int32(j.upTo(3)))) })
	case !c.Master():
		j.unlessStopped(c, lifeMs, func() { j.exit(c, Exited(0)) })
	}
	if c.Master() {
		j.inAttempt(j.upTo(100), func() {
			j.Register(j.app)
			j.proceed()
		})
	}
}

// proceed is the master's turn: it asks for what it lacks, or gives its verdict.
func (j *job) proceed() {
	if j.app.Session == nil || j.app.Attempt().GetState() != api.AttemptState_ATTEMPT_STATE_RUNNING {
		return
	}
	if giveUp := j.failures > 1+j.launched/4; giveUp || j.undone <= 0 {
		j.unregister(giveUp)
		return
	}
	_, pending := j.app.Pending()
	working := 0
	for _, c := range j.app.Containers {
		if !c.Master() {
			working++
		}
	}
	if lacking := j.undone - working; lacking > int(pending) {
		j.Ask(j.app, j.size, int32(lacking))
		j.Sync(j.app)
		j.scheduleSoon()
	}
}

func (j *job) unregister(failed bool) {
	if failed {
		j.Unregister(j.app, api.FinalStatus_FINAL_STATUS_FAILED, "too many tasks failed")
	} else {
		j.Unregister(j.app, api.FinalStatus_FINAL_STATUS_SUCCEEDED, "")
	}
	for _, c := range cluster.Sorted(j.app.Containers) {
		if c.Master() {
			j.unlessStopped(c, j.upTo(100), func() { j.exit(c, Exited(0)) })
		} else {
			j.stop(c, api.ExitReason_EXIT_REASON_APPLICATION_ENDED)
		}
	}
}

func (j *job) noteTask(c *cluster.Container, state api.TaskState) {
	if j.app.Session == nil || j.app.Attempt().GetState() != api.AttemptState_ATTEMPT_STATE_RUNNING || c.Record.GetTask() == "" {
		return
	}
	j.byMaster(j.app, &api.TaskChanged{AttemptId: j.app.Attempt().GetId(), Transition: &api.TaskTransition{
		Number: j.app.Session.GetLastTaskTransition() + 1, Task: c.Record.GetTask(), State: state, ContainerId: c.Record.GetId(),
	}})
	if state != api.TaskState_TASK_STATE_STARTED {
		j.Sync(j.app)
	}
}

func (j *job) preempt(c *cluster.Container) {
	by := j.preemptor
	if by == nil {
		return
	}
	graceMs := j.upTo(2000)
	j.byScheduler(api.Cause_CAUSE_PREEMPTION, j.NowMs, &api.PreemptionWarned{ContainerId: c.Record.GetId(), NodeId: c.Record.GetNodeId(), Preemption: &api.Preemption{
		ApplicationId: by.GetApplicationId(), Demand: by.GetDemand(), Queue: by.GetQueue(), User: by.GetUser(), TraceId: by.GetTraceId(),
		WarnedMs: j.NowMs, DeadlineMs: j.NowMs + graceMs,
	}})
	j.unlessStopped(c, graceMs, func() {
		if j.chance(20) {
			j.byScheduler(api.Cause_CAUSE_PREEMPTION, j.NowMs, &api.PreemptionCancelled{ContainerId: c.Record.GetId(), NodeId: c.Record.GetNodeId()})
		} else {
			j.stop(c, api.ExitReason_EXIT_REASON_PREEMPTED)
		}
	})
}

var stopCauses = map[api.ExitReason]api.Cause{
	api.ExitReason_EXIT_REASON_PREEMPTED:     api.Cause_CAUSE_PREEMPTION,
	api.ExitReason_EXIT_REASON_ATTEMPT_ENDED: api.Cause_CAUSE_ATTEMPT_ENDED,
}

// stop orders a container stopped, a moment from now so that one step cannot overfill a commit.
func (j *job) stop(c *cluster.Container, reason api.ExitReason) {
	j.unlessStopped(c, 0, func() {
		j.byManager(cmp.Or(stopCauses[reason], api.Cause_CAUSE_APPLICATION_ENDED),
			&api.ContainerStopRequested{ContainerId: c.Record.GetId(), NodeId: c.Record.GetNodeId(), Stop: &api.Stop{Reason: reason}})
		j.after(j.upTo(250), func() {
			if c.Record.GetEndedMs() == 0 {
				j.exit(c, &api.Exit{Reason: reason, Signal: 15})
			}
		})
	})
}

// exit has a node report the end of a container, now and then some time after it happened.
func (j *job) exit(c *cluster.Container, exit *api.Exit) {
	record, endedMs := c.Record, j.NowMs
	if j.chance(10) {
		endedMs = max(endedMs-j.upTo(j.options.TaskMs), record.GetGrantedMs(), record.GetLocalizingMs(), record.GetRunningMs())
	}
	if record.GetRunningMs() != 0 {
		exit.PeakMemoryBytes = j.upTo(c.Size[cluster.Memory] << 20)
		exit.CpuMs = j.upTo(c.Size[cluster.Vcores]*(endedMs-record.GetRunningMs()) + 3)
		exit.StdoutBytes = j.upTo(4096)
	}
	j.End(c, endedMs, exit)
	j.ended(c)
}

// ended does what follows from the end of a container.
func (j *job) ended(c *cluster.Container) {
	switch exit := c.Record.GetExit(); {
	case c.Master():
		if j.app.Session != nil && c.ID.Attempt == j.app.AttemptID() {
			j.masterEnded()
		}
	case exit.GetReason() == api.ExitReason_EXIT_REASON_EXITED && exit.GetCode() == 0:
		j.undone--
		j.noteTask(c, api.TaskState_TASK_STATE_SUCCEEDED)
	default:
		if cluster.Failed(exit) {
			j.failures++
		}
		j.noteTask(c, api.TaskState_TASK_STATE_RETRYING)
	}
	j.proceed()
	j.closeIfOver()
}

func (j *job) masterEnded() {
	if j.app.Finished() {
		j.EndAttempt(j.app, api.AttemptState_ATTEMPT_STATE_FINISHED)
		return
	}
	j.EndAttempt(j.app, api.AttemptState_ATTEMPT_STATE_FAILED)
	var counted int32
	for _, attempt := range j.app.Record.GetAttempts() {
		if attempt.GetCounted() {
			counted++
		}
	}
	if counted >= j.app.Record.GetMaxAttempts() {
		j.Fail(j.app, fmt.Sprintf("its master failed %d times", counted))
		j.stopAll(api.ExitReason_EXIT_REASON_APPLICATION_ENDED)
		return
	}
	if !j.app.Record.GetSubmission().GetKeepContainers() {
		j.stopAll(api.ExitReason_EXIT_REASON_ATTEMPT_ENDED)
	}
	j.StartAttempt(j.app)
	j.scheduleSoon()
}

func (j *job) kill() {
	j.byUser(j.app.Record.GetUser(), &api.ApplicationFinished{
		ApplicationId: j.app.Record.GetId(), State: api.ApplicationState_APPLICATION_STATE_KILLED,
		FinalStatus: api.FinalStatus_FINAL_STATUS_KILLED, Diagnostics: "killed by " + j.app.Record.GetUser(),
	})
	j.EndAttempt(j.app, api.AttemptState_ATTEMPT_STATE_KILLED)
	j.stopAll(api.ExitReason_EXIT_REASON_APPLICATION_ENDED)
	j.closeIfOver()
}

func (j *job) stopAll(reason api.ExitReason) {
	for _, c := range cluster.Sorted(j.app.Containers) {
		j.stop(c, reason)
	}
}

func (j *job) closeIfOver() {
	if !j.app.Finished() || j.app.Session != nil || len(j.app.Containers) > 0 {
		return
	}
	j.Close(j.app)
	delete(j.jobs, j.app.ID)
	for _, id := range j.visited {
		j.after(j.upTo(100), func() {
			if node := j.State.Nodes[id]; node != nil && node.Record.GetCleanups()[j.app.Record.GetId()] != 0 {
				j.byNode(node, j.NowMs, &api.NodeCleaned{NodeId: string(id), ApplicationId: j.app.Record.GetId()})
			}
		})
	}
}
