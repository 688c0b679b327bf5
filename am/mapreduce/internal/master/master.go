// Package master runs a MapReduce job's tasks, and publishes their output.
package master

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/clew/clew/am"
	"github.com/clew/clew/am/mapreduce/internal/job"
	"github.com/clew/clew/am/mapreduce/internal/storage"
	"github.com/clew/clew/api"
	"github.com/clew/clew/client"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/rpc"
)

const (
	// triesPerMaster keeps the numbers of tries apart between masters.
	triesPerMaster = 1000
	// endPatience is how long the last containers get to end by themselves.
	endPatience = 3 * time.Second
	// askPatience leaves time to clean up within a node's grace of 2 s.
	askPatience  = time.Second
	cleanTimeout = time.Minute
)

// Run does what the container's variables say. It returns nil once the manager knows how the job ended.
func Run(ctx context.Context) error {
	spec, err := job.Decode[job.Spec](job.SpecVariable)
	if err != nil {
		return err
	}
	container, err := cluster.ParseContainerID(os.Getenv("CONTAINER_ID"))
	if err != nil {
		return err
	}
	var splits []storage.Split
	content, err := os.ReadFile(job.SplitsFile)
	if err := errors.Join(err, json.Unmarshal(content, &splits)); err != nil {
		return fmt.Errorf("reading the list of splits: %w", err)
	}
	// The SDK may hear of a kill before SIGTERM comes, which must not then cut the cleaning short.
	life, end := signal.NotifyContext(ctx, syscall.SIGTERM)
	defer end()
	r := &runner{board: newBoard(container.String()), life: life, stdout: os.Stdout}
	r.schedule = newSchedule(r, spec, splits, triesPerMaster*int(container.Attempt.Number-1))
	if err := r.readEnvironment(); err != nil {
		return err
	}
	err = am.Run(life, am.Options{Serve: true, Handler: r.handler()}, func(ctx context.Context, master *am.Master) (err error) {
		r.Master = master
		if r.output, err = job.Systems().Output(spec.Output, container.Attempt.App.String()); err != nil {
			return err
		}
		return r.work(ctx)
	})
	// Until the application has finished, the next master needs the staging folder.
	if r.output != nil && (err == nil || r.finished(container.Attempt.App)) {
		ctx, cancel := context.WithTimeout(context.Background(), cleanTimeout)
		defer cancel()
		if err := r.output.Clean(ctx); err != nil {
			r.print(err.Error())
		}
	}
	return err
}

func (r *runner) work(ctx context.Context) error {
	s := r.schedule
	s.now = time.Now()
	if err := r.output.Prepare(ctx); err != nil {
		return err
	}
	if s.firstTry > 0 {
		if err := r.recover(ctx); err != nil {
			return err
		}
	}
	go r.relay()
	s.ask()
	for r.show(); !s.over(); {
		if err := r.step(ctx); err != nil {
			return err
		}
	}
	for _, one := range s.tries {
		s.drop(one)
		r.Stop(one.container)
	}
	if s.failure == nil {
		s.fail(r.publish(ctx))
	}
	r.awaitEnds(ctx)
	r.show()
	if r.print(counterLines(s.totals.list())); s.totals.overflow {
		r.note("A job has at most %d counters, and the others were dropped", job.MaxCounters)
	}
	return s.failure
}

func (r *runner) publish(ctx context.Context) error {
	winners, begun, err := r.output.Chosen(ctx)
	if !begun {
		winners = nil
		for _, t := range r.schedule.last().tasks {
			winners = append(winners, t.result.container)
		}
	}
	if err == nil {
		err = r.output.Publish(ctx, winners)
	}
	if err != nil {
		return fmt.Errorf("publishing the output: %w", err)
	}
	return nil
}

// awaitEnds lets the last tasks exit, so that the log shows their own ends and nothing writes during the cleaning.
func (r *runner) awaitEnds(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, endPatience)
	defer cancel()
	waiting := func() bool {
		for _, nodeURL := range r.schedule.ending {
			if !r.schedule.probed[nodeURL] {
				return true
			}
		}
		return false
	}
	for waiting() && r.step(ctx) == nil {
	}
}

// finished tells a kill of the application from the end of this attempt alone. Both come as SIGTERM.
func (r *runner) finished(application cluster.AppID) bool {
	manager, err := client.New(client.Options{Managers: strings.Split(os.Getenv("CLEW_RM"), ","), Token: r.Registration().GetTaskToken(), Patience: rpc.Forever})
	if err != nil {
		return false
	}
	defer manager.Close()
	ctx, cancel := context.WithTimeout(context.Background(), askPatience)
	defer cancel()
	_, err = manager.LocateMaster(ctx, &api.LocateMasterRequest{ApplicationId: application.String()})
	return api.KindOf(err) == api.ErrorKind_ERROR_KIND_CONFLICT
}
