package server

import (
	"context"

	"connectrpc.com/connect"

	"github.com/clew/clew/api"
)

func (s *Server) notBuilt(ctx context.Context) error {
	if _, _, err := s.user(ctx); err != nil {
		return err
	}
	return api.Errorf(api.ErrorKind_ERROR_KIND_INTERNAL, "this call is not built yet")
}

func (s operatorService) GetCaller(ctx context.Context, _ *connect.Request[api.GetCallerRequest]) (*connect.Response[api.GetCallerResponse], error) {
	return nil, s.notBuilt(ctx)
}

func (s operatorService) GetCluster(ctx context.Context, _ *connect.Request[api.GetClusterRequest]) (*connect.Response[api.GetClusterResponse], error) {
	return nil, s.notBuilt(ctx)
}

func (s operatorService) DescribeQueues(ctx context.Context, _ *connect.Request[api.DescribeQueuesRequest]) (*connect.Response[api.DescribeQueuesResponse], error) {
	return nil, s.notBuilt(ctx)
}

func (s operatorService) GetNode(ctx context.Context, _ *connect.Request[api.GetNodeRequest]) (*connect.Response[api.GetNodeResponse], error) {
	return nil, s.notBuilt(ctx)
}

func (s operatorService) GetContainer(ctx context.Context, _ *connect.Request[api.GetContainerRequest]) (*connect.Response[api.GetContainerResponse], error) {
	return nil, s.notBuilt(ctx)
}

func (s operatorService) CountApplications(ctx context.Context, _ *connect.Request[api.CountApplicationsRequest]) (*connect.Response[api.CountApplicationsResponse], error) {
	return nil, s.notBuilt(ctx)
}

func (s operatorService) ListWaits(ctx context.Context, _ *connect.Request[api.ListWaitsRequest]) (*connect.Response[api.ListWaitsResponse], error) {
	return nil, s.notBuilt(ctx)
}

func (s operatorService) GetSeries(ctx context.Context, _ *connect.Request[api.GetSeriesRequest]) (*connect.Response[api.GetSeriesResponse], error) {
	return nil, s.notBuilt(ctx)
}

func (s operatorService) FailAttempt(ctx context.Context, _ *connect.Request[api.FailAttemptRequest]) (*connect.Response[api.FailAttemptResponse], error) {
	return nil, s.notBuilt(ctx)
}

func (s operatorService) SignalContainer(ctx context.Context, _ *connect.Request[api.SignalContainerRequest]) (*connect.Response[api.SignalContainerResponse], error) {
	return nil, s.notBuilt(ctx)
}

func (s operatorService) RefreshSettings(ctx context.Context, _ *connect.Request[api.RefreshSettingsRequest]) (*connect.Response[api.RefreshSettingsResponse], error) {
	return nil, s.notBuilt(ctx)
}

func (s operatorService) GetGroups(ctx context.Context, _ *connect.Request[api.GetGroupsRequest]) (*connect.Response[api.GetGroupsResponse], error) {
	return nil, s.notBuilt(ctx)
}

func (s operatorService) AddLabels(ctx context.Context, _ *connect.Request[api.AddLabelsRequest]) (*connect.Response[api.AddLabelsResponse], error) {
	return nil, s.notBuilt(ctx)
}

func (s operatorService) RemoveLabels(ctx context.Context, _ *connect.Request[api.RemoveLabelsRequest]) (*connect.Response[api.RemoveLabelsResponse], error) {
	return nil, s.notBuilt(ctx)
}

func (s operatorService) ReplaceNodeLabels(ctx context.Context, _ *connect.Request[api.ReplaceNodeLabelsRequest]) (*connect.Response[api.ReplaceNodeLabelsResponse], error) {
	return nil, s.notBuilt(ctx)
}

func (s operatorService) UpdateNodeResources(ctx context.Context, _ *connect.Request[api.UpdateNodeResourcesRequest]) (*connect.Response[api.UpdateNodeResourcesResponse], error) {
	return nil, s.notBuilt(ctx)
}

func (s operatorService) ListAuditTrail(ctx context.Context, _ *connect.Request[api.ListAuditTrailRequest]) (*connect.Response[api.ListAuditTrailResponse], error) {
	return nil, s.notBuilt(ctx)
}

func (s operatorService) ListLogs(ctx context.Context, _ *connect.Request[api.ListLogsRequest]) (*connect.Response[api.ListLogsResponse], error) {
	return nil, s.notBuilt(ctx)
}

type operatorService struct{ *Server }
