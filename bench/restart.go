package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/internal/testlog"
)

const restartRuns = 3

// history is a topic that holds a generated log.
type history struct {
	topic      string
	containers int
	events     int64
}

// shape is a cluster that is always full, and two lengths of its history, in steps.
type shape struct {
	name         string
	apps, perApp int
	step         func(*testlog.Busy, context.Context) error
	lengths      [2]int
}

// writeHistories writes a log of each length to a topic of its own, in one pass.
func (l *lab) writeHistories(ctx context.Context, shape shape) (logs []history, _ error) {
	out := &fanOut{}
	for i := range shape.lengths {
		logs = append(logs, history{topic: fmt.Sprint(shape.name, i)})
		store, err := l.openLog(ctx, logs[i].topic, false)
		if err != nil {
			return nil, err
		}
		defer func() { _ = store.Close() }()
		out.Store, out.stores = store, append(out.stores, store)
	}
	busy, err := testlog.NewBusy(ctx, out, time.Now().Add(-24*time.Hour).UnixMilli(), l.key.ID(), shape.apps, shape.perApp)
	if err != nil {
		return nil, err
	}
	steps := 0
	for i, length := range shape.lengths {
		for ; steps < length; steps++ {
			if err := shape.step(busy, ctx); err != nil {
				return nil, err
			}
		}
		if err := out.flush(ctx); err != nil {
			return nil, err
		}
		logs[i].containers, logs[i].events, out.stores = len(busy.State.Containers), busy.Events, out.stores[1:]
		progress("wrote %d events in %d MiB", busy.Events, busy.Bytes>>20)
	}
	return logs, nil
}

func (l *lab) measureRestarts(ctx context.Context, shape shape) (all []restartTimes, _ error) {
	logs, err := l.writeHistories(ctx, shape)
	if err != nil {
		return nil, err
	}
	for _, log := range logs {
		times, err := l.measureRestart(ctx, log)
		if err != nil {
			return nil, err
		}
		all = append(all, times)
	}
	return all, nil
}

// fanOut appends to several empty stores, in the largest batches that Kafka takes.
type fanOut struct {
	eventlog.Store
	stores  []eventlog.Store
	first   eventlog.Offset
	waiting [][]byte
	bytes   int
}

func (f *fanOut) Append(ctx context.Context, expect eventlog.Offset, values ...[]byte) (eventlog.Offset, error) {
	for _, value := range values {
		if f.bytes+len(value) > eventlog.MaxPayloadBytes {
			if err := f.flush(ctx); err != nil {
				return 0, fmt.Errorf("%w: %w", eventlog.ErrClosed, err) // Or the writer would send its commit again.
			}
		}
		f.waiting, f.bytes = append(f.waiting, value), f.bytes+len(value)
	}
	return expect, nil
}

func (f *fanOut) flush(ctx context.Context) error {
	for _, store := range f.stores {
		if len(f.waiting) == 0 {
			break
		} else if _, err := store.Append(ctx, f.first, f.waiting...); err != nil {
			return err
		}
	}
	f.first, f.waiting, f.bytes = f.first+eventlog.Offset(len(f.waiting)), nil, 0
	return nil
}

// restartTimes run from the start of the process until it has accepted a submission.
type restartTimes struct {
	log     history
	empty   time.Duration   // With no data folder.
	warm    []time.Duration // After SIGKILL.
	history time.Duration   // With no data folder, until it answers queries.
}

func (l *lab) measureRestart(ctx context.Context, log history) (times restartTimes, _ error) {
	progress("restarting on %d events", log.events)
	times.log = log
	manager, err := l.manager(log.topic, log.topic)
	if err != nil {
		return times, err
	}
	defer manager.kill()
	c, err := l.client(manager)
	if err != nil {
		return times, err
	}
	defer c.Close()
	for run := range 1 + restartRuns {
		manager.kill()
		began := time.Now()
		if err := manager.startReady(ctx); err != nil {
			return times, err
		}
		if _, err := c.Submit(ctx, &api.Submission{Unmanaged: true}, nil); err != nil {
			return times, err
		}
		ready := time.Since(began)
		if err := awaitHistory(ctx, c); err != nil {
			return times, err
		}
		if run == 0 {
			times.empty, times.history = ready, time.Since(began)
		} else {
			times.warm = append(times.warm, ready)
		}
	}
	slices.Sort(times.warm)
	nodes, err := c.ListNodes(ctx, &api.ListNodesRequest{})
	live := 0
	for _, node := range nodes.GetReports() {
		live += int(node.GetContainers())
	}
	if err == nil && live != log.containers {
		err = fmt.Errorf("the manager has %d live containers, and the log had %d", live, log.containers)
	}
	return times, err
}
