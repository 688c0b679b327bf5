// Package watch follows a job of the shell master to its end: its tasks' output, each byte once and
// in whole lines, and a few notes or a live line about its progress.
package watch

import (
	"context"
	"fmt"
	"io"
	"iter"
	"strings"
	"time"

	"github.com/clew/clew/am/shell"
	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/explain"
)

const (
	tickInterval = 100 * time.Millisecond
	// maxNotes bounds the notes of one kind, such as failed tasks. The end of the job gives the totals.
	maxNotes = 5
	// firstReport is when a pipe first hears of progress. Each later report comes after twice the time.
	firstReport = 10 * time.Second
)

// Cluster is the part of a client that a watch needs. Its calls should outlast a manager's restart.
type Cluster interface {
	Events(context.Context, *api.StreamEventsRequest) iter.Seq2[*api.StreamEventsResponse, error]
	ReadLog(context.Context, *api.ReadLogRequest, io.Writer) error
	GetApplication(context.Context, *api.GetApplicationRequest) (*api.GetApplicationResponse, error)
}

var watchedKinds = []string{"container_granted", "container_localizing", "container_running", "container_ended",
	"ask_changed", "wait_changed", "attempt_ended", "application_closed"}

type job struct {
	console *Console
	output  *output
	tasks   int    // 0 if progress is not wanted.
	only    string // The one container to follow, if any.

	gangBegan  bool // A task has run since the last ask for a gang.
	restarts   int
	over       bool
	began      time.Time
	nextReport time.Duration
	containers map[string]*container // Of tasks, until they end.
	// Counts of containers.
	running, succeeded, failed, taken int
	wait                              *api.Wait
	toldWaits                         map[api.WaitReason]bool
}

// Job prints the output and the progress of a number of tasks. It returns when the application is
// closed and all is printed, and counts the logs that could not be read to their end.
func Job(ctx context.Context, from Cluster, console *Console, app string, tasks int) (incomplete int, err error) {
	return (&job{console: console, tasks: tasks}).follow(ctx, from, app)
}

// Logs is Job for output alone: that of one container or, given none, of all but the masters.
func Logs(ctx context.Context, from Cluster, console *Console, app, container string) (incomplete int, err error) {
	return (&job{console: console, only: container}).follow(ctx, from, app)
}

func (j *job) follow(ctx context.Context, from Cluster, app string) (incomplete int, err error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	defer j.console.showProgress("")
	j.output, j.began, j.nextReport = newOutput(from, j.console, app, fail), time.Now(), firstReport
	j.containers, j.toldWaits = map[string]*container{}, map[api.WaitReason]bool{}

	commits := make(chan []*api.Event)
	go func() {
		defer close(commits)
		for commit, err := range from.Events(ctx, &api.StreamEventsRequest{ApplicationId: app, Follow: true, Kinds: watchedKinds}) {
			if err != nil {
				fail(err)
				return
			}
			select {
			case commits <- commit.GetEvents():
			case <-ctx.Done():
				return
			}
		}
	}()
	ticker := time.NewTicker(tickInterval)
	defer ticker.Stop()
	for {
		select {
		case events, more := <-commits:
			for _, event := range events {
				j.hear(ctx, event, time.Now())
			}
			if !more || j.over {
				incomplete = j.output.finish(ctx)
				return incomplete, context.Cause(ctx)
			}
		case now := <-ticker.C:
			j.output.tick(ctx, now)
			j.report(now.Sub(j.began))
		}
	}
}

func (j *job) hear(ctx context.Context, event *api.Event, now time.Time) {
	switch body := cluster.BodyOf(event).(type) {
	case *api.ContainerGranted:
		if j.only == body.GetContainerId() || j.only == "" && !body.GetDemand().GetMaster() {
			j.containers[body.GetContainerId()] = &container{id: body.GetContainerId(), index: -1, ended: make(chan struct{})}
		}
	case *api.ContainerLocalizing:
		if c := j.containers[body.GetContainerId()]; c != nil {
			if index, ok := shell.TaskIndex(body.GetTask()); ok {
				c.index = index
			}
		}
	case *api.ContainerRunning:
		if c := j.containers[body.GetContainerId()]; c != nil {
			j.running, j.gangBegan = j.running+1, true
			j.output.started(c, now)
		}
	case *api.ContainerEnded:
		if c := j.containers[body.GetContainerId()]; c != nil {
			delete(j.containers, c.id)
			j.output.ended(ctx, c, body.GetExit(), now)
			j.count(c)
			j.over = c.id == j.only
		}
	case *api.AskChanged:
		if body.GetAsk().GetGang() && j.gangBegan {
			j.succeeded, j.gangBegan = 0, false
			if j.restarts++; j.restarts <= maxNotes {
				j.note("The gang starts again")
			}
		}
	case *api.ApplicationClosed:
		j.over = true
	case *api.WaitChanged:
		if j.wait = body.GetWait(); j.wait != nil && !j.toldWaits[j.wait.GetReason()] {
			j.toldWaits[j.wait.GetReason()] = true
			j.note("Waiting: %s", explain.Wait(j.wait))
		}
	case *api.AttemptEnded:
		if body.GetState() == api.AttemptState_ATTEMPT_STATE_FAILED {
			j.note("%s failed: %s", body.GetAttemptId(), body.GetDiagnostics())
		}
	}
}

func (j *job) note(format string, args ...any) {
	if j.tasks > 0 {
		j.console.Note(format, args...)
	}
}

func (j *job) count(c *container) {
	if !c.running.IsZero() {
		j.running--
	}
	var soFar int
	switch reason := c.exit.GetReason(); {
	case cluster.Failed(c.exit):
		j.failed++
		soFar = j.failed
	case reason == api.ExitReason_EXIT_REASON_EXITED:
		j.succeeded++
		return
	case reason == api.ExitReason_EXIT_REASON_PREEMPTED, reason == api.ExitReason_EXIT_REASON_NODE_LOST,
		reason == api.ExitReason_EXIT_REASON_STATUS_LOST:
		j.taken++
		soFar = j.taken
	default:
		return
	}
	if soFar <= maxNotes {
		name := c.id
		if c.index >= 0 {
			name = fmt.Sprintf("Task %d (%s)", c.index, c.id)
		}
		j.note("%s %s", name, explain.Exit(c.exit))
		if j.tasks == 0 && c.exit.GetReason() == api.ExitReason_EXIT_REASON_NODE_LOST {
			j.console.Note("%s was lost with its node, so its output may be missing; without --follow, `clew logs` prints what was kept", c.id)
		}
	}
}

func (j *job) report(elapsed time.Duration) {
	if j.tasks == 0 || !j.console.live && elapsed < j.nextReport {
		return
	}
	line := fmt.Sprintf("%d/%d done, %d running", j.succeeded, j.tasks, j.running)
	if j.failed > 0 {
		line += fmt.Sprintf(", %d failed", j.failed)
	}
	line += ", " + elapsed.Truncate(time.Second).String()
	if j.wait != nil {
		line += "; waiting: " + strings.ReplaceAll(explain.Reason(j.wait.GetReason()), "_", " ")
	}
	if !j.console.live {
		j.nextReport *= 2
		j.note("%s", line)
		return
	}
	const barColumns = 20
	full := min(barColumns, barColumns*j.succeeded/j.tasks)
	j.console.showProgress(strings.Repeat("█", full) + strings.Repeat("░", barColumns-full) + " " + line)
}
