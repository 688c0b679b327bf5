package text

import (
	"net/url"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

func FuzzText(f *testing.F) {
	f.Add(strings.Repeat("é\xff\x1b\u202e", 20), uint8(3))
	f.Add("https://ada:secret@host/a?b#c", uint8(0))
	f.Fuzz(func(t *testing.T, text string, more uint8) {
		limit := 64 + int(more)
		cut, line := Cut(text, limit), Line(text)
		require.LessOrEqual(t, len(cut), limit)
		require.True(t, utf8.ValidString(cut) && utf8.ValidString(line))
		require.False(t, strings.ContainsFunc(line, steers))
		if public, err := url.Parse(PublicURL(text)); err == nil {
			require.Empty(t, public.User.String()+public.RawQuery+public.Fragment)
		}
	})
}
