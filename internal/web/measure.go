package web

import (
	"fmt"
	"math"

	"github.com/clew/clew/api"
)

// measure names one resource of a vector.
type measure string

const (
	memoryMeasure measure = "memory"
	vcoresMeasure measure = "vcores"
)

func (m measure) of(r *api.Resource) int64 {
	switch m {
	case memoryMeasure:
		return r.GetMemoryMb()
	case vcoresMeasure:
		return r.GetVcores()
	}
	return r.GetNamed()[string(m)]
}

// Amount writes an amount of it.
func (m measure) Amount(amount int64) string { return m.words(float64(amount)) }

func (m measure) words(amount float64) string {
	if m == memoryMeasure {
		return megabytes(amount)
	}
	return figure(amount)
}

// Label is its name in a heading.
func (m measure) Label() string {
	if m == memoryMeasure || m == vcoresMeasure {
		return capital(string(m))
	}
	return string(m)
}

func measures(named []string) []option[measure] {
	var all []option[measure]
	for _, name := range append([]string{string(memoryMeasure), string(vcoresMeasure)}, named...) {
		all = append(all, option[measure]{name, measure(name).Label(), measure(name)})
	}
	return all
}

func (v *visit) chooseMeasure(named []string) (measure, []choice, error) {
	return choose(v, "resource", string(memoryMeasure), measures(named))
}

// segment is a stretch of a bar, whose class gives its colour. Its place and width are in SVG's units.
type segment struct{ Class, X, Width string }

// thinnest keeps a small amount from looking like none.
const thinnest = 0.004

// stretch covers a bar of some length from one amount to another.
func stretch[N int64 | float64](class string, from, to, whole N) []segment {
	if to <= from || whole <= 0 || from >= whole {
		return nil
	}
	width := max(thinnest, float64(min(to, whole)-from)/float64(whole))
	return []segment{{class, fmt.Sprintf("%.2f%%", 100*min(1-width, float64(from)/float64(whole))), fmt.Sprintf("%.2f%%", 100*width)}}
}

// percent never rounds to none or all.
func percent[N int64 | float64](part, whole N) string {
	if whole <= 0 {
		return "–"
	}
	switch exact := 100 * float64(part) / float64(whole); {
	case exact > 0 && exact < 1:
		return "<1%"
	case exact > 99 && exact < 100:
		return "99%"
	default:
		return number(int64(math.Round(exact))) + "%"
	}
}

// gauge is how much of one resource is granted, and wanted.
type gauge struct {
	Measure              measure
	Used, Pending, Total int64
}

func (m measure) gauge(used, pending, total *api.Resource) gauge {
	return gauge{m, m.of(used), m.of(pending), m.of(total)}
}

func (g gauge) Percent() string { return percent(g.Used, g.Total) }
func (g gauge) Bar() []segment  { return stretch("used", 0, g.Used, g.Total) }
func (g gauge) Words() string {
	return g.Measure.Amount(g.Used) + " of " + g.Measure.Amount(g.Total)
}
