package core

import (
	"cmp"
	"slices"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/auth"
	"github.com/clew/clew/internal/cluster"
)

// maxRevocations keeps the list, which the projections write whole, to a few hundred KiB.
const maxRevocations = 10_000

// RevokeTokens takes back one token, or all that a user or a host has been issued so far.
func (c *Core) RevokeTokens(user User, request *api.RevokeTokensRequest) (*api.RevokeTokensResponse, error) {
	tokens, err := checkTokenSet(request.GetTokens())
	if err := cmp.Or(err, checkLengths(field{"the reason", request.GetReason(), maxNameBytes}), c.state.Require("tokens_revoked", "revoking a token")); err != nil {
		return nil, err
	}
	listed := c.state.Cluster.GetAccess().GetRevocations()
	if len(listed) >= maxRevocations && !slices.ContainsFunc(listed, func(r *api.Revocation) bool { return cluster.SameTokens(r.GetTokens(), tokens) }) {
		return nil, refusedNow("there are %d revocations, which is the limit; rotate the cluster key twice and retire the old ones, which clears them", maxRevocations)
	}
	c.emit(userActor(user), api.Cause_CAUSE_REQUEST, &api.Event{Body: &api.Event_TokensRevoked{
		TokensRevoked: &api.TokensRevoked{Tokens: tokens, Reason: request.GetReason()},
	}})
	return &api.RevokeTokensResponse{}, nil
}

// checkTokenSet refuses what no token can match, and never quotes it: it may be a token given by mistake.
func checkTokenSet(tokens *api.TokenSet) (*api.TokenSet, error) {
	switch which := tokens.GetWhich().(type) {
	case *api.TokenSet_TokenId:
		if auth.IsTokenID(which.TokenId) {
			return &api.TokenSet{Which: which}, nil
		}
		return nil, invalid("a token's id is 16 hexadecimal digits, as `clew token show` prints it")
	case *api.TokenSet_User:
		return &api.TokenSet{Which: which}, auth.CheckUser(which.User)
	case *api.TokenSet_Host:
		host, err := auth.ParseHost(which.Host)
		return &api.TokenSet{Which: &api.TokenSet_Host{Host: host}}, err
	}
	return nil, invalid("name a token, a user or a host")
}
