package cluster

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
)

// One state applies the grants that it drafted, and the other their copies, as a replay would.
func TestDraftedGrantsAndListsAgreeWithAReplay(t *testing.T) {
	live, replayed, random := submitted(t), submitted(t), rand.New(rand.NewPCG(1, 2))
	both := func(text string) {
		require.NoError(t, apply(t, live, text))
		require.NoError(t, apply(t, replayed, text))
	}
	both(`ask_changed {attempt_id: "appattempt_1_0001_000001" ask {count: 1000} granted {memory_mb: 1}}`)
	for n := range 50 {
		both(`node_registered {spec {id: "n` + strconv.Itoa(n) + `:1" capacity {memory_mb: 2048}}}`)
	}
	app, used := live.Apps[AppID{1, 1}], map[NodeID]bool{}
	for range 500 {
		node := live.Nodes[NodeID("n"+strconv.Itoa(random.IntN(50))+":1")]
		event := live.DraftGrant(app.Demands[1], node, api.Locality_LOCALITY_UNSPECIFIED)
		require.NoError(t, replayed.Apply(proto.CloneOf(event)))
		require.NoError(t, live.Apply(event))
		if used[node.ID] = true; random.IntN(4) > 0 {
			both(`container_ended {container_id: "` + app.Containers[random.IntN(len(app.Containers))].Record.GetId() + `"}`)
		}
		var onNodes []*Container
		for _, n := range live.Nodes {
			for _, c := range n.Containers {
				onNodes = append(onNodes, live.ContainerOn(n, c.ID))
				require.Nil(t, live.ContainerOn(live.Nodes["n:1"], c.ID))
			}
		}
		require.True(t, slices.Equal(Sorted(live.Containers), Sorted(app.Containers)))
		require.True(t, slices.Equal(Sorted(live.Containers), Sorted(onNodes)))
		require.Len(t, app.sortedNodes(), len(used))
		require.LessOrEqual(t, len(app.nodes), 2*len(used)+32)
	}
	require.True(t, proto.Equal(live.Export(), replayed.Export()))
}

func TestADraftIsCheckedLikeAnyGrantOnceAnotherEventCameFirst(t *testing.T) {
	s := submitted(t)
	event := s.DraftGrant(s.Apps[AppID{1, 1}].Demands[0], s.Nodes["n:1"], api.Locality_LOCALITY_UNSPECIFIED)
	require.NoError(t, apply(t, s, grantMaster))
	require.ErrorContains(t, s.Apply(event), "is not the next container")
}
