package supervisor

import (
	"log"
	"os"
	"strings"
	"syscall"
	"time"
)

// unkillableWait is how long processes that KILL does not end (in a hung system
// call, or of another user) hold back the exit of a container whose first process is gone.
const unkillableWait = 10 * time.Second

// sweep reads the process table once, signals the trees that are due, and
// finishes each container that has no process left.
//
// It only ever signals a descendant of this supervisor, a member of a container's cgroup or,
// for an adopted container, a descendant of a process with that container's identity or mark.
func (s *server) sweep() {
	s.sweepDue, s.sweepAgain = false, false
	all, err := listProcesses()
	if err != nil {
		log.Printf("list processes: %v", err)
		s.sweepAgain = true
		return
	}
	now := time.Now()
	trees := s.traceTrees(all)
	for _, p := range trees[nil] {
		p.signal(syscall.SIGKILL)
		s.sweepAgain = true
	}
	for _, c := range s.containers {
		if c.Exit == nil {
			s.sweepContainer(c, trees[c], now)
		}
	}
	s.busy = s.busy || s.sweepAgain
}

func (s *server) sweepContainer(c *container, tree []process, now time.Time) {
	c.members = make(map[int]uint64, len(tree))
	for _, p := range tree {
		c.members[p.pid] = p.startTicks
	}
	for _, signal := range c.signals {
		for _, p := range tree {
			p.signal(signal)
		}
	}
	c.signals = nil
	// A sample that is nearly due is taken now, so that all come to share one sweep.
	if !c.ending() && c.Group.IsZero() && c.meter.due.Sub(now) <= c.Limits.SampleEvery/2 {
		s.sampleTree(c, tree, now)
	}
	if !c.ending() {
		if c.throttled() {
			c.throttleTree(tree, now)
		}
		return
	}
	c.throttle.resume(tree) // Or it could not act on TERM.
	// The cgroup also knows of those that were forked since the listing.
	alive := len(tree) > 0 || !c.Group.IsZero() && len(c.Group.Processes()) > 0
	if c.Stopped && !c.termSent {
		c.termSent = true
		for _, p := range tree {
			p.signal(syscall.SIGTERM)
		}
	}
	overdue := now.Sub(c.killAt)
	if overdue >= 0 {
		c.Group.Kill()
		for _, p := range tree {
			p.signal(syscall.SIGKILL)
		}
		s.sweepAgain = s.sweepAgain || alive && overdue < unkillableWait
	}
	if c.rootEnded && (!alive || overdue > unkillableWait) {
		s.finish(c)
	}
}

// traceTrees sorts processes by container. Under nil are this supervisor's
// descendants whose container is over.
func (s *server) traceTrees(all []process) map[*container][]process {
	self := os.Getpid()
	byParent := map[int][]process{}
	for _, p := range all {
		byParent[p.parent] = append(byParent[p.parent], p)
	}
	trees := map[*container][]process{}
	seen := map[int]bool{self: true}
	var claim func(c *container, p process)
	claim = func(c *container, p process) {
		if seen[p.pid] {
			return
		}
		seen[p.pid] = true
		// A zombie child may have forked since the listing, so it counts until it is reaped.
		if !p.zombie || p.parent == self {
			trees[c] = append(trees[c], p)
		}
		for _, child := range byParent[p.pid] {
			if child.startTicks >= p.startTicks { // Else its parent was an earlier holder of the pid.
				claim(c, child)
			}
		}
	}

	inGroup := s.groupMembers()
	for _, p := range all {
		if c := inGroup[p.pid]; c != nil {
			claim(c, p)
			if p.parent == self {
				s.children[p.pid] = c
			}
		}
	}

	for _, p := range byParent[self] {
		if c, known := s.ownerOfChild(p); known {
			claim(c, p)
			if c != nil {
				s.children[p.pid] = c
			}
		} else if p.zombie {
			s.sweepAgain = true
		}
	}

	adopted := map[string]*container{}
	for _, c := range s.containers {
		if c.adopted && c.Exit == nil && (c.signaling() || c.Group.IsZero()) {
			adopted[c.Mark] = c
		}
	}
	if len(adopted) == 0 {
		return trees
	}
	for _, p := range all {
		mark := p.mark()
		for _, c := range adopted {
			if mark == c.Mark || c.knows(p) {
				claim(c, p)
			}
		}
	}
	return trees
}

// groupMembers returns, by pid, the processes in the cgroups of the containers that get a signal. It is
// called after the listing, so a pid that is in both is a member or a process that has gone.
func (s *server) groupMembers() map[int]*container {
	members := map[int]*container{}
	for _, c := range s.containers {
		if c.Exit == nil && c.signaling() && !c.Group.IsZero() {
			for _, pid := range c.Group.Processes() {
				members[pid] = c
			}
		}
	}
	return members
}

func (c *container) knows(p process) bool {
	ticks, member := c.members[p.pid]
	return member && ticks == p.startTicks || p.pid == c.Pid && p.startTicks == c.StartTicks
}

// ownerOfChild finds the container of one of this supervisor's children. It
// returns nil and true when that container is over, and false while it cannot tell.
func (s *server) ownerOfChild(p process) (owner *container, known bool) {
	if c := s.children[p.pid]; c != nil && c.Exit == nil {
		return c, true
	}
	var candidates []*container // An orphan is no older than its container.
	for _, c := range s.containers {
		if c.Exit == nil && !c.adopted && c.StartTicks <= p.startTicks {
			if c.knows(p) || p.session == c.Pid {
				return c, true
			}
			candidates = append(candidates, c)
		}
	}
	if id, ours := strings.CutPrefix(p.mark(), s.markPrefix); ours {
		if c := s.containers[id]; c != nil && c.Exit == nil {
			return c, true
		}
		return nil, true
	}
	dir := p.workDir() + "/"
	for _, c := range candidates {
		if strings.HasPrefix(dir, c.Dir+"/") {
			return c, true
		}
	}
	// It has shed every sign. It goes with the last container that could have started it.
	for _, c := range candidates {
		if c.killAt.IsZero() {
			return nil, false
		}
		if owner == nil || c.killAt.After(owner.killAt) {
			owner = c
		}
	}
	return owner, true
}
