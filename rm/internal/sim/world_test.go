package sim

import (
	"cmp"
	"container/heap"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing/synctest"
	"time"

	"github.com/clew/clew/internal/auth"
)

// world is one run. It belongs to the driver's goroutine, inside a synctest bubble. The managers' real
// goroutines reach it only through post, and the driver lets them all come to rest between any two
// steps, so the order of things depends on the seed alone.
type world struct {
	settings
	random *rand.Rand
	key    auth.Key
	began  time.Time
	agenda agenda
	serial uint64

	mu     sync.Mutex
	posted []posting
	poke   chan struct{}

	broker   *broker
	audit    *audit
	managers []*manager
	nodes    []*node
	jobs     []*job
	calm     bool // The faults have stopped.

	lasted  time.Duration
	seen    map[sight]int
	failure *failure
	tracing bool
	history []string
}

// failure is the first thing that went wrong in a run.
type failure struct {
	rule, what string
}

const (
	durability   = "invariant 1"
	oneState     = "invariant 2"
	rebuilding   = "invariant 3"
	exactlyOnce  = "invariant 4"
	harmlessness = "invariant 5"
	progress     = "progress"
)

func (w *world) fail(rule, format string, args ...any) {
	if w.failure == nil {
		w.failure = &failure{rule, fmt.Sprintf(format, args...)}
		w.note("FAILED", "%s: %s", rule, w.failure.what)
	}
}

// note adds a line to the history. Only the second run of a seed that failed pays for that.
func (w *world) note(who, format string, args ...any) {
	if w.tracing {
		w.history = append(w.history, fmt.Sprintf("%8.3f %-8s %s", w.now().Seconds(), who, fmt.Sprintf(format, args...)))
	}
}

func (w *world) now() time.Duration { return time.Since(w.began) }

func (w *world) next() uint64 {
	w.serial++
	return w.serial
}

func (w *world) chance(p float64) bool { return p > 0 && w.random.Float64() < p }

// between is drawn to the nanosecond, so a step of the driver's all but never ties with a manager's timer.
func (w *world) between(least, most time.Duration) time.Duration {
	return least + time.Duration(w.random.Int64N(int64(most-least)))
}

func pick[T any](w *world, from ...T) T { return from[w.random.IntN(len(from))] }

// step is something that the driver does at a time.
type step struct {
	at     time.Duration
	serial uint64
	run    func()
}

func (s *step) cancel() { s.run = nil }

func (w *world) after(d time.Duration, run func()) *step {
	s := &step{at: w.now() + d + w.between(1, time.Microsecond), serial: w.next(), run: run}
	heap.Push(&w.agenda, s)
	return s
}

// posting is a word from a manager's goroutine. Those of one instant are taken in the order of their keys.
type posting struct {
	key uint64
	run func()
}

func (w *world) post(key uint64, run func()) {
	w.mu.Lock()
	w.posted = append(w.posted, posting{key, run})
	w.mu.Unlock()
	select {
	case w.poke <- struct{}{}:
	default:
	}
}

// rest returns once every other goroutine is blocked, and all that they posted has been taken.
func (w *world) rest() {
	for {
		synctest.Wait()
		w.mu.Lock()
		posted := w.posted
		w.posted = nil
		w.mu.Unlock()
		if len(posted) == 0 {
			return
		}
		<-w.poke
		slices.SortStableFunc(posted, func(a, b posting) int { return cmp.Compare(a.key, b.key) })
		for _, p := range posted {
			p.run()
		}
	}
}

// drive takes steps until one fails or done is true.
func (w *world) drive(done func() bool) {
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for w.rest(); w.failure == nil && !done(); w.rest() {
		for w.agenda[0].run == nil {
			heap.Pop(&w.agenda)
		}
		timer.Reset(w.agenda[0].at - w.now())
		select {
		case <-timer.C:
			heap.Pop(&w.agenda).(*step).run()
		case <-w.poke:
			w.post(0, func() {}) // Puts the poke back for rest.
		}
	}
}

type agenda []*step

func (a agenda) Len() int      { return len(a) }
func (a agenda) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a *agenda) Push(s any)   { *a = append(*a, s.(*step)) }

func (a agenda) Less(i, j int) bool {
	return a[i].at < a[j].at || a[i].at == a[j].at && a[i].serial < a[j].serial
}

func (a *agenda) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}

// life is a process, or a part of one that can end sooner. Nothing runs in it after it ends, or while it is paused.
type life struct {
	w      *world
	parent *life
	ended  bool
	paused bool
	held   []func()
}

func (w *world) newLife() *life { return &life{w: w} }
func (l *life) child() *life    { return &life{w: l.w, parent: l} }
func (l *life) alive() bool     { return l != nil && !l.ended && (l.parent == nil || l.parent.alive()) }

func (l *life) do(run func()) {
	process := l
	for process.parent != nil {
		process = process.parent
	}
	if !l.alive() {
		return
	} else if process.paused {
		process.held = append(process.held, func() { l.do(run) })
	} else {
		run()
	}
}

func (l *life) after(d time.Duration, run func()) *step { return l.w.after(d, func() { l.do(run) }) }

// resume lets what piled up during a pause happen, in any order.
func (l *life) resume() {
	for _, run := range l.held {
		l.w.after(l.w.between(0, 5*time.Millisecond), run)
	}
	l.paused, l.held = false, nil
}
