package testlog

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/internal/cluster"
)

// FuzzApply gives a live state a commit that no leader wrote. An audit of it must end in a verdict, not a crash.
func FuzzApply(f *testing.F) {
	const commits = 60
	g, state := New(NewMemory(), Options{Seed: 1}), cluster.New()
	var before []*cluster.State
	for i := range commits {
		commit, err := g.Next(f.Context())
		require.NoError(f, err)
		clone, err := state.Clone()
		require.NoError(f, err)
		before = append(before, clone)
		f.Add(uint8(i), commit.Payload)
		_, err = state.ApplyCommit(uint64(commit.Slot), commit.TimeMs, commit.Payload)
		require.NoError(f, err)
	}
	f.Fuzz(func(t *testing.T, at uint8, payload []byte) {
		state, err := before[at%commits].Clone()
		require.NoError(t, err)
		if _, err := state.ApplyCommit(state.Cluster.GetSlot()+1, state.Cluster.GetTimeMs(), payload); err == nil {
			_, err = state.Clone()
			require.NoError(t, err, "a state that was reached can be restored from its snapshot")
		}
	})
}
