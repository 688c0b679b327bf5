package am

import (
	"context"
	"net/http"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/auth"
	"github.com/clew/clew/internal/rpc"
)

// Role is what a caller is to a master's application.
type Role int

const (
	// RoleViewer is a user who may view the application.
	RoleViewer Role = iota + 1
	// RoleModifier is a user who may also change or kill it.
	RoleModifier
	// RoleTask is one of its own tasks.
	RoleTask
)

var roles = map[api.TokenKind]Role{
	api.TokenKind_TOKEN_KIND_VIEWER_AT_MASTER:   RoleViewer,
	api.TokenKind_TOKEN_KIND_MODIFIER_AT_MASTER: RoleModifier,
	api.TokenKind_TOKEN_KIND_TASK_AT_MASTER:     RoleTask,
}

// Caller is who sent a request to a master.
type Caller struct {
	Role Role
	// User is empty for a task.
	User string
}

type callerKey struct{}

// CallerOf returns the caller of a request to Options.Handler or Options.Page, given its context.
func CallerOf(ctx context.Context) Caller {
	caller, _ := ctx.Value(callerKey{}).(Caller)
	return caller
}

// admitting lets through only those who hold a pass for this attempt. The manager has checked their rights.
func admitting(key auth.Key, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		claims, err := key.Verify(r.Header.Get(rpc.PassHeader), time.Now())
		role := roles[claims.GetKind()]
		if err != nil || role == 0 {
			http.Error(w, "this master needs a pass; open /proxy/APPLICATION/ on the manager, or get one from LocateMaster", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), callerKey{}, Caller{Role: role, User: claims.GetSubject()})))
	})
}
