package rpc

import (
	"context"

	"connectrpc.com/connect"

	"github.com/clew/clew/api"
	"github.com/clew/clew/api/apiconnect"
)

// OfferServices makes available the calls that DialTracker and DialMaster make.
func OfferServices(s *LinkServer, tracker apiconnect.NodeTrackerServiceHandler, master apiconnect.MasterServiceHandler) {
	Offer(s, apiconnect.NodeTrackerServiceRegisterNodeProcedure, tracker.RegisterNode)
	Offer(s, apiconnect.NodeTrackerServiceHeartbeatProcedure, tracker.Heartbeat)
	Offer(s, apiconnect.NodeTrackerServiceReportTransitionsProcedure, tracker.ReportTransitions)
	Offer(s, apiconnect.NodeTrackerServiceUnregisterNodeProcedure, tracker.UnregisterNode)
	Offer(s, apiconnect.MasterServiceRegisterMasterProcedure, master.RegisterMaster)
	Offer(s, apiconnect.MasterServiceAllocateProcedure, master.Allocate)
	Offer(s, apiconnect.MasterServiceAwaitNoticesProcedure, master.AwaitNotices)
	Offer(s, apiconnect.MasterServiceFinishMasterProcedure, master.FinishMaster)
}

// DialTracker is Dial for a node, whose calls go over a link.
func DialTracker(peer *Peer) apiconnect.NodeTrackerServiceClient { return linkedTracker{peer} }

// DialMaster is Dial for a master, whose calls go over a link.
func DialMaster(peer *Peer) apiconnect.MasterServiceClient { return linkedMaster{peer} }

type linkedTracker struct{ peer *Peer }

func (c linkedTracker) RegisterNode(ctx context.Context, r *connect.Request[api.RegisterNodeRequest]) (*connect.Response[api.RegisterNodeResponse], error) {
	return overLink[api.RegisterNodeResponse](ctx, c.peer, apiconnect.NodeTrackerServiceRegisterNodeProcedure, r)
}

func (c linkedTracker) Heartbeat(ctx context.Context, r *connect.Request[api.HeartbeatRequest]) (*connect.Response[api.HeartbeatResponse], error) {
	return overLink[api.HeartbeatResponse](ctx, c.peer, apiconnect.NodeTrackerServiceHeartbeatProcedure, r)
}

func (c linkedTracker) ReportTransitions(ctx context.Context, r *connect.Request[api.ReportTransitionsRequest]) (*connect.Response[api.ReportTransitionsResponse], error) {
	return overLink[api.ReportTransitionsResponse](ctx, c.peer, apiconnect.NodeTrackerServiceReportTransitionsProcedure, r)
}

func (c linkedTracker) UnregisterNode(ctx context.Context, r *connect.Request[api.UnregisterNodeRequest]) (*connect.Response[api.UnregisterNodeResponse], error) {
	return overLink[api.UnregisterNodeResponse](ctx, c.peer, apiconnect.NodeTrackerServiceUnregisterNodeProcedure, r)
}

type linkedMaster struct{ peer *Peer }

func (c linkedMaster) RegisterMaster(ctx context.Context, r *connect.Request[api.RegisterMasterRequest]) (*connect.Response[api.RegisterMasterResponse], error) {
	return overLink[api.RegisterMasterResponse](ctx, c.peer, apiconnect.MasterServiceRegisterMasterProcedure, r)
}

func (c linkedMaster) Allocate(ctx context.Context, r *connect.Request[api.AllocateRequest]) (*connect.Response[api.AllocateResponse], error) {
	return overLink[api.AllocateResponse](ctx, c.peer, apiconnect.MasterServiceAllocateProcedure, r)
}

func (c linkedMaster) AwaitNotices(ctx context.Context, r *connect.Request[api.AwaitNoticesRequest]) (*connect.Response[api.AwaitNoticesResponse], error) {
	return overLink[api.AwaitNoticesResponse](ctx, c.peer, apiconnect.MasterServiceAwaitNoticesProcedure, r)
}

func (c linkedMaster) FinishMaster(ctx context.Context, r *connect.Request[api.FinishMasterRequest]) (*connect.Response[api.FinishMasterResponse], error) {
	return overLink[api.FinishMasterResponse](ctx, c.peer, apiconnect.MasterServiceFinishMasterProcedure, r)
}
