package conf

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func checkParser[T any](t *testing.T, parse func(string) (T, error), good map[string]T, bad ...string) {
	t.Helper()
	for text, want := range good {
		got, err := parse(text)
		require.NoError(t, err, text)
		require.Equal(t, want, got, text)
	}
	for _, text := range bad {
		_, err := parse(text)
		require.Error(t, err, text)
	}
}

func TestNumbers(t *testing.T) {
	checkParser(t, ParseInt, map[string]int64{" 42\n": 42, "+42": 42, "010": 10, "0x1F": 31, "0X1f": 31, "-0x10": -16},
		"1.0", "8g", "1,024", "1_024", " ", "42\u00a0", "9223372036854775808")
	checkParser(t, ParseFloat, map[string]float64{".5": .5, "5e-1": .5, "0.5f": .5, " 0.5D ": .5, "-1": -1, "5.": 5},
		"50%", "0,5", "NaN", "Inf", "1e999", "")
}

func TestDurations(t *testing.T) {
	parse := func(s string) (time.Duration, error) { return ParseDuration(s, time.Second) }
	checkParser(t, parse, map[string]time.Duration{"5": 5 * time.Second, "5MS": 5 * time.Millisecond, "2m": 2 * time.Minute, "1d": 24 * time.Hour, "7ns": 7},
		"1.5h", "10 s", "5sm", "s", "999999999d")
}

func TestSizes(t *testing.T) {
	checkParser(t, ParseSize, map[string]int64{"0": 0, "100g": 107374182400, " 2K ": 2048, "7e": 7 << 60}, "1gb", "1.5g", "-1", "8e", "")
}

func TestQuantities(t *testing.T) {
	parse := func(s string) (int64, error) { return ParseQuantity(s, "Mi", "Mi") }
	checkParser(t, parse, map[string]int64{"10240": 10240, "4Gi": 4096, "4G": 3814, "1Ki": 0},
		"4GB", "4g", "1.5Gi", "-1", "9000000000000000000Pi")
}

func TestBooleans(t *testing.T) {
	for text, want := range map[string][2]bool{" TRUE ": {true, true}, "False": {false, true}, "yes": {false, false}, "1": {false, false}} {
		value, ok := ParseBool(text)
		require.Equal(t, want, [2]bool{value, ok}, text)
	}
}

func TestLists(t *testing.T) {
	require.Equal(t, []string{"a", "b", "c"}, SplitList(" a, b,\n c,,"))
	require.Equal(t, []string{"a", "", "b", "c"}, SplitList("a,,b\nc"))
	require.Empty(t, SplitList(" "))
	require.Equal(t, []string{"a\nb", "c"}, SplitCommas(" a\nb,, c,"))
}

func TestACLs(t *testing.T) {
	for text, want := range map[string]ACL{
		"u1,u2 g1,g2":    {Users: []string{"u1", "u2"}, Groups: []string{"g1", "g2"}},
		"u1 g1, g2":      {Users: []string{"u1"}, Groups: []string{"g1", "g2"}},
		" g1":            {Groups: []string{"g1"}},
		" ":              {},
		"*":              {Everyone: true},
		"u1 *":           {Everyone: true},
		"\n   *\n":       {Everyone: true},
		"u1, u2":         {Users: []string{"u1"}, Groups: []string{"u2"}, Doubtful: true},
		"\n    u1,u2\n ": {Groups: []string{"u1", "u2"}, Doubtful: true},
		"u1 u2 g1":       {Users: []string{"u1"}, Groups: []string{"u2 g1"}, Doubtful: true},
	} {
		got := ParseACL(text)
		got.Users, got.Groups = append([]string(nil), got.Users...), append([]string(nil), got.Groups...)
		require.Equal(t, want, got, "%q", text)
	}
}

func TestAProblemIsOnePrintableLine(t *testing.T) {
	p := Position{"f.xml", 3}.Problemf("k\u00a0", "a\n\x1b[31mé")
	require.Equal(t, `f.xml:3: k\u00a0: a\n\x1b[31mé`, p.Error())
}
