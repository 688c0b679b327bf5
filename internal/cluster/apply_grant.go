package cluster

import (
	"fmt"

	"github.com/clew/clew/api"
)

// draft is the event that DraftGrant last made.
type draft struct {
	event   api.Event
	body    api.Event_ContainerGranted
	granted api.ContainerGranted

	// What its names stand for, which spares Apply the search. Nil once any event has been applied.
	demand *Demand
	node   *Node
}

// DraftGrant returns the event that would grant a live demand's next container on a node. The
// caller adds the time, the actor and the cause, and must leave the body as it is. The next call
// overwrites the event, so encode or clone it to keep it.
func (s *State) DraftGrant(demand *Demand, node *Node, locality api.Locality) *api.Event {
	d := &s.draft
	d.event.Body, d.body.ContainerGranted, d.demand, d.node = &d.body, &d.granted, demand, node
	e := &d.granted
	e.ContainerId, e.NodeId, e.Locality = s.NextContainerID(demand.App).String(), string(node.ID), locality
	e.Demand, e.Resource = demand.Record.GetKey(), demand.Record.GetResource()
	return &d.event
}

// resolveGrant finds the demand and the node that a grant names.
func (s *State) resolveGrant(e *api.ContainerGranted) (*Demand, *Node, error) {
	if d := &s.draft; e == &d.granted && d.demand != nil {
		return d.demand, d.node, nil
	}
	id, err := ParseContainerID(e.GetContainerId())
	if err != nil {
		return nil, nil, err
	}
	app := s.Apps[id.Attempt.App]
	if app == nil || app.Session == nil || id != s.NextContainerID(app) {
		return nil, nil, fmt.Errorf("%s is not the next container of an attempt under way", id)
	}
	key, err := s.DemandKey(e.GetDemand())
	if err != nil {
		return nil, nil, err
	}
	demand := app.Demand(key)
	if demand == nil {
		return nil, nil, fmt.Errorf("%s was not asked for", id)
	}
	if size, err := s.Names().Vector(e.GetResource()); err != nil || size != demand.Size {
		return nil, nil, fmt.Errorf("%s is %s, and its demand is for %s", id, Describe(e.GetResource()), Describe(demand.Record.GetResource()))
	}
	node, err := s.node(e.GetNodeId())
	return demand, node, err
}

func (s *State) grantContainer(at int64, e *api.ContainerGranted) error {
	demand, node, err := s.resolveGrant(e)
	if err != nil {
		return err
	}
	app := demand.App
	id := s.NextContainerID(app)
	if demand.Record.GetCount() == 0 {
		return fmt.Errorf("%s was not asked for", id)
	}
	if !node.Usable() || !s.Counted(demand.Size).FitsIn(node.Free()) {
		return fmt.Errorf("%s of %s does not fit %s, which is %s with %s free",
			id, Describe(e.GetResource()), node.ID, node.Record.GetState(), Describe(s.Names().Proto(node.Free())))
	}

	attempt := app.Attempt()
	attempt.Containers++
	app.Record.ContainersGranted++
	parts := &struct {
		container Container
		record    api.Container
	}{}
	container, record := &parts.container, &parts.record
	record.Id, record.NodeId, record.State, record.Locality = e.GetContainerId(), string(node.ID), containerGranted, e.GetLocality()
	record.Demand, record.Resource, record.Label = demand.Record.GetKey(), demand.Record.GetResource(), demand.Record.GetLabel()
	record.Queue, record.Ordinal = app.Record.GetQueue(), app.Record.GetContainersGranted()
	record.AskedMs, record.GrantedMs, record.ExpiresMs = demand.serve(node), at, at+s.Config.GetGrantExpiryMs()
	if demand.Record.GetGang() {
		record.Gang = demand.enrol(record.GetOrdinal())
	}
	container.ID, container.Record, container.Size, container.App, container.Node = id, record, demand.Size, app, node
	s.charge(container)
	if demand.Key.Master {
		if err := attemptLifecycle.move(&attempt.State, attemptAllocated); err != nil {
			return fmt.Errorf("%s: %w", id, err)
		}
		attempt.AllocatedMs, attempt.MasterContainerId, attempt.MasterNodeId = at, record.GetId(), record.GetNodeId()
		record.Order = node.newOrder()
	} else {
		container.tellMaster(container.grantNotice())
	}
	notify(s, Observer.ContainerGranted, container)
	s.demandChanged(demand)
	if demand.Key.Master {
		notify(s, Observer.NodeChanged, node)
	}
	notify(s, Observer.AppChanged, app)
	return nil
}

// Grant describes the container for its master, without the node's URL and the tokens.
func (c *Container) Grant() *api.Grant { return c.grantNotice().GetGranted() }

func (c *Container) grantNotice() *api.Notice {
	parts := &struct {
		notice api.Notice
		body   api.Notice_Granted
		grant  api.Grant
	}{}
	grant, record := &parts.grant, c.Record
	parts.notice.Body, parts.body.Granted = &parts.body, grant
	grant.ContainerId, grant.NodeId, grant.Task = record.GetId(), record.GetNodeId(), record.GetTask()
	grant.Demand, grant.Resource = record.GetDemand(), record.GetResource()
	return &parts.notice
}
