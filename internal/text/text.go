// Package text makes users' words safe to store and to show.
package text

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// MaxDiagnosticsBytes bounds a stored message. It is YARN's bound.
const MaxDiagnosticsBytes = 64 << 10

// Cut returns valid UTF-8 of at most limit bytes. Of a longer text it keeps the start, which names
// the failure, and the end, which has its cause, and marks the gap. The limit is 64 or more.
func Cut(s string, limit int) string {
	s = strings.ToValidUTF8(s, "\uFFFD")
	if len(s) <= limit {
		return s
	}
	mark := fmt.Sprintf(" [cut from %d bytes] ", len(s))
	head := (limit - len(mark)) / 2
	tail := len(s) - head
	for !utf8.RuneStart(s[head]) {
		head--
	}
	for !utf8.RuneStart(s[tail]) {
		tail++
	}
	return s[:head] + mark + s[tail:]
}

// Line escapes whatever could steer a terminal, line breaks and tabs included.
func Line(s string) string {
	if utf8.ValidString(s) && !strings.ContainsFunc(s, steers) {
		return s
	}
	var out strings.Builder
	for _, r := range s {
		if steers(r) {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// Lines is Line for a text that keeps its line breaks.
func Lines(s string) string {
	lines := strings.Split(s, "\n")
	for i, line := range lines {
		lines[i] = Line(line)
	}
	return strings.Join(lines, "\n")
}

func steers(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}
