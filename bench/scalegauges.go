package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

const mib = 1 << 20

// gauges are what a manager says of itself at one moment.
type gauges struct {
	at                   time.Time
	cpu, lag             time.Duration
	residentMiB, heapMiB float64
	goroutines, files    float64
	events, spans        float64
}

func (r *rig) get(ctx context.Context, path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+r.manager.addr+path, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+r.token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s: %s", path, response.Status, body)
	}
	return body, err
}

func (r *rig) gauges(ctx context.Context) (gauges, error) {
	body, err := r.get(ctx, "/metrics")
	if err != nil {
		return gauges{}, err
	}
	at := time.Now()
	value := func(name string) float64 {
		_, rest, _ := strings.Cut(string(body), "\n"+name+" ")
		line, _, _ := strings.Cut(rest, "\n")
		number, bad := strconv.ParseFloat(line, 64)
		if bad != nil {
			err = fmt.Errorf("the manager's metrics lack %s", name)
		}
		return number
	}
	seconds := func(name string) time.Duration { return time.Duration(value(name) * float64(time.Second)) }
	g := gauges{
		at: at, cpu: seconds("process_cpu_seconds_total"), lag: max(seconds("clew_projections_lag_seconds"), seconds("clew_trace_export_lag_seconds")),
		residentMiB: value("process_resident_memory_bytes") / mib, heapMiB: value("go_memstats_heap_alloc_bytes") / mib,
		goroutines: value("go_goroutines"), files: value("process_open_fds"),
		events: value("clew_log_events_total"), spans: value("clew_trace_spans_exported_total"),
	}
	return g, err
}

// collected is gauges just after a garbage collection, when the heap is what is live.
func (r *rig) collected(ctx context.Context, name string) (gauges, error) {
	profile, err := r.get(ctx, "/debug/pprof/heap?gc=1")
	if err != nil {
		return gauges{}, err
	}
	if err := keepProfile(name+".heap", profile); err != nil {
		return gauges{}, err
	}
	return r.gauges(ctx)
}

// watch returns the gauges at both ends of a time, for which it profiles the manager if -profiles is given.
func (r *rig) watch(ctx context.Context, name string, span time.Duration) (before, after gauges, err error) {
	if before, err = r.gauges(ctx); err != nil {
		return before, after, err
	}
	if *profileDir != "" {
		profile, err := r.get(ctx, fmt.Sprintf("/debug/pprof/profile?seconds=%.0f", span.Seconds()))
		if err == nil {
			err = keepProfile(name+".cpu", profile)
		}
		if err != nil {
			return before, after, err
		}
	}
	if err := r.sleepUntil(ctx, before.at.Add(span)); err != nil {
		return before, after, err
	}
	after, err = r.gauges(ctx)
	return before, after, err
}

func (r *rig) sleepUntil(ctx context.Context, end time.Time) error {
	return r.await(ctx, func() bool { return time.Now().After(end) })
}

func keepProfile(name string, profile []byte) error {
	if *profileDir == "" {
		return nil
	}
	if err := os.MkdirAll(*profileDir, 0o750); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(*profileDir, strings.ReplaceAll(name, " ", "-")), profile, 0o600)
}
