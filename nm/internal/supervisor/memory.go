package supervisor

import (
	"os"
	"strconv"
	"strings"
	"time"
)

// ownPeakSlack covers the kernel's rounding of two readings of one peak.
const ownPeakSlack = 1 << 20

// meter follows a container's memory.
type meter struct {
	due time.Time // Of the next sample.
	// largestBytes is the peak of the largest process that has ended. The kernel starts that count at
	// the supervisor's own size.
	largestBytes int64
	cacheBytes   int64 // The most that was seen in its cgroup.
	// residentBytes is the sum over its processes when the shares of their pages were last counted.
	residentBytes int64
	overBefore    bool // At the last sample.
}

func (c *container) notePeak(bytes int64) {
	c.outcome.PeakMemoryBytes = max(c.outcome.PeakMemoryBytes, bytes)
}

// sampleIfDue looks at a container that has a cgroup. For any other it asks for a sweep.
func (s *server) sampleIfDue(c *container, now time.Time) {
	switch {
	case now.Before(c.meter.due):
	case c.Group.IsZero():
		s.sweepDue = true
	default:
		c.meter.due = now.Add(c.Limits.SampleEvery)
		if c.sampleGroup(); c.Exceeded { // Under v1 the kernel kills one process, and leaves the others.
			s.killForMemory(c)
		}
	}
}

// sampleGroup leaves the cache of files out of the peak, since any reader of large files fills its limit with that.
func (c *container) sampleGroup() {
	usage := c.Group.Usage(c.Limits.Own.MemoryBytes)
	c.meter.cacheBytes = max(c.meter.cacheBytes, usage.CacheBytes)
	c.notePeak(max(usage.HeldBytes, usage.PeakBytes-c.meter.cacheBytes))
	c.groupCPU = usage.CPU
	if usage.Exceeded && !c.Stopped {
		c.Exceeded = true
		c.notePeak(c.Limits.Own.MemoryBytes)
	}
}

// sampleTree watches a container that has no cgroup. It must be over its limit twice running, because a
// child that is about to run another program shows its parent's memory for a moment.
func (s *server) sampleTree(c *container, tree []process, now time.Time) {
	c.meter.due = now.Add(c.Limits.SampleEvery)
	var resident int64
	for _, p := range tree {
		resident += p.residentBytes
		c.notePeak(p.residentBytes)
	}
	limit := c.Limits.Own.MemoryBytes
	suspect := limit > 0 && resident > limit
	var held int64
	// Resident sizes count a shared page once for each process. Counting shares costs a walk of the page tables.
	if suspect || len(tree) > 1 && resident > c.meter.residentBytes+c.meter.residentBytes/16 {
		c.meter.residentBytes = resident
		for _, p := range tree {
			held += p.heldBytes()
		}
	}
	over := suspect && held > limit
	switch {
	case !over:
		c.notePeak(held)
	case c.meter.overBefore:
		c.notePeak(held)
		c.Exceeded = true
		s.killForMemory(c)
	default:
		c.meter.due, s.busy = now, true
	}
	c.meter.overBefore = over
}

// killForMemory gives no grace: the memory is another container's.
func (s *server) killForMemory(c *container) {
	if c.killAt.IsZero() {
		c.killAt, s.sweepDue = time.Now(), true
		s.journal.save(&c.record, s.containers)
	}
}

// settleUsage completes the outcome of a container whose processes are gone.
func (c *container) settleUsage() {
	if !c.Group.IsZero() {
		c.sampleGroup()
	}
	c.outcome.CPU = max(c.outcome.CPU, c.groupCPU)
	// With no sample at all, a bound from above is the best that is known.
	if largest := c.meter.largestBytes; largest > c.outcome.PeakMemoryBytes && (c.outcome.PeakMemoryBytes == 0 || largest > ownPeak()+ownPeakSlack) {
		c.outcome.PeakMemoryBytes = largest
	}
	if c.Exceeded {
		c.outcome.ExceededBytes = c.Limits.Own.MemoryBytes
	}
}

func ownPeak() int64 {
	status, _ := os.ReadFile("/proc/self/status")
	bytes, _ := kilobytesField(string(status), "VmHWM:")
	return bytes
}

// heldBytes is p's share of the pages that no file backs.
func (p process) heldBytes() int64 {
	rollup, _ := os.ReadFile(procPath(p.pid, "smaps_rollup"))
	if anonymous, found := kilobytesField(string(rollup), "Pss_Anon:"); found {
		shared, _ := kilobytesField(string(rollup), "Pss_Shmem:")
		return anonymous + shared
	}
	// The kernel is older than 5.3, or the process hides its maps.
	status, _ := os.ReadFile(procPath(p.pid, "status"))
	anonymous, _ := kilobytesField(string(status), "RssAnon:")
	shared, _ := kilobytesField(string(status), "RssShmem:")
	return anonymous + shared
}

// kilobytesField returns, in bytes, the value of a line such as "VmHWM: 12 kB".
func kilobytesField(lines, name string) (bytes int64, found bool) {
	for line := range strings.Lines(lines) {
		if value, found := strings.CutPrefix(line, name); found {
			kilobytes, _ := strconv.ParseInt(strings.Trim(value, " \tkB\n"), 10, 64)
			return kilobytes << 10, true
		}
	}
	return 0, false
}
