package core

import (
	"cmp"
	"maps"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/text"
)

// maxNodes is five times the size that clew is built for. It counts nodes that have left, which make room.
const maxNodes = 50_000

const (
	maxHealthReportBytes = 4 << 10
	// rewordHealthAfterMs spares the log a report whose figures change with every check.
	rewordHealthAfterMs = 60_000
)

func nodeActor(id cluster.NodeID, sequence uint64) *api.Actor {
	return &api.Actor{Kind: api.ActorKind_ACTOR_KIND_NODE, Name: string(id), Sequence: sequence}
}

func (c *Core) heartbeatMs() int64 { return HeartbeatMs(c.state.Config) }

// HeartbeatMs is the longest that a node's call waits. At least three fit in the expiry time.
func HeartbeatMs(config *api.Config) int64 {
	return max(1, min(config.GetNodeHeartbeatMs(), config.GetNodeExpiryMs()/3))
}

// RegisterNode takes a node into use, and tells it what it no longer owns.
func (c *Core) RegisterNode(request *api.RegisterNodeRequest) (*api.RegisterNodeResponse, error) {
	if theirs, ours := request.GetClusterTimestampMs(), c.state.Cluster.GetTimestampMs(); theirs != 0 && theirs != ours {
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_CONFLICT,
			"this node's data folder belongs to cluster %d, and the manager's is %d; check --rm, or give the node an empty --data", theirs, ours)
	}
	spec, err := c.checkNodeSpec(request.GetSpec())
	if err != nil {
		return nil, err
	}
	id := cluster.NodeID(spec.GetId())
	actor := nodeActor(id, 0)
	if err := c.admitNode(spec); err != nil {
		return nil, err
	}
	if node := c.state.Nodes[id]; node == nil {
		if err := c.makeRoomForNode(); err != nil {
			return nil, err
		}
	} else if last := node.Record.GetRegisteredMs(); request.LastRegisteredMs != nil && request.GetLastRegisteredMs() != last {
		if node.Present() && node.Record.GetSpec().GetIncarnation() == spec.GetIncarnation() {
			c.liveness.nodes[id] = c.now
		}
		// A call that the network held up has nobody behind it to ask again.
		return &api.RegisterNodeResponse{Outdated: true, RegisteredMs: last}, nil
	} else if request.LastRegisteredMs != nil && last == c.now {
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_UNAVAILABLE, "node %s has registered in this very millisecond; try again", id)
	} else if node.Present() && node.Record.GetSpec().GetIncarnation() != spec.GetIncarnation() {
		c.removeNode(actor, api.Cause_CAUSE_REQUEST, node, api.NodeState_NODE_STATE_LOST, "it came back with a new data folder")
	}
	c.emit(actor, api.Cause_CAUSE_REQUEST, &api.Event{Body: &api.Event_NodeRegistered{NodeRegistered: &api.NodeRegistered{Spec: spec}}})
	c.liveness.nodes[id] = c.now

	node := c.state.Nodes[id]
	c.noteHealth(node, request.GetUnhealthy())
	response := &api.RegisterNodeResponse{
		NodeKey: c.keyNamed(spec.GetKeyId()).ForNode(string(id)), Generation: node.Record.GetGeneration(), RegisteredMs: node.Record.GetRegisteredMs(),
		HeartbeatMs: c.heartbeatMs(), ClusterTimestampMs: c.state.Cluster.GetTimestampMs(),
	}
	for _, idText := range request.GetContainerIds() {
		if container, _ := cluster.ParseContainerID(idText); c.state.ContainerOn(node, container) == nil {
			response.DisownedContainerIds = append(response.DisownedContainerIds, idText)
		}
	}
	for _, idText := range request.GetApplicationIds() {
		if app, _ := cluster.ParseAppID(idText); c.state.Apps[app] == nil {
			response.ClosedApplicationIds = append(response.ClosedApplicationIds, idText)
		}
	}
	return response, nil
}

func (c *Core) checkNodeSpec(given *api.NodeSpec) (*api.NodeSpec, error) {
	spec, err := known(given)
	if err != nil {
		return nil, err
	}
	fields := []field{
		{"the node's id", spec.GetId(), maxWordBytes}, {"the incarnation", spec.GetIncarnation(), maxWordBytes},
		{"the rack", spec.GetRack(), maxWordBytes}, {"the label", spec.GetLabel(), maxWordBytes},
		{"the node's URL", spec.GetUrl(), maxNameBytes}, {"the version", spec.GetVersion(), maxWordBytes},
		{"the node's address", spec.GetAddress(), maxWordBytes},
	}
	named := slices.Sorted(maps.Keys(spec.GetCapacity().GetNamed()))
	for _, name := range named {
		if name == "" || name == "memory-mb" || name == "vcores" {
			return nil, invalid("%q cannot name a resource; use --memory and --vcores, or another name", name)
		}
		fields = append(fields, field{"a resource's name", name, maxWordBytes})
	}
	if err := checkLengths(fields...); err != nil {
		return nil, err
	}
	if host, port, err := net.SplitHostPort(spec.GetId()); err != nil || host == "" || port == "" ||
		text.Line(spec.GetId()) != spec.GetId() || spec.GetIncarnation() == "" {
		return nil, invalid("a node needs an id of the form HOST:PORT, which %q is not, and an incarnation", spec.GetId())
	}
	spec.Url = cmp.Or(spec.GetUrl(), "http://"+spec.GetId())
	if parsed, err := url.Parse(spec.GetUrl()); err != nil || parsed.Host != spec.GetId() {
		return nil, invalid("the node's URL, %q, must lead to the host and port of its id", spec.GetUrl())
	}
	if rack := spec.GetRack(); rack != "" && !strings.HasPrefix(rack, "/") {
		spec.Rack = "/" + rack
	}
	names, err := c.state.Names().With(named)
	if err != nil {
		return nil, err
	}
	if capacity, err := names.Vector(spec.GetCapacity()); err != nil || capacity[cluster.Memory] == 0 || capacity[cluster.Vcores] == 0 {
		return nil, invalid("a node cannot offer %s; give 1 to %d of memory and vcores, and no less than 0 of the rest",
			cluster.Describe(spec.GetCapacity()), int64(cluster.MaxAmount))
	}
	return spec, nil
}

// noteHealth logs a change in what a node says of its health.
func (c *Core) noteHealth(node *cluster.Node, report string) {
	report, logged := text.Cut(report, maxHealthReportBytes), node.Record.GetHealthReport()
	reworded := report != "" && logged != ""
	if report == logged || reworded && c.now-node.Record.GetHealthChangedMs() < rewordHealthAfterMs || !c.state.Allows("node_health_changed") {
		return
	}
	c.emit(nodeActor(node.ID, 0), api.Cause_CAUSE_REQUEST, &api.Event{Body: &api.Event_NodeHealthChanged{
		NodeHealthChanged: &api.NodeHealthChanged{NodeId: string(node.ID), Report: report},
	}})
}

// makeRoomForNode forgets the node that left longest ago, if the lists are full.
func (c *Core) makeRoomForNode() error {
	if len(c.state.Nodes) < maxNodes {
		return nil
	}
	absent := slices.DeleteFunc(slices.Collect(maps.Values(c.state.Nodes)), (*cluster.Node).Present)
	if len(absent) == 0 {
		return api.Errorf(api.ErrorKind_ERROR_KIND_CONFLICT, "the cluster has %d nodes, which is the limit; start a second cluster", maxNodes)
	}
	c.forgetNode(slices.MinFunc(absent, func(a, b *cluster.Node) int {
		return cmp.Or(cmp.Compare(a.Record.GetChangedMs(), b.Record.GetChangedMs()), cmp.Compare(a.ID, b.ID))
	}))
	return nil
}

func (c *Core) forgetNode(node *cluster.Node) {
	c.emit(managerActor, api.Cause_CAUSE_HOUSEKEEPING, &api.Event{Body: &api.Event_NodeForgotten{
		NodeForgotten: &api.NodeForgotten{NodeId: string(node.ID)},
	}})
}

// registeredNode returns the node that calls.
func (c *Core) registeredNode(id, incarnation string) (*cluster.Node, error) {
	node := c.state.Nodes[cluster.NodeID(id)]
	if node == nil || !node.Present() {
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_NOT_REGISTERED, "node %.300q is not registered", id)
	}
	if node.Record.GetSpec().GetIncarnation() != incarnation {
		// If it were told to register, the two would displace each other for ever.
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_CONFLICT,
			"another node manager has registered as %s; give each its own address with --listen", id)
	}
	return node, nil
}

// UnregisterNode takes a node out of use at its own request.
func (c *Core) UnregisterNode(request *api.UnregisterNodeRequest) (*api.UnregisterNodeResponse, error) {
	node, err := c.registeredNode(request.GetNodeId(), request.GetIncarnation())
	if api.KindOf(err) == api.ErrorKind_ERROR_KIND_NOT_REGISTERED {
		return &api.UnregisterNodeResponse{}, nil
	}
	if given := request.GetRegisteredMs(); err == nil && given != 0 && given != node.Record.GetRegisteredMs() {
		err = api.Errorf(api.ErrorKind_ERROR_KIND_NOT_REGISTERED, "node %s has registered again since this call was sent", node.ID)
	}
	if err == nil {
		err = c.takeTransitions(node, request.GetTransitions())
	}
	if err != nil {
		return nil, err
	}
	c.removeNode(nodeActor(node.ID, 0), api.Cause_CAUSE_REQUEST, node, api.NodeState_NODE_STATE_SHUTDOWN, "it was shut down")
	return &api.UnregisterNodeResponse{}, nil
}

func (c *Core) removeNode(actor *api.Actor, cause api.Cause, node *cluster.Node, state api.NodeState, why string) {
	delete(c.liveness.nodes, node.ID)
	delete(c.liveness.lags, node.ID)
	c.emit(actor, cause, &api.Event{Body: &api.Event_NodeLeft{NodeLeft: &api.NodeLeft{NodeId: string(node.ID), State: state, Diagnostics: why}}})
	c.endContainersOf(node)
}

func (c *Core) endContainersOf(node *cluster.Node) {
	for _, container := range cluster.Sorted(node.Containers) {
		exit := &api.Exit{Reason: api.ExitReason_EXIT_REASON_NODE_LOST, Diagnostics: string(node.ID) + ": " + node.Record.GetDiagnostics()}
		c.endContainer(managerActor, api.Cause_CAUSE_NODE_LOST, container, c.now, exit)
	}
}

// endContainersOfAbsentNodes finishes the work of a leader that died just after a node left.
func (c *Core) endContainersOfAbsentNodes() {
	for _, id := range slices.Sorted(maps.Keys(c.state.Nodes)) {
		if node := c.state.Nodes[id]; !node.Present() {
			c.endContainersOf(node)
		}
	}
}

func (c *Core) endContainer(actor *api.Actor, cause api.Cause, container *cluster.Container, atMs int64, exit *api.Exit) {
	exit.Status = cluster.ExitStatus(exit)
	c.emit(actor, cause, &api.Event{TimeMs: atMs, Body: &api.Event_ContainerEnded{ContainerEnded: &api.ContainerEnded{
		ContainerId: container.Record.GetId(), NodeId: container.Record.GetNodeId(), Exit: exit,
	}}})
}
