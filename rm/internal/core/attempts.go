package core

import (
	"cmp"
	"fmt"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/explain"
	"github.com/clew/clew/internal/text"
)

const (
	// maxAttempts bounds an application's record. It counts every attempt, preempted and lost ones too.
	maxAttempts = 1000
	// maxAttemptDiagnosticsBytes is smaller than an application's, as the record holds every attempt's.
	maxAttemptDiagnosticsBytes = 8 << 10
)

// phase is all that decides which of an application's containers have to go.
type phase struct {
	attempt            int32
	finished, underWay bool
}

// advance takes every step that the application's state calls for.
func (c *Core) advance(app *cluster.App) {
	if app.Session != nil {
		c.judgeAttempt(app)
	}
	if app.Session == nil && !app.Finished() {
		c.startOrGiveUp(app)
	}
	if now := (phase{app.AttemptID().Number, app.Finished(), app.Session != nil}); c.strays[app.ID] != now {
		c.strays[app.ID] = now
		c.stopStrays(app)
	}
	if app.Finished() && app.Session == nil && len(app.Containers) == 0 {
		delete(c.strays, app.ID)
		c.emit(managerActor, api.Cause_CAUSE_APPLICATION_ENDED, &api.Event{Body: &api.Event_ApplicationClosed{
			ApplicationClosed: &api.ApplicationClosed{ApplicationId: app.Record.GetId()},
		}})
	}
}

// judgeAttempt ends the attempt under way if its master or its application has ended.
func (c *Core) judgeAttempt(app *cluster.App) {
	attempt := app.Attempt()
	exit := attempt.GetMasterExit()
	switch {
	case attempt.GetState() == api.AttemptState_ATTEMPT_STATE_FINISHING:
		if exit != nil || app.Record.GetSubmission().GetUnmanaged() {
			c.endAttempt(app, api.Cause_CAUSE_MASTER_ENDED, &api.AttemptEnded{
				State: api.AttemptState_ATTEMPT_STATE_FINISHED, ExitStatus: exit.GetStatus(),
			})
		}
	case app.Finished():
		c.endAttempt(app, api.Cause_CAUSE_APPLICATION_ENDED, &api.AttemptEnded{
			State: api.AttemptState_ATTEMPT_STATE_KILLED, ExitStatus: cluster.StatusInvalid, Diagnostics: app.Record.GetDiagnostics(),
		})
	case exit != nil:
		c.endAttempt(app, api.Cause_CAUSE_MASTER_ENDED, &api.AttemptEnded{
			State: api.AttemptState_ATTEMPT_STATE_FAILED, ExitStatus: exit.GetStatus(), Counted: countsAgainstMaster(exit),
			Diagnostics: fmt.Sprintf("The master in %s ended without unregistering: %s", attempt.GetMasterContainerId(), explain.Exit(exit)),
		})
	}
}

// countsAgainstMaster is false where the cluster, not the master, is the cause.
func countsAgainstMaster(exit *api.Exit) bool {
	switch exit.GetReason() {
	case api.ExitReason_EXIT_REASON_PREEMPTED, api.ExitReason_EXIT_REASON_NODE_LOST, api.ExitReason_EXIT_REASON_EXPIRED,
		api.ExitReason_EXIT_REASON_STATUS_LOST:
		return false
	}
	return true
}

func (c *Core) endAttempt(app *cluster.App, cause api.Cause, ended *api.AttemptEnded) {
	c.endAttemptAs(managerActor, app, cause, ended)
}

func (c *Core) endAttemptAs(actor *api.Actor, app *cluster.App, cause api.Cause, ended *api.AttemptEnded) {
	ended.AttemptId, ended.Diagnostics = app.Attempt().GetId(), text.Cut(ended.GetDiagnostics(), maxAttemptDiagnosticsBytes)
	delete(c.liveness.masters, app.ID)
	delete(c.nodeNews.readers, app.ID)
	c.emit(actor, cause, &api.Event{Body: &api.Event_AttemptEnded{AttemptEnded: ended}})
}

func (c *Core) startOrGiveUp(app *cluster.App) {
	record, cause := app.Record, api.Cause_CAUSE_ATTEMPT_ENDED
	var verdict string
	switch failures := c.countedFailures(record); {
	case app.Attempt() == nil:
		cause = api.Cause_CAUSE_SUBMISSION
	case failures >= record.GetMaxAttempts():
		verdict = fmt.Sprintf("%d of %d allowed attempts failed.", failures, record.GetMaxAttempts())
	case len(record.GetAttempts()) >= maxAttempts:
		verdict = fmt.Sprintf("The application has had %d attempts, which is the limit.", maxAttempts)
	}
	if verdict != "" {
		c.emit(managerActor, cause, &api.Event{Body: &api.Event_ApplicationFinished{ApplicationFinished: &api.ApplicationFinished{
			ApplicationId: record.GetId(), State: api.ApplicationState_APPLICATION_STATE_FAILED,
			FinalStatus: api.FinalStatus_FINAL_STATUS_FAILED, Diagnostics: verdict + " " + app.Attempt().GetDiagnostics(),
		}}})
		return
	}
	id := app.AttemptID()
	id.Number++
	c.emit(managerActor, cause, &api.Event{Body: &api.Event_AttemptStarted{AttemptStarted: &api.AttemptStarted{
		AttemptId: id.String(), MasterResource: record.GetMasterResource(),
		MasterLabel: cmp.Or(record.GetSubmission().GetMasterLabel(), record.GetLabel()),
	}}})
}

func (c *Core) countedFailures(app *api.Application) (failures int32) {
	window := app.GetSubmission().GetFailureWindowMs()
	for _, attempt := range app.GetAttempts() {
		if attempt.GetCounted() && (window == 0 || c.now-attempt.GetEndedMs() <= window) {
			failures++
		}
	}
	return failures
}

// stopStrays stops the containers that no master will look after.
func (c *Core) stopStrays(app *cluster.App) {
	keep := app.Record.GetSubmission().GetKeepContainers()
	for _, container := range cluster.Sorted(app.Containers) {
		current := container.ID.Attempt == app.AttemptID() && app.Session != nil
		launched := container.Record.GetState() != api.ContainerState_CONTAINER_STATE_GRANTED
		switch {
		case current && container.Master():
			// Even after it has unregistered, it is given time to end by itself.
		case app.Finished():
			c.stop(managerActor, api.Cause_CAUSE_APPLICATION_ENDED, container, &api.Stop{
				Reason: api.ExitReason_EXIT_REASON_APPLICATION_ENDED,
			})
		case !current && (container.Master() || !keep || !launched):
			c.stop(managerActor, api.Cause_CAUSE_ATTEMPT_ENDED, container, &api.Stop{Reason: api.ExitReason_EXIT_REASON_ATTEMPT_ENDED})
		}
	}
}

// stop orders a container's node to end it. Even a grant that seems unused stays charged until the
// node answers, since its launch may be under way.
func (c *Core) stop(actor *api.Actor, cause api.Cause, container *cluster.Container, stop *api.Stop) {
	if !container.Stopping() {
		c.emit(actor, cause, &api.Event{Body: &api.Event_ContainerStopRequested{ContainerStopRequested: &api.ContainerStopRequested{
			ContainerId: container.Record.GetId(), NodeId: container.Record.GetNodeId(), Stop: stop,
		}}})
	}
}
