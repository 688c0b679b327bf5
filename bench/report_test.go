package main

import (
	"encoding/xml"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var someFindings = &report{findings: []finding{
	{measure: "ahead <far>", clew: "4 ms", target: "16 ms", margin: 4},
	{measure: "behind", clew: "32 ms", target: "16 ms", margin: 0.5},
	{measure: "level", clew: "16 ms", target: "16 ms", margin: 1},
	{measure: "aside", clew: "1 s"},
}}

type bar struct {
	Class string  `xml:"class,attr"`
	X     float64 `xml:"x,attr"`
	Width string  `xml:"width,attr"`
}

func barsOf(t *testing.T, r *report) []bar {
	var svg struct {
		Rects []bar `xml:"rect"`
	}
	require.NoError(t, xml.Unmarshal([]byte(r.chart()), &svg))
	return svg.Rects[1:] // The first is the ground.
}

func TestTableJudgesOnlyFindingsWithATarget(t *testing.T) {
	var table strings.Builder
	require.NoError(t, someFindings.writeTable(&table))
	var lastWords []string
	for line := range strings.Lines(table.String()) {
		words := strings.Fields(line)
		lastWords = append(lastWords, words[len(words)-1])
	}
	require.Equal(t, []string{"met", "MISSED", "met", "s"}, lastWords[1:])
}

func TestChartGivesEachDoublingTheSameLength(t *testing.T) {
	bars := barsOf(t, someFindings)
	require.Len(t, bars, 3)
	target := bars[2].X
	require.InDelta(t, plotLeft+(plotRight-plotLeft)/3.0, target, 0.1)
	require.Equal(t, []bar{{"met", target, "226.7"}, {"missed", plotLeft, "113.3"}}, bars[:2])
}

func TestChartHasAPlaceForAnyMargin(t *testing.T) {
	for _, margin := range []float64{0, 1e9, math.Inf(1), math.NaN()} {
		x := barsOf(t, &report{findings: []finding{{target: "some", margin: margin}}})[0].X
		require.True(t, plotLeft <= x && x <= plotRight, "a margin of %v is drawn at %v", margin, x)
	}
}

func TestOnlyChoosesPartsByName(t *testing.T) {
	parts := []part{{name: "a"}, {name: "b"}, {name: "c"}}
	for only, want := range map[string]string{"": "a,b,c", "c,a": "c,a"} {
		chosen, err := choose(parts, only)
		require.NoError(t, err)
		require.Equal(t, want, partNames(chosen))
	}
	_, err := choose(parts, "a,d")
	require.ErrorContains(t, err, `"d": choose among a,b,c`)
}
