package cli

import (
	"fmt"
	"net"
	"slices"

	"github.com/spf13/cobra"

	"github.com/clew/clew/api"
	"github.com/clew/clew/client"
	"github.com/clew/clew/internal/cli/render"
	"github.com/clew/clew/internal/hadoop/yarnview"
)

func newNodeCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "node",
		Short:   "List and inspect the nodes",
		Example: "  clew node -list\n  clew node -list -states UNHEALTHY,LOST -showDetails\n  clew node -status worker7:8041",
		Args:    noArguments,
	}
	command.Flags().Bool("list", false, "list the running nodes")
	all := command.Flags().Bool("all", false, "list those in any state")
	given := command.Flags().StringSlice("states", []string{"RUNNING"}, "list those in these `STATES`")
	details := command.Flags().Bool("showDetails", false, "add each node's resources and how much of them is really used")
	status := command.Flags().String("status", "", "report on the node with this `ID`")
	markYarnOptions(command)
	asJSON, connection := addJSONFlag(command), addConnectionFlags(command)
	connection.completeFrom(nodeIDs, "status")
	completeWords(command, yarnview.NodeStates, "states")
	command.RunE = func(command *cobra.Command, _ []string) error {
		action, err := chosenAction(command, "list", "status")
		if err != nil {
			return err
		}
		if err := onlyWith(command, action, map[string][]string{"all": {"list"}, "states": {"list"}, "showDetails": {"list"}}); err != nil {
			return err
		}
		if action == "status" {
			return connection.with(func(manager *client.Client) error { return reportNode(command, manager, *status, *asJSON) })
		}
		states, err := yarnStates("node", *given, yarnview.NodeStates)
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
			if asYarn(command) {
				return write(command, render.YarnNodeList(reports, *details))
			}
			if *details {
				return write(command, render.NodeDetails(reports))
			}
			return write(command, render.NodeList(reports))
		})
	}
	return command
}

func reportNode(command *cobra.Command, manager *client.Client, id string, asJSON bool) error {
	if _, _, err := net.SplitHostPort(id); err != nil {
		return fmt.Errorf("%.100q is not a node's id, which is HOST:PORT; `clew node -list -all` shows them", id)
	}
	response, err := manager.GetNode(command.Context(), &api.GetNodeRequest{NodeId: id})
	switch {
	case api.KindOf(err) == api.ErrorKind_ERROR_KIND_NOT_FOUND && !asJSON: // YARN counts this as a success.
		return &yarnAnswer{error: err, stdout: "Could not find the node report for node id : " + id}
	case err != nil:
		return err
	case asJSON:
		return render.JSON(command.OutOrStdout(), response.GetReport())
	}
	return write(command, render.NodeStatus(response.GetReport()))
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
