package supervisor

import (
	"maps"
	"slices"
	"time"
)

// cpuReading is the time that a container's processes had used at one moment.
type cpuReading struct {
	at   time.Time // Zero for an adopted container, until it is measured.
	used time.Duration
}

// measure reads only the processes that are known already, so it costs no scan of /proc.
func (s *server) measure(now time.Time) *Use {
	use := &Use{}
	for _, c := range s.containers {
		if c.Exit != nil {
			continue
		}
		pids := slices.Collect(maps.Keys(c.members))
		if !c.Group.IsZero() {
			pids = c.Group.Processes()
		}
		reading := cpuReading{at: now}
		for _, pid := range pids {
			p, _ := readProcess(pid)
			use.ResidentBytes, use.VirtualBytes = use.ResidentBytes+p.residentBytes, use.VirtualBytes+p.virtualBytes
			reading.used += p.cpu
		}
		if last := c.measured; !last.at.IsZero() && reading.used > last.used { // An orphan's time leaves with it.
			use.Cores += float64(reading.used-last.used) / float64(max(now.Sub(last.at), clockTick))
		}
		c.measured = reading
	}
	return use
}
