package supervisor

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// FuzzStat requires that a process cannot pass for another's child, or for dead, by the name that it gives itself.
func FuzzStat(f *testing.F) {
	f.Add(") Z 1 1 1\n(")
	f.Fuzz(func(t *testing.T, name string) {
		_, _ = parseStat(1, []byte(name))
		p, ok := parseStat(9, []byte("9 ("+name+") S 7 9 8 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 555 4096 0\n"))
		require.True(t, ok)
		require.Equal(t, process{pid: 9, parent: 7, session: 8, startTicks: 555, virtualBytes: 4096}, p)
	})
}
