package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/clew/clew/api"
	"github.com/clew/clew/client"
	"github.com/clew/clew/internal/cli/render"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/hadoop/yarnview"
)

var (
	containerStates = []string{"NEW", "RUNNING", "COMPLETE"}
	signalNames     = []string{"OUTPUT_THREAD_DUMP", "GRACEFUL_SHUTDOWN", "FORCEFUL_SHUTDOWN"}
)

type containerCommand struct {
	*cobra.Command
	manager              *client.Client
	list, status, signal string
	states               []string
	json                 *bool
}

func newContainerCommand() *cobra.Command {
	c := &containerCommand{Command: &cobra.Command{
		Use:   "container",
		Short: "List, inspect and signal containers, however old",
		Example: `  clew container -list appattempt_1410901177871_0001_000001 -states RUNNING
  clew container -status container_1410901177871_0001_01_000002
  clew container -signal container_1410901177871_0001_01_000002 GRACEFUL_SHUTDOWN`,
		ValidArgsFunction: cobra.FixedCompletions(signalNames, cobra.ShellCompDirectiveNoFileComp),
	}}
	flags := c.Flags()
	flags.StringVar(&c.list, "list", "", "list the containers of the attempt or the application with this `ID`")
	flags.StringSliceVar(&c.states, "states", []string{"ALL"}, "list those in these `STATES`: RUNNING or COMPLETE")
	flags.StringVar(&c.status, "status", "", "report on the container with this `ID`")
	flags.StringVar(&c.signal, "signal", "", "send the container with this `ID` the signal that follows: "+strings.Join(signalNames, ", ")+" (default: the first)")
	lackOptions(c.Command, noServices, "appTypes", "components", "version")
	lackOptions(c.Command, noFederation, "clusterId")
	lackOptions(c.Command, "clew opens no shell in a container", "shell")
	markYarnOptions(c.Command)
	c.json = addJSONFlag(c.Command)
	connection := addConnectionFlags(c.Command)
	connection.completeFrom(recentApplications, "list")
	completeWords(c.Command, containerStates, "states")
	c.RunE = func(command *cobra.Command, args []string) error {
		action, err := chosenAction(command, "list", "status", "signal")
		if err != nil {
			return err
		}
		signal := signalNames[0]
		if action == "signal" && len(args) > 0 {
			signal, args = args[0], args[1:]
		}
		if err := noArguments(command, args); err != nil {
			return err
		}
		if err := onlyWith(command, action, map[string][]string{"states": {"list"}, "json": {"list", "status"}}); err != nil {
			return err
		}
		return connection.with(func(manager *client.Client) error {
			switch c.manager = manager; action {
			case "list":
				return c.listAll()
			case "status":
				return c.report()
			}
			return c.send(signal)
		})
	}
	return c.Command
}

func (c *containerCommand) listAll() error {
	states, err := yarnStates("container", c.states, containerStates)
	if err != nil {
		return err
	}
	request := &api.ListContainersRequest{ApplicationId: c.list, LiveOnly: !slices.Contains(states, "COMPLETE")}
	if !strings.HasPrefix(c.list, "application_") {
		attempt, err := cluster.ParseAttemptID(c.list)
		if err != nil {
			return err
		}
		request.ApplicationId, request.AttemptId = attempt.App.String(), attempt.String()
	}
	report, err := getApplication(c.Context(), c.manager, request.GetApplicationId())
	if err != nil {
		return err
	}
	base, err := pagesURL(c.Context(), c.manager)
	if err != nil {
		return err
	}
	// The count comes first, so the rows are kept until it is known.
	var rows []string
	var containers []*api.Container
	for more := true; more; more = request.GetPageToken() != "" {
		page, err := c.manager.ListContainers(c.Context(), request)
		if err != nil {
			return err
		}
		for _, container := range page.GetContainers() {
			switch {
			case !slices.Contains(states, yarnview.ContainerState(container.GetState())):
			case *c.json:
				containers = append(containers, container)
			default:
				rows = append(rows, render.ContainerRow(base, &api.GetContainerResponse{
					Container: container, User: report.GetApplication().GetUser(), NodeUrl: page.GetNodeUrls()[container.GetNodeId()],
				}))
			}
		}
		request.PageToken = page.GetNextPageToken()
	}
	if *c.json {
		return render.JSONList(c.OutOrStdout(), containers)
	}
	return write(c.Command, render.ContainerListHead(len(rows))+strings.Join(rows, ""))
}

func (c *containerCommand) report() error {
	id, err := cluster.ParseContainerID(c.status)
	if err != nil {
		return err
	}
	response, err := c.manager.GetContainer(c.Context(), &api.GetContainerRequest{ContainerId: id.String()})
	if api.KindOf(err) == api.ErrorKind_ERROR_KIND_NOT_FOUND {
		if _, missing := getApplication(c.Context(), c.manager, id.Attempt.App.String()); missing != nil {
			return ifMissing(missing, "Application for Container with id '%s' doesn't exist in RM or Timeline Server.", id)
		}
	}
	if err != nil {
		return ifMissing(err, "Container with id '%s' doesn't exist in RM or Timeline Server.", id)
	}
	if *c.json {
		return render.JSON(c.OutOrStdout(), response.GetContainer())
	}
	base, err := pagesURL(c.Context(), c.manager)
	if err != nil {
		return err
	}
	return write(c.Command, render.ContainerStatus(base, response))
}

func (c *containerCommand) send(name string) error {
	id, err := cluster.ParseContainerID(c.signal)
	if err != nil {
		return err
	}
	if !slices.Contains(signalNames, name) {
		return fmt.Errorf("%.100q is not a signal; give one of %s", name, strings.Join(signalNames, ", "))
	}
	if err := write(c.Command, fmt.Sprintf("Signalling container %s\n", id)); err != nil {
		return err
	}
	_, err = c.manager.SignalContainer(c.Context(), &api.SignalContainerRequest{ContainerId: id.String(), Signal: api.Signal(api.Signal_value["SIGNAL_"+name])})
	return err
}
