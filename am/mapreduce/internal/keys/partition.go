package keys

import (
	"math"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// Hash is the Java hash code from which a key's reducer follows.
type Hash func(key []byte) int32

// Partition returns a key's reducer.
func (h Hash) Partition(key []byte, reducers int) int {
	if reducers == 1 {
		return 0
	}
	return int(uint32(h(key)&math.MaxInt32) % uint32(reducers))
}

// HashText is that of HashPartitioner, for text.
func HashText(key []byte) int32 { return hashBytes(1, key) }

// HashOffset is that of HashPartitioner, for the offsets that are the keys of text input.
func HashOffset(key []byte) int32 {
	offset, _ := strconv.ParseInt(string(key), 10, 64) // A combiner may have made it something else.
	return int32(offset)
}

// Hash is that of KeyFieldBasedPartitioner, which sees a key as a Java string.
func (f Fields) Hash() Hash {
	separator := []byte(f.Separator)
	return func(key []byte) (hash int32) {
		if !utf8.Valid(key) {
			key = replaceMalformed(key)
		}
		if len(f.Ranges) == 0 {
			for _, unit := range utf16.Encode([]rune(string(key))) {
				hash = 31*hash + int32(unit)
			}
		}
		for _, r := range f.Ranges {
			stretch, _ := r.cut(key, separator)
			hash = hashBytes(hash, stretch)
		}
		return hash
	}
}

func hashBytes(hash int32, data []byte) int32 {
	for _, b := range data {
		hash = 31*hash + int32(int8(b))
	}
	return hash
}

// replaceMalformed puts one U+FFFD for the whole of a sequence that breaks off, as Java does.
func replaceMalformed(key []byte) (valid []byte) {
	for len(key) > 0 {
		r, size := utf8.DecodeRune(key)
		for r == utf8.RuneError && size < len(key) && !utf8.FullRune(key[:size+1]) {
			size++
		}
		valid, key = utf8.AppendRune(valid, r), key[size:]
	}
	return valid
}
