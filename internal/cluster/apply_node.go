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
	if _, err := names.Vector(spec.GetCapacity()); err != nil {
		return err
	}
	id := NodeID(spec.GetId())
	node := s.Nodes[id]
	if node == nil {
		node = &Node{ID: id, Record: &api.Node{}}
		s.Nodes[id] = node
		s.nodesIn[node.Record.GetState()]++
	}
	record := node.Record
	if wiped := record.GetSpec().GetIncarnation() != spec.GetIncarnation(); wiped || !node.Present() {
		if len(node.Containers) > 0 {
			return fmt.Errorf("node %s starts afresh while %d containers are charged to it", id, len(node.Containers))
		}
		if wiped {
			record.LastReport = 0
		}
		record.Generation++
		s.setNodeState(at, node, nodeRunning)
		record.Diagnostics, record.HealthReport = "", ""
	}
	record.RegisteredMs, s.Cluster.ResourceNames = at, names
	if err := s.setSpec(node, spec); err != nil {
		return err
	}
	notify(s, Observer.NodeChanged, node)
	return nil
}

func (s *State) leaveNode(at int64, e *api.NodeLeft) error {
	node, err := s.node(e.GetNodeId())
	if err != nil {
		return err
	}
	if err := s.moveNode(at, node, e.GetState()); err != nil {
		return err
	}
	if node.Present() {
		return fmt.Errorf("node %s cannot leave as %s", node.ID, e.GetState())
	}
	// A node that returns says which folders it has, so it needs no standing orders.
	node.Record.Diagnostics, node.Record.Cleanups = e.GetDiagnostics(), nil
	notify(s, Observer.NodeChanged, node)
	return nil
}

func (s *State) moveNode(at int64, node *Node, next api.NodeState) error {
	if err := nodeLifecycle.move(new(node.Record.GetState()), next); err != nil {
		return fmt.Errorf("node %s: %w", node.ID, err)
	}
	s.setNodeState(at, node, next)
	return nil
}

func (s *State) setNodeState(at int64, node *Node, next api.NodeState) {
	s.nodesIn[node.Record.GetState()]--
	s.nodesIn[next]++
	node.Record.State, node.Record.ChangedMs, node.Record.DecommissionDeadlineMs = next, at, 0
}

// onPresentNode applies an event that only a registered node can have.
func onPresentNode[E interface{ GetNodeId() string }](s *State, at int64, e E, change func(int64, *Node, E) error) error {
	node, err := s.node(e.GetNodeId())
	if err != nil {
		return err
	}
	if !node.Present() {
		return fmt.Errorf("node %s has left", node.ID)
	}
	if err := change(at, node, e); err != nil {
		return err
	}
	notify(s, Observer.NodeChanged, node)
	return nil
}

func (n *Node) stateByHealth() api.NodeState {
	if n.Record.GetHealthReport() != "" {
		return nodeUnhealthy
	}
	return nodeRunning
}

func (s *State) changeHealth(at int64, node *Node, e *api.NodeHealthChanged) error {
	node.Record.HealthReport, node.Record.HealthChangedMs = e.GetReport(), at
	if node.Decommissioning() || node.Record.GetState() == node.stateByHealth() {
		return nil
	}
	return s.moveNode(at, node, node.stateByHealth())
}

func (s *State) decommissionNode(at int64, node *Node, e *api.NodeDecommissioning) (err error) {
	if !node.Decommissioning() {
		err = s.moveNode(at, node, nodeDecommissioning)
	}
	node.Record.DecommissionDeadlineMs = e.GetDeadlineMs()
	return err
}

func (s *State) recommissionNode(at int64, node *Node, _ *api.NodeRecommissioned) error {
	return s.moveNode(at, node, node.stateByHealth())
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
	if node.Present() || len(node.Containers) > 0 {
		return fmt.Errorf("node %s is still in use", node.ID)
	}
	delete(s.Nodes, node.ID)
	s.nodesIn[node.Record.GetState()]--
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
