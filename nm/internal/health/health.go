// Package health decides whether a node should be given work, from its disk and its operator's scripts.
package health

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"
)

// Check is one thing to look at.
type Check struct {
	Interval time.Duration
	// Run returns what is wrong, or "". Calls never overlap.
	Run func(ctx context.Context) string
}

// Monitor runs checks and holds their last results.
type Monitor struct {
	checks  []Check
	logger  *slog.Logger
	settled chan struct{}

	mu      sync.Mutex
	faults  []string
	checked time.Time
	waiting int             // Checks that have not answered once.
	current context.Context // Ends when faults change.
	expire  context.CancelFunc
}

// NewMonitor starts as healthy.
func NewMonitor(checks []Check, logger *slog.Logger) *Monitor {
	m := &Monitor{checks: checks, logger: logger, settled: make(chan struct{}), faults: make([]string, len(checks)), waiting: len(checks)}
	m.current, m.expire = context.WithCancel(context.Background())
	if m.waiting == 0 {
		close(m.settled)
	}
	return m
}

// Run runs each check at once and then at its interval, until ctx ends.
func (m *Monitor) Run(ctx context.Context) {
	var running sync.WaitGroup
	for i, check := range m.checks {
		running.Go(func() {
			for first := true; ; first = false {
				if fault := check.Run(ctx); ctx.Err() == nil {
					m.note(i, fault, first)
				}
				select {
				case <-time.After(check.Interval):
				case <-ctx.Done():
					return
				}
			}
		})
	}
	running.Wait()
}

func (m *Monitor) note(check int, fault string, first bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.checked = time.Now()
	if m.faults[check] != fault {
		m.faults[check] = fault
		m.expire()
		m.current, m.expire = context.WithCancel(context.Background())
		if report := m.report(); report != "" {
			m.logger.Warn("the node is unhealthy", "report", report)
		} else {
			m.logger.Info("the node is healthy again")
		}
	}
	if first {
		if m.waiting--; m.waiting == 0 {
			close(m.settled)
		}
	}
}

func (m *Monitor) report() string {
	return strings.Join(slices.DeleteFunc(slices.Clone(m.faults), func(fault string) bool { return fault == "" }), "; ")
}

// Settled is closed once every check has answered.
func (m *Monitor) Settled() <-chan struct{} { return m.settled }

// Report returns all that is wrong, or "", and a context that ends when that changes.
func (m *Monitor) Report() (string, context.Context) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.report(), m.current
}

// Checked returns when a check last answered.
func (m *Monitor) Checked() time.Time {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.checked
}
