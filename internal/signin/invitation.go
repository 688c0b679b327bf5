package signin

import (
	"crypto/rand"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/rpc"
)

// InvitationLifetime is short because a link is printed, and what is printed is often kept.
const InvitationLifetime = time.Hour

type invitation struct {
	who     rpc.Credentials
	expires time.Time
}

// Invite returns a path and query that sign a user in, at this process only. They do not hold the token.
func (s *Sessions) Invite(who rpc.Credentials) string {
	code := rand.Text()
	s.invitations.Store(code, invitation{who, time.Now().Add(InvitationLifetime)})
	return Path + "?code=" + code
}

// Invited returns the credentials that the code of an invitation stands for.
func (s *Sessions) Invited(code string) (rpc.Credentials, error) {
	stored, _ := s.invitations.Load(code)
	if found, ok := stored.(invitation); ok && time.Now().Before(found.expires) {
		return found.who, nil
	}
	return rpc.Credentials{}, api.Errorf(api.ErrorKind_ERROR_KIND_UNAUTHENTICATED,
		"that link no longer works: it lasts for an hour, and only while the manager that printed it runs")
}
