package cli

import (
	"github.com/spf13/cobra"

	"github.com/clew/clew/api"
	"github.com/clew/clew/client"
	"github.com/clew/clew/internal/cli/render"
)

func newExplainCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "explain APP",
		Short:   "Say why an application waits, waited or failed, and who preempted it",
		Example: "  clew explain application_1410901177871_0001",
		Args:    oneApplication,
	}
	asJSON, connection := addJSONFlag(command), addConnectionFlags(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		return connection.with(func(manager *client.Client) error {
			response, err := manager.ExplainApplication(command.Context(), &api.ExplainApplicationRequest{ApplicationId: args[0]})
			if err != nil {
				return err
			}
			if *asJSON {
				return render.JSON(command.OutOrStdout(), response)
			}
			return writeLines(command, response.GetLines())
		})
	}
	return command
}
