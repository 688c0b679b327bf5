package cli

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/clew/clew/api"
	"github.com/clew/clew/client"
	"github.com/clew/clew/internal/cli/render"
)

var nodeStates = []string{"NEW", "RUNNING", "UNHEALTHY", "DECOMMISSIONED", "LOST", "REBOOTED", "DECOMMISSIONING", "SHUTDOWN"}

func newNodeCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "node",
		Short:   "List the nodes",
		Example: "  clew node -list\n  clew node -list -states LOST,SHUTDOWN",
		Args:    noArguments,
	}
	command.Flags().Bool("list", false, "list the running nodes")
	all := command.Flags().Bool("all", false, "list those in any state")
	given := command.Flags().StringSlice("states", []string{"RUNNING"}, "list those in these `STATES`")
	markYarnOptions(command)
	asJSON, connection := addJSONFlag(command), addConnectionFlags(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		if _, err := chosenAction(command, "list"); err != nil {
			return err
		}
		states, err := yarnStates("node", *given, nodeStates)
		if err != nil {
			return err
		}
		return connection.with(func(manager *client.Client) error {
			response, err := manager.ListNodes(command.Context(), &api.ListNodesRequest{})
			if err != nil {
				return err
			}
			reports := slices.DeleteFunc(response.GetReports(), func(report *api.NodeReport) bool {
				return !*all && !slices.Contains(states, render.Enum(report.GetNode().GetState()))
			})
			if *asJSON {
				return render.JSONList(command.OutOrStdout(), reports)
			}
			return write(command, render.NodeList(reports))
		})
	}
	return command
}
