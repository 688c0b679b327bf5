package cluster

import (
	"fmt"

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

func (s *State) grantContainer(at int64, e *api.ContainerGranted) error {
	id, err := ParseContainerID(e.GetContainerId())
	if err != nil {
		return err
	}
	app := s.Apps[id.Attempt.App]
	if app == nil || app.Session == nil || id != s.NextContainerID(app) {
		return fmt.Errorf("%s is not the next container of an attempt under way", id)
	}
	key, err := s.DemandKey(e.GetDemand())
	if err != nil {
		return err
	}
	demand := app.Demand(key)
	if demand == nil || demand.Record.GetCount() == 0 {
		return fmt.Errorf("%s was not asked for", id)
	}
	node, err := s.node(e.GetNodeId())
	if err != nil {
		return err
	}
	if size, err := s.Names().Vector(e.GetResource()); err != nil || size != demand.Size {
		return fmt.Errorf("%s is %s, and its demand is for %s", id, Describe(e.GetResource()), Describe(demand.Record.GetResource()))
	}
	if !node.Usable() || !s.Counted(demand.Size).FitsIn(node.Free()) {
		return fmt.Errorf("%s of %s does not fit %s, which is %s with %s free",
			id, Describe(e.GetResource()), node.ID, node.Record.GetState(), Describe(s.Names().Proto(node.Free())))
	}

	attempt := app.Attempt()
	attempt.Containers++
	app.Record.ContainersGranted++
	record := &api.Container{
		Id: e.GetContainerId(), NodeId: string(node.ID), State: containerGranted, Locality: e.GetLocality(),
		Demand: demand.Record.GetKey(), Resource: demand.Record.GetResource(), Label: demand.Record.GetLabel(),
		Queue: app.Record.GetQueue(), Ordinal: app.Record.GetContainersGranted(),
		AskedMs: demand.serve(node), GrantedMs: at, ExpiresMs: at + s.Config.GetGrantExpiryMs(),
	}
	container := s.charge(id, record, demand.Size, app, node)
	if key.Master {
		if err := attemptLifecycle.move(&attempt.State, attemptAllocated); err != nil {
			return fmt.Errorf("%s: %w", id, err)
		}
		attempt.AllocatedMs, attempt.MasterContainerId, attempt.MasterNodeId = at, record.GetId(), record.GetNodeId()
		record.Order = node.newOrder()
	} else {
		container.tellMaster(&api.Notice{Body: &api.Notice_Granted{Granted: container.Grant()}})
	}
	notify(s, Observer.ContainerGranted, container)
	s.demandChanged(demand)
	if key.Master {
		notify(s, Observer.NodeChanged, node)
	}
	notify(s, Observer.AppChanged, app)
	return nil
}

// charge adds a container to the state, its application and its node together.
func (s *State) charge(id ContainerID, record *api.Container, size Resources, app *App, node *Node) *Container {
	container := &Container{ID: id, Record: record, Size: size, App: app, Node: node}
	s.Containers[id], app.Containers[id], node.Containers[id] = container, container, container
	app.Allocated, node.Allocated = app.Allocated.Add(size), node.Allocated.Add(size)
	app.noteNode(node.ID)
	return container
}

// Grant describes the container for its master, without the node's URL and the tokens.
func (c *Container) Grant() *api.Grant {
	record := c.Record
	return &api.Grant{ContainerId: record.GetId(), NodeId: record.GetNodeId(), Demand: record.GetDemand(),
		Resource: record.GetResource(), Task: record.GetTask()}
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
	record, app, node := container.Record, container.App, container.Node
	if at < max(record.GetGrantedMs(), record.GetLocalizingMs(), record.GetRunningMs()) {
		return fmt.Errorf("%s ends before it began", container.ID)
	}
	if err := containerLifecycle.move(&record.State, containerEnded); err != nil {
		return fmt.Errorf("%s: %w", container.ID, err)
	}
	record.EndedMs, record.Exit, record.Order = at, e.GetExit(), 0
	delete(s.Containers, container.ID)
	delete(app.Containers, container.ID)
	delete(node.Containers, container.ID)
	app.Allocated, node.Allocated = app.Allocated.Sub(container.Size), node.Allocated.Sub(container.Size)

	Bill(app.Record.Usage, record, at)
	if Preempted(record) {
		app.Record.ContainersPreempted++
		notePreemptor(app.Record, record)
	} else if Failed(record.GetExit()) {
		if app.Record.ContainersFailed++; app.Record.FirstFailure == nil {
			app.Record.FirstFailure = record
		}
	}
	if !container.Master() {
		container.tellMaster(&api.Notice{Body: &api.Notice_Ended{Ended: &api.Completion{
			ContainerId: record.GetId(), Exit: record.GetExit(), Task: record.GetTask(),
		}}})
	} else if attempt := app.Record.Attempts[container.ID.Attempt.Number-1]; attempt.GetEndedMs() == 0 {
		// Kept here so that the attempt can be judged from the state alone, by any leader.
		attempt.MasterExit = record.GetExit()
	}
	notify(s, Observer.ContainerEnded, container)
	notify(s, Observer.AppChanged, app)
	return nil
}
