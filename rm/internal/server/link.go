package server

import (
	"context"
	"net/http"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/adapter"
)

// openLink authenticates a node or a master once for all its calls. Each call still checks what that caller may do.
func (s *Server) openLink(w http.ResponseWriter, r *http.Request) error {
	ctx, _, leave, err := s.admit(context.Background(), adapter.CredentialsOf(r))
	if err != nil {
		return err
	}
	if who := callerOf(ctx); who.kind != api.TokenKind_TOKEN_KIND_MASTER && !s.actsAsNode(who) {
		leave()
		return wrongCaller("a node's or a master's")
	}
	return s.links.Accept(ctx, leave, w, r)
}

// CloseLinks ends the links, which the HTTP server has let go of, and waits for their calls.
func (s *Server) CloseLinks() { s.links.Close() }
