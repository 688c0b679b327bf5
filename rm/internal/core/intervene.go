package core

import (
	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

// FailAttempt ends an attempt as a failure that counts. The next one starts when the application settles.
func (c *Core) FailAttempt(user User, id cluster.AttemptID) (*api.FailAttemptResponse, error) {
	app, err := c.modifiable(user, id.App.String(), "fail an attempt of")
	if err != nil {
		return nil, err
	}
	if id.Number < 1 || id.Number > app.AttemptID().Number {
		return nil, NoSuchAttempt(id)
	}
	if id != app.AttemptID() || app.Session == nil {
		return &api.FailAttemptResponse{AlreadyEnded: true}, nil
	}
	c.endAttemptAs(userActor(user), app, api.Cause_CAUSE_REQUEST, &api.AttemptEnded{
		State: api.AttemptState_ATTEMPT_STATE_FAILED, ExitStatus: cluster.StatusInvalid, Counted: true, Diagnostics: "Attempt failed by " + user.Name + ".",
	})
	return &api.FailAttemptResponse{}, nil
}

// NoSuchAttempt is the answer for an attempt that its application has not had.
func NoSuchAttempt(id cluster.AttemptID) error {
	return api.Errorf(api.ErrorKind_ERROR_KIND_NOT_FOUND, "there has been no %s; see the attempts with: clew applicationattempt -list %s", id, id.App)
}

// NoteSignal logs that a user is about to signal a container, or answers ErrNotLive.
func (c *Core) NoteSignal(user User, id cluster.ContainerID, signal api.Signal) error {
	if signal < api.Signal_SIGNAL_OUTPUT_THREAD_DUMP || signal > api.Signal_SIGNAL_FORCEFUL_SHUTDOWN {
		return invalid("the signal must be OUTPUT_THREAD_DUMP, GRACEFUL_SHUTDOWN or FORCEFUL_SHUTDOWN")
	}
	container := c.state.Containers[id]
	switch {
	case container == nil:
		return ErrNotLive
	case !MayModify(c.state.Config, container.App.Record, user):
		return Denied(container.App.Record, user, "signal a container of")
	}
	if err := c.state.Require("container_signaled", "signalling a container"); err != nil {
		return err
	}
	c.emit(userActor(user), api.Cause_CAUSE_REQUEST, &api.Event{Body: &api.Event_ContainerSignaled{ContainerSignaled: &api.ContainerSignaled{
		ContainerId: container.Record.GetId(), NodeId: container.Record.GetNodeId(), Signal: signal,
	}}})
	return nil
}
