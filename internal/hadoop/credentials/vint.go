package credentials

import (
	"errors"
	"math/bits"
)

var errCutShort = errors.New("it is cut short")

// Hadoop's variable-length integer is not protobuf's. A small one is its own byte. Otherwise the
// first byte gives the sign and the length, and the magnitude follows, highest byte first.
const (
	smallestShort = -112
	negativeBase  = -120
)

// AppendVint writes a number as Hadoop's WritableUtils does.
func AppendVint(out []byte, n int64) []byte {
	if n >= smallestShort && n <= 127 {
		return append(out, byte(n))
	}
	base := smallestShort
	if n < 0 {
		n, base = ^n, negativeBase
	}
	length := (bits.Len64(uint64(n)) + 7) / 8
	out = append(out, byte(base-length))
	for shift := 8 * (length - 1); shift >= 0; shift -= 8 {
		out = append(out, byte(n>>shift))
	}
	return out
}

// ReadVint undoes AppendVint.
func ReadVint(data []byte) (n int64, rest []byte, err error) {
	if len(data) == 0 {
		return 0, nil, errCutShort
	}
	first := int(int8(data[0]))
	if first >= smallestShort {
		return int64(first), data[1:], nil
	}
	length := smallestShort - first
	if first < negativeBase {
		length = negativeBase - first
	}
	if len(data) <= length {
		return 0, nil, errCutShort
	}
	for _, b := range data[1 : 1+length] {
		n = n<<8 | int64(b)
	}
	if first < negativeBase {
		n = ^n
	}
	return n, data[1+length:], nil
}
