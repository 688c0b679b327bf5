package cli

import (
	"github.com/spf13/cobra"

	"github.com/clew/clew/api"
	"github.com/clew/clew/client"
	"github.com/clew/clew/internal/cli/render"
	"github.com/clew/clew/internal/cli/watch"
)

func newTraceCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "trace APP",
		Short:   "Draw an application's timeline, and name its critical path",
		Example: "  clew trace application_1410901177871_0001",
		Args:    oneApplication,
	}
	asJSON, connection := addJSONFlag(command), addConnectionFlags(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		return connection.with(func(manager *client.Client) error {
			response, err := manager.GetTrace(command.Context(), &api.GetTraceRequest{ApplicationId: args[0]})
			if err != nil {
				return err
			}
			if *asJSON {
				return render.JSON(command.OutOrStdout(), response.GetTrace())
			}
			return write(command, render.Waterfall(response.GetTrace(), watch.Columns(command.OutOrStdout())))
		})
	}
	return command
}
