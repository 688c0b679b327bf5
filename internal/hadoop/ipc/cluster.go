package ipc

import (
	"context"
	"slices"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/adapter"
	"github.com/clew/clew/internal/hadoop/yarnpb"
)

func (m manager) overview(ctx context.Context) (*api.GetClusterResponse, error) {
	return adapter.Call(ctx, m.Operator.GetCluster, &api.GetClusterRequest{})
}

func (m manager) nodeCounts(ctx context.Context, _ *yarnpb.Empty) (*yarnpb.MetricsResponse, error) {
	overview, err := m.overview(ctx)
	counts := overview.GetNodes()
	return &yarnpb.MetricsResponse{Nodes: &yarnpb.MetricsResponse_Nodes{
		Present: new(counts.GetRunning() + counts.GetUnhealthy() + counts.GetDecommissioning()), Active: new(counts.GetRunning()),
		Unhealthy: new(counts.GetUnhealthy()), Decommissioning: new(counts.GetDecommissioning()), Decommissioned: new(counts.GetDecommissioned()),
		Lost: new(counts.GetLost()), ShutDown: new(counts.GetShutdown()), Rebooted: new(int32(0)),
	}}, err
}

func (m manager) nodes(ctx context.Context, r *yarnpb.NodesRequest) (*yarnpb.NodesResponse, error) {
	listed, err := adapter.Call(ctx, m.Client.ListNodes, &api.ListNodesRequest{})
	response := &yarnpb.NodesResponse{}
	for _, report := range listed.GetReports() {
		if len(r.GetStates()) == 0 || slices.Contains(r.GetStates(), nodeState(report.GetNode().GetState())) {
			response.Nodes = append(response.Nodes, m.units.node(report))
		}
	}
	return response, err
}

func (m manager) labels(ctx context.Context, _ *yarnpb.Empty) (*yarnpb.LabelsResponse, error) {
	overview, err := m.overview(ctx)
	response := &yarnpb.LabelsResponse{}
	for _, label := range overview.GetLabels() {
		if label.GetName() != "" {
			response.Labels = append(response.Labels, &yarnpb.Label{Name: new(label.GetName()), Exclusive: new(label.GetExclusive())})
		}
	}
	return response, err
}

func (m manager) resourceTypes(ctx context.Context, _ *yarnpb.Empty) (*yarnpb.ResourceTypesResponse, error) {
	overview, err := m.overview(ctx)
	return &yarnpb.ResourceTypesResponse{Types: m.units.types(overview.GetResourceTypes())}, err
}
