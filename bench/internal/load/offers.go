package load

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/clew/clew/internal/rpc"
)

const (
	// WarmUp is how long an offer takes to reach its rate.
	WarmUp = lead + askingTime + 6*medianRun
	// contestEvery is how often the owner of the contested nodes wants some back.
	contestEvery = 2 * time.Second
)

// Offer is a stream of applications with mixed sizes and long-tailed durations, spread over all queues.
type Offer struct {
	// Rate counts the containers a second, without the masters'.
	Rate float64
	// The users are named Team and a number.
	Team  string
	Users int
	Seed  uint64
}

// Send submits an offer's applications on their schedule, however slowly they are answered, until ctx ends.
func (c *Cluster) Send(ctx context.Context, offer Offer, tally *Tally) {
	random := rand.New(rand.NewPCG(offer.Seed, 0))
	c.schedule(ctx, func(due time.Time) (*plan, time.Duration) {
		p := &plan{
			user: fmt.Sprint(offer.Team, random.IntN(offer.Users)), queue: c.shape.queue(random.IntN(c.shape.Queues)),
			waves: c.shape.drawWaves(random, due), tally: tally,
		}
		return p, time.Duration(float64(p.containers()) / offer.Rate * float64(time.Second))
	})
}

// Contest keeps one queue borrowing all the contested nodes, and their owner asking for some back, until ctx ends.
func (c *Cluster) Contest(ctx context.Context, tally *Tally) {
	const borrowed = 30 * time.Second
	job := func(who string, due time.Time, count int, run time.Duration) *plan {
		waves := []wave{{due: due, size: largest, runs: slices.Repeat([]time.Duration{run}, count), label: contestedLabel}}
		return &plan{user: who, queue: "root." + who, waves: waves, tally: tally}
	}
	room := c.shape.Contested * nodeVcores / int(largest.GetVcores())
	c.schedule(ctx, func(due time.Time) (*plan, time.Duration) {
		return job("borrower", due, room, borrowed), borrowed * 2 / 3
	})
	c.schedule(ctx, func(due time.Time) (*plan, time.Duration) {
		return job("owner", due.Add(lead), max(1, room/10), medianRun), contestEvery
	})
}

// schedule submits what next plans, and waits as long as that says after each.
func (c *Cluster) schedule(ctx context.Context, next func(due time.Time) (*plan, time.Duration)) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(c.ctx, cancel)
	c.spawn(func() error {
		defer cancel()
		defer stop()
		for due := time.Now(); sleepUntil(ctx, due) == nil; {
			p, gap := next(due)
			c.spawn(func() error { return c.offer(p) })
			due = due.Add(gap)
		}
		return nil
	})
}

// Hold submits applications that keep a number of containers each, with their masters', for ever. The masters
// beyond connected hang up once they have them.
func (c *Cluster) Hold(applications, containers, connected int, tally *Tally) error {
	const users, atOnce = 200, 8
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i := range applications {
		p := &plan{user: fmt.Sprint("holder", i%users), queue: c.shape.queue(i), tally: tally, holds: true, absent: i < applications-connected,
			waves: []wave{{due: time.Now(), size: smallest, runs: slices.Repeat([]time.Duration{forever}, containers-1)}}}
		group.Go(func() error { return rpc.Retry(c.ctx, rpc.Forever, func() error { return c.submit(p) }) })
	}
	return group.Wait()
}
