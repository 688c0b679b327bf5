// Package web serves the manager's pages. A page is made on the server from the calls that any client has, in
// the viewer's name, and all that it shows is in its address. A small script keeps it current.
package web

import (
	"context"
	"net/http"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/adapter"
	"github.com/clew/clew/internal/config"
	"github.com/clew/clew/internal/rpc"
	"github.com/clew/clew/internal/signin"
)

const (
	homePath   = "/cluster"
	appsPath   = "/cluster/apps"
	queuesPath = "/cluster/scheduler"
	nodesPath  = "/cluster/nodes"
	usagePath  = "/cluster/usage"
	auditPath  = "/cluster/audit"

	// The script sends refreshHeader when it updates a page, and is told by reloadHeader to navigate instead.
	refreshHeader = "Clew-Refresh"
	reloadHeader  = "Clew-Reload"

	// maxFormBytes has room for a token, or for the longest reason for a kill.
	maxFormBytes = 16 << 10
)

// Site is the pages of one manager.
type Site struct {
	*adapter.Manager
	sessions  *signin.Sessions
	anonymous config.Anonymous
}

type handler func(*visit) error

// Mount adds the pages to a manager's port. It is an adapter.OnManager.
func (s *Site) Mount(manager *adapter.Manager) error {
	loaded, err := config.Load(manager.ConfDir)
	if err != nil {
		return err
	}
	s.Manager, s.sessions, s.anonymous = manager, signin.New(manager.Guard.Current), loaded.Web.Anonymous
	for pattern, handle := range map[string]handler{
		"GET " + homePath:                     showCluster,
		"GET " + queuesPath:                   showQueues,
		"GET " + appsPath:                     showApplications,
		"GET " + appsPath + "/{state}":        applicationsInState,
		"GET /cluster/app/{id}":               showApplication,
		"POST /cluster/app/{id}/kill":         killApplication,
		"GET /cluster/appattempt/{id}":        findAttempt,
		"GET /cluster/container/{id}":         showContainer,
		"GET /cluster/container/{id}/log":     sendLog,
		"GET /cluster/container/{id}/piece":   sendLogPiece,
		"GET /node/containerlogs/{rest...}":   findLogs,
		"GET " + nodesPath:                    showNodes,
		"GET " + nodesPath + "/{state}":       nodesInState,
		"GET /cluster/node/{id}":              showNode,
		"GET " + usagePath:                    showUsage,
		"GET " + usagePath + ".csv":           sendUsage,
		"GET " + auditPath:                    showAudit,
		"GET " + homePath + "/{elsewhere...}": noSuchPage,
	} {
		s.Mux.Handle(pattern, s.serve(admitted(handle)))
	}
	s.Mux.Handle("GET "+signin.Path, s.serve(showSignIn))
	s.Mux.Handle("POST "+signin.Path, s.serve(signIn))
	s.Mux.Handle("POST /signout", s.serve(signOut))
	for from, to := range map[string]string{
		"/{$}": homePath, "/cluster/{$}": homePath, "/cluster/cluster": homePath, "/cluster/nodelabels": nodesPath, "/favicon.ico": "/static/icon.svg",
	} {
		s.Mux.Handle("GET "+from, http.RedirectHandler(to, http.StatusFound))
	}
	s.Mux.HandleFunc("GET /static/{name}", sendAsset)
	return nil
}

// OwnersLink returns a URL that signs in the user who runs the manager.
func (s *Site) OwnersLink(adminToken string) string {
	if s.SimpleAuth {
		return s.URL + s.sessions.Invite(rpc.Credentials{User: s.Owner})
	}
	return s.URL + s.sessions.Invite(rpc.Credentials{Token: adminToken})
}

// serve sends a standby's viewer to the leader, and shows a handler's error.
func (s *Site) serve(handle handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		protect(w.Header())
		r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
		v := &visit{Site: s, w: w, r: r, ctx: r.Context(), query: r.URL.Query()}
		if leader := s.otherLeader(v.ctx); leader != "" {
			v.query.Del("code") // Only this process knows it.
			v.leave(http.StatusTemporaryRedirect, strings.TrimSuffix(leader, "/")+v.With())
		} else if err := handle(v); err != nil && r.Context().Err() == nil {
			v.showError(err)
		}
	})
}

// otherLeader returns the leader's URL, if this manager is a standby that knows of one.
func (s *Site) otherLeader(ctx context.Context) string {
	state, err := adapter.Call(ctx, s.Admin.GetServiceState, &api.GetServiceStateRequest{})
	if err != nil || state.GetActive() || state.GetLeaderUrl() == s.URL {
		return ""
	}
	return state.GetLeaderUrl()
}

func noSuchPage(v *visit) error {
	return api.Errorf(api.ErrorKind_ERROR_KIND_NOT_FOUND, "there is no page at %.200q", v.r.URL.Path)
}
