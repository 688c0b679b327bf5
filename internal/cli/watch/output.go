package watch

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/clew/clew/api"
)

const (
	// moment is how long output may be late. A task that ends sooner costs no stream, and has its
	// output held this long for that of the tasks before it.
	moment = 500 * time.Millisecond
	// maxFollowed bounds the tasks that are followed at once, with two streams each. The others
	// take a free place, or are fetched when they end.
	maxFollowed = 32
	// maxFetches bounds the streams of ended tasks, which open ahead of their turn to print.
	maxFetches = 8
	// silence is how long an ended task's log may not come, twice over, while the manager answers.
	silence = 10 * time.Second
)

var errNodeLost = errors.New("its node was lost")

// container is a task's container, from its launch until its output is under way.
type container struct {
	id       string
	index    int // Of its task, or -1.
	running  time.Time
	followed bool
	exit     *api.Exit // Set before ended is closed.
	ended    chan struct{}
}

// output brings each byte of the tasks' logs to the console, once. One goroutine calls its methods.
type output struct {
	cluster Cluster
	console *Console
	app     string
	fail    context.CancelCauseFunc // For a console that takes no more.

	unfollowed []*container // Running, oldest first.
	held       map[int][]*container
	heldSince  time.Time
	next       int // The first task whose output has not had its turn.

	following  atomic.Int32  // Streams.
	fetches    chan struct{} // A place for each fetch.
	lastFetch  chan struct{} // Closed when the newest fetch has printed.
	streams    sync.WaitGroup
	incomplete atomic.Int32
}

func newOutput(cluster Cluster, console *Console, app string, fail context.CancelCauseFunc) *output {
	o := &output{cluster: cluster, console: console, app: app, fail: fail, held: map[int][]*container{},
		fetches: make(chan struct{}, maxFetches), lastFetch: make(chan struct{})}
	close(o.lastFetch)
	return o
}

func (o *output) started(c *container, now time.Time) {
	c.running = now
	o.unfollowed = append(o.unfollowed, c)
}

func (o *output) ended(ctx context.Context, c *container, exit *api.Exit, now time.Time) {
	c.exit = exit
	close(c.ended)
	if !c.followed {
		o.hold(ctx, c, now)
	}
}

// hold lets a container's output go when that of all earlier tasks has.
func (o *output) hold(ctx context.Context, c *container, now time.Time) {
	if c.index < o.next {
		o.fetch(ctx, c)
		return
	}
	if len(o.held) == 0 {
		o.heldSince = now
	}
	for o.held[c.index] = append(o.held[c.index], c); o.held[o.next] != nil; {
		o.release(ctx, o.next)
	}
}

func (o *output) release(ctx context.Context, index int) {
	for _, c := range o.held[index] {
		o.fetch(ctx, c)
	}
	delete(o.held, index)
	o.next = index + 1
}

func (o *output) releaseAll(ctx context.Context) {
	for _, index := range slices.Sorted(maps.Keys(o.held)) {
		o.release(ctx, index)
	}
}

// tick ends the waits that have lasted a moment.
func (o *output) tick(ctx context.Context, now time.Time) {
	if now.Sub(o.heldSince) >= moment {
		o.releaseAll(ctx)
	}
	for ; len(o.unfollowed) > 0; o.unfollowed = o.unfollowed[1:] {
		c := o.unfollowed[0]
		if c.exit != nil {
			continue
		}
		if now.Sub(c.running) < moment || o.following.Load()+2 > 2*maxFollowed {
			return
		}
		c.followed = true
		o.hold(ctx, c, now) // Later tasks need not wait for this one.
		for _, file := range []string{"stdout", "stderr"} {
			o.following.Add(1)
			turn := o.lastFetch
			o.streams.Go(func() {
				o.copy(ctx, c, file, turn)
				o.following.Add(-1)
			})
		}
	}
}

// fetch prints an ended container's logs after those that were fetched before.
func (o *output) fetch(ctx context.Context, c *container) {
	if c.followed {
		return
	}
	for i, size := range []int64{c.exit.GetStdoutBytes(), c.exit.GetStderrBytes()} {
		if size == 0 {
			continue
		}
		select {
		case o.fetches <- struct{}{}:
		case <-ctx.Done():
			return
		}
		turn, done := o.lastFetch, make(chan struct{})
		o.lastFetch = done
		o.streams.Go(func() {
			o.copy(ctx, c, []string{"stdout", "stderr"}[i], turn)
			<-turn
			close(done)
			<-o.fetches
		})
	}
}

// finish prints all that is left, and returns how many logs could not be had in full.
func (o *output) finish(ctx context.Context) int {
	o.releaseAll(ctx)
	o.streams.Wait()
	return int(o.incomplete.Load())
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }

func (o *output) copy(ctx context.Context, c *container, file string, turn <-chan struct{}) {
	reading, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var steps atomic.Int64 // Odd while the console, not the node, is being waited for.
	go o.giveUpOnSilence(reading, stop, c, &steps)

	lines := o.console.lines(file)
	var writeErr error
	request := &api.ReadLogRequest{ContainerId: c.id, File: file, Follow: c.followed}
	err := o.cluster.ReadLog(reading, request, writerFunc(func(data []byte) (n int, _ error) {
		steps.Add(1)
		defer steps.Add(1)
		<-turn
		n, writeErr = lines.Write(data)
		return n, writeErr
	}))
	if writeErr == nil {
		writeErr = lines.flush()
	}
	if err != nil && reading.Err() != nil {
		err = context.Cause(reading)
	}
	switch {
	case writeErr != nil:
		o.fail(fmt.Errorf("printing the tasks' output: %w", writeErr))
	case err == nil, ctx.Err() != nil, errors.Is(err, errNodeLost): // A lost task runs again.
	case o.incomplete.Add(1) <= maxNotes:
		o.console.Note("The %s of %s cannot be read to its end: %v", file, c.id, err)
	}
}

// giveUpOnSilence stops a read whose node has gone. While the manager is away too, it keeps waiting.
func (o *output) giveUpOnSilence(ctx context.Context, stop context.CancelCauseFunc, c *container, steps *atomic.Int64) {
	select {
	case <-c.ended:
	case <-ctx.Done():
		return
	}
	if c.exit.GetReason() == api.ExitReason_EXIT_REASON_NODE_LOST {
		stop(errNodeLost)
	}
	for strikes := 0; strikes < 2; {
		before := steps.Load()
		select {
		case <-time.After(silence):
		case <-ctx.Done():
			return
		}
		probe, cancel := context.WithTimeout(ctx, time.Second)
		_, err := o.cluster.GetApplication(probe, &api.GetApplicationRequest{ApplicationId: o.app})
		cancel()
		if strikes++; err != nil || before%2 == 1 || steps.Load() != before {
			strikes = 0
		}
	}
	stop(errors.New("its node does not answer"))
}
