package server

import (
	"context"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/rm/internal/core"
	"github.com/clew/clew/rm/internal/leader"
	"github.com/clew/clew/rm/internal/uploads"
)

// maxNoticeWait is the longest wait that the protocol allows.
const maxNoticeWait = 10 * time.Second

type masterService struct{ *Server }

// fromMaster runs a master's command.
func fromMaster[Request proto.Message, Response any](ctx context.Context, s *Server, request Request,
	decide func(*core.Core, cluster.AttemptID, Request) (*Response, error),
) (*connect.Response[Response], error) {
	term, attempt, err := s.master(ctx)
	if err != nil {
		return nil, err
	}
	return respond(leader.Do(ctx, term, request, func(c *core.Core) (*Response, error) { return decide(c, attempt, request) }))
}

func (s masterService) RegisterMaster(ctx context.Context, r *connect.Request[api.RegisterMasterRequest]) (*connect.Response[api.RegisterMasterResponse], error) {
	return fromMaster(ctx, s.Server, r.Msg, (*core.Core).RegisterMaster)
}

func (s masterService) FinishMaster(ctx context.Context, r *connect.Request[api.FinishMasterRequest]) (*connect.Response[api.FinishMasterResponse], error) {
	return fromMaster(ctx, s.Server, r.Msg, (*core.Core).FinishMaster)
}

func (s masterService) Allocate(ctx context.Context, r *connect.Request[api.AllocateRequest]) (*connect.Response[api.AllocateResponse], error) {
	term, attempt, err := s.master(ctx)
	if err != nil {
		return nil, err
	}
	return respond(leader.Do(ctx, term, r.Msg, func(c *core.Core) (*api.AllocateResponse, error) {
		response, err := c.Allocate(attempt, r.Msg)
		if err == nil {
			term.Board.SetProgress(attempt.App, r.Msg.GetProgress())
		}
		return response, err
	}))
}

func (s masterService) AwaitNotices(ctx context.Context, r *connect.Request[api.AwaitNoticesRequest]) (*connect.Response[api.AwaitNoticesResponse], error) {
	term, attempt, err := s.master(ctx)
	if err != nil {
		return nil, err
	}
	response, heard, err := leader.Listen(ctx, term, r.Msg, leader.Listening[*api.AwaitNoticesResponse]{
		Subject:  leader.Subject{App: attempt.App},
		Patience: min(maxNoticeWait, time.Duration(term.Config().GetMasterExpiryMs())*time.Millisecond/3),
		First:    func(c *core.Core) (*api.AwaitNoticesResponse, error) { return c.AwaitNotices(attempt, r.Msg) },
		Again:    func(c *core.Core) (*api.AwaitNoticesResponse, error) { return c.Notices(attempt, r.Msg) },
		Empty:    func(response *api.AwaitNoticesResponse) bool { return len(response.GetNotices()) == 0 },
	})
	if !heard {
		response = &api.AwaitNoticesResponse{}
	}
	return respond(response, err)
}

func (s masterService) SaveState(ctx context.Context, r *connect.Request[api.SaveStateRequest]) (*connect.Response[api.SaveStateResponse], error) {
	term, attempt, err := s.master(ctx)
	if err != nil {
		return nil, err
	}
	saved, err := core.SealState(s.Guard.Current(), attempt.App, r.Msg)
	if err != nil {
		return nil, err
	}
	if _, err := uploads.DigestsOf(saved.GetSealed().GetOpen()); err != nil {
		return nil, err
	}
	return respond(leader.Do(ctx, term, r.Msg, func(c *core.Core) (*api.SaveStateResponse, error) { return c.SaveState(attempt, saved) }))
}
