package keys

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOrder(t *testing.T) {
	for options, want := range map[string][]string{
		"-n":             {"", "-10", "-9.5", "-9.25", "-9", "-0.0", "0", "x", ".05", "0.5", "007", "9", "10", "123456789012345678901234567890"},
		"-r":             {"b", "ab", "a\x00", "a", ""},
		"-k2,2nr -k 1,1": {"z:10", "a:9", "b:9", "a:-1", "a"},
		"-k1.2,1.3":      {"z", "zab", "aac:z", "aacb"},
		"-nr -k2 -k1,1r": {"a:2", "b:1", "a:1"},
	} {
		ranges, err := ParseRanges(options)
		require.NoError(t, err)
		order := Fields{":", ranges}.Order()
		var codes [][]byte
		for _, key := range slices.Backward(want) {
			codes = append(codes, order.Encoder()([]byte(key)))
		}
		slices.SortFunc(codes, bytes.Compare)
		var got []string
		for _, code := range codes {
			got = append(got, string(order.Decode(code)))
		}
		require.Equal(t, want, got, options)
	}
}

func TestOptionsThatHadoopWouldDropAreRefused(t *testing.T) {
	for _, options := range []string{"-rn", "-k0", "-k1,2f", "k1", "-k"} {
		_, err := ParseRanges(options)
		require.Error(t, err, options)
	}
}

func TestAKeyWithNoRangesHashesAsAJavaString(t *testing.T) {
	require.EqualValues(t, 99162322, Fields{}.Hash()([]byte("hello")))
	require.EqualValues(t, 31*0xD83D+0xDE00, Fields{}.Hash()([]byte("😀")))
	require.EqualValues(t, 31*0xFFFD+'a', Fields{}.Hash()([]byte("\xe2\x82a")))
}
