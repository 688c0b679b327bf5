package server

import (
	"context"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/projections"
	"github.com/clew/clew/rm/internal/core"
	"github.com/clew/clew/rm/internal/leader"
)

// reader is user for a query: it also waits for all that has been acknowledged.
func (s *Server) reader(ctx context.Context) (*leader.Term, core.User, error) {
	term, user, err := s.user(ctx)
	if err == nil {
		err = s.caughtUp(ctx, term)
	}
	return term, user, err
}

func (s clientService) ListQueues(ctx context.Context, _ *connect.Request[api.ListQueuesRequest]) (*connect.Response[api.ListQueuesResponse], error) {
	term, _, err := s.user(ctx)
	if err != nil {
		return nil, err
	}
	term.FreshBoard(ctx)
	return connect.NewResponse(&api.ListQueuesResponse{Queues: term.Board.Queues()}), nil
}

func (s clientService) GetUsage(ctx context.Context, r *connect.Request[api.GetUsageRequest]) (*connect.Response[api.GetUsageResponse], error) {
	if _, _, err := s.reader(ctx); err != nil {
		return nil, err
	}
	return respond(s.Projections.Usage(r.Msg, s.Candidate.Clock.NowMs()))
}

func (s clientService) GetState(ctx context.Context, r *connect.Request[api.GetStateRequest]) (*connect.Response[api.GetStateResponse], error) {
	term, _, err := s.administrator(ctx, "read the whole state")
	if err != nil {
		return nil, err
	}
	if r.Msg.GetAt() != nil {
		state, _, err := projections.StateAt(ctx, s.Log, r.Msg)
		if err != nil {
			return nil, err
		}
		return connect.NewResponse(&api.GetStateResponse{State: state.Export()}), nil
	}
	if err := s.caughtUp(ctx, term); err != nil {
		return nil, err
	}
	response := &api.GetStateResponse{}
	s.Projections.View(func(state *cluster.State) { response.State = proto.CloneOf(state.Export()) })
	return connect.NewResponse(response), nil
}

func (s clientService) StreamEvents(ctx context.Context, r *connect.Request[api.StreamEventsRequest], stream *connect.ServerStream[api.StreamEventsResponse]) error {
	return s.events(ctx, r.Msg, stream.Send)
}

func (s *Server) events(ctx context.Context, request *api.StreamEventsRequest, send func(*api.StreamEventsResponse) error) error {
	if id := request.GetApplicationId(); id != "" {
		if _, err := s.viewWhole(ctx, id); err != nil {
			return err
		}
	} else if _, user, err := s.reader(ctx); err != nil {
		return err
	} else if !core.Administers(user) {
		return notAdministrator(user, "read every application's events (--app names one)")
	}
	return s.Projections.Events(ctx, request, send)
}
