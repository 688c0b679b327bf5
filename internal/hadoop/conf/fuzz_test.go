package conf

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func FuzzValueParsers(f *testing.F) {
	for _, seed := range []string{"-0x10", "9223372036854775807d", "8e", "1.5f", "4Pi", "a,b c,d", " *", "TRUE"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if n, err := ParseInt(text); err == nil {
			again, err := ParseInt(strconv.FormatInt(n, 10))
			require.NoError(t, err)
			require.Equal(t, n, again)
		}
		// An overflow would show as a change of sign.
		length, _ := ParseDuration(text, time.Second)
		size, _ := ParseSize(text)
		quantity, _ := ParseQuantity(text, "", "Mi")
		require.True(t, min(int64(length), size, quantity) >= 0 || strings.Contains(text, "-"))
		_, _ = ParseFloat(text)
		_, _ = ParseBool(text)
		acl := ParseACL(text)
		require.Equal(t, acl.Everyone, acl.Everyone && strings.Contains(text, "*"))
		for _, item := range append(append(acl.Users, acl.Groups...), SplitCommas(text)...) {
			require.NotEmpty(t, item)
			require.Contains(t, text, item)
		}
	})
}
