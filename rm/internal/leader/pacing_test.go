package leader

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/rm/internal/core"
)

func TestCallsGatherBetweenCommitsOnlyInALargeCluster(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		m := r.start("a")
		twoInTurn := func() time.Duration {
			require.NoError(t, <-later(m, "first", issue))
			began := time.Now()
			require.NoError(t, <-later(m, "second", issue))
			return time.Since(began)
		}
		require.Zero(t, twoInTurn())
		require.NoError(t, <-later(m, "nodes", func(c *core.Core) (_ *api.RegisterNodeResponse, err error) {
			for i := 0; i < 4000 && err == nil; i++ {
				_, err = c.RegisterNode(&api.RegisterNodeRequest{Spec: &api.NodeSpec{
					Id: fmt.Sprintf("n%d:1", i), Incarnation: "i", Capacity: &api.Resource{MemoryMb: 1024, Vcores: 1},
				}})
			}
			return nil, err
		}))
		require.Equal(t, 2*time.Millisecond, twoInTurn())
	})
}
