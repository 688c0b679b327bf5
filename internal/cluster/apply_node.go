package cluster

import (
	"fmt"
	"maps"
	"slices"

	"github.com/clew/clew/api"
)

func (s *State) node(id string) (*Node, error) {
	if node := s.Nodes[NodeID(id)]; node != nil {
		return node, nil
	}
	return nil, fmt.Errorf("node %s is not known", id)
}

func (s *State) registerNode(at int64, spec *api.NodeSpec) error {
	names, err := s.Names().With(slices.Collect(maps.Keys(spec.GetCapacity().GetNamed())))
	if err != nil {
		return err
	}
	capacity, err := names.Vector(spec.GetCapacity())
	if err != nil {
		return err
	}
	id := NodeID(spec.GetId())
	node := s.Nodes[id]
	if node == nil {
		node = &Node{ID: id, Record: &api.Node{}}
		s.Nodes[id] = node
	}
	record := node.Record
	if wiped := record.GetSpec().GetIncarnation() != spec.GetIncarnation(); wiped || !node.Usable() {
		if len(node.Containers) > 0 {
			return fmt.Errorf("node %s starts afresh while %d containers are charged to it", id, len(node.Containers))
		}
		if wiped {
			record.LastReport = 0
		}
		record.Generation++
		record.State, record.Diagnostics, record.ChangedMs = api.NodeState_NODE_STATE_RUNNING, "", at
	}
	record.Spec, record.RegisteredMs = spec, at
	node.Capacity, s.Cluster.ResourceNames = capacity, names
	notify(s, Observer.NodeChanged, node)
	return nil
}

func (s *State) leaveNode(at int64, e *api.NodeLeft) error {
	node, err := s.node(e.GetNodeId())
	if err != nil {
		return err
	}
	if err := nodeLifecycle.move(&node.Record.State, e.GetState()); err != nil {
		return fmt.Errorf("node %s: %w", node.ID, err)
	}
	// A node that returns says which folders it has, so it needs no standing orders.
	node.Record.Diagnostics, node.Record.ChangedMs, node.Record.Cleanups = e.GetDiagnostics(), at, nil
	notify(s, Observer.NodeChanged, node)
	return nil
}

func (s *State) cleanNode(e *api.NodeCleaned) error {
	node, err := s.node(e.GetNodeId())
	if err != nil {
		return err
	}
	delete(node.Record.Cleanups, e.GetApplicationId())
	notify(s, Observer.NodeChanged, node)
	return nil
}

func (s *State) forgetNode(e *api.NodeForgotten) error {
	node, err := s.node(e.GetNodeId())
	if err != nil {
		return err
	}
	if node.Usable() || len(node.Containers) > 0 {
		return fmt.Errorf("node %s is still in use", node.ID)
	}
	delete(s.Nodes, node.ID)
	notify(s, Observer.NodeForgotten, node)
	return nil
}

// noteReport moves a node's place in its outbox, so that a transition sent twice is logged once.
func (s *State) noteReport(actor *api.Actor) error {
	node, err := s.node(actor.GetName())
	if err != nil {
		return err
	}
	if actor.GetSequence() <= node.Record.GetLastReport() {
		return fmt.Errorf("node %s: transition %d follows %d", node.ID, actor.GetSequence(), node.Record.GetLastReport())
	}
	node.Record.LastReport = actor.GetSequence()
	notify(s, Observer.NodeChanged, node)
	return nil
}

// newOrder returns the number of a new order to the node.
func (n *Node) newOrder() uint64 {
	n.Record.LastOrder++
	return n.Record.LastOrder
}
