package nm

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/nm/internal/cgroup"
	"github.com/clew/clew/nm/internal/supervisor"
)

const (
	defaultSampleInterval = 500 * time.Millisecond
	// maxLimitMB keeps a limit in bytes inside 64 bits. No machine has that much.
	maxLimitMB = 1 << 40
)

// CgroupUse says whether a node uses cgroups.
type CgroupUse int

const (
	// CgroupsIfPossible uses them where the node may, and otherwise watches the containers.
	CgroupsIfPossible CgroupUse = iota
	// CgroupsNever always watches.
	CgroupsNever
	// CgroupsRequired fails the start of a node that may not use them.
	CgroupsRequired
)

// Limits say how containers are kept to their sizes. With the zero value, one that passes its
// memory is killed, and under cgroups a busy CPU is shared by vcores.
type Limits struct {
	Cgroups CgroupUse
	// IgnoreMemory only measures memory.
	IgnoreMemory bool
	// CPUPercent is how much of the machine's CPU all containers may use together, by default 100.
	CPUPercent int
	// StrictCPU holds each container to its vcores' part of that, even on an idle machine.
	StrictCPU bool
	// SampleInterval is the time between looks at a container's memory, by default 500 ms.
	SampleInterval time.Duration
}

// cores is the CPU that the node's containers may use together.
func (l Limits) cores() float64 { return float64(runtime.NumCPU()*cmp.Or(l.CPUPercent, 100)) / 100 }

// together gives the containers the weight of one busy process on each core.
func (l Limits) together() cgroup.Limits {
	all := cgroup.Limits{Shares: int64(runtime.NumCPU())}
	if l.CPUPercent%100 != 0 {
		all.Cores = l.cores()
	}
	return all
}

// openCgroup settles how limits are kept. It comes before the node starts any process, which would
// share its cgroup.
func (n *Node) openCgroup() error {
	limits := n.options.Limits
	if limits.CPUPercent < 0 || limits.CPUPercent > 100 || limits.SampleInterval < 0 {
		return errors.New("the limit on CPU must be from 1 to 100 percent, and the time between samples cannot be negative")
	}
	if limits.Cgroups != CgroupsNever {
		n.cgroup, n.cgroupErr = cgroup.Open(n.options.DataDir, limits.together())
	}
	if n.cgroupErr != nil && limits.Cgroups == CgroupsRequired {
		return fmt.Errorf("the node is set to need cgroups, and cannot use them: %w", n.cgroupErr)
	}
	return nil
}

func (n *Node) logLimits() {
	limits, logger := n.options.Limits, n.options.Logger
	if n.cgroupErr != nil {
		logger.Info("the node cannot use cgroups, so it watches its containers", "why", n.cgroupErr)
	} else if !n.cgroup.IsZero() {
		logger.Info("containers run in cgroups", "under", n.cgroup.Memory, "cpu", n.cgroup.CPU != "")
	}
	throttled := limits.StrictCPU && n.cgroup.IsZero()
	if n.cgroup.CPU == "" && !throttled && (limits.StrictCPU || limits.together().Cores > 0) {
		logger.Warn("the limits on CPU are ignored: they need a cgroup with the cpu controller")
	}
}

func (n *Node) limitsOf(size *api.Resource) supervisor.Limits {
	limits, vcores := n.options.Limits, max(1, size.GetVcores())
	own := cgroup.Limits{Shares: vcores}
	if !limits.IgnoreMemory {
		own.MemoryBytes = min(size.GetMemoryMb(), maxLimitMB) << 20
	}
	if limits.StrictCPU {
		own.Cores = limits.cores() * min(1, float64(vcores)/float64(n.options.Capacity.GetVcores()))
	}
	return supervisor.Limits{Parent: n.cgroup, All: limits.together(), Own: own, SampleEvery: cmp.Or(limits.SampleInterval, defaultSampleInterval)}
}

// memoryDiagnostics explains a kill. The kernel lets no container past its limit, so under a cgroup
// how much more it wanted is not known.
func memoryDiagnostics(end *supervisor.Exit, master bool) string {
	grantedMB, usedMB := end.ExceededBytes>>20, (end.PeakMemoryBytes+1<<20-1)>>20
	used := fmt.Sprintf("was using %d MB", usedMB)
	if usedMB <= grantedMB {
		used = fmt.Sprintf("needed more when it had used %d MB", usedMB)
	}
	remedy := "raise --memory of clew run, or the memory that its master asks for"
	if master {
		remedy = "raise --am-memory of clew run, or the master's memory in the submission"
	}
	return fmt.Sprintf("killed for exceeding its memory: it was granted %d MB and %s; %s", grantedMB, used, remedy)
}
