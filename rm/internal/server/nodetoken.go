package server

import (
	"cmp"
	"context"
	"net"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/auth"
	"github.com/clew/clew/rm/internal/leader"
)

// nodeNamed is node for a call that names one. A token may be bound to a host.
func (s *Server) nodeNamed(ctx context.Context, nodeID string) (*leader.Term, error) {
	if err := callerOf(ctx).mayBeNode(nodeID); err != nil {
		return nil, err
	}
	return s.node(ctx)
}

// nodeKeyID holds a node to the key that signed its token. So a token of an old key never fetches a key
// that outlives its retirement.
func (s *Server) nodeKeyID(who caller) string {
	if id := cmp.Or(who.keyID, s.Guard.Current().ID()); id != s.Guard.First().ID() {
		return id
	}
	return ""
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
