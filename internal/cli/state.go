package cli

import (
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/clew/clew/api"
	"github.com/clew/clew/client"
	"github.com/clew/clew/internal/cli/render"
	"github.com/clew/clew/internal/cli/when"
)

func newStateCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "state",
		Short: "Show the cluster as it is, or as it was at a time or a slot",
		Example: `  clew state --at 2h
  clew state --at 1042 --json    # the same slot always gives the same bytes
  clew state --data /var/lib/clew`,
		Args: noArguments,
	}
	at := command.Flags().String("at", "", "a slot's number, or a `TIME`: RFC 3339, a date, or an age such as 2h or 7d")
	asJSON, connection := addJSONFlag(command), addConnectionFlags(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		request, err := stateRequest(*at, time.Now())
		if err != nil {
			return err
		}
		var state *api.State
		err = connection.with(func(manager *client.Client) error {
			response, err := manager.GetState(command.Context(), request)
			state = response.GetState()
			return err
		})
		if err != nil {
			return err
		}
		if *asJSON {
			return render.JSON(command.OutOrStdout(), state)
		}
		summary, err := render.State(state)
		if err != nil {
			return err
		}
		return write(command, summary)
	}
	return command
}

func stateRequest(at string, now time.Time) (*api.GetStateRequest, error) {
	if at == "" {
		return &api.GetStateRequest{}, nil
	}
	if slot, err := strconv.ParseUint(at, 10, 64); err == nil {
		return &api.GetStateRequest{At: &api.GetStateRequest_Slot{Slot: slot}}, nil
	}
	timeMs, err := when.Time(at, now)
	if err != nil {
		return nil, fmt.Errorf("--at: %w, or the number of a slot", err)
	}
	return &api.GetStateRequest{At: &api.GetStateRequest_TimeMs{TimeMs: timeMs}}, nil
}
