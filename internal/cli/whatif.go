package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/internal/cli/render"
	"github.com/clew/clew/internal/config"
	"github.com/clew/clew/rm/whatif"
)

func newWhatIfCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "whatif",
		Short: "Run a recorded period through the scheduler under another configuration or number of nodes",
		Long: "Replays the applications that were submitted in a period, and prints their waits, finish times and\n" +
			"preemptions by queue, beside what happened. It changes nothing in the cluster.\n" +
			"Without --conf it uses the configurations in the log, refreshes included; it does not read $HADOOP_CONF_DIR.",
		Example: "  clew whatif --conf new-conf --since 7d\n  clew whatif --nodes 40 --since 2026-03-01 --until 2026-03-02",
		Args:    noArguments,
	}
	dir := command.Flags().String("conf", "", "replay under the configuration in this `DIR` (default: the recorded ones)")
	nodes := command.Flags().Int("nodes", 0, "replay with at most `N` nodes at once (default: the recorded ones)")
	period, asJSON, source := addPeriodFlags(command), addJSONFlag(command), addLogSourceFlags(command)
	command.RunE = func(command *cobra.Command, _ []string) (err error) {
		options := whatif.Options{Nodes: *nodes}
		if command.Flags().Changed("nodes") && *nodes < 1 {
			return fmt.Errorf("--nodes is %d; give 1 or more, or leave it out for the recorded nodes", *nodes)
		}
		if options.SinceMs, options.UntilMs, err = period.read(); err != nil {
			return err
		}
		if command.Flags().Changed("conf") {
			if *dir == "" {
				return errors.New("--conf is empty; name a directory, or leave it out for the recorded configurations")
			}
			loaded, err := config.Load(*dir)
			if err != nil {
				return err
			}
			for _, problem := range loaded.Warnings {
				warn(command, "%v", problem)
			}
			if count := len(loaded.Ignored); count > 0 {
				warn(command, "%s would be ignored; `clew config check %s` lists them", render.Count(count, "setting"), *dir)
			}
			options.Config = loaded.Cluster
		}
		return source.with(command.Context(), func(log eventlog.Store) error {
			report, err := whatif.Run(command.Context(), log, options)
			switch {
			case err != nil:
				return err
			case *asJSON:
				return render.JSONLine(command.OutOrStdout(), report)
			}
			return write(command, render.WhatIf(report, *dir))
		})
	}
	return command
}
