package e2e

import (
	"os"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/api/apiconnect"
	"github.com/clew/clew/internal/rpc"
	"github.com/clew/clew/internal/testpeer"
)

func (c *testCluster) peer(token string) *rpc.Peer {
	peer, err := rpc.NewPeer([]string{c.url}, rpc.Credentials{Token: token})
	require.NoError(c.t, err)
	c.t.Cleanup(peer.Close)
	return peer
}

// The topic takes messages of 1 MiB. The test plays the master and the node, whose own code would cut the text.
func TestHugeDiagnosticsAreCutAndFitTheBroker(t *testing.T) {
	c, ctx := newSandbox(t).rm(onKafka(t, testpeer.SharedKafka(t))...), t.Context()
	huge := strings.Repeat("é語🧵", 8<<20/9)
	finished, killed := &api.Submission{Unmanaged: true}, &api.Submission{Unmanaged: true}
	crashed := &api.Submission{MasterResource: masterTestSize, MaxAttempts: 1}

	accepted, err := c.client.Submit(ctx, finished, nil)
	require.NoError(t, err)
	master := rpc.Dial(c.peer(accepted.GetMasterToken()), apiconnect.NewMasterServiceClient)
	_, err = rpc.Call(ctx, patience, patience, master.RegisterMaster, &api.RegisterMasterRequest{})
	require.NoError(t, err)
	_, err = rpc.Call(ctx, patience, patience, master.FinishMaster, &api.FinishMasterRequest{FinalStatus: api.FinalStatus_FINAL_STATUS_FAILED, Diagnostics: huge})
	require.NoError(t, err)

	_, err = c.client.Submit(ctx, killed, nil)
	require.NoError(t, err)
	_, err = c.client.KillApplication(ctx, &api.KillApplicationRequest{ApplicationId: killed.GetApplicationId(), Reason: huge})
	require.NoError(t, err)

	node := &api.NodeSpec{Id: "127.0.0.1:1", Incarnation: "first", Capacity: &api.Resource{MemoryMb: 4096, Vcores: 4}}
	tracker := rpc.Dial(c.peer(c.adminToken()), apiconnect.NewNodeTrackerServiceClient)
	_, err = rpc.Call(ctx, patience, patience, tracker.RegisterNode, &api.RegisterNodeRequest{Spec: node})
	require.NoError(t, err)
	_, err = c.client.Submit(ctx, crashed, &api.LaunchSpec{Arguments: []string{"false"}})
	require.NoError(t, err)
	container := func() []*api.Container { return c.containers(crashed.GetApplicationId()) }
	eventually(t, "the master is granted", func() bool { return len(container()) == 1 })
	ended := &api.Transition_Ended{ContainerId: container()[0].GetId(), Exit: &api.Exit{Reason: api.ExitReason_EXIT_REASON_LAUNCH_FAILED, Diagnostics: huge}}
	_, err = rpc.Call(ctx, patience, patience, tracker.UnregisterNode, &api.UnregisterNodeRequest{
		NodeId: node.GetId(), Incarnation: node.GetIncarnation(), Transitions: []*api.Transition{{Sequence: 1, Body: &api.Transition_Ended_{Ended: ended}}},
	})
	require.NoError(t, err)

	stored := func() (texts []string) {
		for _, submission := range []*api.Submission{finished, killed, crashed} {
			texts = append(texts, c.awaitClosed(submission.GetApplicationId()).GetDiagnostics())
		}
		return append(texts, container()[0].GetExit().GetDiagnostics())
	}
	before := stored()
	for i, text := range before {
		require.LessOrEqual(t, len(text), 65536, "text %d", i)
		require.True(t, utf8.ValidString(text) && strings.Contains(text, "é語🧵") && strings.Contains(text, "[cut from "), "text %d: %.200q", i, text)
	}
	c.manager.kill()
	require.NoError(t, os.RemoveAll(c.path("data", "projections")))
	c.startManager()
	require.Equal(t, before, stored())

	_, err = c.client.Submit(ctx, &api.Submission{}, &api.LaunchSpec{Arguments: []string{strings.Repeat("x", 2<<20)}})
	require.ErrorContains(t, err, "524288")
	c.startNode()
	c.must("run", "--", "true")
}
