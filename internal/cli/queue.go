package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/clew/clew/api"
	"github.com/clew/clew/client"
	"github.com/clew/clew/internal/cli/render"
)

func newQueueCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "queue",
		Short:   "Show what queues use, are guaranteed and wait for",
		Example: "  clew queue -list\n  clew queue -list prod\n  clew queue -status root.prod.etl",
	}
	list := command.Flags().Bool("list", false, "list all queues, or the one named next and those below it")
	status := command.Flags().String("status", "", "report on this `QUEUE`")
	lackOptions(command, noFederation, "subClusterId")
	markYarnOptions(command)
	asJSON, connection := addJSONFlag(command), addConnectionFlags(command)
	connection.completeFrom(queuePaths, "status")
	command.RunE = func(command *cobra.Command, args []string) error {
		if _, err := chosenAction(command, "list", "status"); err != nil {
			return err
		}
		name := *status
		if *list {
			if name = "root"; len(args) > 0 {
				if name, args = args[0], args[1:]; name == "all" {
					name = "root"
				}
			}
		}
		if err := noArguments(command, args); err != nil {
			return err
		}
		if name == "" { // The manager would take it for root, and a script would watch the wrong queue.
			return misuse(errors.New("the queue's name is empty; give one, such as root"))
		}
		return connection.with(func(manager *client.Client) error {
			if asYarn(command) {
				return describeAsYarn(command, manager, name, *list, *asJSON)
			}
			response, err := manager.ListQueues(command.Context(), &api.ListQueuesRequest{})
			if err != nil {
				return err
			}
			queues := response.GetQueues()
			queue, err := findQueue(queues, name)
			if err != nil {
				return err
			}
			if *list {
				queues = slices.DeleteFunc(queues, func(other *api.QueueStatus) bool { return !within(other, queue) })
				if *asJSON {
					return render.JSONList(command.OutOrStdout(), queues)
				}
				return write(command, render.QueueList(queues))
			}
			if *asJSON {
				return render.JSON(command.OutOrStdout(), queue)
			}
			parent := queue
			for _, other := range queues {
				if other != queue && within(queue, other) {
					parent = other // Parents come first, so the last ancestor is the nearest.
				}
			}
			return write(command, render.QueueStatus(queue, parent))
		})
	}
	return command
}

func describeAsYarn(command *cobra.Command, manager *client.Client, name string, list, asJSON bool) error {
	described, err := manager.DescribeQueues(command.Context(), &api.DescribeQueuesRequest{Queue: name})
	switch {
	case err != nil && list:
		return err
	case err != nil:
		return ifMissing(err, "Cannot get queue from RM by queueName = %s, please check.", name)
	case list && asJSON:
		return render.JSONList(command.OutOrStdout(), described.GetQueues()[1:])
	case list:
		return write(command, render.YarnQueueList(described))
	case asJSON:
		return render.JSON(command.OutOrStdout(), described.GetQueues()[0])
	}
	return write(command, render.YarnQueueStatus(described))
}

func within(queue, ancestor *api.QueueStatus) bool {
	return strings.HasPrefix(queue.GetPath()+".", ancestor.GetPath()+".")
}

// findQueue takes a full path, or an end of one that no other queue shares.
func findQueue(queues []*api.QueueStatus, name string) (*api.QueueStatus, error) {
	var found *api.QueueStatus
	var paths []string
	for _, queue := range queues {
		if queue.GetPath() == name {
			return queue, nil
		}
		if strings.HasSuffix(queue.GetPath(), "."+name) {
			found, paths = queue, append(paths, queue.GetPath())
		}
	}
	switch len(paths) {
	case 0:
		return nil, fmt.Errorf("there is no queue %.100q; `clew queue -list` shows them all", name)
	case 1:
		return found, nil
	}
	return nil, fmt.Errorf("several queues are called %.100q; give the full path: %.500s", name, strings.Join(paths, ", "))
}
