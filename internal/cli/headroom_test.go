package cli

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestHeadroomShrinksAsTheHeapNearsItsBudget(t *testing.T) {
	for mib, percent := range map[uint64]int{0: 100, 47: 100, 48: 300, 190: 300, 380: 100, 500: 52, 760: 30, 20_000: 30} {
		require.Equal(t, percent, headroom(mib<<20), "%d MiB", mib)
	}
}
