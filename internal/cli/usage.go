package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/clew/clew/api"
	"github.com/clew/clew/client"
	"github.com/clew/clew/internal/cli/render"
	"github.com/clew/clew/internal/cli/when"
)

var usageGroups = map[string]api.UsageGroup{
	"queue": api.UsageGroup_USAGE_GROUP_QUEUE, "user": api.UsageGroup_USAGE_GROUP_USER,
	"tag": api.UsageGroup_USAGE_GROUP_TAG, "app": api.UsageGroup_USAGE_GROUP_APPLICATION,
}

func newUsageCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "usage",
		Short:   "Show the MB-seconds and vcore-seconds that were granted and really used",
		Example: "  clew usage --by user --since 7d\n  clew usage --by queue --since 2026-03-01 --until 2026-04-01 --csv",
		Args:    noArguments,
	}
	by := command.Flags().String("by", "queue", "the `GROUP` of each row: queue, user, tag or app")
	asCSV := command.Flags().Bool("csv", false, "print CSV")
	period, asJSON, connection := addPeriodFlags(command), addJSONFlag(command), addConnectionFlags(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		group, known := usageGroups[*by]
		if !known {
			return fmt.Errorf("--by %.100q is not a grouping; give queue, user, tag or app", *by)
		}
		if *asJSON && *asCSV {
			return errors.New("give --json or --csv, not both")
		}
		sinceMs, untilMs, err := period.read()
		if err != nil {
			return err
		}
		return connection.with(func(manager *client.Client) error {
			usage, err := manager.GetUsage(command.Context(), &api.GetUsageRequest{By: group, SinceMs: sinceMs, UntilMs: untilMs})
			if folded := usage.GetFoldedRows(); folded > 0 {
				warn(command, "the last row sums the %d smallest; a shorter period has fewer", folded)
			}
			switch {
			case err != nil:
				return err
			case *asJSON:
				return render.UsageJSON(command.OutOrStdout(), usage.GetRows())
			case *asCSV:
				return render.UsageCSV(command.OutOrStdout(), usage.GetRows())
			}
			return write(command, render.UsageTable(*by, usage))
		})
	}
	return command
}

// period is the flags --since and --until.
type period struct {
	command      *cobra.Command
	since, until string
}

func addPeriodFlags(command *cobra.Command) *period {
	p := &period{command: command}
	command.Flags().StringVar(&p.since, "since", "", "start at this `TIME`: RFC 3339, a date, or an age such as 2h or 7d")
	command.Flags().StringVar(&p.until, "until", "", "stop just before this `TIME`")
	return p
}

func (p *period) read() (sinceMs, untilMs int64, err error) {
	if err := refuseEmpty(p.command, "since", "until"); err != nil {
		return 0, 0, err
	}
	return when.Period(p.since, p.until, time.Now())
}

// refuseEmpty keeps an unset variable in a script from widening a question to all of history.
func refuseEmpty(command *cobra.Command, names ...string) error {
	for _, name := range names {
		flag := command.Flags().Lookup(name)
		if value := flag.Value.String(); flag.Changed && (value == "" || value == "[]" && flag.Value.Type() == "stringSlice") {
			return fmt.Errorf("--%s is empty; give it a value, or leave it out", name)
		}
	}
	return nil
}
