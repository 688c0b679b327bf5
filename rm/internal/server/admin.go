package server

import (
	"context"
	"errors"

	"connectrpc.com/connect"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/config"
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

func (s adminService) RefreshNodes(ctx context.Context, r *connect.Request[api.RefreshNodesRequest]) (*connect.Response[api.RefreshNodesResponse], error) {
	term, user, err := s.administrator(ctx, "refresh the nodes")
	if err != nil {
		return nil, err
	}
	lists, warnings, err := config.LoadNodeLists(s.ConfDir)
	if s.ConfDir == "" {
		err = errors.New("the manager was started without --conf, so it has no files to read")
	}
	if err != nil {
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, "the running lists of nodes stay: %v", err)
	}
	if lists.Graceful = r.Msg.GetGraceful(); r.Msg.TimeoutMs != nil {
		lists.TimeoutMs = min(r.Msg.GetTimeoutMs(), config.MaxDecommissionMs)
	}
	if r.Msg.GetIgnoreHostTimeouts() {
		lists.HostTimeoutsMs = nil
	}
	response, err := leader.Do(ctx, term, lists, func(c *core.Core) (*api.RefreshNodesResponse, error) { return c.RefreshNodes(user, lists) })
	if err != nil {
		return nil, err
	}
	for _, problem := range warnings {
		response.Warnings = append(response.Warnings, problem.Error())
	}
	return connect.NewResponse(response), nil
}

func (s adminService) HandOver(ctx context.Context, r *connect.Request[api.HandOverRequest]) (*connect.Response[api.HandOverResponse], error) {
	term, user, err := s.administrator(ctx, "hand the leadership over")
	if err != nil {
		return nil, err
	}
	if !s.Log.Shared() {
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_CONFLICT, "this manager's log is embedded, so it can have no standby; run the managers with --kafka")
	}
	return respond(leader.Do(ctx, term, r.Msg, func(c *core.Core) (*api.HandOverResponse, error) { return c.HandOver(user, r.Msg) }))
}

func (s adminService) RaiseFeatureLevel(ctx context.Context, r *connect.Request[api.RaiseFeatureLevelRequest]) (*connect.Response[api.RaiseFeatureLevelResponse], error) {
	term, user, err := s.administrator(ctx, "raise the feature level")
	if err != nil {
		return nil, err
	}
	return respond(leader.Do(ctx, term, r.Msg, func(c *core.Core) (*api.RaiseFeatureLevelResponse, error) { return c.RaiseFeatureLevel(user, r.Msg) }))
}

func (s adminService) GetServiceState(context.Context, *connect.Request[api.GetServiceStateRequest]) (*connect.Response[api.GetServiceStateResponse], error) {
	err := s.ready()
	response := s.Candidate.Describe()
	response.Active = api.KindOf(err) != api.ErrorKind_ERROR_KIND_NOT_LEADER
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
