package projections

import (
	"sync"

	"github.com/clew/clew/eventlog"
)

// recentWeight bounds the commits that are kept for streams. One that falls further behind reads the log.
const recentWeight = 1 << 20

// recent shares the follower's decoded commits with the streams that follow it. It holds none while there are no streams.
type recent struct {
	mu      sync.Mutex
	streams int
	commits []*commit // Of consecutive slots.
	weight  int
}

// join counts a stream until it calls leave.
func (r *recent) join() (leave func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.streams++
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.streams--; r.streams == 0 {
			r.commits, r.weight = nil, 0
		}
	}
}

func (r *recent) add(commits []*commit) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.streams == 0 {
		return
	}
	if held := len(r.commits); held > 0 && r.commits[held-1].Slot+1 != commits[0].Slot {
		r.commits, r.weight = nil, 0 // A rebuild has begun.
	}
	for _, c := range commits {
		r.commits, r.weight = append(r.commits, c), r.weight+c.weight
	}
	for r.weight > recentWeight && len(r.commits) > len(commits) {
		r.weight -= r.commits[0].weight
		r.commits[0], r.commits = nil, r.commits[1:]
	}
}

// get returns a commit, or nil.
func (r *recent) get(slot eventlog.Slot) *commit {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.commits) == 0 || slot < r.commits[0].Slot || slot > r.commits[len(r.commits)-1].Slot {
		return nil
	}
	return r.commits[slot-r.commits[0].Slot]
}
