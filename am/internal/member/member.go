// Package member is the program that a gang's master starts in each container. It picks a port, waits until all the
// members have, and then becomes the job's command. In an MPI job it stays, as the command's parent, and serves PMI.
package member

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/clew/clew/internal/program"
)

const (
	// A master of another release may start this command: its name and flags can be added to but never changed.
	subcommand = "gang-member"
	peersFile  = ".clew-gang-peers"

	exitFailed    = 1
	exitCannotRun = 127
)

// Arguments returns the arguments of clew that run a command as a rank.
func Arguments(rank int, mpi bool, command []string) []string {
	return slices.Concat([]string{subcommand, fmt.Sprint("--rank=", rank), fmt.Sprint("--mpi=", mpi), "--"}, command)
}

// failure is an error with an exit status of its own.
type failure struct {
	error
	status int
}

// member is one rank.
type member struct {
	rank    int
	command []string
	path    string
	workDir string
}

// Main takes the arguments after the subcommand, and returns an exit status unless it becomes the job's command.
func Main(args []string) int {
	status, err := run(args)
	if err == nil {
		return status
	}
	fmt.Fprintf(os.Stderr, "clew: %v\n", err)
	if own, ok := errors.AsType[failure](err); ok {
		return own.status
	}
	return exitFailed
}

func run(args []string) (status int, err error) {
	m, flags := &member{}, flag.NewFlagSet(subcommand, flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.IntVar(&m.rank, "rank", 0, "")
	mpi := flags.Bool("mpi", false, "")
	if err := flags.Parse(args); err != nil || flags.NArg() == 0 {
		return 0, fmt.Errorf("`clew run --gang` starts %s, on a node at least as new as the master's", subcommand)
	}
	if m.workDir, err = os.Getwd(); err != nil {
		return 0, err
	}
	m.command = flags.Args()
	if m.path, err = program.Find(m.command[0], os.Getenv("PATH"), m.workDir); err != nil {
		return 0, failure{err, exitCannotRun}
	}
	if *mpi {
		return m.runMPI()
	}
	if _, err := m.meet(0); err != nil {
		return 0, err
	}
	return 0, m.cannotRun(syscall.Exec(m.path, m.command, os.Environ()))
}

// meet waits for the other members, and sets the variables that say where they are.
func (m *member) meet(hubPort uint16) (*Layout, error) {
	port, err := reservePort()
	if err != nil {
		return nil, err
	}
	layout, err := join(Join{ContainerID: os.Getenv("CONTAINER_ID"), Rank: m.rank, Port: port, HubPort: hubPort})
	if err != nil {
		return nil, err
	}
	path := filepath.Join(m.workDir, peersFile)
	if err := os.WriteFile(path, []byte(strings.Join(layout.peers(), "\n")+"\n"), 0o600); err != nil {
		return nil, err
	}
	return layout, setAll(layout.variables(m.rank, path))
}

func setAll(variables map[string]string) error {
	for name, value := range variables {
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	return nil
}

func (m *member) cannotRun(err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errors.New(program.Explain(m.command[0], m.path, errno))
	}
	return failure{err, exitCannotRun}
}
