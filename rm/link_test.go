package rm

import (
	"context"
	"slices"
	"testing"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/api/apiconnect"
	"github.com/clew/clew/internal/auth"
	"github.com/clew/clew/internal/rpc"
)

type linkedCall func(context.Context, *rpc.Peer, proto.Message) error

func onLink[Service, Request, Response any](dial func(*rpc.Peer) Service,
	method func(Service, context.Context, *connect.Request[Request]) (*connect.Response[Response], error),
) linkedCall {
	return func(ctx context.Context, peer *rpc.Peer, message proto.Message) error {
		request, given := any(message).(*Request)
		if !given {
			request = new(Request)
		}
		_, err := method(dial(peer), ctx, connect.NewRequest(request))
		return err
	}
}

var linkedCalls = map[string]linkedCall{
	apiconnect.NodeTrackerServiceRegisterNodeProcedure:      onLink(rpc.DialTracker, apiconnect.NodeTrackerServiceClient.RegisterNode),
	apiconnect.NodeTrackerServiceHeartbeatProcedure:         onLink(rpc.DialTracker, apiconnect.NodeTrackerServiceClient.Heartbeat),
	apiconnect.NodeTrackerServiceReportTransitionsProcedure: onLink(rpc.DialTracker, apiconnect.NodeTrackerServiceClient.ReportTransitions),
	apiconnect.NodeTrackerServiceUnregisterNodeProcedure:    onLink(rpc.DialTracker, apiconnect.NodeTrackerServiceClient.UnregisterNode),
	apiconnect.MasterServiceRegisterMasterProcedure:         onLink(rpc.DialMaster, apiconnect.MasterServiceClient.RegisterMaster),
	apiconnect.MasterServiceAllocateProcedure:               onLink(rpc.DialMaster, apiconnect.MasterServiceClient.Allocate),
	apiconnect.MasterServiceAwaitNoticesProcedure:           onLink(rpc.DialMaster, apiconnect.MasterServiceClient.AwaitNotices),
	apiconnect.MasterServiceFinishMasterProcedure:           onLink(rpc.DialMaster, apiconnect.MasterServiceClient.FinishMaster),
}

func TestALinkKeepsTheAccessRuleOfEachCall(t *testing.T) {
	for name, call := range linkedCalls {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, rule := newScene(t), routes[name]
			try := func(who party) error {
				var request proto.Message
				if rule.request != nil {
					request = rule.request(s)
				}
				return call(t.Context(), s.peer(who), request)
			}
			for _, who := range authenticated {
				if !slices.Contains(rule.may, who) {
					requireKind(t, api.ErrorKind_ERROR_KIND_DENIED, try(who), who)
				}
			}
			require.NoError(t, try(rule.may[0]))
		})
	}
}

func TestRevokingATokenEndsItsLink(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	tracker := rpc.DialTracker(s.peer(hostNode))
	report := &api.ReportTransitionsRequest{NodeId: s.node.GetId(), Incarnation: s.node.GetIncarnation()}
	mustCall(s, tracker.ReportTransitions, report)
	s.revoke(&api.TokenSet{Which: &api.TokenSet_TokenId{TokenId: auth.TokenID(s.credentials[hostNode].Token)}})
	err := rpc.Retry(t.Context(), rpc.Forever, func() error {
		_, err := tracker.ReportTransitions(t.Context(), connect.NewRequest(report))
		return err
	})
	requireUnknown(t, err, "revoked")
}
