package cli

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// FuzzYarnOptions requires that respelling drops and reorders no word. No command is run.
func FuzzYarnOptions(f *testing.F) {
	f.Add("-kill a b -appStates - -- -1 -list")
	command, _, err := newRootCommand().Find([]string{"application"})
	require.NoError(f, err)
	f.Fuzz(func(t *testing.T, line string) {
		words := strings.Fields(line)
		for _, word := range respellYarnOptions(command, words) {
			if len(words) > 0 && strings.TrimLeft(word, "-") == strings.TrimLeft(words[0], "-") {
				words = words[1:]
			}
		}
		require.Empty(t, words)
	})
}

func FuzzResources(f *testing.F) {
	f.Add("yarn.io/gpu=2")
	f.Fuzz(func(t *testing.T, pair string) {
		named, _ := namedResources([]string{pair})
		for name, amount := range named {
			require.True(t, name != "" && amount >= 0 && strings.HasPrefix(pair, name+"="))
		}
	})
}
