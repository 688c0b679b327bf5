package sim

import (
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

// longestDelay is more than a node's expiry time: TCP goes on sending what a closed socket held.
const longestDelay = 20 * time.Second

// host is a place on the network.
type host struct {
	name string
	// cutUntil says when it can next reach each other host. The key nil stands for them all.
	cutUntil map[*host]time.Duration
}

func newHost(name string) *host { return &host{name: name, cutUntil: map[*host]time.Duration{}} }

// weather is how likely a message is to be lost, to be very late, and to arrive twice.
type weather struct {
	lost, late, repeated float64
}

// carry takes a message from one host to another, perhaps.
func (w *world) carry(from, to *host, sky weather, arrive func()) {
	delay := w.between(w.latency/4, w.latency)
	if w.calm {
		w.after(delay, arrive)
		return
	}
	if cut := max(from.cutUntil[to], from.cutUntil[nil], to.cutUntil[from], to.cutUntil[nil]) - w.now(); cut > 0 && from != to {
		if sky.late > 0 && w.chance(0.5) {
			w.after(cut+w.between(0, time.Second), arrive)
		}
		return
	}
	if w.chance(sky.repeated) {
		w.saw(repeatedMessage)
		w.after(w.between(0, pick(w, w.latency, time.Second, longestDelay)), arrive)
	}
	switch {
	case w.chance(sky.lost):
		w.saw(lostMessage)
	case w.chance(sky.late):
		w.saw(lateMessage)
		w.after(w.between(0, pick(w, time.Second, 5*time.Second, longestDelay)), arrive)
	default:
		w.after(delay, arrive)
	}
}

var errUnreachable = api.Errorf(api.ErrorKind_ERROR_KIND_UNREACHABLE, "no answer")

// exchange is one request and its reply. done runs once, in the caller's life, with the first reply or a time-out.
func exchange[R any](l *life, from, to *host, sky weather, timeout time.Duration, serve func(reply func(R, error)), done func(R, error)) {
	var timer *step
	finished := false
	finish := func(response R, err error) {
		if !finished {
			finished = true
			timer.cancel()
			done(response, err)
		}
	}
	timer = l.after(timeout, func() { finish(*new(R), errUnreachable) })
	l.w.carry(from, to, sky, func() {
		serve(func(response R, err error) {
			if !finished {
				l.w.carry(to, from, sky, func() { l.do(func() { finish(response, err) }) })
			}
		})
	})
}

// caller reaches the managers as rpc.Peer does: it stays with one until that fails.
type caller struct {
	w           *world
	name        string
	host        *host
	attempt     cluster.AttemptID // What a master's token says.
	incarnation string            // A node's.
	turn        int
}

// call tries until the outcome is not retryable, as rpc.Retry does. Each try makes its request anew.
func call[R proto.Message](c *caller, l *life, timeout time.Duration, request func() proto.Message, done func(R, error)) {
	w, pause := c.w, 10*time.Millisecond
	var try func()
	try = func() {
		turn, sent := c.turn, &incoming{from: c, request: request(), sentAt: w.now()}
		m := w.managers[turn%len(w.managers)]
		exchange(l, c.host, m.host, w.calls, timeout, func(reply func(proto.Message, error)) { m.receive(sent, reply) }, func(response proto.Message, err error) {
			if !api.Retryable(err) {
				typed, _ := response.(R)
				done(typed, err)
				return
			}
			if c.turn == turn {
				c.turn++
			}
			l.after(w.between(pause/2, pause), try)
			pause = min(2*pause, time.Second)
		})
	}
	try()
}

func always(request proto.Message) func() proto.Message {
	return func() proto.Message { return request }
}
