package whatif

import (
	"cmp"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/rm/internal/core"
)

// sweepMs is the longest that a manager takes to notice the end of a lifetime.
const sweepMs = 1000

// operator passes every ACL. The log does not say how its users were authenticated, so none is checked.
var operator = core.User{Name: "whatif"}

// enact repeats a recorded request.
func (r *replay) enact(e entry) {
	switch body := e.event.GetBody().(type) {
	case *api.Event_NodeRegistered:
		r.fleet.arrive(body.NodeRegistered.GetSpec())
	case *api.Event_NodeLeft:
		r.fleet.leave(body.NodeLeft.GetNodeId())
	case *api.Event_NodeHealthChanged:
		r.fleet.setHealth(body.NodeHealthChanged)
	case *api.Event_LeaderElected:
		r.lead(r.state(), cmp.Or(r.config, e.config))
	case *api.Event_ConfigChanged:
		// A refresh is refused if it drops a queue that is still busy here. An operator would then restart.
		if r.config == nil && errOf(r.core.RefreshConfig(operator, e.config)) != nil {
			r.lead(r.state(), e.config)
		} else if r.config != nil {
			r.addLabels(e.config)
		}
	case *api.Event_ApplicationIdIssued:
		r.check(errOf(r.core.NewApplication(core.User{Name: body.ApplicationIdIssued.GetUser()})))
	case *api.Event_LogRestored:
		r.check(r.state().Apply(e.event)) // Later submissions have the ids that follow the gap.
	case *api.Event_ApplicationSubmitted:
		r.submit(body.ApplicationSubmitted)

	// These may be refused, or come too late, and then change nothing.
	case *api.Event_ApplicationFinished:
		_, _ = r.core.Kill(operator, &api.KillApplicationRequest{ApplicationId: body.ApplicationFinished.GetApplicationId()})
	case *api.Event_ContainerEnded:
		if m := r.masters[containerID(body.ContainerEnded.GetContainerId()).Attempt.App]; m != nil {
			m.quit()
		}
	case *api.Event_ApplicationMoved:
		_, _ = r.core.Move(operator, &api.MoveApplicationRequest{ApplicationId: body.ApplicationMoved.GetApplicationId(), Queue: body.ApplicationMoved.GetQueue()})
	case *api.Event_ApplicationUpdated:
		updated := body.ApplicationUpdated
		request := &api.UpdateApplicationRequest{ApplicationId: updated.GetApplicationId(), Priority: updated.Priority}
		if updated.DeadlineMs != nil {
			request.LifetimeMs = new(max(1, updated.GetDeadlineMs()-r.nowMs))
		}
		_, _ = r.core.Update(operator, request)
		r.watchLifetime(appID(updated.GetApplicationId()))
	}
}

func (r *replay) submit(submitted *api.ApplicationSubmitted) {
	user := core.User{Name: submitted.GetUser(), Groups: submitted.GetGroups()}
	if listed := r.state().Config.GetUserGroups()[user.Name]; listed != nil {
		user.Groups = listed.GetGroups()
	}
	request := &api.SubmitApplicationRequest{Submission: submitted.GetSubmission()}
	if !request.Submission.GetUnmanaged() {
		request.MasterLaunch = &api.LaunchSpec{Arguments: []string{"master"}}
	}
	prepared, err := core.Prepare(r.key, request)
	if r.check(err); err != nil {
		return
	}
	m := r.addMaster(prepared.ID)
	if _, err := r.core.Submit(user, prepared); err != nil {
		delete(r.masters, prepared.ID)
		app := r.tally.apps[prepared.ID]
		app.outcome, app.queue, app.refusal = rejected, r.load.recorded.apps[prepared.ID].queue, err.Error()
		return
	}
	if request.Submission.GetUnmanaged() {
		m.begin()
	}
	r.watchLifetime(prepared.ID)
}

// watchLifetime ends an application that outlives its lifetime. If it did so in the record, that kill comes first.
func (r *replay) watchLifetime(id cluster.AppID) {
	app := r.state().Apps[id]
	if app == nil || app.Record.GetDeadlineMs() == 0 {
		return
	}
	deadlineMs := app.Record.GetDeadlineMs()
	r.at(deadlineMs+sweepMs, lastTurn, func() {
		if app := r.state().Apps[id]; app != nil && app.Record.GetDeadlineMs() == deadlineMs {
			r.abort(id, neverFinishes)
		}
	})
}

// abort kills an application in a way that does not count as its finish.
func (r *replay) abort(id cluster.AppID, why outcome) {
	_, err := r.core.Kill(operator, &api.KillApplicationRequest{ApplicationId: id.String()})
	if app := r.tally.apps[id]; app != nil && err == nil {
		app.outcome, app.aborted = why, true
	}
}
