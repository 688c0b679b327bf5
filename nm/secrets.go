package nm

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// minSecretBytes keeps values such as 1 and true from riddling a message.
const minSecretBytes = 6

// secrets are the values of a container's environment. The log has them only sealed, so they are
// taken out of what the container's own output adds to it. They are kept in memory alone.
type secrets struct{ environment map[string]string }

// hide puts each variable's name in place of its value, in the end of some output.
func (s *secrets) hide(tail string, cut bool) string {
	type secret struct{ value, name string }
	var all []secret
	for name, value := range s.environment {
		// Line by line, since a program may print only part of a key file.
		for line := range strings.Lines(value) {
			if line = strings.TrimSpace(line); len(line) >= minSecretBytes {
				all = append(all, secret{line, fmt.Sprintf("${%.40s}", name)})
			}
		}
	}
	// One value may begin with another.
	slices.SortFunc(all, func(a, b secret) int {
		return cmp.Or(cmp.Compare(len(b.value), len(a.value)), cmp.Compare(a.name, b.name))
	})
	var pairs []string
	skip := 0
	for _, one := range all {
		pairs = append(pairs, one.value, one.name)
		// The cut may have fallen inside a value.
		for length := min(len(one.value)-1, len(tail)); cut && length > skip; length-- {
			if strings.HasSuffix(one.value, tail[:length]) {
				skip = length
			}
		}
	}
	hidden := strings.NewReplacer(pairs...).Replace(tail[skip:])
	return hidden[max(0, len(hidden)-stderrTailBytes):]
}
