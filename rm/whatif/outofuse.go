package whatif

import (
	"maps"
	"slices"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

// asHealth is how a replay takes a node out of use and back. To it a decommissioning node is an unhealthy one,
// which leaves when it did in the record.
func asHealth(node *cluster.Node) *api.Event {
	changed := &api.NodeHealthChanged{NodeId: string(node.ID)}
	if !node.Usable() {
		changed.Report = "out of use"
	}
	return &api.Event{Body: &api.Event_NodeHealthChanged{NodeHealthChanged: changed}}
}

// withoutNodeLists frees a replay's start of what would refuse an added node, or an event of a later level.
func withoutNodeLists(start *cluster.State) error {
	var events []*api.Event
	if start.Cluster.GetFeatureLevel() < cluster.FeatureLevel {
		events = append(events, &api.Event{Body: &api.Event_FeatureLevelRaised{FeatureLevelRaised: &api.FeatureLevelRaised{Level: cluster.FeatureLevel}}})
	}
	events = append(events, &api.Event{Body: &api.Event_NodeListsChanged{NodeListsChanged: &api.NodeListsChanged{}}})
	for _, id := range slices.Sorted(maps.Keys(start.Nodes)) {
		if node := start.Nodes[id]; node.Decommissioning() {
			events = append(events, asHealth(node), &api.Event{Body: &api.Event_NodeRecommissioned{NodeRecommissioned: &api.NodeRecommissioned{NodeId: string(id)}}})
		}
	}
	for _, event := range events {
		if err := start.Apply(event); err != nil {
			return err
		}
	}
	return nil
}

func (f *fleet) setHealth(changed *api.NodeHealthChanged) {
	if node := f.inUse(changed.GetNodeId()); node != nil {
		f.check(errOf(f.core.Heartbeat(&api.HeartbeatRequest{
			NodeId: changed.GetNodeId(), Incarnation: node.Record.GetSpec().GetIncarnation(), Unhealthy: changed.GetReport(),
			AfterOrder: node.Record.GetLastOrder(),
		})))
	}
}
