// Package server is the manager's one port. Its handlers authenticate, then pass commands to the
// loop and queries to the projections. They hold no state and decide nothing about the cluster.
package server

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"time"

	"connectrpc.com/connect"

	"github.com/clew/clew/api"
	"github.com/clew/clew/api/apiconnect"
	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/internal/auth"
	"github.com/clew/clew/internal/config"
	"github.com/clew/clew/internal/rpc"
	"github.com/clew/clew/projections"
	"github.com/clew/clew/rm/internal/intake"
	"github.com/clew/clew/rm/internal/keptlogs"
	"github.com/clew/clew/rm/internal/leader"
	"github.com/clew/clew/rm/internal/uploads"
)

// Server holds what the handlers need.
type Server struct {
	Candidate   *leader.Candidate
	Log         eventlog.Store
	Projections *projections.Projections
	Uploads     *uploads.Store
	KeptLogs    *keptlogs.Store
	Guard       *auth.Guard
	// SimpleAuth believes the names that callers give. Owner, who runs the manager, is then an administrator.
	SimpleAuth bool
	Owner      string
	// LoopbackOnly refuses a request for any other host, so that a web page cannot reach an
	// unauthenticated manager by pointing its own name at 127.0.0.1.
	LoopbackOnly bool
	ConfDir      string
	LoadConfig   func() (*config.Loaded, error)
	Metrics      http.Handler
	ExportTraces func(context.Context, *api.ExportTracesRequest) (*api.ExportTracesResponse, error)
	Logger       *slog.Logger

	recalled recollection
	links    rpc.LinkServer
	intake   intake.Gate
}

// Mux mounts every route. Each needs a row in rm/routes_test.go.
func (s *Server) Mux() *rpc.Mux {
	mux, options := rpc.NewMux(), rpc.HandlerOptions()
	// A caller is known before its body is read.
	guarded := func(path string, handler http.Handler) { mux.Handle(path, s.authenticated(handler)) }
	guarded(apiconnect.NewClientServiceHandler(clientService{s}, options))
	guarded(apiconnect.NewAdminServiceHandler(adminService{s}, options))
	guarded(apiconnect.NewOperatorServiceHandler(operatorService{s}, options))
	guarded(apiconnect.NewAccessServiceHandler(accessService{s}, options))
	guarded(apiconnect.NewMasterServiceHandler(masterService{s}, options))
	guarded(apiconnect.NewRecoveryServiceHandler(masterService{s}, options))
	guarded(apiconnect.NewLocatorServiceHandler(locatorService{s}, options))
	guarded(apiconnect.NewNodeTrackerServiceHandler(nodeService{s}, options))
	s.links.Logger = s.Logger
	rpc.OfferServices(&s.links, nodeService{s}, masterService{s})
	mux.Handle("GET "+rpc.LinkPath, plain(s.openLink))
	guarded("PUT /files/{digest}", plain(s.putFile))
	guarded("HEAD /files/{digest}", plain(s.headFile))
	guarded("GET /files/{digest}", plain(s.getFile))
	guarded("PUT /logs", plain(s.putLogs))
	guarded("GET /metrics", plain(s.metrics))
	guarded("GET /debug/pprof/{name}", plain(s.profile))
	mux.Handle("GET /healthz", plain(func(w http.ResponseWriter, _ *http.Request) error { return ok(w) }))
	mux.Handle("GET /readyz", plain(s.readyz))
	return mux
}

// Handler serves the routes of Mux, and those that adapters have added to it.
func (s *Server) Handler(mux *rpc.Mux) http.Handler {
	if !s.LoopbackOnly {
		return mux
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !Loopback(r.Host) {
			http.Error(w, "this manager has no authentication, so it answers only to localhost or a loopback address", http.StatusForbidden)
			return
		}
		mux.ServeHTTP(w, r)
	})
}

// Loopback reports whether a host, with or without a port, is this machine's own.
func Loopback(address string) bool {
	if host, _, err := net.SplitHostPort(address); err == nil {
		address = host
	}
	ip, err := netip.ParseAddr(address)
	return address == "localhost" || err == nil && ip.IsLoopback()
}

// ready returns why the manager takes no writes now, or nil.
func (s *Server) ready() error {
	term, err := s.Candidate.Term()
	if err != nil {
		return err
	}
	return term.Stalled()
}

// readyz needs no token, so it does not say which log or leader.
func (s *Server) readyz(w http.ResponseWriter, _ *http.Request) error {
	switch kind := api.KindOf(s.ready()); kind {
	case api.ErrorKind_ERROR_KIND_NOT_LEADER:
		return api.Errorf(kind, "not the leader")
	case api.ErrorKind_ERROR_KIND_UNAVAILABLE:
		return api.Errorf(kind, "the event log is stalled")
	}
	return ok(w)
}

func (s *Server) metrics(w http.ResponseWriter, r *http.Request) error {
	if who := callerOf(r.Context()); !s.SimpleAuth && who.kind != api.TokenKind_TOKEN_KIND_USER && who.kind != api.TokenKind_TOKEN_KIND_METRICS {
		return wrongCaller("a user's or a `clew token --metrics`")
	}
	s.Metrics.ServeHTTP(w, r)
	return nil
}

func ok(w http.ResponseWriter) error {
	_, _ = fmt.Fprintln(w, "ok")
	return nil
}

var statuses = map[api.ErrorKind]int{
	api.ErrorKind_ERROR_KIND_INVALID:         http.StatusBadRequest,
	api.ErrorKind_ERROR_KIND_UNAUTHENTICATED: http.StatusUnauthorized,
	api.ErrorKind_ERROR_KIND_DENIED:          http.StatusForbidden,
	api.ErrorKind_ERROR_KIND_NOT_FOUND:       http.StatusNotFound,
	api.ErrorKind_ERROR_KIND_CONFLICT:        http.StatusConflict,
	api.ErrorKind_ERROR_KIND_UNAVAILABLE:     http.StatusServiceUnavailable,
	api.ErrorKind_ERROR_KIND_NOT_LEADER:      http.StatusServiceUnavailable,
}

// plain adapts a route that is not Connect's, whose errors are plain text.
func plain(handle func(http.ResponseWriter, *http.Request) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := handle(w, r); err != nil {
			writePlain(w, err)
		}
	})
}

func writePlain(w http.ResponseWriter, err error) {
	status, known := statuses[api.KindOf(err)]
	if !known {
		status = http.StatusInternalServerError
	}
	http.Error(w, err.Error(), status)
}

// respond wraps a handler's result for Connect.
func respond[R any](response *R, err error) (*connect.Response[R], error) {
	if err != nil {
		return nil, err
	}
	return connect.NewResponse(response), nil
}

// catchUpPatience is shorter than a client's, so that the client learns why it has to wait.
const catchUpPatience = 6 * time.Second

// caughtUp waits until the projections hold all that the term has acknowledged.
func (s *Server) caughtUp(ctx context.Context, term *leader.Term) error {
	ctx, cancel := context.WithTimeout(ctx, catchUpPatience)
	defer cancel()
	return s.Projections.Await(ctx, term.Committed().Slot)
}
