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
)

func addDecommissionFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.BoolP("graceful", "g", false, "let excluded nodes finish their work, within SECONDS if given")
	flags.Bool("client", false, "with -g: wait until they have left; only SECONDS limits them")
	flags.Bool("server", false, "with -g: return at once")
	// YARN's timeout of -1 looks like an option, so it is one.
	flags.BoolP("noTimeout", "1", false, "")
	flags.Lookup("noTimeout").Hidden = true
}

func (call adminCall) refreshNodesRequest() (*api.RefreshNodesRequest, error) {
	given := call.command.Flags().Changed
	request := &api.RefreshNodesRequest{Graceful: given("graceful"), IgnoreHostTimeouts: given("client")}
	switch {
	case !given("graceful") && (given("client") || given("server") || given("noTimeout") || len(call.args) > 0):
		return nil, errors.New("a timeout, -client and -server go only with -g, as in -refreshNodes -g 600 -server")
	case given("graceful") && given("client") == given("server"):
		return nil, errors.New("-g needs one of -client, which waits for the nodes to leave, and -server, which does not")
	case len(call.args) > 0:
		seconds, err := strconv.ParseUint(call.args[0], 10, 31)
		if err != nil || given("noTimeout") {
			return nil, fmt.Errorf("the timeout %.100q is invalid; give one whole number of seconds, or -1 for none", call.args[0])
		}
		request.TimeoutMs = new(1000 * int64(seconds))
	case given("noTimeout") || given("client"):
		request.TimeoutMs = new(int64(-1))
	}
	return request, nil
}

func refreshNodes(call adminCall) error {
	request, err := call.refreshNodesRequest()
	if err != nil {
		return err
	}
	return call.connection.withBoth(func(manager, patient *client.Client) error {
		response, err := manager.RefreshNodes(call.command.Context(), request)
		if err == nil {
			err = call.writeRefresh(response, response.GetWarnings(), "no node has changed")
		}
		if err != nil || !call.command.Flags().Changed("client") {
			return err
		}
		return awaitDecommission(call.command, patient)
	})
}

// awaitDecommission only watches: the manager keeps the deadline, so the decommission outlasts this command.
func awaitDecommission(command *cobra.Command, manager *client.Client) error {
	for told := 0; ; {
		response, err := manager.ListNodes(command.Context(), &api.ListNodesRequest{})
		if err != nil {
			return err
		}
		left := countNodesIn(response.GetReports(), api.NodeState_NODE_STATE_DECOMMISSIONING)
		if left == 0 {
			return nil
		}
		if left != told {
			told = left
			warn(command, "waiting for %s", render.Count(left, "node"))
		}
		if err := pauseFor(command.Context(), time.Second); err != nil {
			return err
		}
	}
}

func pauseFor(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
