package intake

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
)

var start = time.Unix(1_700_000_000, 0)

func busyGate() *Gate {
	g := &Gate{}
	g.Waited(longWait, start.Add(-lasting))
	g.Waited(longWait, start)
	return g
}

// flood returns how many of a user's thousand applications get in.
func flood(g *Gate, user string, now time.Time) (admitted int) {
	for range 1000 {
		if g.Admit(user, 1, now) == nil {
			admitted++
		}
	}
	return admitted
}

func TestLongWaitsWithBreaksLimitNothing(t *testing.T) {
	g := &Gate{}
	for i := range 10 {
		now := start.Add(time.Duration(i) * 2 * lasting)
		g.Waited(time.Second, now)
		g.Waited(time.Second, now.Add(lasting/2))
		g.Waited(time.Millisecond, now.Add(lasting))
		require.Equal(t, 1000, flood(g, "etl", now.Add(lasting)))
	}
}

func TestAFloodLeavesRoomForOthers(t *testing.T) {
	g := busyGate()
	require.Equal(t, leastRate/2, flood(g, "flooder", start))
	err := g.Admit("flooder", 1, start)
	require.True(t, api.Retryable(err))
	require.ErrorContains(t, err, "overloaded")
	for i := range leastRate / 2 {
		require.NoError(t, g.Admit(fmt.Sprint("user", i), 1, start))
	}
	require.Equal(t, 1, flood(g, "flooder", start.Add(time.Second)), "it shares with those of the second before")
}

func TestManyUsersTogetherGetNoMoreThanTheRate(t *testing.T) {
	g, admitted := busyGate(), 0
	for i := range 200 {
		admitted += flood(g, fmt.Sprint("user", i), start)
	}
	require.Equal(t, leastRate, admitted)
}

func TestALargeClusterAlwaysLimitsOneUser(t *testing.T) {
	g := &Gate{}
	for range mostPerUser {
		require.NoError(t, g.Admit("flooder", largeCluster, start))
	}
	require.True(t, api.Retryable(g.Admit("flooder", largeCluster, start)))
	require.NoError(t, g.Admit("etl", largeCluster, start))
	require.NoError(t, g.Admit("flooder", largeCluster, start.Add(time.Second)))
}

func TestTheLimitLiftsAsCalmLasts(t *testing.T) {
	g := busyGate()
	require.Equal(t, leastRate, flood(g, "etl", start.Add(doubling)))
	require.Equal(t, 4*leastRate, flood(g, "etl", start.Add(3*doubling)))
	require.Equal(t, 1000, flood(g, "etl", start.Add(forgetting)))
}
