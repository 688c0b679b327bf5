package leader

import (
	"maps"
	"sync"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

// Board is where the leader posts what it knows and the log does not, so that queries never have to
// enter the loop. What is posted is never changed afterwards.
type Board struct {
	mu       sync.RWMutex
	waits    map[cluster.AppID]*api.Wait
	progress map[cluster.AppID]float32
	heard    map[cluster.NodeID]Heard
	queues   *queuePosting
}

// Heard is a node's newest call.
type Heard struct {
	AtMs        int64
	Utilization *api.Utilization
}

type queuePosting struct {
	all      []*api.QueueStatus
	byPath   map[string]*api.QueueStatus
	reserved map[cluster.AppID]*api.Load
}

func newQueuePosting(all []*api.QueueStatus, reserved map[cluster.AppID]*api.Load) *queuePosting {
	posting := &queuePosting{all: all, byPath: make(map[string]*api.QueueStatus, len(all)), reserved: reserved}
	for _, queue := range all {
		posting.byPath[queue.GetPath()] = queue
	}
	return posting
}

func newBoard() *Board {
	return &Board{
		waits: map[cluster.AppID]*api.Wait{}, progress: map[cluster.AppID]float32{}, heard: map[cluster.NodeID]Heard{}, queues: &queuePosting{},
	}
}

// Wait returns why an application waits, or nil. The cause is current, and the numbers about a second old.
func (b *Board) Wait(id cluster.AppID) *api.Wait {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.waits[id]
}

// Waiting counts the applications that wait, by reason.
func (b *Board) Waiting() map[api.WaitReason]int {
	b.mu.RLock()
	defer b.mu.RUnlock()
	counts := map[api.WaitReason]int{}
	for _, wait := range b.waits {
		counts[wait.GetReason()]++
	}
	return counts
}

// Queues returns the queues as they were at most about a second ago.
func (b *Board) Queues() []*api.QueueStatus {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.queues.all
}

// Queue returns one of Queues, or nil.
func (b *Board) Queue(path string) *api.QueueStatus {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.queues.byPath[path]
}

// Reserved returns the room that was kept for an application at the time of Queues, or nil.
func (b *Board) Reserved(id cluster.AppID) *api.Load {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.queues.reserved[id]
}

// Waits returns a copy of all the waits.
func (b *Board) Waits() map[cluster.AppID]*api.Wait {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return maps.Clone(b.waits)
}

// Progress returns what an application's master last reported.
func (b *Board) Progress(id cluster.AppID) float32 {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.progress[id]
}

// SetProgress posts a master's report. Call it on the loop, for a live application.
func (b *Board) SetProgress(id cluster.AppID, progress float32) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if progress >= 0 { // Which NaN is not.
		b.progress[id] = min(progress, 1)
	}
}

// Heard returns a node's last call, or the zero value.
func (b *Board) Heard(id cluster.NodeID) Heard {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.heard[id]
}

// SetHeard posts a call from a registered node.
func (b *Board) SetHeard(id cluster.NodeID, heard Heard) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.heard[id] = heard
}

// someWaiting returns up to limit waiting applications. Which ones varies, so each has its turn.
func (b *Board) someWaiting(limit int) []cluster.AppID {
	b.mu.RLock()
	defer b.mu.RUnlock()
	ids := make([]cluster.AppID, 0, min(limit, len(b.waits)))
	for id := range b.waits {
		if len(ids) == limit {
			break
		}
		ids = append(ids, id)
	}
	return ids
}

// post takes new waits, where nil ends one, and new queues unless they are nil.
func (b *Board) post(waits map[cluster.AppID]*api.Wait, queues *queuePosting) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for id, wait := range waits {
		if wait == nil {
			delete(b.waits, id)
		} else {
			b.waits[id] = wait
		}
	}
	if queues != nil {
		b.queues = queues
	}
}

// forgetGone drops the entries of what has left the state. Call it on the loop.
func (b *Board) forgetGone(state *cluster.State) {
	b.mu.Lock()
	defer b.mu.Unlock()
	maps.DeleteFunc(b.progress, func(id cluster.AppID, _ float32) bool { return state.Apps[id] == nil })
	maps.DeleteFunc(b.heard, func(id cluster.NodeID, _ Heard) bool { return state.Nodes[id] == nil })
}
