package server

import (
	"context"

	"connectrpc.com/connect"

	"github.com/clew/clew/api"
	"github.com/clew/clew/rm/internal/core"
	"github.com/clew/clew/rm/internal/leader"
)

type accessService struct{ *Server }

func (s accessService) GetAccess(ctx context.Context, r *connect.Request[api.GetAccessRequest]) (*connect.Response[api.GetAccessResponse], error) {
	term, _, err := s.administrator(ctx, "list keys and revocations")
	if err != nil {
		return nil, err
	}
	return respond(leader.Do(ctx, term, r.Msg, func(c *core.Core) (*api.GetAccessResponse, error) { return c.Access(), nil }))
}

// RevokeTokens, like RetireKeys, is not cut short when it ends its caller's own token.
func (s accessService) RevokeTokens(ctx context.Context, r *connect.Request[api.RevokeTokensRequest]) (*connect.Response[api.RevokeTokensResponse], error) {
	term, user, err := s.administrator(ctx, "revoke tokens")
	if err != nil {
		return nil, err
	}
	return respond(leader.Do(context.WithoutCancel(ctx), term, r.Msg, func(c *core.Core) (*api.RevokeTokensResponse, error) { return c.RevokeTokens(user, r.Msg) }))
}

func (s accessService) RotateKey(ctx context.Context, r *connect.Request[api.RotateKeyRequest]) (*connect.Response[api.RotateKeyResponse], error) {
	term, user, err := s.administrator(ctx, "rotate the cluster key")
	if err != nil {
		return nil, err
	}
	keys, err := s.Guard.Keyring().Reload()
	if err != nil {
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_CONFLICT, "the current key stays: %v", err)
	}
	var logged []*api.ClusterKey
	if logged, err = leader.Do(ctx, term, r.Msg, func(c *core.Core) ([]*api.ClusterKey, error) { return c.State().Keys(), nil }); err != nil {
		return nil, err
	}
	for _, key := range logged {
		if keys.Find(key.GetId()) == nil {
			return nil, api.Errorf(api.ErrorKind_ERROR_KIND_CONFLICT,
				"the leader's key file has lost key %s, so no manager could start again; put the old lines back above the new key", key.GetId())
		}
	}
	return respond(leader.Do(ctx, term, r.Msg, func(c *core.Core) (*api.RotateKeyResponse, error) { return c.RotateKey(user, keys.Newest().ID()) }))
}

func (s accessService) RetireKeys(ctx context.Context, r *connect.Request[api.RetireKeysRequest]) (*connect.Response[api.RetireKeysResponse], error) {
	term, user, err := s.administrator(ctx, "retire keys")
	if err != nil {
		return nil, err
	}
	return respond(leader.Do(context.WithoutCancel(ctx), term, r.Msg, func(c *core.Core) (*api.RetireKeysResponse, error) { return c.RetireKeys(user, r.Msg) }))
}
