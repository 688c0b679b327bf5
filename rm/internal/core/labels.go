package core

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/config"
	"github.com/clew/clew/internal/text"
)

const (
	// labelsPerEvent keeps an event of the longest names inside a commit.
	labelsPerEvent = 1000
	// maxNodeSettings bounds what is kept for nodes that may never come: a host and an id for each that can.
	maxNodeSettings = 2 * maxNodes
)

func conflict(format string, args ...any) error {
	return api.Errorf(api.ErrorKind_ERROR_KIND_CONFLICT, format, args...)
}

// AddLabels declares labels. They become part of the configuration, marked so that a refresh keeps them.
func (c *Core) AddLabels(user User, request *api.AddLabelsRequest) (*api.AddLabelsResponse, error) {
	if err := c.state.Require("node_labels_replaced", "adding a label"); err != nil {
		return nil, err
	}
	next, err := config.AddLabels(c.state.Config, request.GetLabels())
	if err != nil {
		return nil, invalid("%v", err)
	}
	c.setConfig(userActor(user), api.Cause_CAUSE_REQUEST, next)
	return &api.AddLabelsResponse{}, nil
}

// RemoveLabels takes labels off their nodes, and then out of the configuration.
func (c *Core) RemoveLabels(user User, request *api.RemoveLabelsRequest) (*api.RemoveLabelsResponse, error) {
	if err := c.state.Require("node_labels_replaced", "removing a label"); err != nil {
		return nil, err
	}
	known, removed := c.knownLabels(), map[string]bool{}
	for _, name := range request.GetNames() {
		if removed[name] = true; !known[name] {
			return nil, unknownLabel(name)
		}
	}
	next, err := config.RemoveLabels(c.state.Config, removed)
	if err != nil {
		return nil, conflict("%v", err)
	}
	for _, app := range c.state.SortedApps() {
		for _, label := range labelsOf(app) {
			if removed[label] && !app.Finished() {
				return nil, conflict("%s asks for the label %s; let it end, or kill it, first", app.ID, label)
			}
		}
	}
	bare := map[string]string{}
	for name, label := range c.state.Cluster.GetNodeLabels() {
		if removed[label] {
			bare[name] = ""
		}
	}
	for id, node := range c.state.Nodes {
		if removed[node.Record.GetSpec().GetLabel()] {
			bare[string(id)] = ""
		}
	}
	for name, label := range c.state.Cluster.GetNodeLabels() {
		if _, hostIsBared := bare[cluster.NodeID(name).Host()]; hostIsBared && !removed[label] {
			bare[name] = label // Or its host's entry would undo it.
		}
	}
	c.replaceLabels(user, bare)
	c.setConfig(userActor(user), api.Cause_CAUSE_REQUEST, next)
	return &api.RemoveLabelsResponse{}, nil
}

func labelsOf(app *cluster.App) []string {
	labels := []string{app.Record.GetLabel(), app.Record.GetSubmission().GetMasterLabel()}
	for _, demand := range app.Demands {
		labels = append(labels, demand.Record.GetLabel())
	}
	return labels
}

func unknownLabel(name string) error {
	return api.Errorf(api.ErrorKind_ERROR_KIND_NOT_FOUND, "the cluster has no label %.100q; see them with `clew cluster -list-node-labels`, or add it with `clew rmadmin -addToClusterNodeLabels`", name)
}

// knownLabels returns those that are declared, and those that nodes have.
func (c *Core) knownLabels() map[string]bool {
	known := map[string]bool{}
	for _, label := range c.state.Config.GetLabels() {
		known[label.GetName()] = true
	}
	for _, node := range c.state.Nodes {
		known[node.Record.GetSpec().GetLabel()] = true
	}
	delete(known, "")
	return known
}

// ReplaceNodeLabels gives nodes labels in place of their own. Their containers run on.
func (c *Core) ReplaceNodeLabels(user User, request *api.ReplaceNodeLabelsRequest) (*api.ReplaceNodeLabelsResponse, error) {
	if err := c.state.Require("node_labels_replaced", "replacing a node's label"); err != nil {
		return nil, err
	}
	known, present := c.knownLabels(), map[string]bool{}
	for id, node := range c.state.Nodes {
		if node.Present() {
			present[string(id)], present[id.Host()] = true, true
		}
	}
	given, entries := request.GetLabels(), len(c.state.Cluster.GetNodeLabels())
	for _, name := range slices.Sorted(maps.Keys(given)) {
		switch label := given[name]; {
		case name == "" || len(name) > maxWordBytes || text.Line(name) != name:
			return nil, invalid("%.100q names no node; give HOST or HOST:PORT", name)
		case label != "" && !known[label]:
			return nil, unknownLabel(label)
		case request.GetFailOnUnknownNodes() && !present[name]:
			return nil, unknownNode(name)
		}
		if _, had := c.state.Cluster.GetNodeLabels()[name]; !had {
			entries++
		}
	}
	if entries > maxNodeSettings {
		return nil, invalid("labels can be given to %d nodes and hosts in all; start the others with --label", maxNodeSettings)
	}
	c.replaceLabels(user, given)
	return &api.ReplaceNodeLabelsResponse{}, nil
}

func unknownNode(name string) error {
	return api.Errorf(api.ErrorKind_ERROR_KIND_NOT_FOUND, "node %.300q is not registered; see the nodes with `clew node -list -all`", name)
}

// replaceLabels goes in order, so a host comes before its nodes, whose entries it would otherwise undo.
func (c *Core) replaceLabels(user User, labels map[string]string) {
	for names := range slices.Chunk(slices.Sorted(maps.Keys(labels)), labelsPerEvent) {
		replaced := &api.NodeLabelsReplaced{Labels: map[string]string{}}
		for _, name := range names {
			replaced.Labels[name] = labels[name]
		}
		c.emit(userActor(user), api.Cause_CAUSE_REQUEST, &api.Event{Body: &api.Event_NodeLabelsReplaced{NodeLabelsReplaced: replaced}})
	}
}

// UpdateNodeResources gives nodes capacities in place of their own. One that shrinks below what it holds is
// granted nothing until enough has ended.
func (c *Core) UpdateNodeResources(user User, request *api.UpdateNodeResourcesRequest) (*api.UpdateNodeResourcesResponse, error) {
	if err := c.state.Require("node_resources_updated", "updating a node's resources"); err != nil {
		return nil, err
	}
	var updates []*api.NodeResourcesUpdated
	entries := len(c.state.Cluster.GetNodeResources())
	for _, id := range slices.Sorted(maps.Keys(request.GetResources())) {
		resource, err := c.checkNodeResources(id, request.GetResources()[id])
		if err != nil {
			return nil, err
		}
		before := c.state.Cluster.GetNodeResources()[id]
		if before == nil && resource != nil {
			entries++
		}
		if !proto.Equal(before, resource) {
			updates = append(updates, &api.NodeResourcesUpdated{NodeId: id, Resource: resource})
		}
	}
	if entries > maxNodeSettings {
		return nil, invalid("resources can be given to %d nodes in all; start the others with --memory and --vcores", maxNodeSettings)
	}
	for _, update := range updates {
		c.emit(userActor(user), api.Cause_CAUSE_REQUEST, &api.Event{Body: &api.Event_NodeResourcesUpdated{NodeResourcesUpdated: update}})
	}
	return &api.UpdateNodeResourcesResponse{}, nil
}

// checkNodeResources returns nil for an amount that gives the node its own again.
func (c *Core) checkNodeResources(id string, given *api.Resource) (*api.Resource, error) {
	if c.state.Nodes[cluster.NodeID(id)] == nil {
		return nil, unknownNode(id)
	}
	if given.GetMemoryMb() == 0 && given.GetVcores() == 0 && len(given.GetNamed()) == 0 {
		return nil, nil //nolint:nilnil // As the event has it.
	}
	resource := &api.Resource{MemoryMb: given.GetMemoryMb(), Vcores: given.GetVcores(), Named: maps.Clone(given.GetNamed())}
	for _, name := range slices.Sorted(maps.Keys(resource.GetNamed())) {
		if !slices.Contains(c.state.Names(), name) {
			return nil, invalid("the cluster has no resource named %.100q; declare it in yarn.resource-types, or start a node with --resource NAME=N", name)
		}
	}
	if capacity, err := c.state.Names().Vector(resource); err != nil || capacity[cluster.Memory] == 0 || capacity[cluster.Vcores] == 0 {
		return nil, invalid("a node cannot offer %s; give 1 to %d of memory and vcores, and no less than 0 of the rest",
			cluster.Describe(resource), int64(cluster.MaxAmount))
	}
	return resource, nil
}

// capacityForLaunch is what a node must check a launch against, or nil for its own capacity. It is never
// below that, since a grant may be older than the order to shrink.
func (c *Core) capacityForLaunch(node *cluster.Node) *api.Resource {
	if c.state.Cluster.GetNodeResources()[string(node.ID)] == nil {
		return nil
	}
	own, _ := c.state.Names().Vector(node.OwnSpec().GetCapacity()) // It was checked when the node registered.
	return c.state.Names().Proto(own.Max(node.Capacity).Max(c.state.Counted(node.Allocated)))
}
