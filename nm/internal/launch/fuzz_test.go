package launch

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// FuzzReferences requires that every variable is exported once, and after one that it plainly needs. Nothing is run.
func FuzzReferences(f *testing.F) {
	f.Add("${#B}$A", "$$B$C")
	f.Fuzz(func(t *testing.T, a, b string) {
		order := dependencyOrder(map[string]string{"A": a + " $Z", "B": b, "Z": "z"})
		require.ElementsMatch(t, []string{"A", "B", "Z"}, order)
		require.Less(t, slices.Index(order, "Z"), slices.Index(order, "A"))
	})
}
