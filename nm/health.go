package nm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/rpc"
	"github.com/clew/clew/nm/internal/health"
)

// The scripts' defaults are YARN's. Its two minutes between looks at a disk are enough to fill one.
const (
	defaultDiskInterval   = 10 * time.Second
	defaultScriptInterval = 10 * time.Minute
	defaultScriptTimeout  = 20 * time.Minute
)

// DiskCheck says when the disk of the data folder makes the node unhealthy. The zero value asks
// only that it takes writes.
type DiskCheck struct {
	Disabled bool
	// Interval is 10 s by default.
	Interval time.Duration
	// The disk is full above FullPercent, by default 100, and until it is down to LowPercent, by default the same.
	FullPercent, LowPercent float64
	// It is also full below MinFreeMB, and until it has HighFreeMB, by default the same.
	MinFreeMB, HighFreeMB int64
}

// HealthScript is a program that makes the node unhealthy by printing a line that starts with ERROR,
// or by not ending in time. It runs as the node manager's user.
type HealthScript struct {
	Path string
	Args []string
	// Interval is 10 minutes by default, and Timeout 20.
	Interval, Timeout time.Duration
}

func healthChecks(o Options) ([]health.Check, error) {
	var checks []health.Check
	if d := o.Disk; !d.Disabled {
		full := cmp.Or(d.FullPercent, 100)
		marks := health.Marks{FullPercent: full, LowPercent: cmp.Or(d.LowPercent, full), MinFreeMB: d.MinFreeMB, HighFreeMB: max(d.HighFreeMB, d.MinFreeMB)}
		if marks.LowPercent < 0 || marks.LowPercent > full || full > 100 || d.Interval < 0 {
			return nil, errors.New("the disk check needs 0 < low mark <= limit <= 100 percent, and an interval that is not negative")
		}
		checks = append(checks, health.Check{Interval: cmp.Or(d.Interval, defaultDiskInterval), Run: health.Disk(o.DataDir, marks)})
	}
	for _, script := range o.HealthScripts {
		if script.Path == "" || script.Interval < 0 || script.Timeout < 0 {
			return nil, fmt.Errorf("the health script %q needs a path, and times that are not negative", script.Path)
		}
		checks = append(checks, health.Check{
			Interval: cmp.Or(script.Interval, defaultScriptInterval),
			Run:      health.Script(script.Path, script.Args, cmp.Or(script.Timeout, defaultScriptTimeout), o.Logger),
		})
	}
	return checks, nil
}

// startChecking waits a little for the first results, so that a sick node registers as one.
func (n *Node) startChecking(ctx context.Context) {
	n.tasks.Go(func() { n.health.Run(n.ctx) })
	select {
	case <-n.health.Settled():
	case <-time.After(patience):
	case <-ctx.Done():
	}
}

func (n *Node) unhealthy() string {
	report, _ := n.health.Report()
	return report
}

// heartbeat makes one call, and starts it again if the node's health changes while it waits.
func (n *Node) heartbeat(ctx context.Context, timeout time.Duration, request *api.HeartbeatRequest) (*api.HeartbeatResponse, error) {
	for {
		report, current := n.health.Report()
		request.Unhealthy, request.Utilization = report, n.utilization()
		callCtx, cancel := context.WithCancel(ctx)
		stop := context.AfterFunc(current, cancel)
		response, err := rpc.Call(callCtx, timeout, 0, n.tracker.Heartbeat, request)
		changed := !stop()
		cancel()
		if err == nil || !changed || ctx.Err() != nil {
			return response, err
		}
	}
}
