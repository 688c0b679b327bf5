package cli

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/clew/clew/api"
	"github.com/clew/clew/client"
	"github.com/clew/clew/internal/cli/render"
	"github.com/clew/clew/internal/cli/watch"
	"github.com/clew/clew/internal/cluster"
)

type logsCommand struct {
	*cobra.Command
	manager          *client.Client
	app, container   string
	masters, files   []string
	size             int64
	follow, filesSet bool
	json             *bool
}

func newLogsCommand() *cobra.Command {
	l := &logsCommand{Command: &cobra.Command{
		Use:   "logs [APP|CONTAINER]",
		Short: "Print the logs of an application's containers",
		Example: `  clew logs application_1410901177871_0001 --follow
  clew logs -applicationId application_1410901177871_0001 -am -1
  clew logs -containerId container_1410901177871_0001_01_000002 -log_files stderr -size -4096`,
	}}
	flags := l.Flags()
	flags.StringVar(&l.app, "applicationId", "", "the application's `ID`")
	flags.StringVar(&l.container, "containerId", "", "only the container with this `ID`")
	flags.StringSliceVar(&l.masters, "am", nil, "only the masters of these `ATTEMPTS`: numbers, -1 for the last, or ALL")
	flags.StringSliceVar(&l.files, "log_files", []string{"stderr", "stdout"}, "only the `FILES` with these names")
	flags.Int64Var(&l.size, "size", 0, "only the first `N` bytes of each or, if negative, the last")
	markYarnOptions(l.Command)
	flags.BoolVarP(&l.follow, "follow", "f", false, "print the tasks' bare output as it comes, until the application or container ends")
	l.json = addJSONFlag(l.Command)
	connection := addConnectionFlags(l.Command)
	l.RunE = func(_ *cobra.Command, args []string) error {
		if err := l.check(args); err != nil {
			return err
		}
		return connection.withBoth(func(manager, patient *client.Client) error {
			if l.manager = manager; l.follow {
				return l.followAll(patient)
			}
			return l.print()
		})
	}
	return l.Command
}

func (l *logsCommand) check(args []string) error {
	if len(args) > 0 && strings.HasPrefix(args[0], "container_") && l.container == "" {
		l.container, args = args[0], args[1:]
	} else if len(args) > 0 && l.app == "" {
		l.app, args = args[0], args[1:]
	}
	if err := noArguments(l.Command, args); err != nil {
		return err
	}
	if l.container != "" {
		id, err := cluster.ParseContainerID(l.container)
		if err != nil {
			return err
		}
		if l.container = id.String(); l.app != "" && l.app != id.Attempt.App.String() {
			return fmt.Errorf("%s is not a container of %.100s", id, l.app)
		}
		l.app = id.Attempt.App.String()
	}
	if l.filesSet = l.Flags().Changed("log_files"); slices.Contains(l.files, "ALL") {
		l.files, l.filesSet = []string{"stderr", "stdout"}, false
	}
	switch {
	case l.app == "":
		return errors.New("name the application, as in `clew logs -applicationId application_1410901177871_0001`")
	case l.follow && (*l.json || l.Flags().Changed("size") || l.filesSet || l.masters != nil):
		return errors.New("--follow goes with neither --json, -size, -log_files nor -am; give it an application or a container alone")
	}
	return checkApplicationID(l.app)
}

// containers returns the chosen containers that have been launched.
func (l *logsCommand) containers() ([]*api.Container, error) {
	response, err := l.manager.GetApplication(l.Context(), &api.GetApplicationRequest{ApplicationId: l.app})
	if err != nil {
		return nil, err
	}
	masters, err := masterContainers(response.GetReport().GetApplication(), l.masters)
	if err != nil {
		return nil, err
	}
	var chosen []*api.Container
	for container, err := range l.manager.Containers(l.Context(), l.app) {
		if err != nil {
			return nil, err
		}
		if id := container.GetId(); container.GetLocalizingMs() != 0 &&
			(l.container == "" || l.container == id) && (l.masters == nil || slices.Contains(masters, id)) {
			chosen = append(chosen, container)
		}
	}
	if len(chosen) == 0 && l.container != "" {
		return nil, fmt.Errorf("%s has no logs: no such container has been launched", l.container)
	} else if len(chosen) == 0 {
		return nil, fmt.Errorf("%[1]s has no logs: no such container of it has been launched; `clew explain %[1]s` says why", l.app)
	}
	return chosen, nil
}

func masterContainers(app *api.Application, numbers []string) (ids []string, _ error) {
	attempts := app.GetAttempts()
	for _, word := range numbers {
		number, err := strconv.Atoi(word)
		if number == -1 {
			number = len(attempts)
		}
		chosen := attempts
		if !strings.EqualFold(word, "ALL") {
			if err != nil || number < 1 || number > len(attempts) {
				return nil, fmt.Errorf("-am %.100s is not one of the application's %s; give its number, -1 for the last, or ALL", word, render.Count(len(attempts), "attempt"))
			}
			chosen = attempts[number-1 : number]
		}
		for _, attempt := range chosen {
			ids = append(ids, attempt.GetMasterContainerId())
		}
	}
	return ids, nil
}

// print goes on past a log that cannot be read, so that one lost node does not hide the others.
func (l *logsCommand) print() error {
	containers, err := l.containers()
	if err != nil {
		return err
	}
	var failure error
	printed, gaps := 0, logGaps{}
	for _, container := range containers {
		for _, file := range l.files {
			if gaps.hopeless(container) {
				continue
			}
			out := &logFile{logsCommand: l, container: container, name: file}
			switch err := out.print(l.Context()); {
			case out.writeErr != nil:
				return out.writeErr
			case err == nil:
				printed++
			case api.KindOf(err) == api.ErrorKind_ERROR_KIND_NOT_FOUND && !out.begun && file != "stdout" && file != "stderr":
				// Any other file is one that only some containers write.
			case api.Retryable(err), api.KindOf(err) == api.ErrorKind_ERROR_KIND_NOT_FOUND, api.KindOf(err) == api.ErrorKind_ERROR_KIND_CONFLICT:
				if gaps.note(container, err) {
					failure = errors.Join(failure, fmt.Errorf("logs on %s are left out: %w", container.GetNodeId(), err))
				}
			default:
				return err
			}
		}
	}
	if printed == 0 && failure == nil {
		return fmt.Errorf("no container of %s has a log file named %.200s", l.app, strings.Join(l.files, " or "))
	}
	return failure
}

// logGaps holds, for each node with logs that are missing, the end of the earliest container for which it was
// waited for in vain. Logs are kept in the order of their ends, so those of later ones are not in the store either.
type logGaps map[string]int64

func endOf(container *api.Container) int64 { return cmp.Or(container.GetEndedMs(), math.MaxInt64-1) }

func (g logGaps) hopeless(container *api.Container) bool {
	since, noted := g[container.GetNodeId()]
	return noted && endOf(container) >= since
}

// note reports whether this is the node's first gap.
func (g logGaps) note(container *api.Container, err error) bool {
	_, noted := g[container.GetNodeId()]
	if api.Retryable(err) {
		g[container.GetNodeId()] = endOf(container)
	} else if !noted {
		g[container.GetNodeId()] = math.MaxInt64
	}
	return !noted
}

func (l *logsCommand) followAll(patient *client.Client) error {
	console := watch.NewConsole(l.OutOrStdout(), l.ErrOrStderr())
	if l.container != "" {
		if _, err := l.containers(); err != nil {
			return err
		}
	} else if _, err := l.manager.GetApplication(l.Context(), &api.GetApplicationRequest{ApplicationId: l.app}); err != nil {
		return err
	}
	incomplete, err := watch.Logs(l.Context(), patient, console, l.app, l.container)
	if err == nil && incomplete > 0 {
		return fmt.Errorf("%s could not be read to the end", render.Count(incomplete, "log"))
	}
	return err
}
