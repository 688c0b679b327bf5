package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/clew/clew/api"
	"github.com/clew/clew/client"
	"github.com/clew/clew/internal/auth"
	"github.com/clew/clew/internal/cli/watch"
)

// masterFlags are those of `run` that mean something without its master.
var masterFlags = []string{"am-memory", "am-attempts", "am-failure-window", "queue", "name", "priority", "tag", "label",
	"file", "archive", "visibility", "env", "lifetime"}

type submitCommand struct {
	runCommand
	kind      string
	unmanaged bool
}

func newSubmitCommand() *cobra.Command {
	s := &submitCommand{runCommand: runCommand{Command: &cobra.Command{
		Use:   "submit [flags] -- PROGRAM [ARG...]",
		Short: "Run an application under a master of your own",
		Long: "Runs a program as an application's master, and prints its tasks' output, its timeline and its cost. With\n" +
			"--unmanaged the program runs here, where a debugger can reach it, and only its tasks run on the cluster.",
		Example: `  clew submit --file master.py -- python3 master.py 'echo one' 'echo two'
  clew submit --unmanaged -- dlv exec ./master`,
	}}}
	flags, ofRun := s.Flags(), pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SetInterspersed(false)
	jobFlags := addJobFlags(ofRun)
	for _, name := range masterFlags {
		flag := ofRun.Lookup(name)
		flag.Usage = strings.ReplaceAll(flag.Usage, "each task", "the master")
		flags.AddFlag(flag)
	}
	flags.StringVar(&s.kind, "type", "", "the application's `TYPE`, as lists show it")
	flags.BoolVar(&s.unmanaged, "unmanaged", false, "run the master on this machine")
	flags.BoolVar(&s.detach, "detach", false, "print the application's id and return")
	connection := addConnectionFlags(s.Command)
	s.RunE = func(command *cobra.Command, args []string) (err error) {
		if len(args) == 0 {
			return errors.New("give the master's program after --, as in `clew submit --file master -- ./master`")
		}
		if s.unmanaged {
			if slices.ContainsFunc([]string{"detach", "file", "archive", "am-memory", "am-attempts"}, flags.Changed) {
				return errors.New("an unmanaged master runs here, once, so it goes with none of --detach, --file, --archive, --am-memory and --am-attempts")
			}
			if args[0], err = findHere(args[0]); err != nil {
				return err
			}
		}
		jobFlags.memoryMB = 1 // No task's size is known here.
		if s.job, err = jobFlags.job(args); err != nil {
			return err
		}
		s.console = watch.NewConsole(command.OutOrStdout(), command.ErrOrStderr())
		// With this, a reader that has left is an error to clean up after, and not the end of the process.
		pipes := make(chan os.Signal, 1)
		signal.Notify(pipes, syscall.SIGPIPE)
		defer signal.Stop(pipes)
		return connection.withBoth(func(manager, patient *client.Client) error {
			s.manager, s.patient = manager, patient
			return s.submit(connection)
		})
	}
	return s.Command
}

func findHere(program string) (string, error) {
	path, err := exec.LookPath(program)
	if err != nil {
		return "", err
	}
	return filepath.Abs(path)
}

func (s *submitCommand) submit(connection *connection) error {
	if err := s.job.prepare(s.Context(), s.manager); err != nil {
		return err
	}
	submission := s.job.submission
	launch := &api.LaunchSpec{Arguments: s.job.Command, Environment: s.job.Environment, Files: s.job.Files}
	if submission.Type, s.job.Count = s.kind, 0; s.unmanaged {
		submission.Unmanaged, submission.MasterResource, launch = true, nil, nil
	}
	id := submission.GetApplicationId()
	submitted, err := s.manager.Submit(s.Context(), submission, launch)
	if api.Retryable(err) {
		return fmt.Errorf("%w; if the submission arrived, it is %s", err, id)
	} else if err != nil {
		return err
	}
	if s.detach {
		return write(s.Command, id+"\n")
	}
	s.console.Note("Submitted %s to %s", id, submitted.GetQueue())
	if s.unmanaged {
		// A master that has unregistered is past killing, so this ends only what it left unfinished.
		masterErr := s.runHere(connection, submitted.GetMasterToken())
		if err := s.kill(id, fmt.Sprint("its unmanaged master ended without finishing it: ", cmp.Or(masterErr, errors.New("exit status 0")))); err != nil {
			return err
		}
	} else {
		s.console.Note("`clew logs %s -am -1` shows what its master prints", id)
	}
	interrupted, stop := untilSignal(s.Context(), false)
	defer stop()
	return s.follow(interrupted, id)
}

func (s *submitCommand) runHere(connection *connection, token string) error {
	managers, err := connection.addresses()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "clew-master-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	tokenFile := filepath.Join(dir, "master.token")
	if err := auth.WriteSecret(tokenFile, token); err != nil {
		return err
	}
	// Ctrl-C reaches the master from the terminal, and a debugger takes it for "pause".
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt)
	defer signal.Stop(interrupts)
	ctx, stop := signal.NotifyContext(context.WithoutCancel(s.Context()), syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	master := exec.CommandContext(ctx, s.job.Command[0], s.job.Command[1:]...)
	master.Cancel, master.WaitDelay = func() error { return master.Process.Signal(syscall.SIGTERM) }, killPatience
	master.Stdin, master.Stdout, master.Stderr = os.Stdin, s.OutOrStdout(), s.ErrOrStderr()
	master.Env = append(os.Environ(), "CLEW_RM="+strings.Join(managers, ","), "CLEW_MASTER_TOKEN_FILE="+tokenFile)
	for name, value := range s.job.Environment {
		master.Env = append(master.Env, name+"="+value)
	}
	return master.Run()
}
