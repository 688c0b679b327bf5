package cluster

import (
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
)

// Bill adds what a container held, from its grant until a time, to a sum.
func Bill(sum *api.Usage, container *api.Container, untilMs int64) {
	size, heldMs := container.GetResource(), max(0, untilMs-container.GetGrantedMs())
	mbMs, vcoreMs := size.GetMemoryMb()*heldMs, size.GetVcores()*heldMs
	sum.MbMs += mbMs
	sum.VcoreMs += vcoreMs
	sum.YarnMbSeconds += mbMs / 1000
	sum.YarnVcoreSeconds += vcoreMs / 1000
	for name, amount := range size.GetNamed() {
		if sum.NamedMs == nil {
			sum.NamedMs = map[string]int64{}
		}
		sum.NamedMs[name] += amount * heldMs
	}
	if Preempted(container) {
		sum.PreemptedMbMs += mbMs
		sum.PreemptedVcoreMs += vcoreMs
	}
	peakMb := PeakMb(container)
	if container.GetRunningMs() != 0 {
		sum.UsedMbMs += peakMb * max(0, untilMs-container.GetRunningMs())
	}
	sum.CpuMs += container.GetExit().GetCpuMs()
	if peakMb > sum.PeakMemoryMb && !container.GetDemand().GetMaster() {
		sum.PeakMemoryMb, sum.PeakGrantedMb = peakMb, size.GetMemoryMb()
	}
}

// PeakMb returns the most memory that a container used, rounded up. It is 0 until the container ends.
func PeakMb(container *api.Container) int64 {
	const mb = 1 << 20
	return (container.GetExit().GetPeakMemoryBytes() + mb - 1) / mb
}

// UsageAt returns the application's usage with its running containers counted up to a time.
func (a *App) UsageAt(nowMs int64) *api.Usage {
	usage := proto.CloneOf(a.Record.GetUsage())
	for _, container := range a.Containers {
		Bill(usage, container.Record, nowMs)
	}
	return usage
}
