package main

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"text/tabwriter"
)

// finding is one row of the table, and one bar of the chart.
type finding struct {
	measure, clew, target string
	// beside is YARN's figure or the machine's floor, from the same run.
	beside string
	// margin is how many times better than its target the figure is, so that under 1 is a miss. A finding
	// with no target has none.
	margin float64
}

func (f finding) verdict() string {
	switch {
	case f.target == "":
		return ""
	case f.margin >= 1:
		return "met"
	}
	return "MISSED"
}

// report gathers the findings of a run.
type report struct{ findings []finding }

// add also says each finding at once, as a whole run is long.
func (r *report) add(f finding) {
	r.findings = append(r.findings, f)
	fmt.Fprintf(os.Stderr, "%s: %s; %s\n", f.measure, f.clew, f.beside)
}

func (r *report) writeTable(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintf(table, "measure (%d cores)\tclew\ttarget\t\tbeside it\n", runtime.NumCPU()) // Flush has the error.
	for _, f := range r.findings {
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", f.measure, f.clew, f.target, f.verdict(), f.beside)
	}
	return table.Flush()
}
