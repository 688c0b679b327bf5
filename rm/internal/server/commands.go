package server

import (
	"context"
	"errors"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/rm/internal/core"
	"github.com/clew/clew/rm/internal/leader"
)

// maxProjectionLag is how many of a term's commits the projections may lack before submissions are
// refused: about a minute of a very busy cluster. History from before the term does not count.
const maxProjectionLag = 50_000

type clientService struct{ *Server }

func (s clientService) NewApplication(ctx context.Context, r *connect.Request[api.NewApplicationRequest]) (*connect.Response[api.NewApplicationResponse], error) {
	term, user, err := s.user(ctx)
	if err != nil {
		return nil, err
	}
	arrived := time.Now()
	if err := s.intake.Admit(user.Name, term.Silence().Present, arrived); err != nil {
		return nil, err
	}
	return respond(leader.Do(ctx, term, r.Msg, func(c *core.Core) (*api.NewApplicationResponse, error) {
		s.intake.Waited(time.Since(arrived), time.Now())
		return c.NewApplication(user)
	}))
}

func (s clientService) SubmitApplication(ctx context.Context, r *connect.Request[api.SubmitApplicationRequest]) (*connect.Response[api.SubmitApplicationResponse], error) {
	term, user, err := s.user(ctx)
	if err != nil {
		return nil, err
	}
	if have := max(s.Projections.Position().Slot, term.FirstSlot()); term.Committed().Slot > have+maxProjectionLag {
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_UNAVAILABLE,
			"the manager's projections are more than %d commits behind, so it takes no new work; try again later", maxProjectionLag)
	}
	prepared, err := core.Prepare(s.Guard.Current(), r.Msg)
	if err != nil {
		return nil, err
	}
	if err := s.Uploads.TouchAll(ctx, user.Name, r.Msg.GetMasterLaunch()); err != nil {
		return nil, err
	}
	response, err := leader.Do(ctx, term, r.Msg, func(c *core.Core) (*api.SubmitApplicationResponse, error) { return c.Submit(user, prepared) })
	if !errors.Is(err, core.ErrNotLive) {
		return respond(response, err)
	}
	// It may be the repeat of a submission whose application is already over.
	report, err := s.report(ctx, term, prepared.ID)
	if api.KindOf(err) == api.ErrorKind_ERROR_KIND_NOT_FOUND || err == nil && report.GetApplication().GetUser() != user.Name {
		err = api.Errorf(api.ErrorKind_ERROR_KIND_NOT_FOUND, "%s was not issued to %s, or has expired; get an id from NewApplication", prepared.ID, user.Name)
	}
	if err != nil {
		return nil, err
	}
	return respond(core.Resubmitted(report.GetApplication()))
}

type aboutApplication interface {
	proto.Message
	GetApplicationId() string
}

// control runs a command about one application. If that has finished, the result is whenFinished,
// or a refusal if whenFinished is nil.
func control[Request aboutApplication, Response any](ctx context.Context, s *Server, request Request,
	decide func(*core.Core, core.User, Request) (*Response, error), whenFinished *Response,
) (*connect.Response[Response], error) {
	term, user, err := s.user(ctx)
	if err != nil {
		return nil, err
	}
	id, err := cluster.ParseAppID(request.GetApplicationId())
	if err != nil {
		return nil, err
	}
	response, err := leader.Do(ctx, term, request, func(c *core.Core) (*Response, error) { return decide(c, user, request) })
	if !errors.Is(err, core.ErrNotLive) {
		return respond(response, err)
	}
	if _, err = s.finished(ctx, term, user, id); err == nil && whenFinished == nil {
		err = api.Errorf(api.ErrorKind_ERROR_KIND_CONFLICT, "%s has finished, so it cannot be changed", id)
	}
	return respond(whenFinished, err)
}

// modifiable returns the record of an application that the user may change.
func (s *Server) modifiable(ctx context.Context, term *leader.Term, user core.User, id cluster.AppID) (*api.Application, error) {
	report, err := s.report(ctx, term, id)
	if err == nil && !core.MayModify(term.Config(), report.GetApplication(), user) {
		err = core.Denied(report.GetApplication(), user, "change")
	}
	return report.GetApplication(), err
}

// finished is modifiable for an application that the loop did not find live.
func (s *Server) finished(ctx context.Context, term *leader.Term, user core.User, id cluster.AppID) (*api.Application, error) {
	app, err := s.modifiable(ctx, term, user, id)
	if err == nil && !cluster.Finished(app) {
		err = api.Errorf(api.ErrorKind_ERROR_KIND_UNAVAILABLE, "%s was submitted during this call; try again", id)
	}
	return app, err
}

func (s clientService) KillApplication(ctx context.Context, r *connect.Request[api.KillApplicationRequest]) (*connect.Response[api.KillApplicationResponse], error) {
	return control(ctx, s.Server, r.Msg, (*core.Core).Kill, &api.KillApplicationResponse{AlreadyFinished: true})
}

func (s clientService) MoveApplication(ctx context.Context, r *connect.Request[api.MoveApplicationRequest]) (*connect.Response[api.MoveApplicationResponse], error) {
	return control(ctx, s.Server, r.Msg, (*core.Core).Move, nil)
}

func (s clientService) UpdateApplication(ctx context.Context, r *connect.Request[api.UpdateApplicationRequest]) (*connect.Response[api.UpdateApplicationResponse], error) {
	return control(ctx, s.Server, r.Msg, (*core.Core).Update, nil)
}
