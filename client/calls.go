package client

import (
	"context"

	"github.com/clew/clew/api"
)

// Submit submits an application. If the submission has no id, Submit gets one and
// stores it there, so that after an error the same call can be made again and runs nothing twice.
func (c *Client) Submit(ctx context.Context, submission *api.Submission, launch *api.LaunchSpec) (*api.SubmitApplicationResponse, error) {
	if submission.GetApplicationId() == "" {
		issued, err := c.NewApplication(ctx, &api.NewApplicationRequest{})
		if err != nil {
			return nil, err
		}
		submission.ApplicationId = issued.GetApplicationId()
	}
	return c.SubmitApplication(ctx, &api.SubmitApplicationRequest{Submission: submission, MasterLaunch: launch})
}

// NewApplication issues an id for a submission.
func (c *Client) NewApplication(ctx context.Context, request *api.NewApplicationRequest) (*api.NewApplicationResponse, error) {
	return call(ctx, c, callTimeout, c.service.NewApplication, request)
}

// SubmitApplication submits under an issued id. Submit does both steps.
func (c *Client) SubmitApplication(ctx context.Context, request *api.SubmitApplicationRequest) (*api.SubmitApplicationResponse, error) {
	return call(ctx, c, callTimeout, c.service.SubmitApplication, request)
}

// KillApplication ends an application. It succeeds on one that has finished.
func (c *Client) KillApplication(ctx context.Context, request *api.KillApplicationRequest) (*api.KillApplicationResponse, error) {
	return call(ctx, c, callTimeout, c.service.KillApplication, request)
}

// MoveApplication puts an application in another queue.
func (c *Client) MoveApplication(ctx context.Context, request *api.MoveApplicationRequest) (*api.MoveApplicationResponse, error) {
	return call(ctx, c, callTimeout, c.service.MoveApplication, request)
}

// UpdateApplication changes an application's priority or lifetime.
func (c *Client) UpdateApplication(ctx context.Context, request *api.UpdateApplicationRequest) (*api.UpdateApplicationResponse, error) {
	return call(ctx, c, callTimeout, c.service.UpdateApplication, request)
}

// GetApplication reports on one application.
func (c *Client) GetApplication(ctx context.Context, request *api.GetApplicationRequest) (*api.GetApplicationResponse, error) {
	return call(ctx, c, callTimeout, c.service.GetApplication, request)
}

// ListContainers returns one page. Containers walks them all.
func (c *Client) ListContainers(ctx context.Context, request *api.ListContainersRequest) (*api.ListContainersResponse, error) {
	return call(ctx, c, callTimeout, c.service.ListContainers, request)
}

// ListApplications returns one page. Applications walks them all.
func (c *Client) ListApplications(ctx context.Context, request *api.ListApplicationsRequest) (*api.ListApplicationsResponse, error) {
	return call(ctx, c, scanTimeout, c.service.ListApplications, request)
}

// ExplainApplication says why an application waits, waited or failed.
func (c *Client) ExplainApplication(ctx context.Context, request *api.ExplainApplicationRequest) (*api.ExplainApplicationResponse, error) {
	return call(ctx, c, callTimeout, c.service.ExplainApplication, request)
}

// ListNodes reports on every node.
func (c *Client) ListNodes(ctx context.Context, request *api.ListNodesRequest) (*api.ListNodesResponse, error) {
	return call(ctx, c, callTimeout, c.service.ListNodes, request)
}

// ListQueues reports on every queue.
func (c *Client) ListQueues(ctx context.Context, request *api.ListQueuesRequest) (*api.ListQueuesResponse, error) {
	return call(ctx, c, callTimeout, c.service.ListQueues, request)
}

// GetTrace returns an application's spans.
func (c *Client) GetTrace(ctx context.Context, request *api.GetTraceRequest) (*api.GetTraceResponse, error) {
	return call(ctx, c, scanTimeout, c.service.GetTrace, request)
}

// GetUsage returns what was held and used in a period.
func (c *Client) GetUsage(ctx context.Context, request *api.GetUsageRequest) (*api.GetUsageResponse, error) {
	return call(ctx, c, scanTimeout, c.service.GetUsage, request)
}

// GetState returns the cluster as it is or was.
func (c *Client) GetState(ctx context.Context, request *api.GetStateRequest) (*api.GetStateResponse, error) {
	return call(ctx, c, scanTimeout, c.service.GetState, request)
}

// RefreshQueues makes the manager read its configuration again.
func (c *Client) RefreshQueues(ctx context.Context, request *api.RefreshQueuesRequest) (*api.RefreshQueuesResponse, error) {
	return call(ctx, c, callTimeout, c.admin.RefreshQueues, request)
}

// GetServiceState says whether the manager that answers leads.
func (c *Client) GetServiceState(ctx context.Context, request *api.GetServiceStateRequest) (*api.GetServiceStateResponse, error) {
	return call(ctx, c, callTimeout, c.admin.GetServiceState, request)
}

// ExportTraces makes the manager send the spans of a page of applications to its collector again.
func (c *Client) ExportTraces(ctx context.Context, request *api.ExportTracesRequest) (*api.ExportTracesResponse, error) {
	return call(ctx, c, scanTimeout, c.admin.ExportTraces, request)
}
