package web

import (
	"cmp"
	"slices"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/text"
)

// maxSiblings is how many spans of one kind are drawn under one parent.
const maxSiblings = 12

// phaseClasses colour what is not running.
var phaseClasses = map[string]string{
	"application": "faint", "attempt": "faint", "wait": "pending", "queueing": "pending", "localize": "setup", "master start": "setup",
}

type waterfall struct {
	Rows    []waterfallRow
	Ticks   []string
	Omitted int64

	trace          *api.Trace
	children       map[string][]*api.Span
	fromMs, spanMs int64
}

type waterfallRow struct {
	Label, Link, Length, Tip string
	Depth                    int
	Critical                 bool
	Bar                      []segment
}

func newWaterfall(trace *api.Trace) waterfall {
	w := waterfall{trace: trace, children: map[string][]*api.Span{}, Omitted: trace.GetOmittedContainers()}
	if len(trace.GetSpans()) == 0 {
		return w
	}
	root := trace.GetSpans()[0]
	w.fromMs = root.GetStartedMs()
	for _, span := range trace.GetSpans() {
		w.children[string(span.GetParentId())] = append(w.children[string(span.GetParentId())], span)
		w.spanMs = max(w.spanMs, w.end(span)-w.fromMs)
	}
	for tick := range int64(chartLines + 1) {
		w.Ticks = append(w.Ticks, length(w.spanMs*tick/chartLines))
	}
	w.add(root, 0)
	return w
}

func spanKind(span *api.Span) string {
	kind, _, _ := strings.Cut(span.GetName(), ":")
	return kind
}

// end gives every span some length.
func (w *waterfall) end(span *api.Span) int64 {
	return max(span.GetStartedMs()+1, cmp.Or(span.GetEndedMs(), w.trace.GetNowMs()))
}

func (w *waterfall) lengthMs(span *api.Span) int64 { return w.end(span) - span.GetStartedMs() }

func (w *waterfall) draw(span *api.Span, failed bool) []segment {
	class := cmp.Or(phaseClasses[spanKind(span)], "used")
	if failed && class == "used" {
		class = "broken"
	}
	return stretch(class, span.GetStartedMs()-w.fromMs, w.end(span)-w.fromMs, w.spanMs)
}

// add gives a container one row, on which its phases lie end to end.
func (w *waterfall) add(span *api.Span, depth int) {
	below, failed := w.children[string(span.GetId())], span.GetError() != ""
	row := waterfallRow{Label: text.Line(strings.TrimSpace(strings.ReplaceAll(span.GetName(), "_", " ") + " " + span.GetDetail())),
		Length: length(w.lengthMs(span)), Depth: depth, Critical: span.GetCritical()}
	tip := []string{row.Label + ", from " + length(span.GetStartedMs()-w.fromMs)}
	if kind := spanKind(span); kind == "container" || kind == "master" {
		row.Link = pageOf(span.GetAttributes()[containerAttribute])
		for _, phase := range below {
			row.Bar, tip = append(row.Bar, w.draw(phase, failed)...), append(tip, phase.GetName()+": "+length(w.lengthMs(phase)))
		}
		below = nil
	} else {
		row.Bar = w.draw(span, failed)
	}
	row.Tip = strings.TrimSpace(strings.Join(append(tip, text.Line(text.Cut(span.GetError(), 200))), "\n"))
	w.Rows = append(w.Rows, row)
	for _, child := range w.mostTelling(below) {
		w.add(child, depth+1)
	}
}

// containerAttribute is the key of a container's id among a span's attributes.
const containerAttribute = "clew.container.id"

// mostTelling keeps failures first, then the critical path, then the longest, and returns them in the order of time.
func (w *waterfall) mostTelling(siblings []*api.Span) []*api.Span {
	rank := func(span *api.Span) int {
		return slices.Index([]bool{span.GetError() != "", span.GetCritical(), true}, true)
	}
	seen, kept := map[string]int{}, map[*api.Span]bool{}
	for _, span := range slices.SortedStableFunc(slices.Values(siblings), func(a, b *api.Span) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(w.lengthMs(b), w.lengthMs(a)))
	}) {
		if seen[spanKind(span)]++; seen[spanKind(span)] <= maxSiblings {
			kept[span] = true
		} else {
			w.Omitted++
		}
	}
	ordered := slices.DeleteFunc(slices.Clone(siblings), func(span *api.Span) bool { return !kept[span] })
	slices.SortStableFunc(ordered, func(a, b *api.Span) int { return cmp.Compare(a.GetStartedMs(), b.GetStartedMs()) })
	return ordered
}
