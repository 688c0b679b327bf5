package leader

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/rm/internal/core"
)

func handOver(m *manager, successor string) <-chan error {
	return later(m, "hand over", func(c *core.Core) (*api.HandOverResponse, error) {
		return c.HandOver(core.User{Name: "admin"}, &api.HandOverRequest{SuccessorId: successor})
	})
}

func leaders(managers ...*manager) (ids string) {
	synctest.Wait()
	for _, m := range managers {
		if m.leads() {
			ids += m.options.Self.GetManagerId()
		}
	}
	return ids
}

func TestAHandoverTakesNoTimeAndGoesToTheChosenStandby(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		a, b, c := r.start("a"), r.start("b"), r.start("c")
		began := time.Now()
		for _, step := range []struct {
			from *manager
			to   string
		}{{a, "a"}, {a, "c"}, {c, "b"}, {b, "a"}} {
			require.NoError(t, <-handOver(step.from, step.to))
			require.Equal(t, step.to, leaders(a, b, c))
		}
		a.Resign(context.Background())
		require.Contains(t, []string{"b", "c"}, leaders(a, b, c))
		require.Zero(t, time.Since(began))
		time.Sleep(time.Minute)
		require.EqualValues(t, 4, r.logged().Cluster.GetEpoch())
	})
}

func TestAResigningLeaderKeepsItsPromisesAndMakesNoMore(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		a, b := r.start("a"), r.start("b")
		open := a.gate.shut()
		first, second, resigned, late := later(a, "1", issue), later(a, "2", issue), handOver(a, ""), later(a, "3", issue)
		open()
		require.Equal(t, []error{nil, nil, nil}, []error{<-first, <-second, <-resigned})
		require.Equal(t, api.ErrorKind_ERROR_KIND_NOT_LEADER, api.KindOf(<-late))
		require.Equal(t, "b", leaders(a, b))
		require.Len(t, r.logged().Issued, 2)
	})
}

func TestAHandoverToNobodyLeavesTheClusterALeader(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		a, b := r.start("a"), r.start("b")
		require.NoError(t, <-handOver(a, "gone"))
		time.Sleep(DefaultTiming.Tick)
		require.Equal(t, "b", leaders(a, b))
		a.stop()
		require.NoError(t, <-handOver(b, ""))
		require.Empty(t, leaders(b))
		time.Sleep(2 * DefaultTiming.Takeover)
		require.Equal(t, "b", leaders(b))
	})
}

func TestAtTheFirstLevelALeaderHandsOverByFallingSilent(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		first, err := proto.Marshal(&api.EventBatch{Events: []*api.Event{
			{Body: &api.Event_ClusterCreated{ClusterCreated: &api.ClusterCreated{TimestampMs: 1, FeatureLevel: 1, KeyId: r.key.ID()}}},
		}})
		require.NoError(t, err)
		_, err = eventlog.NewWriter(r.log, eventlog.Position{}).Append(t.Context(), 1, first)
		require.NoError(t, err)
		a, b := r.start("a"), r.start("b")
		require.NoError(t, <-handOver(a, ""))
		require.Empty(t, leaders(a, b))
		time.Sleep(DefaultTiming.Takeover)
		require.Equal(t, "b", leaders(a, b))
	})
}
