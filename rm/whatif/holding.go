package whatif

import (
	"cmp"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

// holding is a live container of the record.
type holding struct {
	*scriptWriter
	container *cluster.Container
	sinceMs   int64
	orderedMs int64 // When the manager ordered it to stop, or 0.
	doomedMs  int64 // The same, or when its gang was lost, if that came first.
	life      *life
	run       *run
	work      *work // Nil once the work is lost.
}

func (h *holding) start(w *work) {
	h.work, h.run = w, &run{granted: h.turn}
	w.runs = append(w.runs, h.run)
}

func (h *holding) launched() {
	if h.run != nil {
		h.run.launch = h.since(h.sinceMs)
	}
}

func (h *holding) stopping() {
	reason := h.container.Record.GetStop().GetReason()
	if cutShort(reason) {
		h.orderedMs, h.doomedMs = h.nowMs, cmp.Or(h.doomedMs, h.nowMs)
	} else if h.work != nil {
		h.run.release = h.since(h.sinceMs)
	}
	if orphaned(reason) && h.work != nil {
		h.setBack(h.work, h.container.Record.GetTask())
		h.work = nil
	}
}

func (h *holding) ended() {
	delete(h.containers, h.container.ID)
	record := h.container.Record
	reason := record.GetExit().GetReason()
	finished := h.work != nil && !cutShort(reason)
	h.noteEnd(finished)
	if h.orderedMs != 0 && reason == record.GetStop().GetReason() {
		h.stops, h.stopsMs = h.stops+1, h.stopsMs+h.nowMs-h.orderedMs
	}
	switch {
	case finished:
		h.work.length = h.since(h.sinceMs)
		h.worksEnded, h.lastEndedMs = h.worksEnded+1, h.nowMs
	case h.work != nil:
		h.setBack(h.work, record.GetTask())
		h.loseGang()
	case h.life != nil && !h.app.Finished() && h.life == h.newestLife():
		h.loseMaster(!cutShort(reason) && reason != api.ExitReason_EXIT_REASON_EXPIRED)
	}
	if h.run != nil && reason == api.ExitReason_EXIT_REASON_NODE_LOST {
		h.run.lostWith = record.GetNodeId()
	}
}

// loseGang takes the work of the other members of a gang to be lost with this one's, however they then end.
func (h *holding) loseGang() {
	if h.container.Record.GetGang() == 0 {
		return
	}
	for _, c := range h.app.Gang(h.container.Record.GetGang()) {
		if fellow := h.containers[c.ID]; fellow.work != nil {
			h.setBack(fellow.work, c.Record.GetTask())
			fellow.work, fellow.doomedMs = nil, cmp.Or(fellow.doomedMs, h.nowMs)
		}
	}
}

// noteEnd records how long the container took to stop and, unless its work is finished, how long it lasted.
func (h *holding) noteEnd(finished bool) {
	var stop *lag
	if h.doomedMs != 0 {
		if stop = h.since(h.doomedMs); finished {
			stop.ms++ // The work beat the order.
		}
	}
	if h.run != nil {
		h.run.exited = stop != nil && h.container.Record.GetExit().GetReason() == api.ExitReason_EXIT_REASON_EXITED
		if h.run.stop = stop; !finished {
			h.run.survivedMs = h.nowMs - h.sinceMs + 1
		}
	}
	if h.life != nil {
		if h.life.stop = stop; h.unregisteredMs != 0 && h.life == h.newestLife() {
			h.job.exit = h.since(h.unregisteredMs)
		}
	}
}
