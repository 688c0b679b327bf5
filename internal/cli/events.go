package cli

import (
	"bufio"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/clew/clew/api"
	"github.com/clew/clew/client"
	"github.com/clew/clew/internal/cli/render"
	"github.com/clew/clew/internal/cluster"
)

func newEventsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "events",
		Short: "Print the log, an event a line",
		Example: `  clew events --app application_1410901177871_0001
  clew events --kind config_changed,node_left --since 7d
  clew events --since 1m --follow --json`,
		Args: noArguments,
	}
	request, flags := &api.StreamEventsRequest{}, command.Flags()
	flags.StringVar(&request.ApplicationId, "app", "", "only those of the application with this `ID`")
	flags.StringVar(&request.NodeId, "node", "", "only those of the node at this `HOST:PORT`")
	flags.StringSliceVar(&request.Kinds, "kind", nil, "only those of these `KINDS`, such as container_ended")
	flags.StringVar(&request.Actor, "actor", "", "only those made by the user, node or attempt with this `NAME`")
	flags.BoolVarP(&request.Follow, "follow", "f", false, "wait for more; with --app, until the application is over")
	period, asJSON, connection := addPeriodFlags(command), addJSONFlag(command), addConnectionFlags(command)
	command.RunE = func(command *cobra.Command, _ []string) (err error) {
		if request.SinceMs, request.UntilMs, err = period.read(); err != nil {
			return err
		}
		if err := refuseEmpty(command, "node", "kind", "actor"); err != nil {
			return err
		}
		if err := checkKinds(request.GetKinds()); err != nil {
			return err
		}
		if flags.Changed("app") {
			if err := checkApplicationID(request.GetApplicationId()); err != nil {
				return err
			}
		}
		return connection.with(func(manager *client.Client) error {
			out := bufio.NewWriter(command.OutOrStdout())
			for commit, err := range manager.Events(command.Context(), request) {
				if err != nil {
					return err
				}
				for _, event := range commit.GetEvents() {
					if *asJSON {
						err = render.EventJSON(out, commit.GetSlot(), event)
					} else {
						_, err = out.WriteString(render.EventLine(commit.GetSlot(), event))
					}
					if err != nil {
						return err
					}
				}
				if err := out.Flush(); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return command
}

func checkKinds(kinds []string) error {
	var known []string
	for _, kind := range cluster.EventKinds() {
		known = append(known, string(kind))
	}
	for _, kind := range kinds {
		if !slices.Contains(known, kind) {
			return fmt.Errorf("--kind %.100q is not a kind of event; give some of %s", kind, strings.Join(slices.Sorted(slices.Values(known)), ", "))
		}
	}
	return nil
}
