package server

import (
	"context"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/rm/internal/core"
	"github.com/clew/clew/rm/internal/leader"
)

// administer runs a command that only administrators may give.
func administer[Request proto.Message, Response any](ctx context.Context, s *Server, what string, request Request,
	decide func(*core.Core, core.User, Request) (*Response, error),
) (*connect.Response[Response], error) {
	term, user, err := s.administrator(ctx, what)
	if err != nil {
		return nil, err
	}
	return respond(leader.Do(ctx, term, request, func(c *core.Core) (*Response, error) { return decide(c, user, request) }))
}

func (s operatorService) RefreshSettings(ctx context.Context, r *connect.Request[api.RefreshSettingsRequest]) (*connect.Response[api.RefreshSettingsResponse], error) {
	term, user, err := s.administrator(ctx, "refresh the settings")
	if err != nil {
		return nil, err
	}
	loaded, err := s.LoadConfig()
	if err != nil {
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, "the running configuration stays: %v", err)
	}
	return respond(leader.Do(ctx, term, r.Msg, func(c *core.Core) (*api.RefreshSettingsResponse, error) {
		return c.RefreshPart(user, loaded.Cluster, r.Msg.GetPart())
	}))
}

func (s operatorService) AddLabels(ctx context.Context, r *connect.Request[api.AddLabelsRequest]) (*connect.Response[api.AddLabelsResponse], error) {
	return administer(ctx, s.Server, "add labels", r.Msg, (*core.Core).AddLabels)
}

func (s operatorService) RemoveLabels(ctx context.Context, r *connect.Request[api.RemoveLabelsRequest]) (*connect.Response[api.RemoveLabelsResponse], error) {
	return administer(ctx, s.Server, "remove labels", r.Msg, (*core.Core).RemoveLabels)
}

func (s operatorService) ReplaceNodeLabels(ctx context.Context, r *connect.Request[api.ReplaceNodeLabelsRequest]) (*connect.Response[api.ReplaceNodeLabelsResponse], error) {
	return administer(ctx, s.Server, "replace the labels of nodes", r.Msg, (*core.Core).ReplaceNodeLabels)
}

func (s operatorService) UpdateNodeResources(ctx context.Context, r *connect.Request[api.UpdateNodeResourcesRequest]) (*connect.Response[api.UpdateNodeResourcesResponse], error) {
	return administer(ctx, s.Server, "update the resources of nodes", r.Msg, (*core.Core).UpdateNodeResources)
}

func (s operatorService) ListAuditTrail(ctx context.Context, r *connect.Request[api.ListAuditTrailRequest]) (*connect.Response[api.ListAuditTrailResponse], error) {
	term, _, err := s.administrator(ctx, "read the audit trail")
	if err == nil {
		err = s.caughtUp(ctx, term)
	}
	if err != nil {
		return nil, err
	}
	return respond(s.Projections.AuditTrail(r.Msg))
}
