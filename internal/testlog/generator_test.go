package testlog

import (
	"io"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/internal/cluster"
)

func payloads(t *testing.T, options Options) (all [][]byte, g *Generator) {
	store := NewMemory()
	g, err := Write(t.Context(), store, options)
	require.NoError(t, err)
	for reader := eventlog.NewReader(store, eventlog.Position{}); ; {
		commit, err := reader.Next(t.Context())
		if err != nil {
			require.ErrorIs(t, err, io.EOF)
			return all, g
		}
		all = append(all, commit.Payload)
	}
}

func TestTheSameSeedGivesTheSameHistory(t *testing.T) {
	options := Options{Seed: 1, SnapshotBytes: 20_000}
	first, _ := payloads(t, options)
	again, _ := payloads(t, options)
	require.Equal(t, first, again)
	options.Seed++
	other, _ := payloads(t, options)
	require.NotEqual(t, first, other)
}

func TestAHistoryHasEveryKindOfTroubleAndEndsWithAllClosed(t *testing.T) {
	all, g := payloads(t, Options{Applications: 2000, Nodes: 3, SnapshotBytes: 200_000, ChunkBytes: 1000})
	seen := map[string]bool{}
	state := cluster.New()
	for i, payload := range all {
		events, err := state.ApplyCommit(uint64(i+1), g.Position().TimeMs, payload)
		require.NoError(t, err)
		for _, event := range events {
			seen[string(cluster.KindOf(event))] = true
			seen[event.GetContainerEnded().GetExit().GetReason().String()] = true
			seen[event.GetWaitChanged().GetWait().GetReason().String()] = true
			seen[event.GetApplicationFinished().GetState().String()] = true
		}
	}
	for _, kind := range cluster.EventKinds() {
		require.Equal(t, kind.Level() == 1 && kind != "blacklist_changed" && kind != "config_chunk" && kind != "log_restored" && kind != "traces_exported", seen[string(kind)], kind)
	}
	for _, trouble := range []interface{ String() string }{
		api.ExitReason_EXIT_REASON_PREEMPTED, api.ExitReason_EXIT_REASON_NODE_LOST, api.ExitReason_EXIT_REASON_LAUNCH_FAILED,
		api.ExitReason_EXIT_REASON_ATTEMPT_ENDED, api.WaitReason_WAIT_REASON_NODES_FULL, api.WaitReason_WAIT_REASON_QUEUE_AT_MAXIMUM,
		api.ApplicationState_APPLICATION_STATE_FAILED, api.ApplicationState_APPLICATION_STATE_KILLED,
	} {
		require.True(t, seen[trouble.String()], trouble)
	}
	require.True(t, proto.Equal(g.State.Export(), state.Export()))
	require.Empty(t, state.Apps)
	require.Empty(t, state.Issued)
	require.NotZero(t, g.Position().Snapshot)
}
