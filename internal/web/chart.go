package web

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/adapter"
	"github.com/clew/clew/internal/text"
)

const (
	chartPoints = 120
	// A chart is drawn in a box of this size, which the page stretches.
	chartWidth, chartHeight = 1000, 200
	chartLines              = 4
	// maxLayers is how many queues have a colour of their own, of the maxCandidates that are looked at.
	maxLayers, maxCandidates = 8, 24
)

// chart is what queues were granted over time, stacked, with what was pending on top.
type chart struct {
	Measure  measure
	Layers   []layer
	Capacity string // A path, or empty.
	Amounts  []string
	Times    []int64
	// TimeFormat tells the script how to write the times.
	TimeFormat string
	Columns    []column
	MomentX    string
}

type layer struct {
	Label, Class, Path string
	values             []float64
}

// column is one step of a chart, with its tip and the link to its moment.
type column struct {
	X, Width, Tip, Link string
	AtMs                int64
}

// chart draws the first of some queues, split among those below it.
func (v *visit) chart(queues []*api.QueueReport, m measure, sinceMs, untilMs int64, linkTo func(atMs int64) string) (*chart, error) {
	if m != vcoresMeasure {
		m = memoryMeasure // History has only these two.
	}
	if len(queues) == 0 || sinceMs >= untilMs {
		return nil, nil
	}
	history, err := adapter.Call(v.ctx, v.Operator.GetSeries, &api.GetSeriesRequest{
		Queues: append([]string{queues[0].GetPath()}, candidates(queues)...), SinceMs: sinceMs, UntilMs: untilMs, Points: chartPoints,
	})
	if err != nil {
		return nil, err
	}
	return newChart(history, m, v.AtMs, linkTo), nil
}

// candidates are the leaves or, if they are too many, the busiest children of the first queue.
func candidates(queues []*api.QueueReport) (paths []string) {
	chosen := slices.DeleteFunc(slices.Clone(queues), func(q *api.QueueReport) bool { return !q.GetLeaf() })
	if len(chosen) > maxCandidates {
		chosen = slices.DeleteFunc(slices.Clone(queues), func(q *api.QueueReport) bool { return q.GetPath() != queues[0].GetPath()+"."+q.GetName() })
		slices.SortStableFunc(chosen, func(a, b *api.QueueReport) int {
			return cmp.Compare(b.GetLoad().GetAllocated().GetMemoryMb(), a.GetLoad().GetAllocated().GetMemoryMb())
		})
	}
	for _, queue := range chosen[:min(len(chosen), maxCandidates)] {
		paths = append(paths, queue.GetPath())
	}
	return paths
}

func sum(values []float64) (total float64) {
	for _, value := range values {
		total += value
	}
	return total
}

// layersOf takes the whole and then its parts, and leaves out what is empty throughout.
func layersOf(series []*api.Series, m measure) (layers []layer) {
	allocated, pending := (*api.Series).GetAllocatedMb, (*api.Series).GetPendingMb
	if m == vcoresMeasure {
		allocated, pending = (*api.Series).GetAllocatedVcores, (*api.Series).GetPendingVcores
	}
	for _, part := range series[1:] {
		layers = append(layers, layer{Label: text.Line(part.GetQueue()), values: allocated(part)})
	}
	slices.SortStableFunc(layers, func(a, b layer) int { return cmp.Compare(sum(b.values), sum(a.values)) })
	layers = layers[:min(len(layers), maxLayers)]
	slices.SortFunc(layers, func(a, b layer) int { return cmp.Compare(a.Label, b.Label) }) // So that each keeps its colour.
	others := slices.Clone(allocated(series[0]))
	for i, l := range layers {
		layers[i].Class = fmt.Sprint("s", i)
		for point, value := range l.values {
			others[point] = max(0, others[point]-value)
		}
	}
	if sum(others) > sum(allocated(series[0]))/1000 { // Less is rounding.
		layers = append(layers, layer{Label: "Other queues", Class: fmt.Sprint("s", maxLayers), values: others})
	}
	layers = append(layers, layer{Label: "Pending", Class: "pending", values: pending(series[0])})
	return slices.DeleteFunc(layers, func(l layer) bool { return sum(l.values) == 0 })
}

// newChart returns nil if nothing was granted or asked for.
func newChart(history *api.GetSeriesResponse, m measure, atMs int64, linkTo func(int64) string) *chart {
	c, startMs, spanMs := &chart{Measure: m, Layers: layersOf(history.GetSeries(), m)}, history.GetStartMs(), history.GetEndMs()-history.GetStartMs()
	if len(c.Layers) == 0 || spanMs <= 0 {
		return nil
	}
	granted, capacity := history.GetSeries()[0].GetAllocatedMb(), history.GetCapacityMb()
	if m == vcoresMeasure {
		granted, capacity = history.GetSeries()[0].GetAllocatedVcores(), history.GetCapacityVcores()
	}
	stacked, edges := make([]float64, len(granted)), make([]float64, len(granted)+1)
	for i := range edges {
		edges[i] = chartWidth * min(1, float64(int64(i)*history.GetStepMs())/float64(spanMs))
	}
	tops := [][]float64{slices.Clone(stacked)}
	for _, l := range c.Layers {
		for i, value := range l.values {
			stacked[i] += value
		}
		tops = append(tops, slices.Clone(stacked))
	}
	// A long backlog is cut off, and so is the capacity of a cluster that is nearly idle: either would flatten the rest.
	mostCapacity, highest := slices.Max(capacity), slices.Max(stacked)
	if mostCapacity > 0 {
		highest = min(highest, 1.5*max(mostCapacity, slices.Max(granted)))
	}
	if mostCapacity <= 5*highest {
		highest = max(highest, mostCapacity)
	}
	top := chartLines * roundUp(highest/chartLines, m)
	for i := range c.Layers {
		c.Layers[i].Path = "M" + steps(edges, tops[i+1], top, false) + " " + steps(edges, tops[i], top, true) + "Z"
	}
	if mostCapacity > 0 && mostCapacity <= top {
		c.Capacity = "M" + steps(edges, capacity, top, false)
	}
	for line := range chartLines + 1 {
		c.Amounts = append(c.Amounts, m.words(top*float64(chartLines-line)/chartLines))
		c.Times = append(c.Times, startMs+spanMs*int64(line)/chartLines)
	}
	switch c.TimeFormat = "minute"; {
	case spanMs < hourMs/4:
		c.TimeFormat = "second"
	case spanMs > dayMs/2:
		c.TimeFormat = "day"
	}
	if atMs != 0 {
		c.MomentX = fmt.Sprintf("%.1f", chartWidth*float64(atMs-startMs)/float64(spanMs))
	}
	for i := range granted {
		middleMs := startMs + int64((edges[i]+edges[i+1])/2*float64(spanMs)/chartWidth)
		c.Columns = append(c.Columns, column{X: fmt.Sprintf("%.1f", edges[i]), Width: fmt.Sprintf("%.1f", edges[i+1]-edges[i]),
			Tip: c.tip(i, granted[i], capacity[i]), Link: linkTo(middleMs), AtMs: middleMs})
	}
	return c
}

func (c *chart) tip(point int, granted, capacity float64) string {
	lines := []string{c.Measure.words(granted) + " of " + c.Measure.words(capacity) + " granted"}
	for _, l := range slices.Backward(c.Layers) {
		if l.values[point] > 0 {
			lines = append(lines, l.Label+": "+c.Measure.words(l.values[point]))
		}
	}
	return strings.Join(lines, "\n")
}

// roundUp returns the next amount that looks round in its unit.
func roundUp(amount float64, m measure) float64 {
	unit := 1.0
	for m == memoryMeasure && amount/unit > 800 {
		unit *= 1024
	}
	unit *= math.Pow(10, math.Floor(math.Log10(amount/unit)))
	round := []float64{1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10}
	at, _ := slices.BinarySearch(round, amount/unit)
	return unit * round[min(at, len(round)-1)]
}

// steps lists the corners of a line that is level between each two edges.
func steps(edges, values []float64, top float64, backward bool) string {
	var corners []string
	for i, value := range values {
		y := chartHeight * (1 - min(1, value/top))
		corners = append(corners, fmt.Sprintf("%.1f,%.1f", edges[i], y), fmt.Sprintf("%.1f,%.1f", edges[i+1], y))
	}
	if backward {
		slices.Reverse(corners)
	}
	return strings.Join(corners, " ")
}
