package server

import (
	"context"

	"connectrpc.com/connect"

	"github.com/clew/clew/api"
	"github.com/clew/clew/rm/internal/core"
	"github.com/clew/clew/rm/internal/leader"
)

type adminService struct{ *Server }

func (s adminService) RefreshQueues(ctx context.Context, _ *connect.Request[api.RefreshQueuesRequest]) (*connect.Response[api.RefreshQueuesResponse], error) {
	term, user, err := s.administrator(ctx, "refresh the queues")
	if err != nil {
		return nil, err
	}
	loaded, err := s.LoadConfig()
	if err == nil {
		err = loaded.CheckQueueFile(term.Config())
	}
	if err != nil {
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, "the running configuration stays: %v", err)
	}
	changes, err := leader.Do(ctx, term, loaded.Cluster, func(c *core.Core) ([]string, error) { return c.RefreshConfig(user, loaded.Cluster) })
	if api.KindOf(err) == api.ErrorKind_ERROR_KIND_INVALID {
		err = api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, "the running configuration stays: %v", err)
	}
	response := &api.RefreshQueuesResponse{Changes: changes}
	for _, problem := range append(loaded.Warnings, loaded.Ignored...) {
		response.Warnings = append(response.Warnings, problem.Error())
	}
	return respond(response, err)
}

func (s adminService) GetServiceState(context.Context, *connect.Request[api.GetServiceStateRequest]) (*connect.Response[api.GetServiceStateResponse], error) {
	err := s.ready()
	response := &api.GetServiceStateResponse{Active: api.KindOf(err) != api.ErrorKind_ERROR_KIND_NOT_LEADER}
	if err != nil {
		response.NotReady = err.Error()
	}
	return connect.NewResponse(response), nil
}

func (s adminService) ExportTraces(ctx context.Context, r *connect.Request[api.ExportTracesRequest]) (*connect.Response[api.ExportTracesResponse], error) {
	term, _, err := s.administrator(ctx, "export traces")
	if err == nil {
		err = s.caughtUp(ctx, term)
	}
	if err != nil {
		return nil, err
	}
	return respond(s.Server.ExportTraces(ctx, r.Msg))
}
