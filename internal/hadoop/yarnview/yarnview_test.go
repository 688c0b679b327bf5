package yarnview

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
)

func TestEveryStateHasOneOfYarnsNames(t *testing.T) {
	for number := int32(1); api.ApplicationState_name[number] != ""; number++ {
		state := api.ApplicationState(number)
		require.Contains(t, AppStates, Name(state))
		require.Equal(t, state, AppState(Name(state)))
	}
	for number := int32(1); api.NodeState_name[number] != ""; number++ {
		require.Contains(t, NodeStates, Name(api.NodeState(number)))
	}
	for name, want := range map[string]bool{"UNDEFINED": true, "ENDED": true, "UNSPECIFIED": false, "failed": false, "": false} {
		_, known := ParseFinalStatus(name)
		require.Equal(t, want, known, name)
	}
}

func TestShareIsOfTheDominantResourceUnlessOnlyMemoryCounts(t *testing.T) {
	part, whole := &api.Resource{MemoryMb: 1024, Vcores: 2}, &api.Resource{MemoryMb: 8192, Vcores: 4}
	require.Equal(t, float32(0.125), Share(part, whole, true))
	require.Equal(t, float32(0.5), Share(part, whole, false))
	require.Zero(t, Share(part, nil, false))
}
