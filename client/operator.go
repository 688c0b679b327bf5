package client

import (
	"context"

	"github.com/clew/clew/api"
)

// GetCaller says who the manager takes the caller for.
func (c *Client) GetCaller(ctx context.Context, request *api.GetCallerRequest) (*api.GetCallerResponse, error) {
	return call(ctx, c, callTimeout, c.operator.GetCaller, request)
}

// GetCluster sums up the cluster, as it is or was.
func (c *Client) GetCluster(ctx context.Context, request *api.GetClusterRequest) (*api.GetClusterResponse, error) {
	return call(ctx, c, callTimeout, c.operator.GetCluster, request)
}

// DescribeQueues reports on queues in full, as they are or were.
func (c *Client) DescribeQueues(ctx context.Context, request *api.DescribeQueuesRequest) (*api.DescribeQueuesResponse, error) {
	return call(ctx, c, callTimeout, c.operator.DescribeQueues, request)
}

// GetNode reports on one node and its containers.
func (c *Client) GetNode(ctx context.Context, request *api.GetNodeRequest) (*api.GetNodeResponse, error) {
	return call(ctx, c, callTimeout, c.operator.GetNode, request)
}

// GetContainer returns a container, however old.
func (c *Client) GetContainer(ctx context.Context, request *api.GetContainerRequest) (*api.GetContainerResponse, error) {
	return call(ctx, c, callTimeout, c.operator.GetContainer, request)
}

// CountApplications counts the applications of all history by state.
func (c *Client) CountApplications(ctx context.Context, request *api.CountApplicationsRequest) (*api.CountApplicationsResponse, error) {
	return call(ctx, c, callTimeout, c.operator.CountApplications, request)
}

// ListWaits says what waits, and why.
func (c *Client) ListWaits(ctx context.Context, request *api.ListWaitsRequest) (*api.ListWaitsResponse, error) {
	return call(ctx, c, callTimeout, c.operator.ListWaits, request)
}

// GetSeries returns what queues held and wanted over time.
func (c *Client) GetSeries(ctx context.Context, request *api.GetSeriesRequest) (*api.GetSeriesResponse, error) {
	return call(ctx, c, callTimeout, c.operator.GetSeries, request)
}

// FailAttempt ends an attempt as failed.
func (c *Client) FailAttempt(ctx context.Context, request *api.FailAttemptRequest) (*api.FailAttemptResponse, error) {
	return call(ctx, c, callTimeout, c.operator.FailAttempt, request)
}

// SignalContainer sends a signal to a container's processes.
func (c *Client) SignalContainer(ctx context.Context, request *api.SignalContainerRequest) (*api.SignalContainerResponse, error) {
	return call(ctx, c, callTimeout, c.operator.SignalContainer, request)
}

// ListLogs names a container's log files.
func (c *Client) ListLogs(ctx context.Context, request *api.ListLogsRequest) (*api.ListLogsResponse, error) {
	return call(ctx, c, callTimeout, c.operator.ListLogs, request)
}

// GetGroups returns a user's groups.
func (c *Client) GetGroups(ctx context.Context, request *api.GetGroupsRequest) (*api.GetGroupsResponse, error) {
	return call(ctx, c, callTimeout, c.operator.GetGroups, request)
}

// RefreshSettings makes the manager read one part of its configuration again.
func (c *Client) RefreshSettings(ctx context.Context, request *api.RefreshSettingsRequest) (*api.RefreshSettingsResponse, error) {
	return call(ctx, c, callTimeout, c.operator.RefreshSettings, request)
}

// AddLabels declares node labels.
func (c *Client) AddLabels(ctx context.Context, request *api.AddLabelsRequest) (*api.AddLabelsResponse, error) {
	return call(ctx, c, callTimeout, c.operator.AddLabels, request)
}

// RemoveLabels takes labels out of the cluster.
func (c *Client) RemoveLabels(ctx context.Context, request *api.RemoveLabelsRequest) (*api.RemoveLabelsResponse, error) {
	return call(ctx, c, callTimeout, c.operator.RemoveLabels, request)
}

// ReplaceNodeLabels gives nodes labels in place of their own.
func (c *Client) ReplaceNodeLabels(ctx context.Context, request *api.ReplaceNodeLabelsRequest) (*api.ReplaceNodeLabelsResponse, error) {
	return call(ctx, c, callTimeout, c.operator.ReplaceNodeLabels, request)
}

// UpdateNodeResources gives nodes capacities in place of their own.
func (c *Client) UpdateNodeResources(ctx context.Context, request *api.UpdateNodeResourcesRequest) (*api.UpdateNodeResourcesResponse, error) {
	return call(ctx, c, callTimeout, c.operator.UpdateNodeResources, request)
}

// ListAuditTrail returns one page of the audit trail.
func (c *Client) ListAuditTrail(ctx context.Context, request *api.ListAuditTrailRequest) (*api.ListAuditTrailResponse, error) {
	return call(ctx, c, callTimeout, c.operator.ListAuditTrail, request)
}
