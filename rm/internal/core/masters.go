package core

import (
	"slices"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/text"
)

const (
	maxNoticesPerReply = 1000
	maxTasksPerCall    = 10_000
	maxTaskMessage     = 4096
)

func masterActor(app *cluster.App) *api.Actor {
	return &api.Actor{Kind: api.ActorKind_ACTOR_KIND_MASTER, Name: app.Attempt().GetId()}
}

// appOf returns the application of a master that calls, unless its attempt is over.
func (c *Core) appOf(id cluster.AttemptID) (*cluster.App, error) {
	app := c.state.Apps[id.App]
	if app == nil || app.Session == nil || app.AttemptID() != id || app.Finished() || app.Attempt().GetMasterExit() != nil {
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_ATTEMPT_ENDED, "%s has ended, so its master must exit", id)
	}
	return app, nil
}

func (c *Core) registeredApp(id cluster.AttemptID) (*cluster.App, error) {
	app, err := c.appOf(id)
	if err == nil && app.Attempt().GetState() != api.AttemptState_ATTEMPT_STATE_RUNNING {
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_NOT_REGISTERED, "the master of %s must register first", id)
	}
	return app, err
}

// RegisterMaster makes an application RUNNING. A second call, after a lost reply, changes nothing.
func (c *Core) RegisterMaster(id cluster.AttemptID, request *api.RegisterMasterRequest) (*api.RegisterMasterResponse, error) {
	app, err := c.appOf(id)
	if err != nil {
		return nil, err
	}
	if app.Attempt().GetState() == api.AttemptState_ATTEMPT_STATE_SCHEDULED {
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_ATTEMPT_ENDED, "%s has no container yet, so this master is not its own and must exit", id)
	}
	if err := checkLengths(field{"the host", request.GetHost(), maxWordBytes}, field{"the tracking URL", request.GetTrackingUrl(), maxNameBytes}); err != nil {
		return nil, err
	}
	c.liveness.masters[app.ID] = c.now
	if app.Attempt().GetState() != api.AttemptState_ATTEMPT_STATE_RUNNING {
		c.nodeNews.subscribe(app.ID)
		c.emit(masterActor(app), api.Cause_CAUSE_REQUEST, &api.Event{Body: &api.Event_MasterRegistered{MasterRegistered: &api.MasterRegistered{
			AttemptId: id.String(), Host: request.GetHost(), Port: request.GetPort(), TrackingUrl: request.GetTrackingUrl(),
		}}})
	}
	queue := app.Record.GetQueue()
	response := &api.RegisterMasterResponse{AttemptId: id.String(), Queue: queue, MaximumAllocation: c.maximumAllocation(queue)}
	response.Gangs = c.state.AllowsGangs()
	response.MasterKey, response.TaskToken = c.liveKeys().Newest().ForMaster(id.String()), c.taskToken(app.ID)
	response.SavedState, response.SavedRevision = c.savedState(app), app.Saved.GetRevision()
	response.ResourceTypes, response.MemoryOnly = slices.Sorted(slices.Values(c.state.Names())), c.state.Config.GetMemoryOnly()
	response.ViewAcl, response.ModifyAcl = app.Record.GetSubmission().GetViewAcl(), app.Record.GetSubmission().GetModifyAcl()
	if app.Record.GetSubmission().GetKeepContainers() {
		// Those that are stopping are inherited too: they may yet succeed, and their ends are announced.
		for _, container := range cluster.Sorted(app.Containers) {
			if container.ID.Attempt != id && !container.Master() {
				response.Inherited = append(response.Inherited, c.withTokens(app, container.Grant()))
			}
		}
	}
	return response, nil
}

// AwaitNotices notes that a master is alive, and returns its notices.
func (c *Core) AwaitNotices(id cluster.AttemptID, request *api.AwaitNoticesRequest) (*api.AwaitNoticesResponse, error) {
	response, err := c.Notices(id, request)
	if err == nil {
		c.liveness.masters[id.App] = c.now
	}
	return response, err
}

// Notices returns what a master has not heard.
func (c *Core) Notices(id cluster.AttemptID, request *api.AwaitNoticesRequest) (*api.AwaitNoticesResponse, error) {
	app, err := c.registeredApp(id)
	if err != nil {
		return nil, err
	}
	return &api.AwaitNoticesResponse{Notices: c.notices(app, request.GetAfter(), app.Session.GetLastNotice())}, nil
}

func (c *Core) notices(app *cluster.App, after, through uint64) []*api.Notice {
	var notices []*api.Notice
	for _, notice := range cluster.NoticesAfter(app.Session, after) {
		if notice.GetNumber() > through || len(notices) == maxNoticesPerReply {
			break
		}
		if grant := notice.GetGranted(); grant != nil {
			notice = &api.Notice{Number: notice.GetNumber(), Body: &api.Notice_Granted{Granted: c.withTokens(app, grant)}}
		}
		notices = append(notices, notice)
	}
	return notices
}

// FinishMaster takes a master's verdict. After the attempt has ended it succeeds and changes nothing,
// as it must when it is a repeat.
func (c *Core) FinishMaster(id cluster.AttemptID, request *api.FinishMasterRequest) (*api.FinishMasterResponse, error) {
	app, err := c.registeredApp(id)
	if api.KindOf(err) == api.ErrorKind_ERROR_KIND_ATTEMPT_ENDED {
		return &api.FinishMasterResponse{}, nil
	}
	if err != nil {
		return nil, err
	}
	if status := request.GetFinalStatus(); status < api.FinalStatus_FINAL_STATUS_SUCCEEDED || status > api.FinalStatus_FINAL_STATUS_ENDED {
		return nil, invalid("the final status must be SUCCEEDED, FAILED, KILLED or ENDED")
	}
	if err := checkLengths(field{"the tracking URL", request.GetTrackingUrl(), maxNameBytes}); err != nil {
		return nil, err
	}
	if err := checkTasks(id.App, request.GetTasks()); err != nil {
		return nil, err
	}
	c.noteTasks(app, request.GetTasks())
	c.emit(masterActor(app), api.Cause_CAUSE_REQUEST, &api.Event{Body: &api.Event_MasterUnregistered{MasterUnregistered: &api.MasterUnregistered{
		AttemptId: id.String(), FinalStatus: request.GetFinalStatus(), TrackingUrl: request.GetTrackingUrl(),
		Diagnostics: text.Cut(request.GetDiagnostics(), text.MaxDiagnosticsBytes),
	}}})
	return &api.FinishMasterResponse{}, nil
}

func checkTasks(app cluster.AppID, tasks []*api.TaskTransition) error {
	if len(tasks) > maxTasksPerCall {
		return invalid("the call has %d task transitions, and the limit is %d; send them in parts", len(tasks), maxTasksPerCall)
	}
	for _, task := range tasks {
		if task.GetContainerId() == "" {
			continue
		}
		if id, err := cluster.ParseContainerID(task.GetContainerId()); err != nil || id.Attempt.App != app || len(task.GetContainerId()) > maxWordBytes {
			return invalid("%.100q is not a container of %s", task.GetContainerId(), app)
		}
	}
	return nil
}

func (c *Core) noteTasks(app *cluster.App, tasks []*api.TaskTransition) {
	actor := masterActor(app)
	for _, task := range tasks {
		if task.GetNumber() <= app.Session.GetLastTaskTransition() {
			continue
		}
		c.emit(actor, api.Cause_CAUSE_REQUEST, &api.Event{Body: &api.Event_TaskChanged{TaskChanged: &api.TaskChanged{
			AttemptId: actor.GetName(),
			Transition: &api.TaskTransition{
				Number: task.GetNumber(), State: task.GetState(), ContainerId: task.GetContainerId(),
				Task: text.Cut(task.GetTask(), maxWordBytes), Message: text.Cut(task.GetMessage(), maxTaskMessage),
			},
		}}})
	}
}
