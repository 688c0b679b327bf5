package leader

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/rm/internal/core"
)

func TestALeaderThatWasReplacedUnawaresGivesNoFinalAnswer(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		old, next := r.start("a"), r.start("b")
		open := old.gate.shut()
		for !next.leads() {
			time.Sleep(10 * time.Millisecond)
		}
		require.True(t, old.leads())
		refusal := later(old, "refusal", func(c *core.Core) (*api.RegisterMasterResponse, error) {
			return c.RegisterMaster(cluster.AttemptID{Number: 1}, &api.RegisterMasterRequest{})
		})
		acknowledgement := later(old, "acknowledgement", func(c *core.Core) (*api.FinishMasterResponse, error) {
			return c.FinishMaster(cluster.AttemptID{Number: 1}, &api.FinishMasterRequest{})
		})
		open()
		require.Equal(t, api.ErrorKind_ERROR_KIND_NOT_LEADER, api.KindOf(<-refusal))
		require.Equal(t, api.ErrorKind_ERROR_KIND_NOT_LEADER, api.KindOf(<-acknowledgement))
	})
}
