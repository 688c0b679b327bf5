package core

import (
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

// maxUnmatchedHosts is how many of them a warning names.
const maxUnmatchedHosts = 10

// RefreshNodes replaces the include and exclude lists, and takes out or brings back the nodes that they concern.
func (c *Core) RefreshNodes(user User, lists *api.NodeLists) (*api.RefreshNodesResponse, error) {
	response := &api.RefreshNodesResponse{Warnings: c.unmatchedHosts(lists)}
	if err := c.state.Require("node_lists_changed", "an include or exclude list"); err != nil {
		if sameHosts(lists, nil) {
			return response, nil
		}
		return nil, err
	}
	actor := userActor(user)
	if !proto.Equal(lists, c.state.Cluster.GetNodeLists()) {
		c.emit(actor, api.Cause_CAUSE_REQUEST, &api.Event{Body: &api.Event_NodeListsChanged{NodeListsChanged: &api.NodeListsChanged{Lists: lists}}})
	}
	for _, node := range c.enforceLists(actor, api.Cause_CAUSE_REQUEST) {
		change := fmt.Sprintf("%s is %s", node.ID, strings.TrimPrefix(node.Record.GetState().String(), "NODE_STATE_"))
		if deadline := node.Record.GetDecommissionDeadlineMs(); deadline != 0 {
			change += fmt.Sprintf(", for at most %s more", duration(max(0, deadline-c.now)))
		}
		response.Changes = append(response.Changes, change)
	}
	return response, nil
}

// takeListsAtStart leaves a decommission that is under way as it was asked for, unless the files have changed.
func (c *Core) takeListsAtStart(lists *api.NodeLists) {
	if sameHosts(lists, c.state.Cluster.GetNodeLists()) || !c.state.Allows("node_lists_changed") {
		return
	}
	lists = proto.CloneOf(lists)
	lists.Graceful = true
	c.emit(managerActor, api.Cause_CAUSE_STARTUP, &api.Event{Body: &api.Event_NodeListsChanged{NodeListsChanged: &api.NodeListsChanged{Lists: lists}}})
	c.enforceLists(managerActor, api.Cause_CAUSE_STARTUP)
}

func sameHosts(a, b *api.NodeLists) bool {
	return slices.Equal(a.GetInclude(), b.GetInclude()) && slices.Equal(a.GetExclude(), b.GetExclude())
}

// listNames returns the entries that stand for a node, the most exact first.
func listNames(spec *api.NodeSpec) []string {
	id := strings.ToLower(spec.GetId())
	host, _, _ := net.SplitHostPort(id)
	if ip, err := netip.ParseAddr(host); err == nil {
		host = ip.String()
	}
	return []string{id, strings.TrimSuffix(host, "."), spec.GetAddress()}
}

// whyBarred returns how the lists keep a node out, or "".
func (c *Core) whyBarred(spec *api.NodeSpec) string {
	lists := c.state.Cluster.GetNodeLists()
	in := func(list []string) bool {
		return len(list) > 0 && slices.ContainsFunc(listNames(spec), func(name string) bool {
			_, found := slices.BinarySearch(list, name)
			return found
		})
	}
	switch {
	case in(lists.GetExclude()):
		return "it is in the exclude file"
	case len(lists.GetInclude()) > 0 && !in(lists.GetInclude()):
		return "it is not in the include file"
	}
	return ""
}

// admitNode refuses a node that the lists keep out. One that is decommissioning may restart, and go on with its work.
func (c *Core) admitNode(spec *api.NodeSpec) error {
	why, node := c.whyBarred(spec), c.state.Nodes[cluster.NodeID(spec.GetId())]
	if why == "" || node != nil && node.Decommissioning() && node.Record.GetSpec().GetIncarnation() == spec.GetIncarnation() {
		return nil
	}
	return api.Errorf(api.ErrorKind_ERROR_KIND_NODE_EXCLUDED,
		"node %s may not serve: %s; to bring it back, change the manager's file and run `clew rmadmin -refreshNodes`", spec.GetId(), why)
}

// unmatchedHosts warns of new exclusions that take out no node, as a misspelt one would.
func (c *Core) unmatchedHosts(lists *api.NodeLists) []string {
	matched := map[string]bool{}
	for _, host := range c.state.Cluster.GetNodeLists().GetExclude() {
		matched[host] = true
	}
	for _, node := range c.state.Nodes {
		for _, name := range listNames(node.Record.GetSpec()) {
			matched[name] = true
		}
	}
	hosts := slices.DeleteFunc(slices.Clone(lists.GetExclude()), func(host string) bool { return matched[host] })
	if len(hosts) == 0 {
		return nil
	}
	if more := len(hosts) - maxUnmatchedHosts; more > 0 {
		hosts = append(hosts[:maxUnmatchedHosts], fmt.Sprintf("and %d more", more))
	}
	return []string{"the exclude file names " + strings.Join(hosts, ", ") + ", which no known node matches; write hosts as `clew node -list -all` shows them"}
}

// enforceLists brings every node into line with the lists, and returns those that it changed.
func (c *Core) enforceLists(actor *api.Actor, cause api.Cause) (changed []*cluster.Node) {
	lists := c.state.Cluster.GetNodeLists()
	if lists == nil {
		return nil
	}
	for _, id := range slices.Sorted(maps.Keys(c.state.Nodes)) {
		node, before := c.state.Nodes[id], c.Emitted()
		switch why := c.whyBarred(node.Record.GetSpec()); {
		case why == "" && node.Decommissioning():
			c.emit(actor, cause, &api.Event{Body: &api.Event_NodeRecommissioned{NodeRecommissioned: &api.NodeRecommissioned{NodeId: string(id)}}})
		case why == "" || node.Record.GetState() == api.NodeState_NODE_STATE_DECOMMISSIONED:
		case lists.GetGraceful() && node.Present():
			c.drain(actor, cause, node)
		default:
			c.removeNode(actor, cause, node, api.NodeState_NODE_STATE_DECOMMISSIONED, "it was decommissioned, as "+why)
		}
		if c.Emitted() != before {
			changed = append(changed, node)
		}
	}
	return changed
}

// drain begins a graceful decommission. A new timeout counts from the old start.
func (c *Core) drain(actor *api.Actor, cause api.Cause, node *cluster.Node) {
	lists, startMs := c.state.Cluster.GetNodeLists(), c.now
	if node.Decommissioning() {
		startMs = node.Record.GetChangedMs()
	}
	timeoutMs := lists.GetTimeoutMs()
	for _, name := range slices.Backward(listNames(node.Record.GetSpec())) {
		if own, found := lists.GetHostTimeoutsMs()[name]; found {
			timeoutMs = own
		}
	}
	draining := &api.NodeDecommissioning{NodeId: string(node.ID)}
	if timeoutMs >= 0 {
		draining.DeadlineMs = startMs + timeoutMs
	}
	if !node.Decommissioning() || draining.GetDeadlineMs() != node.Record.GetDecommissionDeadlineMs() {
		c.emit(actor, cause, &api.Event{Body: &api.Event_NodeDecommissioning{NodeDecommissioning: draining}})
	}
}

// sweepDecommissioning lets go of the nodes whose work is done, or whose time is up. A node's work includes
// the output that it holds for an application, until that has ended and the node has cleaned up after it.
func (c *Core) sweepDecommissioning() {
	if c.state.NodesIn(api.NodeState_NODE_STATE_DECOMMISSIONING) == 0 {
		return
	}
	busy := map[cluster.NodeID]bool{}
	for id, node := range c.state.Nodes {
		if node.Decommissioning() {
			busy[id] = len(node.Record.GetCleanups()) > 0
		}
	}
	for _, app := range c.state.Apps {
		for node := range app.Nodes() {
			if _, draining := busy[node.ID]; draining {
				busy[node.ID] = true
			}
		}
	}
	for _, id := range slices.Sorted(maps.Keys(busy)) {
		node := c.state.Nodes[id]
		if !busy[id] {
			c.removeNode(managerActor, api.Cause_CAUSE_HOUSEKEEPING, node, api.NodeState_NODE_STATE_DECOMMISSIONED, "it was decommissioned with its work done")
		} else if deadline := node.Record.GetDecommissionDeadlineMs(); deadline != 0 && c.now >= deadline && c.silence(0) > 2*c.heartbeatMs() {
			// After an outage the node first gets time to report the exits that came before the deadline.
			c.removeNode(managerActor, api.Cause_CAUSE_TIMEOUT, node, api.NodeState_NODE_STATE_DECOMMISSIONED,
				fmt.Sprintf("it was decommissioned at the end of its %s to finish", duration(deadline-node.Record.GetChangedMs())))
		}
	}
}
