package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/text"
)

const (
	// maxSiblings is how many spans of one kind a timeline shows under one parent.
	maxSiblings = 8
	// maxSteps is how many steps of the critical path are named.
	maxSteps       = 10
	maxLabelWidth  = 40
	maxErrorWidth  = 160
	defaultColumns = 100
)

// phaseMarks draws the parts of a container's life, and the other waits.
var phaseMarks = map[string]rune{"wait": '·', "queueing": '·', "localize": '░'}

type waterfall struct {
	trace          *api.Trace
	children       map[string][]*api.Span // By the parent's id. The roots are under "".
	fromMs, spanMs int64
	compact        bool
	omitted        int64 // Containers that the trace lacks, and that no row has counted yet.
	rows           []waterfallRow
}

// waterfallRow is a span or, if that is nil, a remark.
type waterfallRow struct {
	label string
	span  *api.Span
}

// Waterfall draws every span, for a terminal of some width (0 if unknown), and names the critical path.
func Waterfall(trace *api.Trace, columns int) string {
	w := newWaterfall(trace, false)
	out := fmt.Sprintf("%s, trace %x, from %s\n\n%s", trace.GetApplicationId(), trace.GetTraceId(), Time(w.fromMs), w.draw(columns))
	if omitted := trace.GetOmittedContainers(); omitted > 0 {
		out += fmt.Sprintf("The trace leaves out %s, and keeps the failures and the slowest.\n", Count(omitted, "container"))
	}
	return out + w.criticalPath()
}

// Timeline is a short waterfall: a row for each container and, of many, only the most telling.
func Timeline(trace *api.Trace, columns int) string { return newWaterfall(trace, true).draw(columns) }

func newWaterfall(trace *api.Trace, compact bool) *waterfall {
	w := &waterfall{trace: trace, compact: compact, omitted: trace.GetOmittedContainers(), children: map[string][]*api.Span{}}
	seen, untilMs := map[string]bool{}, int64(0)
	for i, span := range trace.GetSpans() {
		parent := string(span.GetParentId())
		if !seen[parent] {
			parent = "" // The submitter's span is not in the trace.
		}
		w.children[parent], seen[string(span.GetId())] = append(w.children[parent], span), true
		if untilMs = max(untilMs, w.end(span)); i == 0 || span.GetStartedMs() < w.fromMs {
			w.fromMs = span.GetStartedMs()
		}
	}
	w.spanMs = max(1, untilMs-w.fromMs)
	w.addRows(w.children[""], "")
	return w
}

func (w *waterfall) end(span *api.Span) int64 {
	return max(span.GetStartedMs(), cmp.Or(span.GetEndedMs(), w.trace.GetNowMs()))
}

func (w *waterfall) length(span *api.Span) int64 { return w.end(span) - span.GetStartedMs() }

func (w *waterfall) below(span *api.Span) []*api.Span {
	if len(span.GetId()) == 0 {
		return nil
	}
	return w.children[string(span.GetId())]
}

func kind(span *api.Span) string {
	name, _, _ := strings.Cut(span.GetName(), ":")
	return name
}

func isContainer(span *api.Span) bool { return kind(span) == "container" || kind(span) == "master" }

func label(span *api.Span) string {
	return text.Line(strings.TrimSpace(span.GetName() + " " + span.GetDetail()))
}

func (w *waterfall) addRows(siblings []*api.Span, indent string) {
	hidden, counts := w.leastTelling(siblings)
	for _, span := range siblings {
		if hidden[span] {
			continue
		}
		w.rows = append(w.rows, waterfallRow{Fit(indent+label(span), maxLabelWidth), span})
		if !w.compact || !isContainer(span) {
			w.addRows(w.below(span), indent+"  ")
		}
	}
	for _, span := range siblings {
		if more := counts[kind(span)]; more > 0 {
			if delete(counts, kind(span)); isContainer(span) {
				more, w.omitted = more+w.omitted, 0
			}
			w.rows = append(w.rows, waterfallRow{label: fmt.Sprintf("%s… and %s", indent, Count(more, "more "+kind(span)))})
		}
	}
}

// leastTelling picks the spans that a timeline leaves out, and counts them by kind. It keeps failures
// first, then the critical path, then the longest.
func (w *waterfall) leastTelling(siblings []*api.Span) (hidden map[*api.Span]bool, counts map[string]int64) {
	if !w.compact {
		return nil, nil
	}
	rank := func(span *api.Span) int {
		return slices.Index([]bool{span.GetError() != "", span.GetCritical(), true}, true)
	}
	hidden, counts = map[*api.Span]bool{}, map[string]int64{}
	shown := map[string]int{}
	for _, span := range slices.SortedStableFunc(slices.Values(siblings), func(a, b *api.Span) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(w.length(b), w.length(a)))
	}) {
		if shown[kind(span)]++; shown[kind(span)] > maxSiblings {
			hidden[span] = true
			counts[kind(span)]++
		}
	}
	return hidden, counts
}

func (w *waterfall) draw(columns int) string {
	labelWidth := len("SPAN")
	for _, row := range w.rows {
		labelWidth = max(labelWidth, Width(row.label))
	}
	const numbersWidth, remarkWidth = 24, 8
	barWidth := min(max(cmp.Or(columns, defaultColumns)-labelWidth-numbersWidth-remarkWidth, 10), 60)
	var out strings.Builder
	line := func(mark, label, start, length, rest string) {
		pad := strings.Repeat(" ", labelWidth-Width(label))
		out.WriteString(strings.TrimRight(fmt.Sprintf("%s %s%s %9s %9s  %s", mark, label, pad, start, length, rest), " ") + "\n")
	}
	line(" ", "SPAN", "START", "LENGTH", "")
	for _, row := range w.rows {
		span := row.span
		if span == nil {
			line(" ", row.label, "", "", "")
			continue
		}
		mark, remark := " ", ""
		if span.GetCritical() {
			mark = "*"
		}
		switch {
		case span.GetError() != "" && w.compact: // The job's own notes have given the cause.
			remark = "failed"
		case span.GetError() != "":
			remark = "failed: " + Fit(text.Line(span.GetError()), maxErrorWidth)
		case span.GetEndedMs() == 0:
			remark = "open"
		}
		line(mark, row.label, Duration(span.GetStartedMs()-w.fromMs), Duration(w.length(span)), w.bar(span, barWidth)+" "+remark)
	}
	return out.String() + "  (* critical path, · waiting, ░ localizing, █ running)\n"
}

// bar gives every span at least one cell.
func (w *waterfall) bar(span *api.Span, width int) string {
	cells := []rune(strings.Repeat(" ", width))
	paint := func(part *api.Span, mark rune) {
		cell := func(ms int64) int { return int((ms - w.fromMs) * int64(width) / w.spanMs) }
		first := min(cell(part.GetStartedMs()), width-1)
		for i := first; i < max(first+1, cell(w.end(part))); i++ {
			cells[i] = mark
		}
	}
	if !isContainer(span) {
		paint(span, cmp.Or(phaseMarks[kind(span)], '█'))
		return string(cells)
	}
	paint(span, '·')
	for _, phase := range w.below(span) {
		paint(phase, cmp.Or(phaseMarks[kind(phase)], '█'))
	}
	return string(cells)
}

// criticalPath names the innermost critical spans, in order; of many, the longest.
func (w *waterfall) criticalPath() string {
	var steps []waterfallRow
	for _, parent := range w.trace.GetSpans() {
		for _, span := range w.below(parent) {
			// A logged wait that has ended lies over the wait of a container, which is named itself.
			logged := kind(span) != span.GetName() && span.GetEndedMs() != 0
			if !span.GetCritical() || logged || slices.ContainsFunc(w.below(span), (*api.Span).GetCritical) {
				continue
			}
			name := label(span)
			if isContainer(parent) {
				name = label(parent) + " " + name
			}
			steps = append(steps, waterfallRow{name, span})
		}
	}
	if len(steps) == 0 {
		return ""
	}
	heading := "Critical path"
	if len(steps) > maxSteps {
		heading += fmt.Sprintf(", the longest %d of %d steps", maxSteps, len(steps))
		slices.SortStableFunc(steps, func(a, b waterfallRow) int { return cmp.Compare(w.length(b.span), w.length(a.span)) })
		steps = steps[:maxSteps]
	}
	slices.SortStableFunc(steps, func(a, b waterfallRow) int { return cmp.Compare(a.span.GetStartedMs(), b.span.GetStartedMs()) })
	out := "\n" + heading + ":\n"
	for _, step := range steps {
		out += fmt.Sprintf("%9s  %s\n", Duration(w.length(step.span)), step.label)
	}
	return out
}
