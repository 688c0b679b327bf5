package cli

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cli/render"
	"github.com/clew/clew/internal/cluster"
)

// check settles which application, container and files are meant.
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
	if slices.Contains(l.files, "ALL") || slices.Contains(l.files, ".*") || slices.Contains(l.patterns, "ALL") {
		l.files, l.patterns = nil, nil
	}
	given := l.Flags().Changed
	lists := slices.DeleteFunc([]string{"list_nodes", "show_application_log_info", "show_container_log_info", "out"}, func(name string) bool { return !given(name) })
	switch {
	case l.app == "":
		return errors.New("name the application, as in `clew logs -applicationId application_1410901177871_0001`")
	case l.files != nil && l.patterns != nil:
		return errors.New("give -log_files or -log_files_pattern, not both")
	case len(lists) > 1:
		return fmt.Errorf("-%s does not go with -%s", lists[0], lists[1])
	case l.follow && (*l.json || given("size") || l.files != nil || l.patterns != nil || l.masters != nil || l.node != "" || len(lists) > 0):
		return errors.New("--follow goes with neither --json, -size, -log_files nor -am; give it an application or a container alone")
	}
	if l.patterns != nil {
		var err error
		if l.pattern, err = regexp.Compile(strings.Join(l.patterns, "|")); err != nil {
			return fmt.Errorf("-log_files_pattern takes regular expressions, such as 'std.*': %w", err)
		}
	}
	return checkApplicationID(l.app)
}

// containers returns the chosen containers that have been launched.
func (l *logsCommand) containers() ([]*api.Container, error) {
	report, err := getApplication(l.Context(), l.manager, l.app)
	if err != nil {
		return nil, err
	}
	l.layout = render.LogLayout{Yarn: asYarn(l.Command), Finished: cluster.Finished(report.GetApplication())}
	masters, err := masterContainers(report.GetApplication(), l.masters)
	if err != nil {
		return nil, err
	}
	var chosen []*api.Container
	for container, err := range l.manager.Containers(l.Context(), l.app) {
		if err != nil {
			return nil, err
		}
		id, node := container.GetId(), container.GetNodeId()
		if container.GetLocalizingMs() != 0 && (l.container == "" || l.container == id) && (l.masters == nil || slices.Contains(masters, id)) &&
			(l.node == "" || l.node == node || l.node == render.NodeFolder(node)) {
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

// filesOf returns a container's chosen files. Those that were not listed have a negative size.
func (l *logsCommand) filesOf(container *api.Container) (files []*api.LogFile, _ error) {
	unlisted := func(names ...string) []*api.LogFile {
		for _, name := range names {
			files = append(files, &api.LogFile{Name: name, SizeBytes: -1})
		}
		return files
	}
	if l.files != nil && !l.layout.Yarn && !l.showFiles {
		return unlisted(l.files...), nil
	}
	response, err := l.manager.ListLogs(l.Context(), &api.ListLogsRequest{ContainerId: container.GetId()})
	listed := response.GetFiles()
	if api.KindOf(err) == api.ErrorKind_ERROR_KIND_INVALID { // The manager or the node is too old to list.
		listed, err = unlisted("stderr", "stdout"), nil
	}
	return slices.DeleteFunc(listed, func(file *api.LogFile) bool {
		return l.files != nil && !slices.Contains(l.files, file.GetName()) || l.pattern != nil && !l.pattern.MatchString(file.GetName())
	}), err
}
