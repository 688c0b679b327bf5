package render

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/clew/clew/internal/text"
	"github.com/clew/clew/rm/whatif"
)

// WhatIf sets a replay beside the record. confDir is empty if it kept the recorded configurations.
func WhatIf(report *whatif.Report, confDir string) string {
	var out strings.Builder
	fmt.Fprintf(&out, "Period:  %s to %s\n", Time(report.SinceMs), Time(report.UntilMs))
	conf := "the recorded configuration"
	if confDir != "" {
		conf = "the configuration in " + text.Line(confDir)
	}
	fmt.Fprintf(&out, "What if: %s, on %s (recorded: %d)\n\n", conf, Count(report.Nodes, "node"), report.RecordedNodes)

	rows := [][]string{
		{"", "", "", "MASTER WAIT", "", "ASK WAIT", "", "FINISH", "", "", "", "NEVER", ""},
		{"QUEUE", "", "APPS", "mean", "p95", "mean", "p95", "mean", "p95", "PREEMPTED", "REJECTED", "FINISH", "OPEN"},
	}
	for _, row := range report.Queues {
		rows = append(rows, figuresRow(cmp.Or(row.Queue, "(none)"), "recorded", row.Recorded), figuresRow("", "what if", row.WhatIf))
	}
	rows = append(rows, figuresRow("Total", "recorded", report.Total.Recorded), figuresRow("", "what if", report.Total.WhatIf))
	out.WriteString(table("llrrrrrrrrrrr", rows) + "\n")

	for _, refusal := range report.Refusals {
		fmt.Fprintf(&out, "%s would be rejected: %s\n", Count(refusal.Applications, "application"), text.Line(refusal.Reason))
	}
	if report.Earlier > 0 {
		fmt.Fprintf(&out, "In no figure: %s from before the period, which took room.\n", Count(report.Earlier, "application"))
	}
	if report.Total.Recorded.Open > 0 {
		out.WriteString("Open applications had not finished when the period ended. The replay stops them there.\n")
	}
	return out.String() + deviation(report.Error)
}

func figuresRow(queue, side string, f whatif.Figures) []string {
	row := []string{queue, side, strconv.Itoa(f.Applications)}
	for _, s := range []whatif.Spread{f.MasterWait, f.AskWait, f.Finish} {
		if s.Count == 0 {
			row = append(row, "-", "-")
		} else {
			row = append(row, Duration(s.MeanMs), Duration(s.P95Ms))
		}
	}
	return append(row, strconv.Itoa(f.Preemptions), strconv.Itoa(f.Rejected), strconv.Itoa(f.NeverFinish), strconv.Itoa(f.Open))
}

func deviation(d whatif.Deviation) string {
	if d.Exact {
		return "Error: none. With nothing changed, the replay gives back every recorded wait and finish time.\n"
	}
	rows := [][]string{{"", "mean", "p95", "max"}}
	for i, s := range []whatif.Spread{d.MasterWait, d.AskWait, d.Finish} {
		rows = append(rows, []string{[]string{"  master wait", "  ask wait", "  finish"}[i], Duration(s.MeanMs), Duration(s.P95Ms), Duration(s.MaxMs)})
	}
	out := "Error: with nothing changed, the replay is this far from the record. Trust no smaller difference.\n" + table("lrrr", rows)
	if d.Applications > 0 {
		out += fmt.Sprintf("  %s had another outcome, queue, or number of grants or preemptions.\n", Count(d.Applications, "application"))
	}
	return out
}
