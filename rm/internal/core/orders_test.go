package core

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/config"
)

func TestInALargeClusterACleanUpWaitsForTheNextHeartbeat(t *testing.T) {
	b := newBench(t, config.Default().Cluster)
	b.addNode("n1:1", size(4096, 4))
	app := b.submit(u1, &api.Submission{})
	b.startMaster(app)
	master := b.master(app)
	b.finish(app, "")
	b.end(master, 0, exited(0))
	b.commit()
	orders := func(read func(*api.HeartbeatRequest) (*api.HeartbeatResponse, error)) []*api.Order {
		response, err := read(&api.HeartbeatRequest{NodeId: "n1:1", Incarnation: "first"})
		require.NoError(t, err)
		return response.GetOrders()
	}
	require.Len(t, orders(b.UrgentOrders), 1)

	for i := range manyNodes - 1 {
		b.addNode(fmt.Sprintf("more%d:1", i), size(4096, 4))
	}
	require.Empty(t, orders(b.UrgentOrders))
	require.Equal(t, app.String(), orders(b.Heartbeat)[0].GetClean().GetApplicationId())
}
