package rm

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/api/apiconnect"
	"github.com/clew/clew/rm/internal/server"
)

// route is the access rule of one route. Every party that it does not name must be refused.
type route struct {
	may []party
	// request is for a procedure. Without one, the request is empty.
	request func(*scene) proto.Message
	// then is the error that those who may call still get, as the scene lacks something.
	then api.ErrorKind
	// unaware are told that there is no such thing, and not that they are refused.
	unaware []party
}

var (
	administrators = []party{tokenAdmin, listedAdmin}
	modifiers      = slices.Concat(administrators, []party{appOwner, ownersProxy, modifyGroup, queueAdmin})
	viewers        = slices.Concat(modifiers, []party{viewGroup, appMaster})
	users          = slices.Concat(modifiers, []party{viewGroup, anotherUser, adminsProxy})
	// A master's token names its attempt, so these calls cannot name another's.
	masters       = []party{appMaster, anotherMaster}
	nodes         = []party{anyNode, hostNode, tokenAdmin}
	authenticated = slices.Concat(users, masters, nodes, []party{scraper, anotherHostNode, falseProxy, farProxy})
	anybody       = slices.Concat(authenticated, unauthenticated)
)

var routes = map[string]route{
	"GET /healthz":         {may: anybody},
	"GET /readyz":          {may: anybody},
	"GET /metrics":         {may: append(slices.Clone(users), scraper, falseProxy, farProxy)},
	"PUT /files/{digest}":  {may: users},
	"HEAD /files/{digest}": {may: []party{appOwner, ownersProxy}, unaware: users},
	"GET /files/{digest}":  {may: append(slices.Clone(nodes), anotherHostNode)},
	"PUT /logs":            {may: nodes},
	// The request is no upgrade.
	"GET /link":               {may: slices.Concat(nodes, masters, []party{anotherHostNode}), then: api.ErrorKind_ERROR_KIND_INVALID},
	"GET /debug/pprof/{name}": {may: administrators},

	apiconnect.ClientServiceNewApplicationProcedure: {may: users},
	apiconnect.ClientServiceSubmitApplicationProcedure: {may: []party{appOwner, ownersProxy}, unaware: users, request: func(s *scene) proto.Message {
		return &api.SubmitApplicationRequest{Submission: &api.Submission{ApplicationId: s.unusedID, Unmanaged: true}}
	}},
	apiconnect.ClientServiceKillApplicationProcedure: {may: modifiers, request: func(s *scene) proto.Message {
		return &api.KillApplicationRequest{ApplicationId: s.app}
	}},
	apiconnect.ClientServiceMoveApplicationProcedure: {may: modifiers, request: func(s *scene) proto.Message {
		return &api.MoveApplicationRequest{ApplicationId: s.app, Queue: "second"}
	}},
	apiconnect.ClientServiceUpdateApplicationProcedure: {may: modifiers, request: func(s *scene) proto.Message {
		return &api.UpdateApplicationRequest{ApplicationId: s.app, LifetimeMs: new(int64(3_600_000))}
	}},
	apiconnect.ClientServiceGetApplicationProcedure: {may: append(slices.Clone(users), appMaster), request: func(s *scene) proto.Message {
		return &api.GetApplicationRequest{ApplicationId: s.app}
	}},
	apiconnect.ClientServiceListContainersProcedure: {may: viewers, request: func(s *scene) proto.Message {
		return &api.ListContainersRequest{ApplicationId: s.app}
	}},
	apiconnect.ClientServiceExplainApplicationProcedure: {may: viewers, request: func(s *scene) proto.Message {
		return &api.ExplainApplicationRequest{ApplicationId: s.app}
	}},
	apiconnect.ClientServiceGetTraceProcedure: {may: viewers, request: func(s *scene) proto.Message {
		return &api.GetTraceRequest{ApplicationId: s.app}
	}},
	apiconnect.ClientServiceStreamEventsProcedure: {may: viewers, request: func(s *scene) proto.Message {
		return &api.StreamEventsRequest{ApplicationId: s.app}
	}},
	apiconnect.ClientServiceReadLogProcedure: {may: viewers, request: func(s *scene) proto.Message {
		return &api.ReadLogRequest{ContainerId: s.container, File: "stdout"}
	}},
	apiconnect.ClientServiceGetUsageProcedure: {may: users, request: func(*scene) proto.Message {
		return &api.GetUsageRequest{By: api.UsageGroup_USAGE_GROUP_USER}
	}},
	apiconnect.ClientServiceListApplicationsProcedure: {may: users},
	apiconnect.ClientServiceListNodesProcedure:        {may: users},
	apiconnect.ClientServiceListQueuesProcedure:       {may: users},
	apiconnect.ClientServiceGetStateProcedure:         {may: administrators},

	apiconnect.AdminServiceGetServiceStateProcedure:   {may: authenticated},
	apiconnect.AdminServiceRefreshQueuesProcedure:     {may: administrators},
	apiconnect.AdminServiceExportTracesProcedure:      {may: administrators, then: api.ErrorKind_ERROR_KIND_INVALID}, // It has no collector.
	apiconnect.AdminServiceRefreshNodesProcedure:      {may: administrators},
	apiconnect.AdminServiceHandOverProcedure:          {may: administrators, then: api.ErrorKind_ERROR_KIND_CONFLICT}, // Its log is embedded.
	apiconnect.AdminServiceRaiseFeatureLevelProcedure: {may: administrators, then: api.ErrorKind_ERROR_KIND_INVALID},  // It names no level.
	apiconnect.AdminServiceDescribeLogProcedure:       {may: administrators},
	apiconnect.AdminServiceReadRecordsProcedure:       {may: administrators},
	apiconnect.AdminServiceListUploadsProcedure:       {may: administrators},

	apiconnect.AccessServiceGetAccessProcedure:  {may: administrators},
	apiconnect.AccessServiceRotateKeyProcedure:  {may: administrators},
	apiconnect.AccessServiceRetireKeysProcedure: {may: administrators},
	apiconnect.AccessServiceRevokeTokensProcedure: {may: administrators, request: func(*scene) proto.Message {
		return &api.RevokeTokensRequest{Tokens: userTokens("somebody")}
	}},

	apiconnect.MasterServiceRegisterMasterProcedure: {may: masters},
	apiconnect.MasterServiceAllocateProcedure: {may: masters, request: func(*scene) proto.Message {
		return &api.AllocateRequest{Number: 2}
	}},
	apiconnect.MasterServiceAwaitNoticesProcedure: {may: masters},
	apiconnect.RecoveryServiceSaveStateProcedure:  {may: masters},
	// The scene's master has no port.
	apiconnect.LocatorServiceLocateMasterProcedure: {may: append(slices.Clone(modifiers), viewGroup), then: api.ErrorKind_ERROR_KIND_NOT_FOUND, request: func(s *scene) proto.Message {
		return &api.LocateMasterRequest{ApplicationId: s.app}
	}},
	apiconnect.MasterServiceFinishMasterProcedure: {may: masters, request: func(*scene) proto.Message {
		return &api.FinishMasterRequest{FinalStatus: api.FinalStatus_FINAL_STATUS_SUCCEEDED}
	}},

	apiconnect.NodeTrackerServiceRegisterNodeProcedure: {may: nodes, request: func(s *scene) proto.Message {
		return &api.RegisterNodeRequest{Spec: s.node}
	}},
	apiconnect.NodeTrackerServiceHeartbeatProcedure: {may: nodes, request: func(s *scene) proto.Message {
		return &api.HeartbeatRequest{NodeId: s.node.GetId(), Incarnation: s.node.GetIncarnation()}
	}},
	apiconnect.NodeTrackerServiceReportTransitionsProcedure: {may: nodes, request: func(s *scene) proto.Message {
		return &api.ReportTransitionsRequest{NodeId: s.node.GetId(), Incarnation: s.node.GetIncarnation()}
	}},
	apiconnect.NodeTrackerServiceUnregisterNodeProcedure: {may: nodes, request: func(s *scene) proto.Message {
		return &api.UnregisterNodeRequest{NodeId: s.node.GetId(), Incarnation: s.node.GetIncarnation()}
	}},
}

func TestEveryRouteHasAnAccessRule(t *testing.T) {
	require.Equal(t, (&server.Server{}).Mux().Routes(), slices.Sorted(maps.Keys(routes)), "each route needs a row in routes")
}

func TestEveryRouteAnswersOnlyThoseWhoMayCallIt(t *testing.T) {
	for name, rule := range routes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			before := s.requestedEvents()
			for _, who := range anybody {
				refusal := api.ErrorKind_ERROR_KIND_DENIED
				switch {
				case slices.Contains(rule.may, who):
					continue
				case slices.Contains(unauthenticated, who):
					refusal = api.ErrorKind_ERROR_KIND_UNAUTHENTICATED
				case slices.Contains(rule.unaware, who):
					refusal = api.ErrorKind_ERROR_KIND_NOT_FOUND
				}
				requireKind(t, refusal, s.call(who, name, rule), who)
			}
			require.Equal(t, before, s.requestedEvents(), "a refused call changes nothing")
			for _, who := range rule.may {
				requireKind(t, rule.then, s.call(who, name, rule), who)
				if s.requestedEvents() != before {
					s.reset()
					before = s.requestedEvents()
				}
			}
		})
	}
}

func TestOnlyAdministratorsReadEveryApplicationsEvents(t *testing.T) {
	s := newScene(t)
	for _, who := range authenticated {
		want := api.ErrorKind_ERROR_KIND_DENIED
		if slices.Contains(administrators, who) {
			want = api.ErrorKind_ERROR_KIND_UNSPECIFIED
		}
		requireKind(t, want, s.call(who, apiconnect.ClientServiceStreamEventsProcedure, route{}), who)
	}
}

func TestAFinishedApplicationKeepsItsWordsFromOthersAndFromItsMaster(t *testing.T) {
	s := newScene(t)
	kill := &api.KillApplicationRequest{ApplicationId: s.app, Reason: "private words"}
	mustCall(s, s.client(appOwner).KillApplication, kill)
	for who, sees := range map[party]bool{appOwner: true, viewGroup: true, anotherUser: false} {
		one := mustCall(s, s.client(who).GetApplication, &api.GetApplicationRequest{ApplicationId: s.app})
		all := mustCall(s, s.client(who).ListApplications, &api.ListApplicationsRequest{})
		for _, answer := range []proto.Message{one, all} {
			require.Equal(t, sees, mentions(t, answer, kill.GetReason()), who)
		}
	}
	for _, name := range []string{apiconnect.ClientServiceGetApplicationProcedure, apiconnect.ClientServiceReadLogProcedure, apiconnect.MasterServiceAllocateProcedure} {
		requireKind(t, api.ErrorKind_ERROR_KIND_ATTEMPT_ENDED, s.call(appMaster, name, routes[name]), appMaster)
	}
	name := apiconnect.ClientServiceKillApplicationProcedure
	requireKind(t, api.ErrorKind_ERROR_KIND_DENIED, s.call(anotherUser, name, routes[name]), anotherUser)
}

func TestAMasterCannotReleaseAnothersContainer(t *testing.T) {
	s := newScene(t)
	release := route{request: func(s *scene) proto.Message { return &api.AllocateRequest{Number: 2, Release: []string{s.container}} }}
	state := func() api.ContainerState {
		return mustCall(s, s.client(appOwner).ListContainers, &api.ListContainersRequest{ApplicationId: s.app}).GetContainers()[0].GetState()
	}
	granted := state()
	require.Error(t, s.call(anotherMaster, apiconnect.MasterServiceAllocateProcedure, release))
	require.Equal(t, granted, state())
	require.NoError(t, s.call(appMaster, apiconnect.MasterServiceAllocateProcedure, release))
	require.NotEqual(t, granted, state())
}
