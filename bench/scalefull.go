package main

import (
	"context"
	"fmt"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/clew/clew/bench/internal/load"
)

const (
	fullApplications = 10_000
	fullContainers   = 200_000
	// spareFiles are left to a process for all but its links.
	spareFiles = 1000

	mostResidentMiB = 1024
	mostIdleCores   = 0.25
	longestReturn   = 15 * time.Second
)

// measureFullCluster watches the manager of idle nodes, fills every core, watches it at rest, and then kills it.
func measureFullCluster(ctx context.Context, out *report) error {
	shape := large
	shape.Contested = 0
	var files syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files); err != nil {
		return err
	}
	connected := min(fullApplications, int(min(files.Cur, 1<<30))-shape.Nodes-spareFiles)
	var rest gauges
	err := withRig(ctx, embedded, shape, func(r *rig) error {
		before, after, err := r.watch(ctx, "idle", time.Minute)
		if err != nil {
			return err
		}
		out.add(finding{measure: "CPU with 10,000 idle nodes", clew: fmt.Sprintf("%.2f of a core", coresBetween(before, after)), target: "0.25",
			margin: mostIdleCores / coresBetween(before, after), beside: fmt.Sprintf("%.0f MiB resident", after.residentMiB)})
		tally := &load.Tally{}
		if err := r.load.Hold(fullApplications, fullContainers/fullApplications, connected, tally); err != nil {
			return err
		}
		if err := r.await(ctx, func() bool { return tally.Granted.Load() == fullContainers-fullApplications }); err != nil {
			return err
		}
		if err := r.sleepUntil(ctx, time.Now().Add(load.WarmUp)); err != nil {
			return err
		}
		if rest, err = r.watchRest(ctx, out, connected); err != nil {
			return err
		}
		return r.measureReturn(ctx, out)
	})
	if err != nil {
		return err
	}
	yarn, err := yarnLiveHeapMiB(ctx)
	if err != nil {
		return err
	}
	out.add(finding{measure: "live heap of that cluster's manager", clew: fmt.Sprintf("%.0f MiB", rest.heapMiB), target: "below YARN's",
		margin: yarn / rest.heapMiB, beside: fmt.Sprintf("YARN %.0f MiB, with no connections and no store", yarn)})
	return nil
}

func coresBetween(before, after gauges) float64 {
	return (after.cpu - before.cpu).Seconds() / after.at.Sub(before.at).Seconds()
}

// watchRest takes longer than the two minutes after which Go collects garbage anyway.
func (r *rig) watchRest(ctx context.Context, out *report, connected int) (gauges, error) {
	before, after, err := r.watch(ctx, "full", 125*time.Second)
	if err != nil {
		return gauges{}, err
	}
	process, err := procfs.NewProc(r.manager.process.Pid)
	if err != nil {
		return gauges{}, err
	}
	status, err := process.NewStatus()
	if err != nil {
		return gauges{}, err
	}
	peak, cores := float64(status.VmHWM)/mib, coresBetween(before, after)
	out.add(finding{measure: "resident with 10,000 nodes and applications, 200,000 containers", clew: fmt.Sprintf("%.0f MiB at its peak", peak),
		target: "1024 MiB", margin: mostResidentMiB / peak, beside: fmt.Sprintf("%.0f MiB at rest; %d masters connected", after.residentMiB, connected)})
	out.add(finding{measure: "CPU with that full cluster at rest", clew: fmt.Sprintf("%.2f of a core", cores), target: "0.25", margin: mostIdleCores / cores})
	return r.collected(ctx, "full")
}

// measureReturn counts a node as back when the new manager has heard a heartbeat of its, which it later answers.
// One that was taken for lost would stop the load.
func (r *rig) measureReturn(ctx context.Context, out *report) error {
	r.manager.kill()
	killed := time.Now()
	if err := r.manager.startReady(ctx); err != nil {
		return err
	}
	ready := time.Now()
	var last time.Time
	if err := r.await(ctx, func() (all bool) { last, all = r.load.AllHeard(killed); return all }); err != nil {
		return err
	}
	took := last.Sub(killed)
	out.add(finding{measure: "all its nodes back after a SIGKILL, none lost", clew: fmt.Sprintf("%.1f s", took.Seconds()), target: "15 s",
		margin: longestReturn.Seconds() / took.Seconds(), beside: fmt.Sprintf("ready after %.1f s", ready.Sub(killed).Seconds())})
	return nil
}
