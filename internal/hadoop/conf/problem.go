// Package conf reads Hadoop's configuration files as Hadoop does: properties, includes, final values, variables
// and the spellings of values. It knows no key's meaning. It reads only through the fs.FS that it is given,
// never the network, and refuses input past the limits that its constants state.
package conf

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// Position is a place in a file. Either field may be unknown.
type Position struct {
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
}

func (p Position) String() string {
	if p.Line == 0 {
		return p.File
	}
	return p.File + ":" + strconv.Itoa(p.Line)
}

// Problem is an error in a configuration, or a remark about one. Its message ends with the remedy.
type Problem struct {
	Position
	Key     string `json:"key,omitempty"`
	Message string `json:"message"`
}

// Problemf makes a Problem. The key may be empty.
func (p Position) Problemf(key, format string, args ...any) Problem {
	return Problem{Position: p, Key: key, Message: fmt.Sprintf(format, args...)}
}

// Error gives one line that is safe to print on a terminal.
func (p Problem) Error() string {
	var parts []string
	for _, part := range []string{p.String(), Shorten(p.Key), p.Message} {
		if part != "" {
			parts = append(parts, part)
		}
	}
	return Printable(strings.Join(parts, ": "))
}

// Printable writes line breaks, control characters and invisible characters as Go escapes.
func Printable(s string) string {
	var b strings.Builder
	for _, r := range s {
		if unicode.IsPrint(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}

// Shorten cuts a user's text to a length that suits a message.
func Shorten(s string) string {
	const most = 300
	if len(s) <= most {
		return s
	}
	return strings.ToValidUTF8(s[:most], "") + "..."
}
