// Package cli is the clew command. It wires the other packages together and holds no rules of its own.
// A command that fails returns an error, which is printed once, on standard error.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/clew/clew/internal/text"
	"github.com/clew/clew/internal/version"
)

// Main runs a command line and returns its exit status.
func Main(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	if len(args) > 0 && args[0] == YarnName {
		return MainAsYarn(ctx, args[1:], stdout, stderr)
	}
	if _, err := execute(ctx, newRootCommand(), args, stdout, stderr); err != nil {
		printError(stderr, "clew", err)
		return 1
	}
	return 0
}

// execute returns the command that ran, or that would have.
func execute(ctx context.Context, root *cobra.Command, args []string, stdout, stderr io.Writer) (*cobra.Command, error) {
	root.SetOut(stdout)
	root.SetErr(stderr)
	if len(args) > 0 && (args[0] == cobra.ShellCompRequestCmd || args[0] == cobra.ShellCompNoDescRequestCmd) {
		if args = completeYarnOptions(root, args, stdout); args == nil {
			return root, nil
		}
	} else if command, _, err := root.Find(args); err == nil {
		args = respellYarnOptions(command, args)
	}
	root.SetArgs(append([]string{}, args...)) // Given nil, cobra reads the process's own.
	return root.ExecuteContextC(ctx)
}

func newRoot(name, short, example string) *cobra.Command {
	root := &cobra.Command{Use: name, Short: short, Example: example, Version: version.String(), SilenceErrors: true, SilenceUsage: true}
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
			if reason, lacked := invalid.GetFlag().Value.(lackedOption); lacked {
				return misuse(fmt.Errorf("-%s is not supported: %w", invalid.GetFlag().Name, reason))
			}
		}
		_, noValue := errors.AsType[*pflag.ValueRequiredError](err)
		if err = fmt.Errorf("%s; see `%s --help`", spellAsYarn(command, err.Error()), command.CommandPath()); noValue {
			return misuse(err)
		}
		return err
	})
	return root
}

func newRootCommand() *cobra.Command {
	root := newRoot("clew", "clew shares a cluster among applications, and keeps all that happens in one log",
		`  clew run --local -n 4 -- hostname    # try it, with nothing set up
  clew up                              # start a cluster on this machine
  clew usage --by user --since 7d`)
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	group("Starting and running:", newRunCommand(), newMapReduceCommand(), newServiceCommand(), newSubmitCommand(),
		newUpCommand(), newRMCommand(), newNMCommand(), newTokenCommand(), newKeyCommand())
	group("Asking the log:", newExplainCommand(), newTraceCommand(), newEventsCommand(), newUsageCommand(), newStateCommand(), newWhatIfCommand())
	group("Keeping the log:", newAuditCommand(), newBackupCommand(), newRestoreCommand(), newLogCommand())
	group("As in YARN:", append(yarnCommands(), &cobra.Command{ // Main runs it.
		Use: YarnName, Short: "Be the yarn command, with its exact layouts and exit statuses, as under that name", Run: func(*cobra.Command, []string) {},
	})...)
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
	command.PrintErrln(command.Root().Name() + ": " + text.Line(fmt.Sprintf(format, args...)))
}

func addJSONFlag(command *cobra.Command) *bool {
	return command.Flags().Bool("json", false, "print JSON")
}

func noArguments(command *cobra.Command, args []string) error {
	if len(args) > 0 {
		return misuse(fmt.Errorf("unexpected argument %.100q; see `%s --help`", args[0], command.CommandPath()))
	}
	return nil
}

func oneApplication(command *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("give one application id, as in `%s application_1410901177871_0001`", command.CommandPath())
	}
	return checkApplicationID(args[0])
}
