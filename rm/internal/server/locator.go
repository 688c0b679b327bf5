package server

import (
	"context"
	"net"
	"strconv"
	"time"

	"connectrpc.com/connect"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/rm/internal/core"
)

// passLifetime allows for a node whose clock is well ahead.
const passLifetime = time.Hour

type locatorService struct{ *Server }

func (s locatorService) LocateMaster(ctx context.Context, r *connect.Request[api.LocateMasterRequest]) (*connect.Response[api.LocateMasterResponse], error) {
	app, pass, err := s.passTo(ctx, r.Msg.GetApplicationId())
	if err != nil {
		return nil, err
	}
	if cluster.Finished(app) {
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_CONFLICT, "%s has finished, so it has no master", app.GetId())
	}
	if app.GetState() != api.ApplicationState_APPLICATION_STATE_RUNNING {
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_UNAVAILABLE, "%s has no master just now; `clew explain %[1]s` says why", app.GetId())
	}
	attempt := app.GetAttempts()[len(app.GetAttempts())-1]
	if attempt.GetPort() <= 0 {
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_NOT_FOUND, "the master of %s answers no calls", app.GetId())
	}
	return connect.NewResponse(&api.LocateMasterResponse{
		Url:  "http://" + net.JoinHostPort(attempt.GetHost(), strconv.Itoa(int(attempt.GetPort()))),
		Pass: s.Guard.ForMaster(attempt.GetId()).Sign(pass),
	}), nil
}

// passTo returns an application, and what its master is to believe of the caller.
func (s *Server) passTo(ctx context.Context, idText string) (*api.Application, *api.Claims, error) {
	if who := callerOf(ctx); who.kind == api.TokenKind_TOKEN_KIND_TASK {
		id, err := cluster.ParseAppID(idText)
		if err != nil || id.String() != who.subject {
			return nil, nil, api.Errorf(api.ErrorKind_ERROR_KIND_DENIED, "a task's token finds only the master of its own application")
		}
		term, err := s.Candidate.Term()
		if err != nil {
			return nil, nil, err
		}
		report, err := s.report(ctx, term, id)
		return report.GetApplication(), &api.Claims{Kind: api.TokenKind_TOKEN_KIND_TASK_AT_MASTER}, err
	}
	term, user, err := s.user(ctx)
	if err != nil {
		return nil, nil, err
	}
	v, err := s.viewWhole(ctx, idText)
	if err != nil {
		return nil, nil, err
	}
	pass := &api.Claims{Kind: api.TokenKind_TOKEN_KIND_VIEWER_AT_MASTER, Subject: user.Name, ExpiresMs: time.Now().Add(passLifetime).UnixMilli()}
	if core.MayModify(term.Config(), v.report.GetApplication(), user) {
		pass.Kind = api.TokenKind_TOKEN_KIND_MODIFIER_AT_MASTER
	}
	return v.report.GetApplication(), pass, nil
}
