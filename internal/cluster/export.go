package cluster

import (
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
)

// Export returns the state as one message. It shares memory with the state, so encode or clone it
// before the next event.
func (s *State) Export() *api.State {
	out := &api.State{Cluster: s.Cluster, Config: s.Config}
	for _, id := range slices.Sorted(maps.Keys(s.Nodes)) {
		out.Nodes = append(out.Nodes, s.Nodes[id].Record)
	}
	for _, app := range s.SortedApps() {
		out.Applications = append(out.Applications, app.Export())
		for _, container := range Sorted(app.Containers) {
			out.Containers = append(out.Containers, container.Record)
		}
	}
	for _, id := range slices.SortedFunc(maps.Keys(s.Issued), AppID.Compare) {
		out.IssuedIds = append(out.IssuedIds, s.Issued[id])
	}
	return out
}

// Export returns the application without its containers. It shares memory with the state.
func (a *App) Export() *api.LiveApplication {
	out := &api.LiveApplication{Application: a.Record, Launch: a.Launch, Session: a.Session, Saved: a.Saved}
	for _, demand := range a.Demands {
		out.Demands = append(out.Demands, demand.Record)
	}
	for _, id := range a.sortedNodes() {
		out.NodeIds = append(out.NodeIds, string(id))
	}
	return out
}

// SortedApps returns the live applications, oldest first.
func (s *State) SortedApps() []*App {
	return slices.SortedFunc(maps.Values(s.Apps), func(a, b *App) int { return a.ID.Compare(b.ID) })
}

// Clone returns a state that shares nothing with this one, and has no observers.
func (s *State) Clone() (*State, error) { return Restore(proto.CloneOf(s.Export())) }

// Restore is the inverse of Export. The state takes over the message, whose lists may be in any order.
func Restore(from *api.State) (*State, error) {
	s := New()
	s.Containers = make(map[ContainerID]*Container, len(from.GetContainers()))
	if from.GetCluster() != nil {
		s.Cluster = from.GetCluster()
	}
	// A snapshot may be all that an older build reads of the events that it lacks.
	if err := checkKnown(s.Cluster.GetFeatureLevel()); err != nil {
		return nil, err
	}
	s.Config = from.GetConfig()
	for _, record := range from.GetNodes() {
		capacity, err := s.Names().Vector(record.GetSpec().GetCapacity())
		if err != nil {
			return nil, err
		}
		id := NodeID(record.GetSpec().GetId())
		s.Nodes[id] = &Node{ID: id, Record: record, Capacity: capacity}
		s.nodesIn[record.GetState()]++
	}
	for _, live := range from.GetApplications() {
		if err := s.restoreApp(live); err != nil {
			return nil, err
		}
	}
	for _, record := range from.GetContainers() {
		if err := s.restoreContainer(record); err != nil {
			return nil, err
		}
	}
	for _, issued := range from.GetIssuedIds() {
		id, err := ParseAppID(issued.GetApplicationId())
		if err != nil {
			return nil, err
		}
		s.Issued[id] = issued
	}
	return s, nil
}

func (s *State) restoreApp(live *api.LiveApplication) error {
	id, err := ParseAppID(live.GetApplication().GetId())
	if err != nil {
		return err
	}
	app := &App{ID: id, Record: live.GetApplication(), Launch: live.GetLaunch(), Session: live.GetSession(), Saved: live.GetSaved()}
	for _, record := range live.GetDemands() {
		demand := &Demand{Record: record, App: app}
		if demand.Key, err = s.DemandKey(record.GetKey()); err != nil {
			return err
		}
		if demand.Size, err = s.Names().Vector(record.GetResource()); err != nil {
			return err
		}
		app.Demands = append(app.Demands, demand)
	}
	for _, name := range live.GetNodeIds() {
		node := s.Nodes[NodeID(name)]
		if node == nil {
			node = &Node{ID: NodeID(name)} // It is forgotten, and may yet come back.
		}
		s.noteNode(app, node)
	}
	s.Apps[id] = app
	return nil
}

func (s *State) restoreContainer(record *api.Container) error {
	id, err := ParseContainerID(record.GetId())
	if err != nil {
		return err
	}
	size, err := s.Names().Vector(record.GetResource())
	if err != nil {
		return err
	}
	app, node := s.Apps[id.Attempt.App], s.Nodes[NodeID(record.GetNodeId())]
	if app == nil || node == nil {
		return fmt.Errorf("%s lacks its application or its node", id)
	}
	s.charge(&Container{ID: id, Record: record, Size: size, App: app, Node: node})
	return nil
}
