package core

import (
	"github.com/clew/clew/api"
	"github.com/clew/clew/rm/internal/scheduler"
)

// User is an authenticated caller.
type User = scheduler.User

func userActor(user User) *api.Actor {
	return &api.Actor{Kind: api.ActorKind_ACTOR_KIND_USER, Name: user.Name, Proxy: user.Proxy}
}

// Administers reports whether a user may do anything in the cluster.
func Administers(user User) bool { return user.Admin || !user.CheckACLs }

// MayModify reports whether a user may kill, move or update an application.
func MayModify(config *api.Config, app *api.Application, user User) bool {
	return Administers(user) || user.Name == app.GetUser() || scheduler.Allows(app.GetSubmission().GetModifyAcl(), user) ||
		scheduler.Administers(config, app.GetQueue(), user)
}

// MayView reports whether a user may read an application's logs, diagnostics and events.
func MayView(config *api.Config, app *api.Application, user User) bool {
	return MayModify(config, app, user) || scheduler.Allows(app.GetSubmission().GetViewAcl(), user)
}

// Denied is the answer to a user who fails MayModify or MayView.
func Denied(app *api.Application, user User, verb string) error {
	return api.Errorf(api.ErrorKind_ERROR_KIND_DENIED, "%s may not %s %s; ask its owner, %s, or an administrator of %s",
		user.Name, verb, app.GetId(), app.GetUser(), app.GetQueue())
}
