package cli

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/clew/clew/api"
	"github.com/clew/clew/client"
	"github.com/clew/clew/internal/cli/render"
)

func newClusterCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "cluster",
		Short:   "List the cluster's node labels",
		Example: "  clew cluster --list-node-labels\n  clew cluster --json    # with its size, its load and its counts",
		Args:    noArguments,
	}
	var labels, attributes bool
	flags := command.Flags()
	flags.BoolVar(&labels, "lnl", false, "the same as --list-node-labels")
	flags.BoolVar(&attributes, "lna", false, "the same as --list-node-attributes")
	lackOptions(command, "the labels are in the log, and only a manager reads them", "dnl", "directly-access-node-label-store")
	markYarnOptions(command)
	flags.BoolVar(&labels, "list-node-labels", false, "list the labels, and whether each is exclusive")
	flags.BoolVar(&attributes, "list-node-attributes", false, "list the nodes' attributes, of which clew has none")
	asJSON, connection := addJSONFlag(command), addConnectionFlags(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		if labels && attributes || !labels && !attributes && !*asJSON {
			return misuse(errors.New("give --list-node-labels, --list-node-attributes or --json"))
		}
		return connection.with(func(manager *client.Client) error {
			response, err := manager.GetCluster(command.Context(), &api.GetClusterRequest{})
			named := slices.DeleteFunc(slices.Clone(response.GetLabels()), func(label *api.LabelReport) bool { return label.GetName() == "" })
			switch {
			case err != nil:
				return err
			case attributes && *asJSON:
				return write(command, "[]\n")
			case attributes:
				return write(command, "\n")
			case labels && *asJSON:
				return render.JSONList(command.OutOrStdout(), named)
			case labels:
				return write(command, render.NodeLabels(named))
			}
			return render.JSON(command.OutOrStdout(), response)
		})
	}
	return command
}
