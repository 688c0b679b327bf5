package cluster

import (
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
)

func (s *State) container(text string) (*Container, error) {
	id, err := ParseContainerID(text)
	if err != nil {
		return nil, err
	}
	if container := s.Containers[id]; container != nil {
		return container, nil
	}
	return nil, fmt.Errorf("%s is not live", id)
}

// progress records a step of a launch. News of one can cross an order to stop, which then stands.
func (c *Container) progress(next api.ContainerState, when *int64, at int64) error {
	if *when != 0 || at < c.Record.GetGrantedMs() {
		return fmt.Errorf("%s is %s twice, or before its grant", c.ID, next)
	}
	*when = at
	if c.Stopping() {
		return nil
	}
	c.Record.Order = 0
	if err := containerLifecycle.move(&c.Record.State, next); err != nil {
		return fmt.Errorf("%s: %w", c.ID, err)
	}
	return nil
}

func (s *State) localizeContainer(at int64, e *api.ContainerLocalizing) error {
	container, err := s.container(e.GetContainerId())
	if err != nil {
		return err
	}
	if err := container.progress(containerLocalizing, &container.Record.LocalizingMs, at); err != nil {
		return err
	}
	container.Record.Task = e.GetTask()
	notify(s, Observer.ContainerChanged, container)
	return nil
}

func (s *State) runContainer(at int64, e *api.ContainerRunning) error {
	container, err := s.container(e.GetContainerId())
	if err != nil {
		return err
	}
	if err := container.progress(containerRunning, &container.Record.RunningMs, at); err != nil {
		return err
	}
	notify(s, Observer.ContainerChanged, container)
	if container.Master() {
		attempt := container.App.Record.Attempts[container.ID.Attempt.Number-1]
		attempt.LaunchedMs = at
		if attempt.GetState() == attemptAllocated {
			attempt.State = attemptLaunched
		}
		notify(s, Observer.AppChanged, container.App)
	}
	return nil
}

// setPreemption marks a container as wanted for another ask or, given nil, no longer wanted.
func (s *State) setPreemption(id string, preemption *api.Preemption) error {
	container, err := s.container(id)
	if err != nil {
		return err
	}
	if container.Stopping() || (preemption == nil) == (container.Record.GetPreemption() == nil) {
		return fmt.Errorf("%s is stopping, warned twice, or spared without a warning", id)
	}
	container.Record.Preemption = preemption
	container.tellMaster(&api.Notice{Body: &api.Notice_Preemption{Preemption: &api.PreemptionNotice{
		ContainerId: id, DeadlineMs: preemption.GetDeadlineMs(), Cancelled: preemption == nil,
	}}})
	notify(s, Observer.ContainerChanged, container)
	notify(s, Observer.AppChanged, container.App)
	return nil
}

// signalContainer changes nothing, but its event is part of the container's story.
func (s *State) signalContainer(e *api.ContainerSignaled) error {
	container, err := s.container(e.GetContainerId())
	if err == nil {
		notify(s, Observer.ContainerChanged, container)
	}
	return err
}

func (s *State) stopContainer(e *api.ContainerStopRequested) error {
	container, err := s.container(e.GetContainerId())
	if err != nil {
		return err
	}
	record := container.Record
	if e.GetStop().GetReason() == api.ExitReason_EXIT_REASON_PREEMPTED && record.GetPreemption() == nil {
		return fmt.Errorf("%s is preempted for nobody", container.ID)
	}
	if err := containerLifecycle.move(&record.State, containerStopping); err != nil {
		return fmt.Errorf("%s: %w", container.ID, err)
	}
	record.Stop, record.Order = e.GetStop(), container.Node.newOrder()
	notify(s, Observer.ContainerChanged, container)
	notify(s, Observer.NodeChanged, container.Node)
	return nil
}

func (s *State) endContainer(at int64, e *api.ContainerEnded) error {
	container, err := s.container(e.GetContainerId())
	if err != nil {
		return err
	}
	record, app := container.Record, container.App
	if at < max(record.GetGrantedMs(), record.GetLocalizingMs(), record.GetRunningMs()) {
		return fmt.Errorf("%s ends before it began", container.ID)
	}
	if err := containerLifecycle.move(&record.State, containerEnded); err != nil {
		return fmt.Errorf("%s: %w", container.ID, err)
	}
	record.EndedMs, record.Exit, record.Order = at, e.GetExit(), 0
	s.discharge(container)

	Bill(app.Record.Usage, record, at)
	if Preempted(record) {
		app.Record.ContainersPreempted++
		notePreemptor(app.Record, record)
	} else if Failed(record.GetExit()) {
		if app.Record.ContainersFailed++; app.Record.FirstFailure == nil {
			app.Record.FirstFailure = proto.CloneOf(record) // The record itself would keep its container alive.
		}
	}
	if !container.Master() {
		container.tellMaster(container.endNotice())
	} else if attempt := app.Record.Attempts[container.ID.Attempt.Number-1]; attempt.GetEndedMs() == 0 {
		// Kept here so that the attempt can be judged from the state alone, by any leader.
		attempt.MasterExit = record.GetExit()
	}
	notify(s, Observer.ContainerEnded, container)
	notify(s, Observer.AppChanged, app)
	return nil
}

func (c *Container) endNotice() *api.Notice {
	parts := &struct {
		notice api.Notice
		body   api.Notice_Ended
		ended  api.Completion
	}{}
	ended, record := &parts.ended, c.Record
	parts.notice.Body, parts.body.Ended = &parts.body, ended
	ended.ContainerId, ended.Exit, ended.Task = record.GetId(), record.GetExit(), record.GetTask()
	return &parts.notice
}
