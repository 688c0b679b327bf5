package telemetry

import (
	"cmp"
	"slices"
	"sort"

	"github.com/clew/clew/api"
)

// timeline is an application's spans, as a tree.
type timeline struct {
	root     *api.Span
	waits    []*api.Span
	attempts []attemptTimeline
	nowMs    int64
}

type attemptTimeline struct {
	spans      []*api.Span   // As attemptSpans returns them.
	containers [][]*api.Span // As containerSpans returns them, in the order of their grants.
}

// flatten lists parents before their children, and the root's children by their start.
func (t *timeline) flatten() []*api.Span {
	spans, waits := []*api.Span{t.root}, t.waits
	for i, attempt := range t.attempts {
		for len(waits) > 0 && i > 0 && waits[0].GetStartedMs() < attempt.spans[0].GetStartedMs() {
			spans, waits = append(spans, waits[0]), waits[1:]
		}
		spans = append(append(spans, attempt.spans...), slices.Concat(attempt.containers...)...)
	}
	return append(spans, waits...)
}

func (t *timeline) end(span *api.Span) int64 {
	return cmp.Or(span.GetEndedMs(), max(t.nowMs, span.GetStartedMs()))
}

// markCritical marks the spans that the application's end had to wait for. Attempts follow each
// other, so each is on the path with its queueing and its master's start; then come its
// containers, and the logged waits that say why a wait on the path was so long.
func (t *timeline) markCritical() {
	t.root.Critical = true
	var waiting []*api.Span
	for _, attempt := range t.attempts {
		for _, span := range slices.Concat(attempt.spans, t.criticalContainers(attempt)) {
			span.Critical = true
			if span.GetName() == nameQueueing || span.GetName() == nameWait {
				waiting = append(waiting, span)
			}
		}
	}
	for _, wait := range t.waits {
		// An open wait is for a container that has no span yet.
		wait.Critical = isOpen(wait) || slices.ContainsFunc(waiting, func(span *api.Span) bool {
			return max(span.GetStartedMs(), wait.GetStartedMs()) < min(t.end(span), t.end(wait))
		})
	}
}

// criticalContainers walks back from the worker that ended last. The log does not say which task
// needs which, so a container is taken to follow the last one that ended before its grant.
// The master spans the whole attempt and would hide them all: it counts only if it worked alone.
func (t *timeline) criticalContainers(attempt attemptTimeline) []*api.Span {
	var workers [][]*api.Span
	var master []*api.Span
	for _, spans := range attempt.containers {
		if spans[0].GetName() == nameMaster {
			master = spans
		} else {
			workers = append(workers, spans)
		}
	}
	// Nothing waited for a grant that was given back unused.
	workers = slices.DeleteFunc(workers, func(spans []*api.Span) bool { return len(spans) == 2 && !isOpen(spans[0]) })
	if len(workers) == 0 {
		return master
	}
	slices.SortStableFunc(workers, func(a, b []*api.Span) int { return cmp.Compare(t.end(a[0]), t.end(b[0])) })
	endedBy := func(limit int, atMs int64) int {
		return sort.Search(limit, func(i int) bool { return t.end(workers[i][0]) > atMs }) - 1
	}

	var path []*api.Span
	for at := len(workers) - 1; at >= 0; {
		spans := workers[at]
		path = append(append(path, spans[0]), spans[2:]...)
		wait := spans[1]
		askedMs, grantedMs := wait.GetStartedMs(), wait.GetEndedMs()
		// One that ended late in the wait made the room. Otherwise the wait itself is to blame.
		before := endedBy(at, grantedMs)
		if before < 0 || t.end(workers[before][0]) < (askedMs+grantedMs)/2 {
			path = append(path, wait)
			before = endedBy(at, askedMs)
		}
		at = before
	}
	return path
}
