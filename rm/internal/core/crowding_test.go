package core

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/auth"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/config"
)

// crowdedBench skips the replay that ends other tests, which is slow at these sizes.
func crowdedBench(t *testing.T) *bench {
	t.Parallel()
	return &bench{t: t, Core: Lead(cluster.New(), Options{Key: auth.NewKey(), Leader: &api.Leader{}, Config: config.Default().Cluster}, startMs)}
}

func TestAUserWhoHoardsIDsLosesOnlyTheirOwn(t *testing.T) {
	b := crowdedBench(t)
	modest, hoarded := b.prepare(u2, &api.Submission{}), b.prepare(u1, &api.Submission{})
	for range maxIssuedIDs + maxIssuedIDs/5 {
		_, err := b.NewApplication(u1)
		require.NoError(t, err)
	}
	require.Len(t, b.state.Issued, maxIssuedIDs)
	_, err := b.Submit(u1, hoarded)
	require.ErrorIs(t, err, ErrNotLive)
	_, err = b.Submit(u2, modest)
	require.NoError(t, err)
}

func TestTheLastPlacesForApplicationsGoToUsersWhoHaveFew(t *testing.T) {
	b := crowdedBench(t)
	submitUntilRefused := func(user User) (accepted int) {
		for ; ; accepted++ {
			if _, err := b.Submit(user, b.prepare(user, &api.Submission{})); err != nil {
				require.True(t, api.Retryable(err), err)
				return accepted
			}
		}
	}
	require.Equal(t, 90_000, submitUntilRefused(u1))
	require.Equal(t, 100, submitUntilRefused(u2))
	b.SetTime(b.now + recountMs)
	require.Zero(t, submitUntilRefused(u2))
}
