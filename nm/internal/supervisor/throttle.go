package supervisor

import (
	"syscall"
	"time"
)

// A watched container may save up one second of its CPU, and is paused for at most five, so that a
// master stays in touch with the manager.
const (
	maxCredit = time.Second
	maxPause  = 5 * time.Second
)

// throttle holds a container that has no cgroup to its cores, by pausing it while it is ahead of them.
type throttle struct {
	at     time.Time
	used   time.Duration // CPU, as of at.
	ahead  time.Duration // How long its cores would take to catch up with that.
	paused bool
}

func (c *container) throttled() bool { return c.Group.IsZero() && c.Limits.Own.Cores > 0 }

func (c *container) throttleTree(tree []process, now time.Time) {
	t, used := &c.throttle, c.outcome.CPU
	for _, p := range tree {
		used += p.cpu
	}
	if !t.at.IsZero() {
		t.ahead += time.Duration(float64(max(0, used-t.used))/c.Limits.Own.Cores) - now.Sub(t.at)
		t.ahead = min(max(t.ahead, -maxCredit), maxPause)
	}
	t.at, t.used = now, used
	if t.ahead <= 0 {
		t.resume(tree)
		return
	}
	t.paused = true
	for _, p := range tree {
		p.signal(syscall.SIGSTOP)
	}
}

func (t *throttle) resume(tree []process) {
	if t.paused {
		t.paused = false
		for _, p := range tree {
			p.signal(syscall.SIGCONT)
		}
	}
}
