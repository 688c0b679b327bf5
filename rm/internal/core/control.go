package core

import (
	"cmp"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/text"
)

// modifiable returns an unfinished application that the user may change, or ErrNotLive.
func (c *Core) modifiable(user User, idText, verb string) (*cluster.App, error) {
	id, err := cluster.ParseAppID(idText)
	if err != nil {
		return nil, err
	}
	app := c.state.Apps[id]
	if app == nil || app.Finished() {
		return nil, ErrNotLive
	}
	if !MayModify(c.state.Config, app.Record, user) {
		return nil, Denied(app.Record, user, verb)
	}
	return app, nil
}

// Kill ends an application. Its containers are stopped when it settles.
func (c *Core) Kill(user User, request *api.KillApplicationRequest) (*api.KillApplicationResponse, error) {
	app, err := c.modifiable(user, request.GetApplicationId(), "kill")
	if err != nil {
		return nil, err
	}
	diagnostics := "Killed by " + user.Name
	if request.GetReason() != "" {
		diagnostics += ": " + request.GetReason()
	}
	c.kill(userActor(user), api.Cause_CAUSE_REQUEST, app, diagnostics)
	return &api.KillApplicationResponse{}, nil
}

func (c *Core) kill(actor *api.Actor, cause api.Cause, app *cluster.App, diagnostics string) {
	c.emit(actor, cause, &api.Event{Body: &api.Event_ApplicationFinished{ApplicationFinished: &api.ApplicationFinished{
		ApplicationId: app.Record.GetId(), State: api.ApplicationState_APPLICATION_STATE_KILLED,
		FinalStatus: api.FinalStatus_FINAL_STATUS_KILLED, Diagnostics: text.Cut(diagnostics, text.MaxDiagnosticsBytes),
	}}})
}

// Move puts an application in another queue.
func (c *Core) Move(user User, request *api.MoveApplicationRequest) (*api.MoveApplicationResponse, error) {
	app, err := c.modifiable(user, request.GetApplicationId(), "move")
	if err := cmp.Or(err, checkLengths(field{"the queue", request.GetQueue(), maxNameBytes})); err != nil {
		return nil, err
	}
	queue, err := c.scheduler.CheckMove(user, app, request.GetQueue())
	if err != nil {
		return nil, err
	}
	if queue != app.Record.GetQueue() {
		c.emit(userActor(user), api.Cause_CAUSE_REQUEST, &api.Event{Body: &api.Event_ApplicationMoved{
			ApplicationMoved: &api.ApplicationMoved{ApplicationId: app.Record.GetId(), Queue: queue},
		}})
	}
	return &api.MoveApplicationResponse{Queue: queue}, nil
}

// Update changes an application's priority, its lifetime, or both.
func (c *Core) Update(user User, request *api.UpdateApplicationRequest) (*api.UpdateApplicationResponse, error) {
	app, err := c.modifiable(user, request.GetApplicationId(), "update")
	if err != nil {
		return nil, err
	}
	updated := &api.ApplicationUpdated{ApplicationId: app.Record.GetId()}
	if request.Priority != nil {
		priority, err := c.scheduler.CapPriority(user, app, request.GetPriority())
		if err != nil {
			return nil, err
		}
		updated.Priority = &priority
	}
	if request.LifetimeMs != nil || request.DeadlineMs != nil {
		ms := request.GetLifetimeMs()
		if request.DeadlineMs != nil {
			ms = max(0, request.GetDeadlineMs()) - c.now
		}
		if ms <= 0 || ms > maxDurationMs {
			return nil, invalid("the lifetime is %d ms; give more than 0, up to 100 years", ms)
		}
		updated.DeadlineMs = new(c.scheduler.CapDeadline(app, c.now+ms))
	}
	if updated.Priority == nil && updated.DeadlineMs == nil {
		return nil, invalid("there is nothing to update; give a priority or a lifetime")
	}
	c.emit(userActor(user), api.Cause_CAUSE_REQUEST, &api.Event{Body: &api.Event_ApplicationUpdated{ApplicationUpdated: updated}})
	return &api.UpdateApplicationResponse{Priority: app.Record.GetPriority(), DeadlineMs: app.Record.GetDeadlineMs()}, nil
}
