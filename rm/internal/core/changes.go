package core

import (
	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

// queue is a set that remembers the order of arrival, so that walking it is deterministic.
type queue[K comparable] struct {
	order   []K
	members map[K]struct{}
}

func (q *queue[K]) add(key K) {
	if _, found := q.members[key]; found {
		return
	}
	if q.members == nil {
		q.members = map[K]struct{}{}
	}
	q.members[key] = struct{}{}
	q.order = append(q.order, key)
}

func (q *queue[K]) take() []K {
	taken := q.order
	for _, key := range taken {
		delete(q.members, key)
	}
	q.order = nil
	return taken
}

// changes notes what events have touched, so that no step has to walk the whole state.
type changes struct {
	cluster.Unobserved
	unsettled  queue[cluster.AppID]
	wokenApps  queue[cluster.AppID]
	wokenNodes queue[cluster.NodeID]
	// unlaunched holds the grants that can still expire.
	unlaunched map[cluster.ContainerID]*cluster.Container
}

func newChanges(state *cluster.State) changes {
	c := changes{unlaunched: map[cluster.ContainerID]*cluster.Container{}}
	for _, app := range state.SortedApps() {
		c.unsettled.add(app.ID)
	}
	for _, container := range state.Containers {
		c.ContainerChanged(container)
	}
	return c
}

func (c *changes) AppChanged(app *cluster.App) {
	c.unsettled.add(app.ID)
	c.wokenApps.add(app.ID)
}

func (c *changes) AppClosed(app *cluster.App)     { c.wokenApps.add(app.ID) }
func (c *changes) NodeChanged(node *cluster.Node) { c.wokenNodes.add(node.ID) }

func (c *changes) ContainerGranted(container *cluster.Container) { c.ContainerChanged(container) }
func (c *changes) ContainerEnded(container *cluster.Container)   { c.ContainerChanged(container) }

func (c *changes) ContainerChanged(container *cluster.Container) {
	if container.Record.GetState() == api.ContainerState_CONTAINER_STATE_GRANTED {
		c.unlaunched[container.ID] = container
	} else {
		delete(c.unlaunched, container.ID)
	}
}

// TakeWoken returns the nodes and the applications whose waiting calls may now have an answer.
func (c *Core) TakeWoken() ([]cluster.NodeID, []cluster.AppID) {
	return c.changes.wokenNodes.take(), c.changes.wokenApps.take()
}
