package sim

import (
	"time"

	"github.com/clew/clew/api"
)

// These are an administrator's acts, which come among the faults.

func (w *world) administrator() *caller {
	return &caller{w: w, name: "admin", host: newHost("admin"), turn: w.random.IntN(len(w.managers))}
}

func (w *world) handOver() {
	if w.logInFile {
		return
	}
	request := &api.HandOverRequest{SuccessorId: pick(w, "", pick(w, w.managers...).host.name)}
	w.note("admin", "asks for a handover to %q", request.GetSuccessorId())
	call(w.administrator(), w.newLife(), masterTimeout, always(request), func(*api.HandOverResponse, error) {})
}

func (w *world) setLists(lists *api.NodeLists) {
	w.note("admin", "excludes %v", lists.GetExclude())
	call(w.administrator(), w.newLife(), masterTimeout, always(lists), func(*api.RefreshNodesResponse, error) {})
}

// decommission excludes a node. It is let in again some time after it has been turned away.
func (w *world) decommission() {
	w.setLists(&api.NodeLists{Exclude: []string{w.busyNode().id}, Graceful: w.chance(0.7), TimeoutMs: 5000})
	if w.chance(0.5) {
		w.after(w.between(0, 3*time.Second), func() { w.setLists(&api.NodeLists{}) })
	}
}

func (w *world) sickenNode() {
	n := w.busyNode()
	w.note(n.id, "is unhealthy")
	n.unhealthy = "a disk is full"
	w.after(w.outage(), func() { n.unhealthy = "" })
}

// shrinkNode takes a gigabyte from a node for a while. Every job still fits, as the calls may come in the wrong order.
func (w *world) shrinkNode() {
	n := w.busyNode()
	resize := func(to *api.Resource) {
		w.note("admin", "resizes %s to %d MB", n.id, to.GetMemoryMb())
		request := &api.UpdateNodeResourcesRequest{Resources: map[string]*api.Resource{n.id: to}}
		call(w.administrator(), w.newLife(), masterTimeout, always(request), func(*api.UpdateNodeResourcesResponse, error) {})
	}
	resize(&api.Resource{MemoryMb: n.capacity.GetMemoryMb() - 1024, Vcores: n.capacity.GetVcores()})
	w.after(w.outage(), func() { resize(&api.Resource{}) })
}
