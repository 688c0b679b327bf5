package prefetch

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEndIsWhereAnAppendGoes(t *testing.T) {
	list := make([]int32, 3, 4)
	require.Equal(t, Of(&list[:4][3]), End(list))
}

func TestAnyAddressIsHarmless(t *testing.T) {
	require.NotPanics(t, func() {
		Lines(nil)
		Lines([]Address{0, 1, math.MaxInt, End[int](nil)})
		Whole[[1000]int](nil)
		Elements[int](nil)
		Front(new(int), 1<<20)
	})
}
