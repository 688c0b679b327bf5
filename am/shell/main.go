package shell

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/clew/clew/am"
	"github.com/clew/clew/am/internal/member"
)

const (
	exitFailed     = 1
	exitUsage      = 2
	exitTerminated = 128 + int(syscall.SIGTERM)
)

// Main is `clew shell-master`, given the arguments after that word. It returns the exit status,
// which is 0 once the manager knows how the job ended, whether or not it succeeded. On SIGTERM, or
// when ctx ends, it returns without unregistering and leaves the tasks to the next attempt.
func Main(ctx context.Context, args []string) int {
	job, err := parseJob(args, os.Environ())
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v; `clew run` starts this command, on a node at least as new as itself\n", subcommand, err)
		return exitUsage
	}
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM, os.Interrupt)
	defer stop()
	err = run(ctx, job, am.Options{})
	switch {
	case err == nil:
		return 0
	case ctx.Err() != nil:
		return exitTerminated
	}
	fmt.Fprintf(os.Stderr, "%s: %v\n", subcommand, err)
	return exitFailed
}

// MemberMain is `clew gang-member`, given the arguments after that word. It is what a gang's master starts in
// each container: it waits for the other members, and then runs the job's command. It returns the exit status.
func MemberMain(args []string) int { return member.Main(args) }
