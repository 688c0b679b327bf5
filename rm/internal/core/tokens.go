package core

import (
	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/auth"
	"github.com/clew/clew/internal/cluster"
)

func (c *Core) masterToken(attempt cluster.AttemptID) string {
	return MasterToken(c.liveKeys().Newest(), attempt)
}

// MasterToken never expires: it opens nothing once its attempt has ended.
func MasterToken(key auth.Key, attempt cluster.AttemptID) string {
	return key.Sign(&api.Claims{Kind: api.TokenKind_TOKEN_KIND_MASTER, Subject: attempt.String()})
}

// taskToken never expires either: it finds no master once its application has finished.
func (c *Core) taskToken(app cluster.AppID) string {
	return c.liveKeys().Newest().Sign(&api.Claims{Kind: api.TokenKind_TOKEN_KIND_TASK, Subject: app.String()})
}

// grantToken is signed under every live key, as the node may change from one to another before the launch.
func (c *Core) grantToken(container *cluster.Container, nodeKeys auth.Keys) string {
	record := container.Record
	return nodeKeys.Sign(&api.Claims{
		Kind: api.TokenKind_TOKEN_KIND_GRANT, Subject: record.GetId(), ExpiresMs: record.GetExpiresMs(),
		User: container.App.Record.GetUser(), Resource: record.GetResource(), Generation: container.Node.Record.GetGeneration(),
		MemoryOnly: c.state.Config.GetMemoryOnly(), Traceparent: container.Traceparent(), NodeCapacity: c.capacityForLaunch(container.Node),
	})
}

// withTokens completes a stored grant for its master. A container that has ended meanwhile gets no
// token of its own: the notice of its end follows.
func (c *Core) withTokens(app *cluster.App, stored *api.Grant) *api.Grant {
	grant := &api.Grant{ContainerId: stored.GetContainerId(), NodeId: stored.GetNodeId(), Demand: stored.GetDemand(), Resource: stored.GetResource(), Task: stored.GetTask()}
	nodeKeys := c.liveKeys().ForNode(grant.GetNodeId())
	if node := c.state.Nodes[cluster.NodeID(grant.GetNodeId())]; node != nil {
		grant.NodeUrl = node.Record.GetSpec().GetUrl()
	}
	grant.NodeToken = nodeKeys.Sign(&api.Claims{
		Kind: api.TokenKind_TOKEN_KIND_MASTER_AT_NODE, Subject: app.Attempt().GetId(),
	})
	if id, _ := cluster.ParseContainerID(grant.GetContainerId()); c.state.Containers[id] != nil {
		grant.Token = c.grantToken(c.state.Containers[id], nodeKeys)
	}
	return grant
}
