package cluster

import (
	"cmp"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
)

// OwnSpec returns what the node says of itself, whatever an administrator has put in its place.
func (n *Node) OwnSpec() *api.NodeSpec { return cmp.Or(n.Record.GetOwnSpec(), n.Record.GetSpec()) }

// setSpec gives a node its own spec, with any label and resources that an administrator has set for it.
func (s *State) setSpec(node *Node, own *api.NodeSpec) (err error) {
	label, relabelled := s.Cluster.GetNodeLabels()[string(node.ID)]
	if !relabelled {
		label, relabelled = s.Cluster.GetNodeLabels()[node.ID.Host()]
	}
	resources := s.Cluster.GetNodeResources()[string(node.ID)]
	record := node.Record
	record.Spec, record.OwnSpec = own, nil
	if relabelled || resources != nil {
		record.Spec, record.OwnSpec = proto.CloneOf(own), own
	}
	if relabelled {
		record.Spec.Label = label
	}
	if resources != nil {
		proto.Merge(record.Spec.GetCapacity(), resources) // Named resources that it leaves out stay.
	}
	node.Capacity, err = s.Names().Vector(record.GetSpec().GetCapacity())
	return err
}

func (s *State) replaceNodeLabels(e *api.NodeLabelsReplaced) error {
	given := e.GetLabels()
	named := func(id NodeID) bool {
		_, byID := given[string(id)]
		_, byHost := given[id.Host()]
		return byID || byHost
	}
	maps.DeleteFunc(s.Cluster.NodeLabels, func(key, _ string) bool { return named(NodeID(key)) })
	if s.Cluster.NodeLabels == nil {
		s.Cluster.NodeLabels = map[string]string{}
	}
	maps.Copy(s.Cluster.NodeLabels, given)

	var changed []*Node
	for id, node := range s.Nodes {
		if !named(id) {
			continue
		}
		if err := s.setSpec(node, node.OwnSpec()); err != nil {
			return err
		}
		changed = append(changed, node)
	}
	// All are changed before any is reported, so that an observer which starts afresh does so once.
	slices.SortFunc(changed, func(a, b *Node) int { return cmp.Compare(a.ID, b.ID) })
	for _, node := range changed {
		notify(s, Observer.NodeChanged, node)
	}
	return nil
}

func (s *State) updateNodeResources(e *api.NodeResourcesUpdated) error {
	node, err := s.node(e.GetNodeId())
	if err != nil {
		return err
	}
	switch {
	case e.GetResource() == nil:
		delete(s.Cluster.NodeResources, e.GetNodeId())
	case s.Cluster.NodeResources == nil:
		s.Cluster.NodeResources = map[string]*api.Resource{e.GetNodeId(): e.GetResource()}
	default:
		s.Cluster.NodeResources[e.GetNodeId()] = e.GetResource()
	}
	if err := s.setSpec(node, node.OwnSpec()); err != nil {
		return err
	}
	notify(s, Observer.NodeChanged, node)
	return nil
}

// BriefNode returns a node's record without its orders and reports. It shares the specs, which are never changed.
func BriefNode(record *api.Node) *api.Node {
	return &api.Node{
		Spec: record.GetSpec(), OwnSpec: record.GetOwnSpec(), State: record.GetState(), Diagnostics: record.GetDiagnostics(),
		Generation: record.GetGeneration(), RegisteredMs: record.GetRegisteredMs(), ChangedMs: record.GetChangedMs(),
		HealthReport: record.GetHealthReport(), HealthChangedMs: record.GetHealthChangedMs(), DecommissionDeadlineMs: record.GetDecommissionDeadlineMs(),
	}
}

// CopyNode is BriefNode with the rest too.
func CopyNode(record *api.Node) *api.Node {
	node := BriefNode(record)
	node.LastReport, node.LastOrder, node.Cleanups = record.GetLastReport(), record.GetLastOrder(), maps.Clone(record.GetCleanups())
	return node
}
