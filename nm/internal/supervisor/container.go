package supervisor

import (
	"errors"
	"io/fs"
	"log"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/clew/clew/nm/internal/logfile"
	"github.com/clew/clew/nm/internal/uptime"
)

type container struct {
	record
	adopted   bool // Forked by an earlier supervisor, so not a descendant of this one.
	rootEnded bool
	termSent  bool
	killAt    time.Time        // Set once it is ending.
	members   map[int]uint64   // Start ticks by pid, as of the last sweep.
	outcome   Exit             // Becomes Exit when the last process is gone.
	signals   []syscall.Signal // For the next sweep to send.
	capFailed bool
	meter     meter
	throttle  throttle
	measured  cpuReading
	groupCPU  time.Duration
}

// ending reports whether the container's processes are to be ended.
func (c *container) ending() bool { return c.rootEnded || c.Stopped || c.Exceeded }

// signaling reports whether the next sweep sends something to the container's processes.
func (c *container) signaling() bool { return c.ending() || len(c.signals) > 0 }

func (s *server) start(command *Command) {
	if s.containers[command.ID] != nil {
		return
	}
	c := &container{record: record{
		Status: Status{ID: command.ID, Started: uptime.Now(), GPUs: command.GPUs},
		Mark:   s.markPrefix + command.ID,
		Dir:    command.Dir, LogDir: command.LogDir, LogCapBytes: command.LogCapBytes, Limits: command.Limits,
	}}
	if !c.Limits.Parent.IsZero() {
		c.Group = c.Limits.Parent.Child(c.ID)
	}
	c.measured.at = time.Now()
	s.containers[c.ID] = c
	s.add(c)
	// Saved before the fork, so that a successor finds the process by its mark.
	s.journal.save(&c.record, s.containers)
	pid, err := s.fork(command, c)
	if err != nil {
		c.outcome.StartError = err.Error()
		if pathErr := new(fs.PathError); !errors.As(err, &pathErr) {
			errors.As(err, &c.outcome.StartErrno)
		}
		s.finish(c)
		return
	}
	root, _ := readProcess(pid) // It stays in /proc until this goroutine reaps it.
	c.Pid, c.StartTicks = pid, root.startTicks
	s.children[pid] = c
	s.publish(c)
}

func (s *server) stop(id string, grace time.Duration) {
	s.reap() // One that has just ended by itself keeps its own result.
	c := s.containers[id]
	if c == nil || c.Exit != nil || c.ending() {
		return
	}
	c.Stopped, c.Grace, c.killAt = true, grace, time.Now().Add(grace)
	s.journal.save(&c.record, s.containers)
	s.sweepDue = true
}

func (s *server) signal(id string, signal syscall.Signal) {
	if c := s.containers[id]; c != nil && c.Exit == nil && !slices.Contains(c.signals, signal) {
		c.signals, s.sweepDue = append(c.signals, signal), true
	}
}

// reap collects every child that has ended.
func (s *server) reap() {
	var ended []*container
	for {
		var status syscall.WaitStatus
		var usage syscall.Rusage
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG, &usage)
		if errors.Is(err, syscall.EINTR) {
			continue
		} else if pid <= 0 {
			break
		}
		c := s.children[pid]
		delete(s.children, pid)
		if c == nil || c.Exit != nil {
			continue
		}
		c.outcome.CPU += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
		c.meter.largestBytes = max(c.meter.largestBytes, int64(usage.Maxrss)<<10) //nolint:unconvert // 32 bits on some processors.
		if pid == c.Pid && !c.rootEnded {
			if status.Signaled() {
				c.outcome.Signal = status.Signal()
			} else {
				c.outcome.Code = status.ExitStatus()
			}
			c.endRoot()
		}
		if c.rootEnded {
			ended = append(ended, c)
		}
	}
	if len(ended) > 0 && s.hasOrphans() {
		s.sweepDue = true
		return
	}
	for _, c := range ended {
		s.finish(c)
	}
}

// endRoot dooms what the first process left behind. A stopped container's
// processes keep the rest of their grace, since a wrapper script dies first.
func (c *container) endRoot() {
	c.rootEnded = true
	if !c.Stopped {
		c.killAt = time.Now()
	}
}

func (s *server) finish(c *container) {
	if c.Exit != nil {
		return
	}
	c.settleUsage()
	s.removeGroup(c)
	exit := c.outcome
	exit.At, exit.Stopped = uptime.Now(), c.Stopped
	if !c.Started.ThisBoot() {
		exit.At = uptime.Booted()
	}
	c.trimLogs()
	for pid := range c.members {
		if s.children[pid] == c {
			delete(s.children, pid)
		}
	}
	c.Exit, c.members = &exit, nil
	s.live--
	s.publish(c)
}

// adopt takes over a container from the journal of an earlier supervisor.
func (s *server) adopt(r record) {
	c := &container{record: r, adopted: true, outcome: Exit{Lost: true}}
	s.containers[c.ID] = c
	if c.Exit != nil {
		return
	}
	s.add(c)
	c.throttle.paused = c.throttled() // It may have been left so.
	if c.ending() {
		c.killAt, s.sweepDue = time.Now().Add(c.Grace), true
	}
}

// watchAdopted notices the end of processes that are not this one's children.
func (s *server) watchAdopted() {
	for _, c := range s.containers {
		if !c.adopted || c.Exit != nil || c.rootEnded {
			continue
		}
		if p, ok := readProcess(c.Pid); !ok || p.startTicks != c.StartTicks || p.zombie {
			c.endRoot()
			s.sweepDue = true
		}
	}
}

func (c *container) trimLogs() bool {
	trimmed, err := logfile.Trim(c.LogDir, c.LogCapBytes)
	if err != nil && !errors.Is(err, os.ErrNotExist) && !c.capFailed {
		c.capFailed = true
		log.Printf("the logs of %s are not capped: %v", c.ID, err)
	}
	return trimmed
}
