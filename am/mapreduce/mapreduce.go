// Package mapreduce is the built-in master that runs Hadoop Streaming jobs, with its tasks.
//
// A Job becomes a Plan, which has passed every check that needs no cluster, and is then submitted.
// The master prints the job's progress and counters on its standard output.
package mapreduce

import (
	"context"
	"fmt"
	"os"

	"github.com/clew/clew/am/mapreduce/internal/master"
	"github.com/clew/clew/am/mapreduce/internal/task"
)

// ApplicationType is the type under which a job is submitted. It is Hadoop's.
const ApplicationType = "MAPREDUCE"

// MasterMain is `clew mapreduce-master`. It returns the exit status, which is 0 once the manager knows
// how the job ended, whether or not it succeeded.
func MasterMain(ctx context.Context) int { return exitStatus(master.Run(ctx)) }

// TaskMain is `clew mapreduce-task`. It returns the exit status.
func TaskMain(ctx context.Context) int { return exitStatus(task.Run(ctx)) }

func exitStatus(err error) int {
	if err != nil {
		fmt.Fprintln(os.Stderr, "clew:", err)
		return 1
	}
	return 0
}
