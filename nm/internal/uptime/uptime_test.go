package uptime

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAgeIgnoresTheWallClockWithinOneBoot(t *testing.T) {
	then := Instant{Boot: "a", SinceBoot: time.Second, UnixNano: int64(time.Hour)}
	require.Equal(t, 2*time.Second, Instant{Boot: "a", SinceBoot: 3 * time.Second}.Since(then))
	require.Equal(t, time.Hour, Instant{Boot: "b", UnixNano: int64(2 * time.Hour)}.Since(then))
	require.Zero(t, Instant{Boot: "b"}.Since(then))
}
