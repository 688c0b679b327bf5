package cli

import (
	"bufio"
	"errors"
	"fmt"
	"math/big"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/internal/audit"
	"github.com/clew/clew/internal/backup"
	"github.com/clew/clew/internal/cli/render"
)

// progressEvery keeps a short job silent.
const progressEvery = 3 * time.Second

func newAuditCommand() *cobra.Command {
	return parentCommand("audit", "Check that history is whole, or export it", newVerifyCommand(), newExportCommand())
}

// parentCommand fails without one of its commands, so that a script with a misspelt check does not pass.
func parentCommand(name, short string, children ...*cobra.Command) *cobra.Command {
	command := &cobra.Command{Use: name, Short: short, Args: noArguments}
	command.AddCommand(children...)
	command.RunE = func(command *cobra.Command, _ []string) error {
		var names []string
		for _, child := range children {
			names = append(names, "`"+child.CommandPath()+"`")
		}
		return fmt.Errorf("give %s", strings.Join(names, " or "))
	}
	return command
}

// progressTo prints a line every few seconds.
func progressTo(command *cobra.Command) backup.Progress {
	last := time.Now()
	return func(step string, reached eventlog.Position) {
		if time.Since(last) >= progressEvery {
			last = time.Now()
			warn(command, "%s: at slot %d, of %s", step, reached.Slot, render.Time(reached.TimeMs))
		}
	}
}

func newVerifyCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "verify",
		Short: "Check the chain of hashes, the invariants and the snapshots, and print the head's hash",
		Long: "Reads the whole log, through the running manager or from --data or --kafka, and exits with 1 unless it is whole.\n" +
			"Note the head's hash elsewhere: with --head, a later run shows that the log was neither cut short nor rewritten.",
		Example: "  clew audit verify\n  clew audit verify --data /var/lib/clew --head \"$(cat noted-hash)\"",
		Args:    noArguments,
	}
	head := command.Flags().String("head", "", "fail unless the commit with this `HASH` is in the chain")
	asJSON, source := addJSONFlag(command), addLogSourceFlags(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		var options audit.Options
		if command.Flags().Changed("head") {
			noted, err := eventlog.ParseHash(strings.TrimSpace(*head))
			if err != nil {
				return fmt.Errorf("--head: %w", err)
			}
			options.Noted = &noted
		}
		return source.with(command.Context(), func(store eventlog.Store) error {
			end, err := store.End(command.Context())
			if err != nil {
				return err
			}
			last := time.Now()
			options.Progress = func(reached eventlog.Position) {
				if time.Since(last) >= progressEvery {
					last = time.Now()
					warn(command, "verified through slot %d (%d%%)", reached.Slot, 100*reached.Offset/max(end, reached.Offset, 1))
				}
			}
			report, err := audit.Verify(command.Context(), store, options)
			return printVerdict(command, *asJSON, store.String(), report, err)
		})
	}
	return command
}

// verdict is the JSON of audit verify.
type verdict struct {
	OK      bool          `json:"ok"`
	Problem string        `json:"problem,omitempty"`
	BadSlot eventlog.Slot `json:"badSlot,omitempty"`
	headJSON
	NotedSlot      eventlog.Slot `json:"notedSlot,omitempty"`
	Events         uint64        `json:"events"`
	Applications   uint64        `json:"applications"`
	Containers     uint64        `json:"containers"`
	Snapshots      uint64        `json:"snapshots"`
	MbSeconds      string        `json:"mbSeconds"`
	VcoreSeconds   string        `json:"vcoreSeconds"`
	ForeignRecords uint64        `json:"foreignRecords"`
	RepeatRecords  uint64        `json:"repeatRecords"`
}

type headJSON struct {
	HeadSlot eventlog.Slot `json:"headSlot"`
	HeadHash string        `json:"headHash"`
	HeadTime string        `json:"headTime"`
}

func headOf(head eventlog.Position) headJSON {
	return headJSON{head.Slot, head.Hash.String(), audit.UTC(head.TimeMs)}
}

func describeHead(head eventlog.Position) string {
	return fmt.Sprintf("Head slot:  %d, of %s\nHead hash:  %s\n", head.Slot, render.Time(head.TimeMs), head.Hash)
}

func printVerdict(command *cobra.Command, asJSON bool, log string, report audit.Report, problem error) error {
	seconds := func(ms *big.Int) string { return new(big.Rat).SetFrac(ms, big.NewInt(1000)).FloatString(3) }
	v := verdict{
		headJSON: headOf(report.Head), NotedSlot: report.NotedSlot,
		Events: report.Events, Applications: report.Applications, Containers: report.Containers, Snapshots: report.Snapshots,
		MbSeconds: seconds(report.MbMs), VcoreSeconds: seconds(report.VcoreMs), ForeignRecords: report.Foreign, RepeatRecords: report.Repeats,
	}
	title := "The log is whole.\n"
	if fault, bad := errors.AsType[*audit.Fault](problem); bad {
		v.BadSlot, v.Problem, title = fault.Slot, fault.Reason, fmt.Sprintf("The log FAILS at slot %d. What comes before is whole:\n", fault.Slot)
		problem = fmt.Errorf("%s: %w; use `clew restore`, or keep what comes before with `clew log salvage`", log, fault)
	} else if errors.Is(problem, audit.ErrNotInChain) {
		v.Problem, title = problem.Error(), "The log FAILS: it does not hold the noted hash.\n"
	} else if problem != nil {
		return problem
	} else if report.Head.Slot == 0 {
		return fmt.Errorf("%s holds no commit; check the data folder or the topic", log)
	}
	if v.OK = problem == nil; asJSON {
		return errors.Join(problem, render.JSONLine(command.OutOrStdout(), v))
	}
	if report.Head.Slot == 0 {
		return problem
	}
	summary := title + describeHead(report.Head)
	if v.NotedSlot != 0 {
		summary += fmt.Sprintf("Noted hash: is that of slot %d\n", v.NotedSlot)
	}
	summary += fmt.Sprintf("History:    %s, %s, %s, %s\nBilled:     %s MB-seconds and %s vcore-seconds, to containers that have ended\nSkipped:    %s, %s\n",
		counted(v.Events, "event"), counted(v.Applications, "application"), counted(v.Containers, "container"), counted(v.Snapshots, "snapshot"),
		v.MbSeconds, v.VcoreSeconds, counted(v.ForeignRecords, "foreign record"), counted(v.RepeatRecords, "repeat"))
	return errors.Join(problem, write(command, summary))
}

func counted(n uint64, noun string) string { return render.Count(int64(n), noun) }

func newExportCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "export",
		Short: "Print history as JSON Lines, an event a line, with each commit's slot and hash",
		Long: "Prints the events that were committed from --since up to, but not at, --until. So adjoining periods hold each event once.\n" +
			"It reads through the running manager, or from --data or --kafka.",
		Example: "  clew audit export --since 2026-03-01 --until 2026-04-01 > march.jsonl",
		Args:    noArguments,
	}
	period, source := addPeriodFlags(command), addLogSourceFlags(command)
	command.Flags().Bool("json", true, "print JSON, as it always does")
	command.RunE = func(command *cobra.Command, _ []string) error {
		sinceMs, untilMs, err := period.read()
		if err != nil {
			return err
		}
		return source.with(command.Context(), func(store eventlog.Store) error {
			out := bufio.NewWriter(command.OutOrStdout())
			err := audit.Export(command.Context(), store, sinceMs, untilMs, func(entry audit.Entry) error { return render.JSONLine(out, entry) })
			if flushErr := out.Flush(); err == nil {
				return flushErr
			}
			return err
		})
	}
	return command
}
