// Package render turns the manager's answers into text for people and JSON or CSV for programs.
// Users' words never steer a terminal or a spreadsheet, times are in the local zone, and nothing
// here reads a clock or the network.
package render

import (
	"fmt"
	"strings"
	"time"
	"unicode"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// Enum returns a value's name without the prefix of its type: RUNNING for NODE_STATE_RUNNING.
func Enum(value protoreflect.Enum) string { return enumName(value.Descriptor(), value.Number()) }

func enumName(enum protoreflect.EnumDescriptor, number protoreflect.EnumNumber) string {
	value := enum.Values().ByNumber(number)
	if value == nil {
		return fmt.Sprint(number) // From a newer manager.
	}
	prefix := strings.TrimSuffix(string(enum.Values().Get(0).Name()), "UNSPECIFIED")
	return strings.TrimPrefix(string(value.Name()), prefix)
}

// Time writes an instant in a form that --since and --at read back.
func Time(ms int64) string { return time.UnixMilli(ms).Format("2006-01-02T15:04:05.000Z07:00") }

// Duration writes a length of time with about three digits.
func Duration(ms int64) string {
	length := time.Duration(ms) * time.Millisecond
	switch {
	case length < time.Second:
		return fmt.Sprintf("%dms", ms)
	case length < time.Minute:
		return length.Round(10 * time.Millisecond).String()
	}
	return length.Round(time.Second).String()
}

// Seconds writes a number of milliseconds as seconds, exactly.
func Seconds(ms int64) string { return fmt.Sprintf("%d.%03d", ms/1000, ms%1000) }

// Count writes a number with its noun: "1 task", "4 tasks".
func Count[N int | int32 | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Sentence gives a text a capital and a full stop.
func Sentence(words string) string {
	letters := []rune(strings.TrimRight(words, ". \n"))
	if len(letters) == 0 {
		return ""
	}
	letters[0] = unicode.ToUpper(letters[0])
	return string(letters) + "."
}
