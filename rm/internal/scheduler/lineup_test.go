package scheduler

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLineupAgreesWithASortedList(t *testing.T) {
	for _, most := range []int{2, 5, maxSlots} {
		t.Cleanup(LimitSlots(most))
		random := rand.New(rand.NewPCG(1, uint64(most)))
		bit := func() shapeSet { return 1 << random.IntN(40) * shapeSet(random.IntN(2)) }
		var l lineup
		all := make([]slot, 400)
		for step := range 6000 {
			at := random.IntN(len(all))
			with := slot{rank: rank{share: float64(random.IntN(50)), serial: int64(at)}}
			if emptying := step/500%6 >= 2; emptying {
				at = step % len(all)
			} else {
				with.marks = marks{bit(), bit()}
			}
			l.replace(&all[at], &with)
			all[at] = with

			var want, got []slot
			var sum marks
			query := marks{bit(), bit()}.or(marks{wanted: bit()})
			for _, s := range all {
				if sum = sum.or(s.marks); s.marks.meets(query) {
					want = append(want, s)
				}
			}
			slices.SortStableFunc(want, func(a, b slot) int { return cmp.Compare(a.rank.share, b.rank.share) })
			l.each(query, func(s *slot) bool { got = append(got, *s); return true })
			require.True(t, slices.Equal(want, got), "step %d with %d slots", step, most)
			require.Equal(t, sum, l.marks)
			require.LessOrEqual(t, len(l.slots), most)
			if len(want) == 0 {
				require.Nil(t, l.first(query))
			} else {
				require.Equal(t, want[0], *l.first(query))
				require.Same(t, l.first(sum), l.front())
			}
		}
	}
}
