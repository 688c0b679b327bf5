package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/clew/clew/internal/testlog"
)

func runRecovery(brokers string, containers int) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	l, err := newLab(ctx, brokers)
	if err != nil {
		return err
	}
	defer l.close()
	table := newTable("baseline")
	defer func() { _ = table.Flush() }()
	within := func(what string, times []time.Duration, target time.Duration, baseline string) {
		slices.Sort(times)
		got, worst := seconds(times[len(times)/2]), times[len(times)-1]
		if len(times) > 1 {
			got += fmt.Sprintf(", worst of %d %s", len(times), seconds(worst))
		}
		table.row(what, got, fmt.Sprint(target.Seconds(), " s"), worst <= target, baseline)
	}

	progress("failing over")
	failover, err := l.measureFailover(ctx)
	if err != nil {
		return err
	}
	calm := "with no fault " + seconds(failover.calm)
	within("first grant after the leader's SIGKILL", failover.killed, 5*time.Second, calm)
	within("first grant after a handover", failover.handedOver, time.Second, calm)
	within("first grant after the leader's SIGTERM", failover.stopped, time.Second, calm)

	// Each of these logs ends just as a snapshot is due, which is the worst moment for an empty disk.
	large, err := l.measureRestarts(ctx, shape{"large", max(1, containers/100), 100, (*testlog.Busy).Period, [2]int{1, 2}})
	if err != nil {
		return err
	}
	for _, restart := range large {
		of := fmt.Sprintf(", %d live containers, %.1f million events", restart.log.containers, float64(restart.log.events)/1e6)
		within("restart"+of, restart.warm, 3*time.Second, "")
		within("empty disk"+of, []time.Duration{restart.empty}, 10*time.Second, "replaying all history "+seconds(restart.history))
	}

	small, err := l.measureRestarts(ctx, shape{"small", 10, 1, (*testlog.Busy).Replace, [2]int{100, 100_000}})
	if err != nil {
		return err
	}
	few := small[0].warm[restartRuns/2]
	within("restart, 10 live applications, 100,000 finished", small[1].warm, (2*few + time.Second).Round(10*time.Millisecond), "with 100 finished "+seconds(few))
	return nil
}

func seconds(d time.Duration) string { return fmt.Sprintf("%.2f s", d.Seconds()) }

func progress(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "%s %s\n", time.Now().Format(time.TimeOnly), fmt.Sprintf(format, args...))
}
