package cli

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/clew/clew/api"
	"github.com/clew/clew/client"
	"github.com/clew/clew/internal/cli/render"
	"github.com/clew/clew/internal/cli/watch"
)

type logsCommand struct {
	*cobra.Command
	manager                                      *client.Client
	app, container, node, outDir                 string
	masters, files, patterns                     []string
	size, limitMB                                int64
	follow, showNodes, showContainers, showFiles bool
	json                                         *bool

	pattern *regexp.Regexp
	layout  render.LogLayout
	// listedBytes is the size of the files so far, for -size_limit_mb.
	listedBytes int64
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
	flags.StringSliceVar(&l.files, "log_files", nil, "only the `FILES` with these names")
	flags.StringSliceVar(&l.patterns, "log_files_pattern", nil, "only the files whose names match one of these `REGEXPS`")
	flags.StringVar(&l.node, "nodeAddress", "", "only the containers on this `NODE`")
	flags.StringVar(&l.outDir, "out", "", "write each container's logs to `DIR`/NODE/CONTAINER")
	flags.Int64Var(&l.limitMB, "size_limit_mb", -1, "fail before the logs pass this many `MB`")
	flags.BoolVar(&l.showNodes, "list_nodes", false, "list the nodes that ran its containers")
	flags.BoolVar(&l.showContainers, "show_application_log_info", false, "list its containers")
	flags.BoolVar(&l.showFiles, "show_container_log_info", false, "list each container's files, with their sizes and times")
	ignoreOptions(l.Command, "the manager knows each application's owner", "appOwner")
	ignoreOptions(l.Command, "calls are repeated for a few seconds", "client_max_retries", "client_retry_interval_ms")
	lackOptions(l.Command, noFederation, "clusterId")
	flags.Int64Var(&l.size, "size", 0, "only the first `N` bytes of each or, if negative, the last")
	markYarnOptions(l.Command)
	flags.BoolVarP(&l.follow, "follow", "f", false, "print the tasks' bare output as it comes, until the application or container ends")
	l.json = addJSONFlag(l.Command)
	connection := addConnectionFlags(l.Command)
	connection.completeFrom(recentApplications, "applicationId")
	completeWords(l.Command, []string{"ALL", "stdout", "stderr", "syslog"}, "log_files")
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

// print goes on past a log that cannot be read, so that one lost node does not hide the others.
func (l *logsCommand) print() error {
	containers, err := l.containers()
	switch {
	case err != nil:
		return err
	case l.showNodes:
		return l.printNodes(containers)
	case l.showContainers:
		return l.printContainers(containers)
	case l.layout.Yarn && !*l.json && slices.ContainsFunc(l.masters, func(word string) bool { return strings.EqualFold(word, "ALL") }):
		if err := write(l.Command, "\nSpecified ALL for -am option. Printed logs for all am containers.\n"); err != nil {
			return err
		}
	}
	var failure error
	printed, gaps := 0, logGaps{}
	for _, container := range containers {
		if gaps.hopeless(container) {
			continue
		}
		files, err := l.printContainer(container)
		switch printed += files; {
		case err == nil:
		case api.Retryable(err), api.KindOf(err) == api.ErrorKind_ERROR_KIND_NOT_FOUND, api.KindOf(err) == api.ErrorKind_ERROR_KIND_CONFLICT:
			if gaps.note(container, err) {
				failure = errors.Join(failure, fmt.Errorf("logs on %s are left out: %w", container.GetNodeId(), err))
			}
		default:
			return err
		}
	}
	if printed == 0 && failure == nil {
		return fmt.Errorf("no container of %s has a log file named %.200s", l.app, strings.Join(slices.Concat(l.files, l.patterns), " or "))
	}
	return failure
}

// printContainer returns how many files it printed.
func (l *logsCommand) printContainer(container *api.Container) (printed int, err error) {
	files, err := l.filesOf(container)
	if err != nil || len(files) == 0 {
		return 0, err
	}
	if l.showFiles {
		return len(files), l.printFiles(container, files)
	}
	to := l.OutOrStdout()
	if l.outDir != "" {
		file, createErr := createBelow(l.outDir, filepath.Join(render.NodeFolder(container.GetNodeId()), container.GetId()))
		if createErr != nil {
			return 0, fmt.Errorf("-out: %w", createErr)
		}
		defer func() { err = errors.Join(err, file.Close()) }()
		to = file
	}
	var missing error
	for _, file := range files {
		if l.listedBytes += max(0, file.GetSizeBytes()); l.limitMB >= 0 && l.listedBytes>>20 > l.limitMB && !l.Flags().Changed("size") {
			return printed, fmt.Errorf("the logs are larger than -size_limit_mb %d; raise it, or take less with -size or -log_files", l.limitMB)
		}
		out := &logFile{logsCommand: l, to: to, container: container, file: file}
		switch err, name := out.print(l.Context()), file.GetName(); {
		case out.writeErr != nil:
			return printed, out.writeErr
		case err == nil:
			printed++
		case api.KindOf(err) != api.ErrorKind_ERROR_KIND_NOT_FOUND:
			return printed, err
		case out.begun || name == "stdout" || name == "stderr": // Any other file is one that only some containers write.
			missing = cmp.Or(missing, err)
		}
	}
	return printed, missing
}

// createBelow makes a file inside a folder, whatever a node has called itself.
func createBelow(dir, name string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer func() { _ = root.Close() }()
	if err := root.MkdirAll(filepath.Dir(name), 0o777); err != nil {
		return nil, err
	}
	return root.Create(name)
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
