package when

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var now = time.Date(2026, 3, 10, 12, 0, 0, 0, time.FixedZone("", 2*60*60))

func TestTime(t *testing.T) {
	for text, want := range map[string]string{
		"2026-03-01T09:30:00Z":          "2026-03-01T09:30:00Z",
		"2026-03-01t09:30:00z":          "2026-03-01T09:30:00Z",
		"2026-03-01 09:30:00Z":          "2026-03-01T09:30:00Z",
		"2026-03-01T09:30:00.123-05:00": "2026-03-01T14:30:00.123Z",
		"2026-03-01":                    "2026-02-28T22:00:00Z",
		"2h":                            "2026-03-10T08:00:00Z",
		"1.5h":                          "2026-03-10T08:30:00Z",
		"0s":                            "2026-03-10T10:00:00Z",
		"7d":                            "2026-03-03T10:00:00Z",
		"1d12h30m":                      "2026-03-08T21:30:00Z",
		"1969-01-01":                    "1970-01-01T00:00:00.001Z", // 0 would mean no bound at all.
		"36500d":                        "1970-01-01T00:00:00.001Z",
	} {
		ms, err := Time(text, now)
		require.NoError(t, err, text)
		require.Equal(t, want, time.UnixMilli(ms).UTC().Format(time.RFC3339Nano), text)
	}
}

func TestWhatIsNotATimeIsRefusedWithAnExample(t *testing.T) {
	for _, text := range []string{"", "yesterday", "0", "5", "1d0", "d", "-2h", "+2h", "2 h", "2w", "1.5d", "01/02/2026", "2026-02-30",
		"2026-03-01T09:30:00", "2026-03-01T09:30Z", "99999999d", "99999999999999999999d", "36000d2000000h"} {
		_, err := Time(text, now)
		require.ErrorContains(t, err, "such as 2026-03-01T09:30:00Z", text)
	}
}

func TestPeriod(t *testing.T) {
	since, until, err := Period("2h", "", now)
	require.NoError(t, err)
	require.Equal(t, []int64{now.UnixMilli() - 7_200_000, 0}, []int64{since, until})

	_, _, err = Period("1h", "2h", now)
	require.EqualError(t, err, "--since 1h is later than --until 2h; give the earlier time first, as in --since 2h --until 1h")
	_, _, err = Period("", "soon", now)
	require.ErrorContains(t, err, `--until: "soon" is not a time`)
}

func TestDuration(t *testing.T) {
	length, err := Duration("2d90s")
	require.NoError(t, err)
	require.Equal(t, 48*time.Hour+90*time.Second, length)
	for _, text := range []string{"", "90", "0s", "1ns", "-1s"} {
		_, err := Duration(text)
		require.ErrorContains(t, err, "such as 90s", text)
	}
}
