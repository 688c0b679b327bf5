package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/prometheus/procfs"

	"github.com/clew/clew/internal/testpeer/hadoop"
)

// restTime is how long the daemons are left alone before their memory is read.
const restTime = 20 * time.Second

// footprint is the memory of some processes. The proportional size counts a page that they share once, and the resident
// size once for each.
type footprint struct{ proportionalMiB, residentMiB float64 }

func (c *contender) footprint() (total footprint, _ error) {
	pids := c.processes()
	if len(pids) < 2 {
		return total, fmt.Errorf("a manager and a node should run, and the processes are %v", pids)
	}
	for _, pid := range pids {
		process, err := procfs.NewProc(pid)
		if err != nil {
			return total, err
		}
		sizes, err := process.ProcSMapsRollup()
		if err != nil {
			return total, err
		}
		total.proportionalMiB += float64(sizes.Pss) / (1 << 20)
		total.residentMiB += float64(sizes.Rss) / (1 << 20)
	}
	return total, nil
}

// compareIdle reads the memory of a manager and a node that have run one application, and then rested.
func compareIdle(ctx context.Context, r *report) error {
	// Quick heartbeats would only fill YARN's heaps.
	s := setup{slots: 8, yarn: hadoop.Settings{"yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": "1000"}}
	clew, yarn, err := onEach(ctx, s, func(c *contender) (footprint, error) {
		if err := complete(c.shell(1)); err != nil {
			return footprint{}, err
		}
		select {
		case <-time.After(restTime):
			return c.footprint()
		case <-ctx.Done():
			return footprint{}, ctx.Err()
		}
	})
	if err != nil {
		return err
	}
	ratio := yarn.proportionalMiB / clew.proportionalMiB
	r.add(finding{measure: "idle memory of a manager and a node, PSS", clew: fmt.Sprintf("%.0f MiB, 1/%.1f of YARN's", clew.proportionalMiB, ratio),
		target: "1/10", margin: ratio / 10, beside: fmt.Sprintf("YARN %.0f MiB; by RSS, %.0f against %.0f MiB", yarn.proportionalMiB, clew.residentMiB, yarn.residentMiB)})
	return nil
}

// compareRestart times from the manager's SIGKILL until an application that was submitted afterwards runs on the node.
// Four others run all the while, and must outlive it.
func compareRestart(ctx context.Context, r *report) error {
	const survivors, restarts = 4, 3
	s := setup{slots: 8, yarn: hadoop.Settings{
		"yarn.resourcemanager.recovery.enabled":                            "true",
		"yarn.resourcemanager.store.class":                                 "org.apache.hadoop.yarn.server.resourcemanager.recovery.LeveldbRMStateStore",
		"yarn.resourcemanager.leveldb-state-store.path":                    "${hadoop.tmp.dir}/state",
		"yarn.resourcemanager.work-preserving-recovery.scheduling-wait-ms": "0",
	}}
	clew, yarn, err := onEach(ctx, s, func(c *contender) (time.Duration, error) {
		var markers []string
		defer func() { c.dismiss(markers) }()
		// Each master makes a file, and runs until that is removed.
		launch := func() error {
			marker := c.path(fmt.Sprint("running-", len(markers)))
			markers = append(markers, marker)
			command := fmt.Sprintf("touch %s; while test -e %[1]s; do sleep 0.5; done", marker)
			if err := await(ctx, func() (bool, error) { return submitByREST(ctx, c.site.WebAddress(), command) == nil, nil }); err != nil {
				return err
			}
			return await(ctx, func() (bool, error) {
				_, err := os.Stat(marker)
				return err == nil, nil
			})
		}
		for range survivors {
			if err := launch(); err != nil {
				return 0, err
			}
		}
		took, err := median(restarts, func() error {
			if err := c.restartManager(); err != nil {
				return err
			}
			return launch()
		})
		if err != nil {
			return 0, err
		}
		apps, err := c.applications(ctx)
		if live := len(slices.DeleteFunc(apps, restApplication.finished)); err == nil && live != len(markers) {
			err = fmt.Errorf("%d applications of %d outlived the restarts", live, len(markers))
		}
		return took, err
	})
	if err == nil {
		r.add(finding{measure: "from the manager's SIGKILL to a new container", clew: fmt.Sprintf("%s, %s as fast", seconds(clew), factor(yarn.Seconds()/clew.Seconds())),
			beside: "YARN " + seconds(yarn)})
	}
	return err
}

// dismiss ends the masters that watch these files, and gives them some seconds to go before their node does.
func (c *contender) dismiss(markers []string) {
	for _, marker := range markers {
		_ = os.Remove(marker) // A master that never ran made none.
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	_ = await(ctx, func() (bool, error) {
		apps, err := c.applications(ctx)
		return len(slices.DeleteFunc(apps, restApplication.finished)) == 0, err
	})
}
