package core

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

// firstLevelPayload is the first commit of a log that a build of level 1 began.
func firstLevelPayload(keyID string) []byte {
	return encode(&api.EventBatch{Events: []*api.Event{
		{Body: &api.Event_ClusterCreated{ClusterCreated: &api.ClusterCreated{TimestampMs: startMs, FeatureLevel: 1, KeyId: keyID}}},
	}})
}

func TestNewEventsWaitUntilTheLevelIsRaised(t *testing.T) {
	b := newBench(t, loadConfig(t, nil))
	require.EqualValues(t, cluster.FeatureLevel, b.state.Cluster.GetFeatureLevel())
	b.log = []Commit{{Payload: firstLevelPayload(b.key.ID()), TimeMs: startMs}}
	lists := &api.NodeLists{Exclude: []string{"n2"}}
	b.Core = Lead(b.replay(1), Options{Key: b.key, Leader: &api.Leader{}, Config: loadConfig(t, nil), NodeLists: lists}, startMs)
	b.addNode("n2:1", size(1024, 1))
	b.health["n2:1"] = "ERROR"
	b.until(1)
	require.Equal(t, "RUNNING", b.stateOf("n2:1"))
	_, err := b.RefreshNodes(admin, lists)
	requireKind(t, api.ErrorKind_ERROR_KIND_CONFLICT, err, "needs feature level 2, and the log is at 1", "-raiseFeatureLevel 2")

	raise := func(level uint32) error {
		_, err := b.RaiseFeatureLevel(admin, &api.RaiseFeatureLevelRequest{Level: level})
		return err
	}
	requireKind(t, api.ErrorKind_ERROR_KIND_INVALID, raise(cluster.FeatureLevel+1), "upgrade")
	require.NoError(t, raise(2))
	require.NoError(t, raise(2))
	requireKind(t, api.ErrorKind_ERROR_KIND_INVALID, raise(1), "cannot go back")
	b.until(2)
	require.Equal(t, "UNHEALTHY", b.stateOf("n2:1"))
	require.NotEmpty(t, b.refreshNodes(lists).GetChanges())
}
