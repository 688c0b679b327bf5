package main

import (
	"fmt"
	"html"
	"math"
	"slices"
	"strings"
)

// The chart's layout, in pixels. The words take two lines at the left of each bar.
const (
	chartWidth = 1040
	chartTop   = 64
	rowHeight  = 40
	plotLeft   = 600
	plotRight  = 940 // A bar's label lies beyond it.
	// farthest bounds the scale at 2^farthest either way, so that a margin of zero or infinity has a place.
	farthest = 7
)

// The picture paints its own ground, as the page around it may not follow the reader's colour scheme.
const chartStyle = `<style>
svg { --ground: #fff; --ink: #1f2328; --faint: #59636e; --grid: #d8dee4; --met: #2270c4; --missed: #c9500a }
@media (prefers-color-scheme: dark) { svg { --ground: #0d1117; --ink: #e6edf3; --faint: #9da7b3; --grid: #30363d; --met: #5aa2f0; --missed: #f0883e } }
text { font: 13px system-ui, sans-serif; fill: var(--ink) }
.title { font-size: 16px; font-weight: 600 } .faint { font-size: 12px; fill: var(--faint) } .tick { text-anchor: middle }
.ground { fill: var(--ground) } .met { fill: var(--met) } .missed { fill: var(--missed) }
line { stroke: var(--grid) } line.target { stroke: var(--ink) }
</style>
`

// chart draws a bar for each finding that has a target: rightwards from the target if it is met, else leftwards.
func (r *report) chart() string {
	rows := slices.DeleteFunc(slices.Clone(r.findings), func(f finding) bool { return f.target == "" })
	low, high := -1.0, 1.0
	for _, f := range rows {
		low, high = min(low, math.Floor(doublings(f.margin))), max(high, math.Ceil(doublings(f.margin)))
	}
	x := func(doublings float64) float64 { return plotLeft + (plotRight-plotLeft)*(doublings-low)/(high-low) }
	bottom := chartTop + rowHeight*len(rows)

	var svg strings.Builder
	draw := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	const title = "How many times better than its target each figure is"
	draw(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" role="img"><title>%s</title>`, chartWidth, bottom+12, title)
	svg.WriteString(chartStyle)
	draw(`<rect class="ground" width="100%%" height="100%%"/><text class="title" x="16" y="28">%s</text>`, title)
	for tick := low; tick <= high; tick++ {
		class, label := "", fmt.Sprint(math.Exp2(tick), "×")
		if tick == 0 {
			class, label = "target", "target"
		} else if tick < 0 {
			label = fmt.Sprint("1/", math.Exp2(-tick))
		}
		draw(`<line class="%s" x1="%.1f" x2="%[2].1f" y1="%d" y2="%d"/>`, class, x(tick), chartTop-4, bottom)
		draw(`<text class="faint tick" x="%.1f" y="%d">%s</text>`, x(tick), chartTop-10, label)
	}
	for i, f := range rows {
		y, end := chartTop+rowHeight*i, x(doublings(f.margin))
		left, right := min(x(0), end), max(x(0), end)
		label := fmt.Sprintf("%.1f×", f.margin)
		if math.IsInf(f.margin, 1) {
			label = "met"
		} else if f.verdict() != "met" {
			label = fmt.Sprintf("%.2f×, missed", math.Floor(100*f.margin)/100) // A near miss must not read as 1.00.
		}
		draw(`<text x="16" y="%d">%s</text>`, y+16, html.EscapeString(f.measure))
		draw(`<text class="faint" x="16" y="%d">%s; target: %s</text>`, y+31, html.EscapeString(f.clew), html.EscapeString(f.target))
		draw(`<rect class="%s" x="%.1f" y="%d" width="%.1f" height="16"/>`, strings.ToLower(f.verdict()), left, y+11, max(right-left, 2))
		draw(`<text x="%.1f" y="%d">%s</text>`, right+6, y+24, label)
	}
	draw("</svg>")
	return svg.String()
}

func doublings(margin float64) float64 {
	if !(margin > 0) {
		return -farthest
	}
	return min(max(math.Log2(margin), -farthest), farthest)
}
