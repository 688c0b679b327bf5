package cluster

import (
	"maps"
	"slices"

	"github.com/clew/clew/api"
)

// Container is a grant that has not ended.
type Container struct {
	ID     ContainerID
	Record *api.Container
	App    *App
	Node   *Node

	inApp, onNode int32 // Its places in their lists.

	Size Resources
}

// Master reports whether the container holds an application's master.
func (c *Container) Master() bool { return c.Record.GetDemand().GetMaster() }

// Stopping reports whether the container's node has been ordered to stop it.
func (c *Container) Stopping() bool {
	return c.Record.GetState() == api.ContainerState_CONTAINER_STATE_STOPPING
}

// Sorted returns a copy of some containers, in the order of their ids.
func Sorted[C map[ContainerID]*Container | []*Container](containers C) []*Container {
	var list []*Container
	switch containers := any(containers).(type) {
	case map[ContainerID]*Container:
		list = slices.Collect(maps.Values(containers))
	case []*Container:
		list = slices.Clone(containers)
	}
	slices.SortFunc(list, func(a, b *Container) int { return a.ID.Compare(b.ID) })
	return list
}

// ContainerOn returns a live container if it is on the node, or nil.
func (s *State) ContainerOn(node *Node, id ContainerID) *Container {
	if container := s.Containers[id]; container != nil && container.Node == node {
		return container
	}
	return nil
}

// charge adds a container to the state, its application and its node together.
func (s *State) charge(c *Container) {
	app, node := c.App, c.Node
	c.inApp, c.onNode = int32(len(app.Containers)), int32(len(node.Containers))
	app.Containers, node.Containers = append(app.Containers, c), append(node.Containers, c)
	app.Allocated, node.Allocated = app.Allocated.Add(c.Size), node.Allocated.Add(c.Size)
	s.noteNode(app, node)
	s.Containers[c.ID] = c
}

func (s *State) discharge(c *Container) {
	app, node := c.App, c.Node
	delete(s.Containers, c.ID)
	fillGap(&app.Containers, c.inApp).inApp = c.inApp
	fillGap(&node.Containers, c.onNode).onNode = c.onNode
	app.Allocated, node.Allocated = app.Allocated.Sub(c.Size), node.Allocated.Sub(c.Size)
}

// fillGap moves the last container of a list over the one at a place, and returns it.
func fillGap(list *[]*Container, place int32) *Container {
	all, last := *list, len(*list)-1
	moved := all[last]
	all[place] = moved
	all[last], *list = nil, all[:last]
	return moved
}

// noteNode remembers that an application has used a node. It lets repeats pile up, and then drops
// them in one pass, which is several times cheaper than a set.
func (s *State) noteNode(app *App, node *Node) {
	if app.nodes = append(app.nodes, node); len(app.nodes) <= 2*app.distinctNodes+32 {
		return
	}
	s.nodePasses++
	app.nodes = slices.DeleteFunc(app.nodes, func(n *Node) bool {
		repeat := n.seenInPass == s.nodePasses
		n.seenInPass = s.nodePasses
		return repeat
	})
	app.distinctNodes = len(app.nodes)
}

func (a *App) sortedNodes() []NodeID {
	ids := make([]NodeID, len(a.nodes))
	for at, node := range a.nodes {
		ids[at] = node.ID
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}
