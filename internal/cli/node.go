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
		Example: "  clew node -list\n  clew node -list -states UNHEALTHY,LOST -showDetails",
		Args:    noArguments,
	}
	command.Flags().Bool("list", false, "list the running nodes")
	all := command.Flags().Bool("all", false, "list those in any state")
	given := command.Flags().StringSlice("states", []string{"RUNNING"}, "list those in these `STATES`")
	details := command.Flags().Bool("showDetails", false, "add each node's resources, health and last heartbeat")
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
			if !*all && !*asJSON && !command.Flags().Changed("states") {
				mentionNodesOut(command, response.GetReports())
			}
			reports := slices.DeleteFunc(response.GetReports(), func(report *api.NodeReport) bool {
				return !*all && !slices.Contains(states, render.Enum(report.GetNode().GetState()))
			})
			if *asJSON {
				return render.JSONList(command.OutOrStdout(), reports)
			}
			if *details {
				return write(command, render.NodeDetails(reports))
			}
			return write(command, render.NodeList(reports))
		})
	}
	return command
}

// mentionNodesOut keeps the plain list, which has only the running nodes, from hiding those that take no work.
func mentionNodesOut(command *cobra.Command, reports []*api.NodeReport) {
	for _, state := range []api.NodeState{api.NodeState_NODE_STATE_UNHEALTHY, api.NodeState_NODE_STATE_DECOMMISSIONING} {
		if count := countNodesIn(reports, state); count > 0 {
			warn(command, "not listed: %s; add -all", render.Count(count, render.Enum(state)+" node"))
		}
	}
}

func countNodesIn(reports []*api.NodeReport, state api.NodeState) (count int) {
	for _, report := range reports {
		if report.GetNode().GetState() == state {
			count++
		}
	}
	return count
}
