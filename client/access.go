package client

import (
	"context"

	"github.com/clew/clew/api"
)

// GetAccess lists the cluster's keys and the tokens that have been revoked.
func (c *Client) GetAccess(ctx context.Context, request *api.GetAccessRequest) (*api.GetAccessResponse, error) {
	return call(ctx, c, callTimeout, c.access.GetAccess, request)
}

// RevokeTokens takes back one token, or all that a user or a host has been issued so far.
func (c *Client) RevokeTokens(ctx context.Context, request *api.RevokeTokensRequest) (*api.RevokeTokensResponse, error) {
	return call(ctx, c, callTimeout, c.access.RevokeTokens, request)
}

// RotateKey makes the last key of the leader's key file the current one.
func (c *Client) RotateKey(ctx context.Context, request *api.RotateKeyRequest) (*api.RotateKeyResponse, error) {
	return call(ctx, c, callTimeout, c.access.RotateKey, request)
}

// RetireKeys ends the tokens of every key but the current one.
func (c *Client) RetireKeys(ctx context.Context, request *api.RetireKeysRequest) (*api.RetireKeysResponse, error) {
	return call(ctx, c, callTimeout, c.access.RetireKeys, request)
}
