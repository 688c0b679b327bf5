package scheduler

import "container/heap"

// timer calls a function at the start of the first Run at or after a time. The zero value is not set.
type timer struct {
	atMs  int64
	place int // In the heap, from 1.
	ring  func()
}

func (t *timer) isSet() bool { return t.place > 0 }

// timers is a heap. A timer that is no longer needed is stopped, so an idle cluster has none.
type timers []*timer

func (ts *timers) set(t *timer, atMs int64, ring func()) {
	ts.stop(t)
	t.atMs, t.ring = atMs, ring
	heap.Push(ts, t)
}

func (ts *timers) stop(t *timer) {
	if t.isSet() {
		heap.Remove(ts, t.place-1)
	}
}

func (ts *timers) fire(nowMs int64) {
	for len(*ts) > 0 && (*ts)[0].atMs <= nowMs {
		t := (*ts)[0]
		ts.stop(t)
		t.ring()
	}
}

func (ts *timers) next() int64 {
	if len(*ts) == 0 {
		return 0
	}
	return (*ts)[0].atMs
}

func (ts *timers) Len() int { return len(*ts) }

func (ts *timers) Less(i, j int) bool { return (*ts)[i].atMs < (*ts)[j].atMs }

func (ts *timers) Swap(i, j int) {
	all := *ts
	all[i], all[j] = all[j], all[i]
	all[i].place, all[j].place = i+1, j+1
}

func (ts *timers) Push(x any) {
	t := x.(*timer)
	*ts = append(*ts, t)
	t.place = len(*ts)
}

func (ts *timers) Pop() any {
	t := pop((*[]*timer)(ts))
	t.place = 0
	return t
}
