package core

import (
	"cmp"
	"slices"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

const (
	maxOrdersPerReply = 1000
	// From manyNodes on, an application's containers seldom share a node, and cleaning up after each at once
	// would double the calls that it costs.
	manyNodes = 2000
)

// Heartbeat notes that a node is alive and how it is, and returns its orders.
func (c *Core) Heartbeat(request *api.HeartbeatRequest) (*api.HeartbeatResponse, error) {
	response, err := c.Orders(request)
	if err == nil {
		node := c.state.Nodes[cluster.NodeID(request.GetNodeId())]
		c.liveness.nodes[node.ID] = c.now
		c.noteHealth(node, request.GetUnhealthy())
	}
	return response, err
}

// UrgentOrders is Orders for a heartbeat that waits. In a large cluster, clean-ups alone do not end that wait.
func (c *Core) UrgentOrders(request *api.HeartbeatRequest) (*api.HeartbeatResponse, error) {
	return c.orders(request, len(c.state.Nodes) >= manyNodes)
}

// Orders returns the standing orders that a node has not taken. They are read off the state, so a
// new leader has the same ones.
func (c *Core) Orders(request *api.HeartbeatRequest) (*api.HeartbeatResponse, error) {
	return c.orders(request, false)
}

func (c *Core) orders(request *api.HeartbeatRequest, cleanupsWait bool) (*api.HeartbeatResponse, error) {
	node, err := c.registeredNode(request.GetNodeId(), request.GetIncarnation())
	if err != nil {
		if gone := c.state.Nodes[cluster.NodeID(request.GetNodeId())]; gone != nil && !gone.Present() {
			err = cmp.Or(c.admitNode(gone.Record.GetSpec()), err)
		}
		return nil, err
	}
	if err := c.checkNodeKey(node); err != nil {
		return nil, err
	}
	response := &api.HeartbeatResponse{HeartbeatMs: c.heartbeatMs()}
	after := request.GetAfterOrder()
	if after >= node.Record.GetLastOrder() {
		return response, nil
	}
	for _, container := range node.Containers {
		// The node would fail a launch whose grant has expired, and that would count against the master. Sweep ends it.
		if record := container.Record; record.GetOrder() > after && (container.Stopping() || c.now <= record.GetExpiresMs()) {
			response.Orders = append(response.Orders, c.containerOrder(container))
		}
	}
	if cleanupsWait && len(response.GetOrders()) == 0 {
		return response, nil
	}
	for app, number := range node.Record.GetCleanups() {
		if number > after {
			response.Orders = append(response.Orders, &api.Order{Number: number, Body: &api.Order_Clean_{Clean: &api.Order_Clean{ApplicationId: app}}})
		}
	}
	slices.SortFunc(response.Orders, func(a, b *api.Order) int { return cmp.Compare(a.GetNumber(), b.GetNumber()) })
	response.Orders = response.Orders[:min(len(response.Orders), maxOrdersPerReply)]
	return response, nil
}

func (c *Core) containerOrder(container *cluster.Container) *api.Order {
	record, app := container.Record, container.App
	if container.Stopping() {
		return &api.Order{Number: record.GetOrder(), Body: &api.Order_Halt_{Halt: &api.Order_Halt{
			ContainerId: record.GetId(), Stop: record.GetStop(), ExpiresMs: record.GetExpiresMs(),
		}}}
	}
	spec, err := c.keyNamed(app.Launch.GetKeyId()).Unseal(app.Launch, app.Record.GetId())
	if err != nil {
		panic(err) // The key was checked against the log at start.
	}
	return &api.Order{Number: record.GetOrder(), Body: &api.Order_Launch_{Launch: &api.Order_Launch{
		ContainerId: record.GetId(), Token: c.grantToken(container, c.liveKeys().ForNode(record.GetNodeId())), Spec: spec,
		MasterToken: c.masterToken(container.ID.Attempt), SubmittedMs: app.Record.GetSubmittedMs(),
	}}}
}
