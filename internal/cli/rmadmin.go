package cli

import (
	"github.com/spf13/cobra"

	"github.com/clew/clew/api"
	"github.com/clew/clew/client"
	"github.com/clew/clew/internal/cli/render"
	"github.com/clew/clew/internal/text"
)

func newRMAdminCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "rmadmin",
		Short:   "Administer the manager",
		Example: "  clew rmadmin -refreshQueues\n  clew rmadmin -getServiceState --rm http://rm2:8088",
		Args:    noArguments,
	}
	refresh := command.Flags().Bool("refreshQueues", false, "make the manager read its --conf again; it takes all of it or none")
	command.Flags().Bool("getServiceState", false, "print whether the manager is active or standby")
	markYarnOptions(command)
	asJSON, connection := addJSONFlag(command), addConnectionFlags(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		if _, err := chosenAction(command, "refreshQueues", "getServiceState"); err != nil {
			return err
		}
		return connection.with(func(manager *client.Client) error {
			if *refresh {
				return refreshQueues(command, manager, *asJSON)
			}
			return serviceState(command, manager, *asJSON)
		})
	}
	return command
}

func refreshQueues(command *cobra.Command, manager *client.Client, asJSON bool) error {
	response, err := manager.RefreshQueues(command.Context(), &api.RefreshQueuesRequest{})
	if err != nil {
		return err
	}
	if asJSON {
		return render.JSON(command.OutOrStdout(), response)
	}
	for _, warning := range response.GetWarnings() {
		warn(command, "warning: %s", warning)
	}
	if len(response.GetChanges()) == 0 {
		warn(command, "the configuration has not changed")
	}
	return writeLines(command, response.GetChanges())
}

func serviceState(command *cobra.Command, manager *client.Client, asJSON bool) error {
	response, err := manager.GetServiceState(command.Context(), &api.GetServiceStateRequest{})
	if err != nil {
		return err
	}
	if asJSON {
		return render.JSONLine(command.OutOrStdout(), struct {
			Active   bool   `json:"active"`
			NotReady string `json:"notReady,omitempty"`
		}{response.GetActive(), response.GetNotReady()})
	}
	if !response.GetActive() {
		return write(command, "standby\n")
	}
	if response.GetNotReady() != "" {
		warn(command, "it is not ready: %s", response.GetNotReady())
	}
	return write(command, "active\n")
}

func writeLines(command *cobra.Command, lines []string) error {
	for _, line := range lines {
		if err := write(command, text.Lines(line)+"\n"); err != nil {
			return err
		}
	}
	return nil
}
