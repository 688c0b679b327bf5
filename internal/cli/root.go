// Package cli is the clew command. It wires the other packages together and holds no rules of its own.
// A command that fails returns an error, which is printed once, on standard error.
package cli

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/clew/clew/internal/text"
	"github.com/clew/clew/internal/version"
)

// Main runs a command line and returns its exit status.
func Main(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	root := newRootCommand()
	root.SetOut(stdout)
	root.SetErr(stderr)
	if command, _, err := root.Find(args); err == nil {
		args = respellYarnOptions(command, args)
	}
	root.SetArgs(append([]string{}, args...)) // Given nil, cobra reads the process's own.
	if err := root.ExecuteContext(ctx); err != nil {
		_, _ = fmt.Fprintln(stderr, "clew: "+text.Lines(strings.ReplaceAll(strings.TrimSpace(err.Error()), "\t", "  ")))
		return 1
	}
	return 0
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "clew",
		Short: "clew shares a cluster among applications, and keeps all that happens in one log",
		Example: `  clew run --local -n 4 -- hostname    # try it, with nothing set up
  clew up                              # start a cluster on this machine
  clew usage --by user --since 7d`,
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%s; see `%s --help`", spellAsYarn(command, err.Error()), command.CommandPath())
	})
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	group("Starting and running:", newRunCommand(), newMapReduceCommand(), newServiceCommand(), newUpCommand(), newRMCommand(), newNMCommand(), newTokenCommand(), newKeyCommand())
	group("Asking the log:", newExplainCommand(), newTraceCommand(), newEventsCommand(), newUsageCommand(), newStateCommand(), newWhatIfCommand())
	group("Keeping the log:", newAuditCommand(), newBackupCommand(), newRestoreCommand(), newLogCommand())
	group("As in YARN:", newApplicationCommand(), newLogsCommand(), newNodeCommand(), newQueueCommand(), newRMAdminCommand())
	root.AddCommand(newConfigCommand(), newVersionCommand())
	return root
}

// write prints a command's result.
func write(command *cobra.Command, result string) error {
	_, err := io.WriteString(command.OutOrStdout(), result)
	return err
}

// warn prints a line that is not part of the result.
func warn(command *cobra.Command, format string, args ...any) {
	command.PrintErrln("clew: " + text.Line(fmt.Sprintf(format, args...)))
}

func addJSONFlag(command *cobra.Command) *bool {
	return command.Flags().Bool("json", false, "print JSON")
}

func noArguments(command *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("unexpected argument %.100q; see `%s --help`", args[0], command.CommandPath())
	}
	return nil
}

func oneApplication(command *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("give one application id, as in `%s application_1410901177871_0001`", command.CommandPath())
	}
	return checkApplicationID(args[0])
}
