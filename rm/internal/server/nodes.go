package server

import (
	"context"
	"net"
	"net/netip"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/rm/internal/core"
	"github.com/clew/clew/rm/internal/leader"
)

type nodeService struct{ *Server }

// fromNode runs a node's command.
func fromNode[Request proto.Message, Response any](ctx context.Context, s *Server, nodeID string, request Request,
	decide func(*core.Core, Request) (*Response, error),
) (*connect.Response[Response], error) {
	term, err := s.nodeNamed(ctx, nodeID)
	if err != nil {
		return nil, err
	}
	return respond(leader.Do(ctx, term, request, func(c *core.Core) (*Response, error) { return decide(c, request) }))
}

func (s nodeService) RegisterNode(ctx context.Context, r *connect.Request[api.RegisterNodeRequest]) (*connect.Response[api.RegisterNodeResponse], error) {
	if spec := r.Msg.GetSpec(); spec != nil {
		who := callerOf(ctx)
		spec.Address, spec.KeyId = addressOf(spec.GetId(), who.remote), s.nodeKeyID(who)
	}
	return fromNode(ctx, s.Server, r.Msg.GetSpec().GetId(), r.Msg, (*core.Core).RegisterNode)
}

// addressOf lets the include and exclude files give the IP address of a node that goes by a name.
func addressOf(id, peer string) string {
	host, _, _ := net.SplitHostPort(id)
	from, err := netip.ParseAddrPort(peer)
	if _, notIP := netip.ParseAddr(host); notIP == nil || err != nil {
		return ""
	}
	return from.Addr().Unmap().WithZone("").String()
}

func (s nodeService) ReportTransitions(ctx context.Context, r *connect.Request[api.ReportTransitionsRequest]) (*connect.Response[api.ReportTransitionsResponse], error) {
	return fromNode(ctx, s.Server, r.Msg.GetNodeId(), r.Msg, (*core.Core).ReportTransitions)
}

func (s nodeService) UnregisterNode(ctx context.Context, r *connect.Request[api.UnregisterNodeRequest]) (*connect.Response[api.UnregisterNodeResponse], error) {
	return fromNode(ctx, s.Server, r.Msg.GetNodeId(), r.Msg, (*core.Core).UnregisterNode)
}

func (s nodeService) Heartbeat(ctx context.Context, r *connect.Request[api.HeartbeatRequest]) (*connect.Response[api.HeartbeatResponse], error) {
	term, err := s.nodeNamed(ctx, r.Msg.GetNodeId())
	if err != nil {
		return nil, err
	}
	id, heartbeatMs := cluster.NodeID(r.Msg.GetNodeId()), core.HeartbeatMs(term.Config())
	utilization := plausible(r.Msg.GetUtilization())
	response, heard, err := leader.Listen(ctx, term, r.Msg, leader.Listening[*api.HeartbeatResponse]{
		Subject: leader.Subject{Node: id}, Patience: time.Duration(heartbeatMs) * time.Millisecond,
		First: func(c *core.Core) (*api.HeartbeatResponse, error) {
			response, err := c.Heartbeat(r.Msg)
			if err == nil {
				term.Board.SetHeard(id, leader.Heard{AtMs: s.Candidate.Clock.NowMs(), Utilization: utilization})
			}
			return response, err
		},
		Again: func(c *core.Core) (*api.HeartbeatResponse, error) { return c.UrgentOrders(r.Msg) },
		Empty: func(response *api.HeartbeatResponse) bool { return len(response.GetOrders()) == 0 },
	})
	if !heard {
		response = &api.HeartbeatResponse{HeartbeatMs: heartbeatMs}
	}
	return respond(response, err)
}
