package when

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func FuzzTimes(f *testing.F) {
	for _, seed := range []string{"36600d878400h", "1h30m", "2026-03-01 09:30:00z", "0001-01-01", ".5µs"} {
		f.Add(seed)
	}
	now := time.UnixMilli(1_800_000_000_000)
	f.Fuzz(func(t *testing.T, text string) {
		atMs, notTime := Time(text, now)
		require.Equal(t, notTime == nil, atMs >= 1)
		if length, err := Duration(text); err == nil {
			require.GreaterOrEqual(t, length, time.Millisecond)
			require.Equal(t, max(1, now.Add(-length).UnixMilli()), atMs, "every length is an age")
		}
	})
}
