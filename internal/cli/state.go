package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/clew/clew/api"
	"github.com/clew/clew/client"
	"github.com/clew/clew/internal/cli/render"
	"github.com/clew/clew/internal/cli/when"
	"github.com/clew/clew/projections"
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
	asJSON, log, connection := addJSONFlag(command), addLogFlags(command), addConnectionFlags(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		if err := refuseEmpty(command, "at"); err != nil {
			return err
		}
		request, err := stateRequest(*at, time.Now())
		if err != nil {
			return err
		}
		var state *api.State
		switch {
		case log.given() && connection.managers != "":
			err = errors.New("--data and --kafka read the log with no manager; give one of them or --rm")
		case log.given():
			state, err = stateFromLog(command.Context(), log, request)
		default:
			err = connection.with(func(manager *client.Client) error {
				response, err := manager.GetState(command.Context(), request)
				state = response.GetState()
				return err
			})
		}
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

func stateFromLog(ctx context.Context, log *logFlags, request *api.GetStateRequest) (*api.State, error) {
	store, err := openLog(ctx, log)
	if err != nil {
		return nil, err
	}
	defer func() { _ = store.Close() }()
	state, _, err := projections.StateAt(ctx, store, request)
	if err != nil {
		return nil, err
	}
	return state.Export(), nil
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
