package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/text"
	"github.com/clew/clew/internal/version"
)

// YarnName is the name under which the binary is the yarn command.
const YarnName = "yarn"

// YARN's commands return -1, which a shell sees as 255, or die of an exception.
const (
	yarnRefused = 255
	yarnThrew   = 1
)

// notYarns are the commands of Hadoop's script that start Java programs.
var notYarns = []string{"jar", "classpath", "resourcemanager", "nodemanager", "timelineserver", "timelinereader", "proxyserver",
	"daemonlog", "envvars", "schedulerconf", "scmadmin", "sharedcachemanager", "nodeattributes", "router", "routeradmin", "fs2cs", "registrydns"}

// MainAsYarn is Main for the name yarn. Where clew's own commands say more or differ, it has YARN's
// layouts and exit statuses, and it finds the managers in Hadoop's configuration.
func MainAsYarn(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	root := newRoot(YarnName, "The yarn command, for a clew cluster",
		"  yarn application -list -appStates FAILED\n  yarn queue -status etl\n  yarn logs -applicationId application_1410901177871_0001")
	root.AddCommand(yarnCommands()...)
	root.AddCommand(&cobra.Command{Use: "version", Short: "Print the version", Args: noArguments,
		RunE: func(command *cobra.Command, _ []string) error { return write(command, "clew "+version.String()+"\n") }})
	args, err := takeScriptOptions(root, args)
	if err == nil && len(args) > 0 && slices.Contains(notYarns, args[0]) {
		err = fmt.Errorf("`yarn %s` is one of Hadoop's Java programs, and this yarn is clew; run Hadoop's own, such as $HADOOP_HOME/bin/yarn", args[0])
	}
	command := root
	if err == nil {
		command, err = execute(ctx, root, args, stdout, stderr)
	}
	if err == nil {
		return 0
	}
	status := yarnThrew
	if slices.Contains([]string{"logs", "rmadmin"}, command.Name()) {
		status = yarnRefused
	}
	if answer, ok := errors.AsType[*yarnAnswer](err); ok {
		if status = answer.status; answer.stdout != "" {
			_, _ = fmt.Fprintln(stdout, text.Lines(answer.stdout))
		}
	}
	printError(stderr, YarnName, err)
	return status
}

// yarnCommands are those that both names have.
func yarnCommands() []*cobra.Command {
	return []*cobra.Command{newApplicationCommand(), newAttemptCommand(), newContainerCommand(), newLogsCommand(),
		newNodeCommand(), newQueueCommand(), newClusterCommand(), newTopCommand(), newRMAdminCommand()}
}

func asYarn(command *cobra.Command) bool { return command.Root().Name() == YarnName }

// confAnnotation holds, on the root, the folder in which the yarn command finds its managers.
const confAnnotation = "conf"

// takeScriptOptions reads what Hadoop's script takes ahead of a command.
func takeScriptOptions(root *cobra.Command, args []string) ([]string, error) {
	dir := os.Getenv("HADOOP_CONF_DIR")
	if own := os.Getenv("YARN_CONF_DIR"); own != "" {
		dir = own
	}
	for len(args) > 0 && (args[0] == "--config" || args[0] == "--loglevel") {
		if len(args) == 1 {
			return nil, fmt.Errorf("%s needs a value", args[0])
		}
		if args[0] == "--config" {
			dir = args[1]
		}
		args = args[2:] // There is no log whose level could change.
	}
	if len(args) > 0 && args[0] == "-help" {
		args = []string{"--help"}
	}
	root.Annotations = map[string]string{confAnnotation: dir}
	return args, nil
}

// yarnAnswer is an error that the yarn command answers as YARN does: scripts read these lines and statuses.
type yarnAnswer struct {
	error
	status int
	stdout string
}

func (a *yarnAnswer) Unwrap() error { return a.error }

// misuse marks a command line for which YARN prints its usage.
func misuse(err error) error {
	if err == nil {
		return nil
	}
	return &yarnAnswer{error: err, status: yarnRefused}
}

// ifMissing gives YARN's words for something that the manager does not know.
func ifMissing(err error, format string, args ...any) error {
	if api.KindOf(err) != api.ErrorKind_ERROR_KIND_NOT_FOUND {
		return err
	}
	return &yarnAnswer{error: err, status: yarnRefused, stdout: fmt.Sprintf(format, args...)}
}

// lackOptions adds options of YARN's that clew refuses, with a reason in place of "unknown flag".
func lackOptions(command *cobra.Command, reason string, names ...string) {
	for _, name := range names {
		command.Flags().VarPF(lackedOption(reason), name, "", "").NoOptDefVal = "true"
		command.Flags().Lookup(name).Hidden = true
	}
}

// lackedOption is a flag that cannot be set.
type lackedOption string

func (o lackedOption) Set(string) error { return o }
func (o lackedOption) Error() string    { return string(o) }
func (lackedOption) String() string     { return "" }
func (lackedOption) Type() string       { return "bool" }

const (
	noFederation = "clew has no federation; name the cluster's managers with --rm"
	noServices   = "YARN's services are not clew's; see `clew service --help`"
)

// ignoreOptions adds options of YARN's that change nothing here. Each says so when it is given.
func ignoreOptions(command *cobra.Command, reason string, names ...string) {
	for _, name := range names {
		command.Flags().Func(name, "", func(string) error {
			warn(command, "-%s is ignored: %s", name, reason)
			return nil
		})
		command.Flags().Lookup(name).Hidden = true
	}
}

func printError(stderr io.Writer, program string, err error) {
	_, _ = fmt.Fprintln(stderr, program+": "+text.Lines(strings.ReplaceAll(strings.TrimSpace(err.Error()), "\t", "  ")))
}
