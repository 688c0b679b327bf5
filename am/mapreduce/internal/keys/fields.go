// Package keys chooses a key's reducer and its place in the order, as Hadoop's partitioners and comparators do.
package keys

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Range is one -k option: a stretch of a key, and how it is compared. Fields and characters count
// from 1. A LastField of 0 is the key's end, and a LastChar of 0 the field's.
type Range struct {
	FirstField, FirstChar, LastField, LastChar int
	Numeric, Reverse                           bool
}

// Fields picks stretches of keys.
type Fields struct {
	Separator string
	Ranges    []Range
}

// ParseRanges reads options such as "-k2,2nr -k1,1".
func ParseRanges(options string) ([]Range, error) {
	form := regexp.MustCompile(`^-k([1-9]\d{0,8})(?:\.([1-9]\d{0,8}))?([nr]*)(?:,(\d{1,9})(?:\.(\d{1,9}))?([nr]*))?$`)
	var ranges []Range
	whole := Range{FirstField: 1, FirstChar: 1}
	words := strings.Fields(strings.ReplaceAll(options, "-k ", "-k"))
	for _, word := range words {
		if word == "-n" || word == "-r" || word == "-nr" {
			whole.Numeric, whole.Reverse = whole.Numeric || word != "-r", whole.Reverse || word != "-n"
			continue
		}
		parts := form.FindStringSubmatch(word)
		if parts == nil {
			return nil, fmt.Errorf("%.40q is none of -n, -r, -nr and -kF[.C][nr][,F[.C][nr]]", word)
		}
		number := func(i int) int {
			n, _ := strconv.Atoi(parts[i]) // 0 if it is left out.
			return n
		}
		flags := parts[3] + parts[6]
		ranges = append(ranges, Range{number(1), cmp.Or(number(2), 1), number(4), number(5), strings.Contains(flags, "n"), strings.Contains(flags, "r")})
	}
	for i := range ranges {
		if r := &ranges[i]; !r.Numeric && !r.Reverse {
			r.Numeric, r.Reverse = whole.Numeric, whole.Reverse
		}
	}
	if len(ranges) == 0 && len(words) > 0 {
		ranges = []Range{whole}
	}
	return ranges, nil
}

// cut returns a range of a key, and whether the key reaches its start.
func (r Range) cut(key, separator []byte) ([]byte, bool) {
	start, found := fieldStart(key, separator, r.FirstField)
	if start += r.FirstChar - 1; !found || start >= len(key) {
		return nil, false
	}
	end := len(key)
	if last, found := fieldStart(key, separator, r.LastField); found && r.LastField > 0 {
		if r.LastChar > 0 {
			end = min(end, last+r.LastChar)
		} else if size := bytes.Index(key[last:], separator); size >= 0 {
			end = last + size
		}
	}
	return key[start:max(start, end)], true
}

func fieldStart(key, separator []byte, field int) (start int, found bool) {
	for ; field > 1; field-- {
		size := bytes.Index(key[start:], separator)
		if size < 0 {
			return 0, false
		}
		start += size + len(separator)
	}
	return start, true
}
