// Package when reads the times and lengths of time that people type.
package when

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	day = 24 * time.Hour
	// maxDays keeps a length far from the overflow of time.Duration, at 292 years.
	maxDays = 100 * 366
)

var daysAndRest = regexp.MustCompile(`^(?:(\d+)d)?([\d.][\d.a-zµ]*)?$`)

// Duration reads a length of time above zero, such as 90s, 1h30m or 7d.
func Duration(text string) (time.Duration, error) {
	length, ok := length(text)
	if !ok || length < time.Millisecond {
		return 0, fmt.Errorf("%.100q is not a length of time; give one such as 90s, 1h30m or 7d", text)
	}
	return length, nil
}

func length(text string) (time.Duration, bool) {
	parts := daysAndRest.FindStringSubmatch(text)
	if parts == nil || text == "" {
		return 0, false
	}
	var total time.Duration
	if parts[1] != "" {
		days, err := strconv.Atoi(parts[1])
		if err != nil || days > maxDays {
			return 0, false
		}
		total = time.Duration(days) * day
	}
	if parts[2] != "" {
		rest, err := time.ParseDuration(parts[2])
		if err != nil || parts[2] == "0" || rest > maxDays*day { // A bare number has no unit.
			return 0, false
		}
		total += rest
	}
	return total, true
}

// Time reads an RFC 3339 time, a date (its first instant, in now's zone) or an age before now. The
// result is in milliseconds since 1970, and is at least 1, because 0 leaves a period open.
func Time(text string, now time.Time) (int64, error) {
	at, err := time.Parse(time.RFC3339, strings.ToUpper(strings.Replace(text, " ", "T", 1)))
	if err != nil {
		at, err = time.ParseInLocation(time.DateOnly, text, now.Location())
	}
	if age, ok := length(text); ok {
		at, err = now.Add(-age), nil
	}
	if err != nil {
		return 0, fmt.Errorf("%.100q is not a time; give one such as 2026-03-01T09:30:00Z, a date such as 2026-03-01, or an age such as 2h or 7d", text)
	}
	return max(1, at.UnixMilli()), nil
}

// Period reads the values of --since and --until. One that is empty gives 0.
func Period(since, until string, now time.Time) (sinceMs, untilMs int64, err error) {
	if since != "" {
		if sinceMs, err = Time(since, now); err != nil {
			return 0, 0, fmt.Errorf("--since: %w", err)
		}
	}
	if until != "" {
		if untilMs, err = Time(until, now); err != nil {
			return 0, 0, fmt.Errorf("--until: %w", err)
		}
	}
	if untilMs != 0 && sinceMs > untilMs {
		return 0, 0, fmt.Errorf("--since %s is later than --until %s; give the earlier time first, as in --since 2h --until 1h", since, until)
	}
	return sinceMs, untilMs, nil
}
