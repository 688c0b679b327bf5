package core

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/config"
)

func TestANodesLateCallsDoNotUndoItsNewerRegistration(t *testing.T) {
	b := newBench(t, config.Default().Cluster)
	register := func(incarnation string, lastMs int64) *api.RegisterNodeResponse {
		b.SetTime(b.now + 1)
		response, err := b.RegisterNode(&api.RegisterNodeRequest{
			Spec: &api.NodeSpec{Id: "n1:1", Incarnation: incarnation, Capacity: size(1024, 1)}, LastRegisteredMs: &lastMs,
		})
		require.NoError(t, err)
		return response
	}
	first := register("old", 0)
	asked := register("wiped", 0)
	require.True(t, asked.GetOutdated())
	second := register("wiped", asked.GetRegisteredMs())
	require.False(t, second.GetOutdated())
	third := register("wiped", second.GetRegisteredMs())

	before := b.Emitted()
	require.True(t, register("old", 0).GetOutdated())
	require.True(t, register("old", first.GetRegisteredMs()).GetOutdated())
	leave := &api.UnregisterNodeRequest{NodeId: "n1:1", Incarnation: "wiped", RegisteredMs: second.GetRegisteredMs()}
	_, err := b.UnregisterNode(leave)
	requireKind(t, api.ErrorKind_ERROR_KIND_NOT_REGISTERED, err)
	require.Equal(t, before, b.Emitted())

	leave.RegisteredMs = third.GetRegisteredMs()
	_, err = b.UnregisterNode(leave)
	require.NoError(t, err)
	require.False(t, b.state.Nodes["n1:1"].Present())
}
