package core

import (
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

func TestKeptLogsAreLoggedOnceWhereTheLevelAllows(t *testing.T) {
	b, app := runningApp(t)
	logged := func(id string) (count int) {
		b.commit()
		before := len(b.log)
		b.report("n1:1", &api.Transition{Body: &api.Transition_LogsKept_{LogsKept: &api.Transition_LogsKept{ApplicationId: id, Containers: 1}}})
		for _, commit := range b.log[before:] {
			var batch api.EventBatch
			require.NoError(t, proto.Unmarshal(commit.Payload, &batch))
			for _, event := range batch.GetEvents() {
				require.Equal(t, id, event.GetLogsKept().GetApplicationId())
				count++
			}
		}
		return count
	}
	require.Equal(t, 1, logged(app.String()))
	require.Zero(t, logged("not an id"))
	b.state.Cluster.FeatureLevel = 1
	require.Zero(t, logged(app.String()))
	b.state.Cluster.FeatureLevel = cluster.FeatureLevel
}
