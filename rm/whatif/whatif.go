// Package whatif runs the workload of a recorded period through the manager's own decisions, with
// simulated nodes and masters on a simulated clock, under another configuration or number of nodes.
// It only reads the log, and the same log and options give the same report. docs/whatif.md says
// what it assumes of masters.
package whatif

import (
	"context"
	"fmt"

	"github.com/clew/clew/api"
	"github.com/clew/clew/eventlog"
)

// maxNodes is twice the size that clew is built for.
const maxNodes = 20_000

// Options say which period to replay, and what to change.
type Options struct {
	// SinceMs and UntilMs bound the period, the latter from outside. 0 leaves that end open.
	SinceMs, UntilMs int64
	// Config holds for the whole period. Nil keeps the recorded ones, refreshes included.
	Config *api.Config
	// Nodes is the most nodes in use at once. 0 keeps the recorded ones.
	Nodes int
}

// Report is what became of the applications that were submitted in a period.
type Report struct {
	SinceMs int64 `json:"sinceMs"`
	UntilMs int64 `json:"untilMs"`
	// RecordedNodes is the most nodes that were in use at once, and Nodes the same in the replay.
	RecordedNodes int `json:"recordedNodes"`
	Nodes         int `json:"nodes"`
	// Earlier counts the applications from before the period, which take room and are in no figure.
	Earlier int   `json:"earlierApplications"`
	Queues  []Row `json:"queues"`
	Total   Row   `json:"total"`
	// Refusals are the commonest reasons for which the replay rejects what the record did not.
	Refusals []Refusal `json:"refusals,omitempty"`
	// Error is how far a replay with nothing changed is from the record.
	Error Deviation `json:"error"`
}

// Refusal is what the manager would have told some applications.
type Refusal struct {
	Reason       string `json:"reason"`
	Applications int    `json:"applications"`
}

// Row sets the record of one queue, or of all, beside its replay.
type Row struct {
	Queue    string  `json:"queue,omitempty"`
	Recorded Figures `json:"recorded"`
	WhatIf   Figures `json:"whatIf"`
}

// Figures sum up some applications.
type Figures struct {
	Applications int `json:"applications"`
	// Rejected were refused, or had an ask refused.
	Rejected int `json:"rejected"`
	// NeverFinish finished in the record, and in the replay wait for ever, or run out of lifetime or attempts.
	NeverFinish int `json:"neverFinish"`
	// Open had not finished when the period ended.
	Open        int `json:"open"`
	Preemptions int `json:"preemptions"`
	// MasterWait is from a submission to its first master's grant.
	MasterWait Spread `json:"masterWait"`
	// AskWait is from an ask to its grant, for every container but the masters'.
	AskWait Spread `json:"askWait"`
	// Finish is from a submission to its final state.
	Finish Spread `json:"finish"`
}

// Spread describes some lengths of time.
type Spread struct {
	Count  int   `json:"count"`
	MeanMs int64 `json:"meanMs"`
	P95Ms  int64 `json:"p95Ms"`
	MaxMs  int64 `json:"maxMs"`
}

// Deviation compares a replay with the record, application by application and grant by grant, so
// that errors cannot cancel out. Each Spread is of absolute differences.
type Deviation struct {
	Exact bool `json:"exact"`
	// Applications counts those with another outcome, queue, or number of grants or preemptions.
	Applications int    `json:"applications"`
	MasterWait   Spread `json:"masterWait"`
	AskWait      Spread `json:"askWait"`
	Finish       Spread `json:"finish"`
}

// Run replays a period as it was and, if the options change anything, as it might have been.
func Run(ctx context.Context, log eventlog.Store, options Options) (*Report, error) {
	return runWithin(ctx, log, options, standardLimits)
}

func runWithin(ctx context.Context, log eventlog.Store, options Options, limits limits) (*Report, error) {
	if options.Nodes < 0 || options.Nodes > maxNodes {
		return nil, fmt.Errorf("cannot replay on %d nodes; give 1 to %d", options.Nodes, maxNodes)
	}
	load, err := readWorkload(ctx, log, options, limits)
	if err != nil {
		return nil, err
	}
	if options.Nodes > 0 && load.peakNodes == 0 {
		return nil, fmt.Errorf("no node was in use in the period, so there is none to make %d of; give a longer period", options.Nodes)
	}
	unchanged, err := replayWorkload(ctx, load, Options{}, limits)
	if err != nil {
		return nil, err
	}
	changed := unchanged
	if options.Config != nil || options.Nodes != 0 {
		if changed, err = replayWorkload(ctx, load, options, limits); err != nil {
			return nil, err
		}
	}
	report := &Report{
		SinceMs: load.startMs, UntilMs: load.endMs, RecordedNodes: load.peakNodes, Nodes: load.peakNodes,
		Earlier: len(load.start.Apps), Refusals: refusals(changed), Error: deviation(load.recorded, unchanged),
	}
	if options.Nodes != 0 {
		report.Nodes = options.Nodes
	}
	report.Queues, report.Total = rows(load.recorded, changed)
	return report, nil
}

// limits keep a replay to a few minutes and about a gigabyte.
type limits struct {
	commits, events int
	// asked counts containers, granted or not.
	asked int
	// decisions ends a replay in which preemption goes round in circles.
	decisions int
}

var standardLimits = limits{commits: 10_000_000, events: 5_000_000, asked: 1_000_000, decisions: 20_000_000}

func errTooLarge(limit int, what string) error {
	return fmt.Errorf("the period has more than %d %s, which is the limit; give a shorter one with --since and --until", limit, what)
}
