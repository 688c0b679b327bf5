package yarnview

import (
	"cmp"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

// The layouts in which YARN writes an application's expiry, and the time of a log file.
const (
	ExpiryLayout = "2006-01-02T15:04:05.000-0700"
	FileLayout   = "Mon Jan 02 15:04:05 -0700 2006"
)

// LastAttempt returns the newest attempt, or nil for an application that was rejected.
func LastAttempt(app *api.Application) *api.Attempt {
	if attempts := app.GetAttempts(); len(attempts) > 0 {
		return attempts[len(attempts)-1]
	}
	return nil
}

// LaunchMs returns when the newest master that was launched was launched, or 0.
func LaunchMs(app *api.Application) (ms int64) {
	for _, attempt := range app.GetAttempts() {
		ms = cmp.Or(attempt.GetLaunchedMs(), attempt.GetRegisteredMs(), ms)
	}
	return ms
}

// ElapsedMs returns how long something took or, if it has not ended, has taken so far.
func ElapsedMs(startedMs, endedMs, nowMs int64) int64 {
	return max(0, cmp.Or(endedMs, nowMs)-startedMs)
}

// Expiry returns when an application's lifetime ends, and the seconds until then: UNLIMITED and -1 if never.
func Expiry(report *api.ApplicationReport) (at string, remainingSeconds int64) {
	app := report.GetApplication()
	if app.GetDeadlineMs() == 0 {
		return "UNLIMITED", -1
	}
	if !cluster.Finished(app) {
		remainingSeconds = max(0, app.GetDeadlineMs()-report.GetNowMs()) / 1000
	}
	return time.UnixMilli(app.GetDeadlineMs()).Format(ExpiryLayout), remainingSeconds
}

// Share returns the fraction of whole that part is, by memory or else by the dominant resource. A resource
// of which whole has none is left out.
func Share(part, whole *api.Resource, memoryOnly bool) float32 {
	ratio := func(a, b int64) float32 {
		if b <= 0 {
			return 0
		}
		return float32(a) / float32(b)
	}
	share := ratio(part.GetMemoryMb(), whole.GetMemoryMb())
	if memoryOnly {
		return share
	}
	share = max(share, ratio(part.GetVcores(), whole.GetVcores()))
	for name, amount := range part.GetNamed() {
		share = max(share, ratio(amount, whole.GetNamed()[name]))
	}
	return share
}
