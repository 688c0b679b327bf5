package text

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

func TestCutKeepsBothEndsAsValidText(t *testing.T) {
	for limit := 64; limit < 80; limit++ {
		cut := Cut("first "+strings.Repeat("日本語🙂", 100)+" last", limit)
		require.LessOrEqual(t, len(cut), limit)
		require.True(t, utf8.ValidString(cut))
		require.Regexp(t, `^first .* \[cut from 1311 bytes\] .* last$`, cut)
	}
	require.Equal(t, "a\uFFFDb", Cut("a\xff\xfeb", 64))
	require.Equal(t, strings.Repeat("x", 64), Cut(strings.Repeat("x", 64), 64))
}

func TestLineEscapesWhatSteersATerminal(t *testing.T) {
	require.Equal(t, `a\x1b[2Jb\r\n\t\u009b\u202e é`+"\uFFFD", Line("a\x1b[2Jb\r\n\t\u009b\u202e é\xff"))
	require.Equal(t, "a\\a\nb", Lines("a\a\nb"))
}
