package projections

import (
	"cmp"
	"slices"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

const (
	maxAdvice = 10
	// headroomPercent is added to a measured peak, since the next run will differ.
	headroomPercent = 25
)

// advice is a smaller size for the containers of an application that has closed.
type advice struct {
	app                            int32
	closedMs                       int64
	grantedMb, peakMb, suggestedMb int64
	wastedMbMs                     int64
}

// advise looks at the worker with the highest peak, and suggests a size that the cluster would grant as it is.
func advise(app *cluster.App, config *api.Config) (advice, bool) {
	usage := app.Record.GetUsage()
	step := max(1, config.GetAllocationStep().GetMemoryMb())
	wanted := max((usage.GetPeakMemoryMb()*(100+headroomPercent)+99)/100, config.GetMinimumAllocation().GetMemoryMb())
	a := advice{
		app: app.ID.Sequence, closedMs: app.Record.GetClosedMs(), grantedMb: usage.GetPeakGrantedMb(), peakMb: usage.GetPeakMemoryMb(),
		suggestedMb: (wanted + step - 1) / step * step, wastedMbMs: usage.GetMbMs() - usage.GetUsedMbMs(),
	}
	return a, a.peakMb > 0 && a.suggestedMb < a.grantedMb && a.wastedMbMs > 0
}

func (e *encoder) advice(a advice) {
	for _, n := range [...]int64{int64(a.app), a.closedMs, a.grantedMb, a.peakMb, a.suggestedMb, a.wastedMbMs} {
		e.uint(uint64(n))
	}
}

func (d *decoder) advice() advice {
	return advice{int32(d.uint()), int64(d.uint()), int64(d.uint()), int64(d.uint()), int64(d.uint()), int64(d.uint())}
}

// keepBest adds advice to a short list that has the most wasteful first.
func keepBest(best []advice, a advice) []advice {
	order := func(a, b advice) int {
		return cmp.Or(cmp.Compare(b.wastedMbMs, a.wastedMbMs), cmp.Compare(a.app, b.app))
	}
	if len(best) == maxAdvice && order(a, best[maxAdvice-1]) > 0 {
		return best
	}
	place, _ := slices.BinarySearchFunc(best, a, order)
	best = slices.Insert(best, place, a)
	return best[:min(len(best), maxAdvice)]
}
