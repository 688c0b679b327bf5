package keys

import (
	"bytes"
	"encoding/binary"
)

// Order rewrites keys so that the order of their bytes is that of KeyFieldBasedComparator. The sort
// and the merge then need no comparator. Keys that tie on every range are kept apart by their own bytes.
type Order struct {
	ranges    []Range
	separator []byte
}

// Order compares by the fields. With none, keys are left as they are.
func (f Fields) Order() Order { return Order{f.Ranges, []byte(f.Separator)} }

// The first byte of a range's code.
const (
	missing = iota
	negative
	zero
	positive
	text
)

const lengthBytes = 4

// Encoder returns a function whose result is valid until its next call.
func (o Order) Encoder() func(key []byte) []byte {
	var code []byte
	return func(key []byte) []byte {
		if len(o.ranges) == 0 {
			return key
		}
		code = code[:0]
		for _, r := range o.ranges {
			start := len(code)
			switch stretch, found := r.cut(key, o.separator); {
			case !found:
				code = append(code, missing)
			case r.Numeric:
				code = appendNumber(code, stretch)
			default:
				code = appendText(code, stretch)
			}
			if r.Reverse {
				invert(code[start:])
			}
		}
		code = binary.BigEndian.AppendUint32(append(code, key...), uint32(len(key)))
		return code
	}
}

// Decode returns the key that was encoded.
func (o Order) Decode(code []byte) []byte {
	if len(o.ranges) == 0 {
		return code
	}
	end := len(code) - lengthBytes
	return code[end-int(binary.BigEndian.Uint32(code[end:])) : end]
}

// appendText ends a text so that it is the start of no other, which lets it be inverted or followed.
func appendText(code, stretch []byte) []byte {
	code = append(code, text)
	for _, b := range stretch {
		if code = append(code, b); b == 0 {
			code = append(code, 1)
		}
	}
	return append(code, 0, 0)
}

// appendNumber reads a minus, digits and a fraction, as far as they go. What is no number is 0.
func appendNumber(code, stretch []byte) []byte {
	stretch, minus := bytes.CutPrefix(stretch, []byte("-"))
	whole, rest := cutDigits(stretch)
	var fraction []byte
	if rest, point := bytes.CutPrefix(rest, []byte(".")); point {
		fraction, _ = cutDigits(rest)
	}
	whole, fraction = bytes.TrimLeft(whole, "0"), bytes.TrimRight(fraction, "0")
	if len(whole)+len(fraction) == 0 {
		return append(code, zero)
	}
	start := len(code)
	code = binary.BigEndian.AppendUint32(append(code, positive), uint32(len(whole)))
	code = append(append(append(code, whole...), fraction...), 0)
	if minus {
		invert(code[start:])
		code[start] = negative
	}
	return code
}

func cutDigits(stretch []byte) (digits, rest []byte) {
	n := 0
	for n < len(stretch) && '0' <= stretch[n] && stretch[n] <= '9' {
		n++
	}
	return stretch[:n], stretch[n:]
}

func invert(code []byte) {
	for i := range code {
		code[i] = ^code[i]
	}
}
