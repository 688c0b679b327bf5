package cluster

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
)

func TestEveryKindOfEventHasOneLevel(t *testing.T) {
	require.ElementsMatch(t, EventKinds(), slices.Concat(kindsByLevel[:]...), "a new kind belongs to a level that has not been released")
	require.Len(t, kindsByLevel[1], 35, "a released level never changes")
}

func TestALogHoldsNoEventAboveItsLevel(t *testing.T) {
	atFirstLevel := func() *State {
		s := New()
		require.NoError(t, apply(t, s, `cluster_created {timestamp_ms: 1 feature_level: 1}`))
		require.NoError(t, apply(t, s, `node_registered {spec {id: "n:1" incarnation: "i"}}`))
		return s
	}
	for _, event := range []string{`leader_resigned {}`, `node_health_changed {node_id: "n:1" report: "r"}`, `node_left {node_id: "n:1" state: NODE_STATE_DECOMMISSIONED}`} {
		require.ErrorContains(t, apply(t, atFirstLevel(), event), "needs feature level 2, and the log is at 1")
		s := atFirstLevel()
		require.NoError(t, apply(t, s, `feature_level_raised {level: 2}`))
		require.NoError(t, apply(t, s, event))
	}
	require.ErrorContains(t, apply(t, atFirstLevel(), `feature_level_raised {level: 1}`), "level 1 follows 1")
}

func TestABuildStopsAtALevelThatItLacks(t *testing.T) {
	raised := &api.FeatureLevelRaised{Level: FeatureLevel + 1}
	require.ErrorIs(t, submitted(t).Apply(&api.Event{Body: &api.Event_FeatureLevelRaised{FeatureLevelRaised: raised}}), ErrUnknownEvent)
	_, err := Restore(&api.State{Cluster: &api.Cluster{FeatureLevel: FeatureLevel + 1}})
	require.ErrorIs(t, err, ErrUnknownEvent)
}
