// Package task is one try of a map or a reducer, in its container.
package task

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"time"

	"github.com/clew/clew/am"
	"github.com/clew/clew/am/mapreduce/internal/job"
	"github.com/clew/clew/am/mapreduce/internal/keys"
	"github.com/clew/clew/am/mapreduce/internal/lines"
	"github.com/clew/clew/am/mapreduce/internal/sorter"
	"github.com/clew/clew/am/mapreduce/internal/storage"
	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

const reportInterval = time.Second

type task struct {
	*job.Assignment
	spec      *job.Spec
	phase     *job.Phase
	container cluster.ContainerID
	systems   *storage.Systems
	output    *storage.Output
	master    *am.Task
	order     keys.Order
	variables []string // Of its programs.
	stderr    io.Writer
	status    *status
	// began is when its own work began, which for a reducer is after the last map.
	began time.Time
}

// Run does what the container's variables say.
func Run(ctx context.Context) (err error) {
	t := &task{systems: job.Systems(), stderr: os.Stderr, status: newStatus(), began: time.Now()}
	if err := t.open(); err != nil {
		return err
	}
	defer t.master.Close()
	// The collector would otherwise let the garbage of long lines grow to the size of what is in use.
	debug.SetMemoryLimit(t.phase.Resource.GetMemoryMb() << 20 / 4)
	work := t.runMap
	if t.Task.Kind == job.Reduce {
		work = t.runReduce
	}
	if err := t.whileReporting(ctx, work); errors.Is(err, lines.ErrTooLong) {
		return fmt.Errorf("%w: the limit is %d MiB, an eighth of the task's memory; raise mapreduce.%s.memory.mb", err, t.phase.MaxLine()>>20, t.Task.Kind)
	} else if err != nil {
		return err
	}
	return t.finish(ctx)
}

func (t *task) open() (err error) {
	if t.spec, err = job.Decode[job.Spec](job.SpecVariable); err != nil {
		return err
	}
	if t.Assignment, err = job.Decode[job.Assignment](job.AssignmentVariable); err != nil {
		return err
	}
	if t.container, err = cluster.ParseContainerID(os.Getenv("CONTAINER_ID")); err != nil {
		return err
	}
	t.phase, t.order = t.spec.Phase(t.Task.Kind), t.spec.Order.Order()
	if t.output, err = t.systems.Output(t.spec.Output, t.container.Attempt.App.String()); err != nil {
		return err
	}
	if t.variables, err = t.environment(); err != nil {
		return err
	}
	t.master, err = am.OpenTask()
	return err
}

// whileReporting tells the master how the work goes. The work goes on while there is no master.
func (t *task) whileReporting(ctx context.Context, work func(context.Context) error) error {
	ctx, stop := context.WithCancel(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for ctx.Err() == nil {
			_ = t.master.Report(ctx, t.status.report())
			select {
			case <-ctx.Done():
			case <-time.After(reportInterval):
			}
		}
	}()
	defer func() { stop(); <-stopped }()
	return work(ctx)
}

func (t *task) finish(ctx context.Context) error {
	receipt, err := json.Marshal(job.Receipt{Task: t.Task, Container: t.container.String(), NodeURL: t.NodeURL,
		Took: time.Since(t.began), Counters: t.status.report().GetCounters()})
	if err != nil {
		return err
	}
	if err := t.output.PutReceipt(ctx, t.container.String(), receipt); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, reportInterval)
	defer cancel()
	// If this fails, a master reads the stored one.
	_ = t.master.Report(ctx, &api.TaskReport{Progress: 1, Values: map[string]string{job.ReceiptKey: string(receipt)}})
	return nil
}

func (t *task) merger() sorter.Merger {
	return sorter.Merger{Dir: ".", MemoryBytes: t.spec.SortBytes(t.Task.Kind), FanIn: int(t.spec.MergeFactor)}
}

// decoded gives sorted records their own keys back.
func (t *task) decoded(sorted sorter.Records) sorter.Records {
	if len(t.spec.Order.Ranges) == 0 {
		return sorted
	}
	return func(emit sorter.Emit) error {
		return sorted(func(key, value []byte) error { return emit(t.order.Decode(key), value) })
	}
}
