package nm_test

import (
	"maps"
	"net/http"
	"slices"
	"testing"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/api/apiconnect"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/rpc"
)

// nodeRoute is the access rule of one route. Unless it is public, only the container's master and the manager may call it.
type nodeRoute struct {
	public bool
	// call is about a container that has been launched. It returns the error, or the container's failure.
	call func(*rig, *api.StartContainersRequest_Start) error
}

func firstFailure[R any, P interface {
	*R
	GetFailures() []*api.ContainerFailure
}](response *connect.Response[R], err error) error {
	if err != nil {
		return err
	}
	for _, failure := range P(response.Msg).GetFailures() {
		return failure.GetError()
	}
	return nil
}

func publicRoute(path string) nodeRoute {
	return nodeRoute{public: true, call: func(r *rig, _ *api.StartContainersRequest_Start) error {
		require.Equal(r.t, http.StatusOK, r.statusOf(path))
		return nil
	}}
}

var nodeRoutes = map[string]nodeRoute{
	"GET /healthz": publicRoute("/healthz"),
	"GET /readyz":  publicRoute("/readyz"),
	apiconnect.ContainerManagerServiceStartContainersProcedure: {call: func(r *rig, start *api.StartContainersRequest_Start) error {
		return firstFailure(r.client.StartContainers(r.t.Context(), connect.NewRequest(&api.StartContainersRequest{Starts: []*api.StartContainersRequest_Start{start}})))
	}},
	apiconnect.ContainerManagerServiceStopContainersProcedure: {call: func(r *rig, start *api.StartContainersRequest_Start) error {
		return firstFailure(r.client.StopContainers(r.t.Context(), connect.NewRequest(&api.StopContainersRequest{ContainerIds: []string{start.GetContainerId()}})))
	}},
	apiconnect.ContainerManagerServiceGetContainerStatusesProcedure: {call: func(r *rig, start *api.StartContainersRequest_Start) error {
		return firstFailure(r.client.GetContainerStatuses(r.t.Context(), connect.NewRequest(&api.GetContainerStatusesRequest{ContainerIds: []string{start.GetContainerId()}})))
	}},
	apiconnect.ContainerManagerServiceReadLogProcedure: {call: func(r *rig, start *api.StartContainersRequest_Start) error {
		_, err := r.readLog(&api.ReadLogRequest{ContainerId: start.GetContainerId(), File: "stdout"})
		return err
	}},
	apiconnect.ContainerControlServiceListLogsProcedure: {call: func(r *rig, start *api.StartContainersRequest_Start) error {
		_, err := r.client.ListLogs(r.t.Context(), connect.NewRequest(&api.ListLogsRequest{ContainerId: start.GetContainerId()}))
		return err
	}},
	apiconnect.ContainerControlServiceSignalContainerProcedure: {call: func(r *rig, start *api.StartContainersRequest_Start) error {
		return r.signal(start.GetContainerId(), api.Signal_SIGNAL_OUTPUT_THREAD_DUMP)
	}},
}

func TestEveryRouteOfTheNodeAnswersOnlyThoseWhoMayCallIt(t *testing.T) {
	r := startRig(t)
	require.Equal(t, r.node.Routes(), slices.Sorted(maps.Keys(nodeRoutes)), "each route needs a row in nodeRoutes")

	second := cluster.AttemptID{App: attempt.App, Number: 2}
	id := cluster.ContainerID{Attempt: second, Epoch: 1, Sequence: 1}.String()
	start := r.grant(sh("echo ran"), func(grant *api.Claims) { grant.Subject = id })
	start.ContainerId = id
	masterOf := func(app cluster.AppID, number int32) *api.Claims {
		return &api.Claims{Kind: api.TokenKind_TOKEN_KIND_MASTER_AT_NODE, Subject: cluster.AttemptID{App: app, Number: number}.String()}
	}
	r.client = r.dial(r.sign(masterOf(attempt.App, 2)))
	require.Nil(t, r.try(start))
	r.exit(id)

	const unknown, denied = api.ErrorKind_ERROR_KIND_UNAUTHENTICATED, api.ErrorKind_ERROR_KIND_DENIED
	for who, party := range map[string]struct {
		token   string
		refusal api.ErrorKind
	}{
		"nobody":                        {"", unknown},
		"an administrator":              {r.key.Sign(&api.Claims{Kind: api.TokenKind_TOKEN_KIND_USER, Subject: "ada", Admin: true}), unknown},
		"its master, at another node":   {r.key.ForNode("other:1").Sign(masterOf(attempt.App, 2)), unknown},
		"the holder of the grant alone": {start.GetToken(), denied},
		"another user's master":         {r.sign(masterOf(cluster.AppID{Cluster: attempt.App.Cluster, Sequence: 2}, 2)), denied},
		"an earlier attempt's master":   {r.sign(masterOf(attempt.App, 1)), denied},
		"its master":                    {token: r.sign(masterOf(attempt.App, 2))},
		"the master that inherits it":   {token: r.sign(masterOf(attempt.App, 3))},
		"the manager":                   {token: r.sign(&api.Claims{Kind: api.TokenKind_TOKEN_KIND_MANAGER_AT_NODE})},
	} {
		r.client = r.dial(party.token)
		for name, rule := range nodeRoutes {
			if err := rpc.FromWire(t.Context(), rule.call(r, start)); rule.public || party.refusal == 0 {
				require.NoError(t, err, "%s as %s", name, who)
			} else {
				require.Equal(t, party.refusal.String(), api.KindOf(err).String(), "%s as %s: %v", name, who, err)
			}
		}
	}
	r.client = r.dial(r.sign(masterOf(attempt.App, 2)))
	require.Equal(t, "ran\n", r.stdout(id), "it was launched once, however often it was asked for")
}
