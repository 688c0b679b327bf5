package client

import (
	"context"

	"github.com/clew/clew/api"
)

// RefreshNodes makes the manager read its include and exclude files again.
func (c *Client) RefreshNodes(ctx context.Context, request *api.RefreshNodesRequest) (*api.RefreshNodesResponse, error) {
	return call(ctx, c, callTimeout, c.admin.RefreshNodes, request)
}

// HandOver makes the leader stand by. Name a successor, or give the client only the leader's address:
// otherwise a call that is repeated may depose the next leader too.
func (c *Client) HandOver(ctx context.Context, request *api.HandOverRequest) (*api.HandOverResponse, error) {
	return call(ctx, c, callTimeout, c.admin.HandOver, request)
}

// RaiseFeatureLevel turns on the events of a newer release, for good.
func (c *Client) RaiseFeatureLevel(ctx context.Context, request *api.RaiseFeatureLevelRequest) (*api.RaiseFeatureLevelResponse, error) {
	return call(ctx, c, callTimeout, c.admin.RaiseFeatureLevel, request)
}
