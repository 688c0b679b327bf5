package cgroup

import "time"

// Usage is what the kernel has counted of a group.
type Usage struct {
	// HeldBytes is the memory that only swap could free now: heaps, stacks and shared memory.
	HeldBytes int64
	// CacheBytes is what the kernel would take back before it killed.
	CacheBytes int64
	// PeakBytes is the most ever charged, caches included. It is 0 under v2 before Linux 5.19.
	PeakBytes int64
	// CPU is 0 under v1, which counts it in another controller.
	CPU time.Duration
	// Exceeded is set once the kernel has killed a process for the group's own limit.
	Exceeded bool
}

// Usage reads g's counters. limitBytes is its limit, or 0.
func (g Group) Usage(limitBytes int64) Usage {
	stat := read(g.Memory, "memory.stat")
	if g.V2 {
		shared, events := counter(stat, "shmem"), read(g.Memory, "memory.events")
		return Usage{
			HeldBytes:  counter(stat, "anon") + shared,
			CacheBytes: counter(stat, "file") - shared + counter(stat, "slab_reclaimable"),
			PeakBytes:  number(read(g.Memory, "memory.peak")),
			CPU:        time.Duration(counter(read(g.Memory, "cpu.stat"), "usage_usec")) * time.Microsecond,
			// oom_kill alone also counts the victims of a machine that is short of memory.
			Exceeded: limitBytes > 0 && counter(events, "oom") > 0 && counter(events, "oom_kill") > 0,
		}
	}
	shared := counter(stat, "total_shmem")
	usage := Usage{
		HeldBytes: counter(stat, "total_rss") + shared, CacheBytes: counter(stat, "total_cache") - shared,
		PeakBytes: number(read(g.Memory, "memory.max_usage_in_bytes")),
	}
	// v1 does not say whose limit a kill was for. Swap may hold part of what counts against this one.
	if limitBytes > 0 && counter(read(g.Memory, "memory.oom_control"), "oom_kill") > 0 {
		usage.Exceeded = max(usage.PeakBytes, number(read(g.Memory, "memory.memsw.max_usage_in_bytes"))) >= limitBytes-limitBytes/16
	}
	return usage
}
