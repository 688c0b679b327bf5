package server

import (
	"cmp"
	"context"
	"net"

	"connectrpc.com/connect"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/auth"
)

// underNodeToken holds every call of a node to its token: to the host that the token is bound to, and to
// the key that signed it. So a token of an old key never fetches a key that outlives its retirement.
func (s *Server) underNodeToken(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, request connect.AnyRequest) (connect.AnyResponse, error) {
		who, nodeID := callerOf(ctx), ""
		switch message := request.Any().(type) {
		case *api.RegisterNodeRequest:
			if spec := message.GetSpec(); spec != nil {
				nodeID, spec.KeyId = spec.GetId(), cmp.Or(who.keyID, s.Guard.Current().ID())
				if spec.KeyId == s.Guard.First().ID() {
					spec.KeyId = ""
				}
			}
		case interface{ GetNodeId() string }:
			nodeID = message.GetNodeId()
		}
		if err := who.mayBeNode(nodeID); err != nil {
			return nil, err
		}
		return next(ctx, request)
	}
}

// mayBeNode refuses a token that is bound to another host than that of a node's id.
func (c caller) mayBeNode(nodeID string) error {
	if c.kind != api.TokenKind_TOKEN_KIND_NODE || c.subject == "" {
		return nil
	}
	host, _, _ := net.SplitHostPort(nodeID)
	if host, _ = auth.ParseHost(host); host != c.subject {
		return api.Errorf(api.ErrorKind_ERROR_KIND_DENIED,
			"the token is for nodes on %s, and this is %.300q; get one from `clew token --node --host`, for the host in the node's id", c.subject, nodeID)
	}
	return nil
}
