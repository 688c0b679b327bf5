package server

import (
	"cmp"
	"context"

	"connectrpc.com/connect"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/explain"
	"github.com/clew/clew/rm/internal/core"
	"github.com/clew/clew/rm/internal/leader"
	"github.com/clew/clew/telemetry"
)

// report returns an application, live or long over, as of all that has been acknowledged.
func (s *Server) report(ctx context.Context, term *leader.Term, id cluster.AppID) (*api.ApplicationReport, error) {
	if err := s.caughtUp(ctx, term); err != nil {
		return nil, err
	}
	report, err := s.Projections.Report(id, s.Candidate.Clock.NowMs())
	if err == nil {
		s.complete(term, id, report)
	}
	return report, err
}

// viewing is an application, and what its caller may see of it.
type viewing struct {
	term   *leader.Term
	id     cluster.AppID
	report *api.ApplicationReport
	user   string // Empty for a master.
	// denied is nil if the caller may see what the application said and did, and not only that it exists.
	denied error
}

// view looks an application up for a user, or for its own master.
func (s *Server) view(ctx context.Context, idText string) (viewing, error) {
	id, err := cluster.ParseAppID(idText)
	if err != nil {
		return viewing{}, err
	}
	if term, attempt, err := s.master(ctx); attempt.App == id && callerOf(ctx).kind == api.TokenKind_TOKEN_KIND_MASTER {
		if err != nil {
			return viewing{}, err
		}
		report, err := s.report(ctx, term, id)
		// A master's token never expires, so it must open nothing once its attempt is over.
		if app := report.GetApplication(); err == nil && (cluster.Finished(app) || !isCurrent(app, attempt)) {
			return viewing{}, api.Errorf(api.ErrorKind_ERROR_KIND_ATTEMPT_ENDED, "%s has ended, so its master must exit", attempt)
		}
		if err == nil {
			report.MayView = true
		}
		return viewing{term: term, id: id, report: report}, err
	}
	term, user, err := s.user(ctx)
	if err != nil {
		return viewing{}, err
	}
	report, err := s.report(ctx, term, id)
	if err != nil {
		return viewing{}, err
	}
	v := viewing{term: term, id: id, report: report, user: user.Name}
	if addRights(term.Config(), report, user); !report.GetMayView() {
		v.denied = core.Denied(report.GetApplication(), user, "view")
	}
	return v, nil
}

func isCurrent(app *api.Application, attempt cluster.AttemptID) bool {
	attempts := app.GetAttempts()
	return len(attempts) == int(attempt.Number) && attempts[len(attempts)-1].GetEndedMs() == 0
}

// viewWhole is view for a caller who must be allowed to see everything.
func (s *Server) viewWhole(ctx context.Context, idText string) (viewing, error) {
	v, err := s.view(ctx, idText)
	return v, cmp.Or(err, v.denied)
}

// redact takes out what may quote an application's own output.
func redact(report *api.ApplicationReport) {
	app := report.GetApplication()
	if cluster.Finished(app) {
		report.Diagnostics = ""
	}
	app.Diagnostics, app.FirstFailure = "", nil
	for _, attempt := range app.GetAttempts() {
		attempt.Diagnostics, attempt.MasterExit = "", nil
	}
}

func (s clientService) GetApplication(ctx context.Context, r *connect.Request[api.GetApplicationRequest]) (*connect.Response[api.GetApplicationResponse], error) {
	v, err := s.view(ctx, r.Msg.GetApplicationId())
	response := &api.GetApplicationResponse{Report: v.report}
	if v.denied != nil {
		redact(v.report)
	} else if err == nil {
		s.addSession(v, response)
	}
	return respond(response, err)
}

func (s clientService) ListApplications(ctx context.Context, r *connect.Request[api.ListApplicationsRequest]) (*connect.Response[api.ListApplicationsResponse], error) {
	term, user, err := s.reader(ctx)
	if err != nil {
		return nil, err
	}
	page, err := s.Projections.ListApplications(r.Msg, s.Candidate.Clock.NowMs())
	for _, report := range page.GetReports() {
		id, _ := cluster.ParseAppID(report.GetApplication().GetId())
		s.complete(term, id, report)
		if addRights(term.Config(), report, user); !report.GetMayView() {
			redact(report)
		}
	}
	return respond(page, err)
}

func (s clientService) ListContainers(ctx context.Context, r *connect.Request[api.ListContainersRequest]) (*connect.Response[api.ListContainersResponse], error) {
	if _, err := s.viewWhole(ctx, r.Msg.GetApplicationId()); err != nil {
		return nil, err
	}
	page, err := s.Projections.ListContainers(r.Msg)
	if err == nil {
		page.NodeUrls = s.nodeURLs(page.GetContainers()...)
	}
	return respond(page, err)
}

func (s clientService) ExplainApplication(ctx context.Context, r *connect.Request[api.ExplainApplicationRequest]) (*connect.Response[api.ExplainApplicationResponse], error) {
	v, err := s.viewWhole(ctx, r.Msg.GetApplicationId())
	if err != nil {
		return nil, err
	}
	response := &api.ExplainApplicationResponse{Report: v.report}
	if !cluster.Finished(v.report.GetApplication()) {
		v.term.FreshBoard(ctx)
	}
	if wait := v.term.Board.Wait(v.id); wait != nil && !cluster.Finished(v.report.GetApplication()) {
		response.Wait = wait
		s.Projections.View(func(state *cluster.State) { response.Holders = explain.Holders(state, v.id, wait) })
	}
	response.Lines = explain.Application(v.report, response.GetWait(), response.GetHolders())
	return connect.NewResponse(response), nil
}

func (s clientService) GetTrace(ctx context.Context, r *connect.Request[api.GetTraceRequest]) (*connect.Response[api.GetTraceResponse], error) {
	v, err := s.viewWhole(ctx, r.Msg.GetApplicationId())
	if err != nil {
		return nil, err
	}
	trace, err := telemetry.Trace(s.Projections, v.id, s.Candidate.Clock.NowMs())
	return respond(&api.GetTraceResponse{Trace: trace}, err)
}
