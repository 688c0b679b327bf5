package leader

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAPagesSurveysDoNotWaitButManyTakeATenthOfTheLoop(t *testing.T) {
	const took, many = 10 * time.Millisecond, 1000
	var s surveys
	began := time.Unix(1_700_000_000, 0)
	now := began
	for i := range many {
		if s.notBefore.After(now) {
			require.Greater(t, i, 2, "it waited")
			now = s.notBefore
		}
		now = now.Add(took)
		s.charge(now, took)
	}
	require.InDelta(t, 0.1, float64(many*took)/float64(now.Sub(began)), 0.002)
}
