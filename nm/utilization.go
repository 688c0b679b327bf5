package nm

import (
	"runtime"
	"time"

	"github.com/prometheus/procfs"

	"github.com/clew/clew/api"
)

// machineInterval is YARN's. A busy node sends many heartbeats in that time.
const machineInterval = 3 * time.Second

// machineMeter follows the whole machine. Only the goroutine that sends heartbeats uses it.
type machineMeter struct {
	at                         time.Time
	busySeconds, cores         float64
	totalMB, usedMB, swappedMB int64
}

func (m *machineMeter) sampleIfDue(now time.Time) {
	if now.Sub(m.at) < machineInterval {
		return
	}
	last := *m
	*m = machineMeter{at: now}
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return
	}
	if info, err := proc.Meminfo(); err == nil {
		m.totalMB = megabytes(info.MemTotal)
		m.usedMB, m.swappedMB = m.totalMB-megabytes(info.MemAvailable), megabytes(info.SwapTotal)-megabytes(info.SwapFree)
	}
	if stat, err := proc.Stat(); err == nil {
		cpu := stat.CPUTotal
		if m.busySeconds = cpu.User + cpu.Nice + cpu.System + cpu.IRQ + cpu.SoftIRQ; last.busySeconds > 0 {
			m.cores = max(0, m.busySeconds-last.busySeconds) / now.Sub(last.at).Seconds()
		}
	}
}

func megabytes(kilobytes *uint64) int64 {
	if kilobytes == nil {
		return 0
	}
	return int64(*kilobytes >> 10)
}

// utilization has the containers' use as of the supervisor's last ping.
func (n *Node) utilization() *api.Utilization {
	m := &n.machine
	m.sampleIfDue(time.Now())
	u := &api.Utilization{
		NodeMemoryMb: m.usedMB, NodeVirtualMemoryMb: m.usedMB + m.swappedMB, NodeVcores: m.cores,
		MachineMemoryMb: m.totalMB, MachineCores: int32(runtime.NumCPU()),
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.supervisor != nil && n.forked > 0 {
		use := n.supervisor.Use()
		u.ContainersMemoryMb, u.ContainersVirtualMemoryMb, u.ContainersVcores = use.ResidentBytes>>20, use.VirtualBytes>>20, use.Cores
	}
	return u
}
