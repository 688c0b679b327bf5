package projections

import (
	"context"
	"fmt"
	"io"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/internal/cluster"
)

const (
	// commitWeight stands for the cost of reading a commit, however empty, in bytes of events.
	commitWeight = 256
	// aheadWeight bounds what is decoded and not yet applied.
	aheadWeight = 128 << 10
)

// commit is a decoded commit. Nothing changes its events, so goroutines may share it.
type commit struct {
	eventlog.Position
	events []*api.Event
	weight int

	sortOnce sync.Once
	byApp    map[cluster.AppID][]*api.Event
}

func decodeCommit(c eventlog.Commit) (*commit, error) {
	var batch api.EventBatch
	if err := proto.Unmarshal(c.Payload, &batch); err != nil {
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_INTERNAL, "slot %d of the log does not hold events: %v", c.Slot, err)
	}
	return &commit{Position: c.Position, events: batch.GetEvents(), weight: commitWeight + len(c.Payload)}, nil
}

func (c *commit) applyTo(state *cluster.State, watch Watcher) error {
	for _, event := range c.events {
		if watch != nil {
			watch(state, event)
		}
		if err := state.Apply(event); err != nil {
			return fmt.Errorf("slot %d: %w", c.Slot, err)
		}
	}
	state.Advance(uint64(c.Slot), c.TimeMs)
	return nil
}

// eventsOf sorts the events by application once, for all who ask.
func (c *commit) eventsOf(app cluster.AppID) []*api.Event {
	c.sortOnce.Do(func() {
		c.byApp = map[cluster.AppID][]*api.Event{}
		for _, event := range c.events {
			if id, ok := cluster.AppOf(event); ok {
				c.byApp[id] = append(c.byApp[id], event)
			}
		}
	})
	return c.byApp[app]
}

// lookahead reads and decodes commits on a goroutine of its own, which is about half the work of a replay.
type lookahead struct {
	commits chan []*commit // Holds the one batch that the receiver has yet to take.
	weight  int            // Of that batch.
	err     error          // Why commits was closed, or nil after the last slot.
	cancel  context.CancelFunc
}

// readAhead reads through a slot, waiting for the log to reach it. Each call to the log goes through try.
func readAhead(ctx context.Context, reader *eventlog.Reader, last eventlog.Slot, try func(context.Context, func() error) error) *lookahead {
	l := &lookahead{commits: make(chan []*commit, 1)}
	ctx, l.cancel = context.WithCancel(ctx)
	go func() {
		defer close(l.commits)
		for l.err == nil && reader.Position().Slot < last {
			var next eventlog.Commit
			if l.err = try(ctx, func() (err error) { next, err = awaitCommit(ctx, reader); return err }); l.err == nil {
				l.err = l.add(ctx, next)
			}
		}
	}()
	return l
}

func awaitCommit(ctx context.Context, reader *eventlog.Reader) (eventlog.Commit, error) {
	for {
		c, err := reader.Next(ctx)
		if err != io.EOF { //nolint:errorlint // Wrapped, it is a broken connection and not the end of the log.
			return c, err
		}
		if err := reader.Wait(ctx); err != nil {
			return c, err
		}
	}
}

// add offers a commit at once. While the receiver is busy, it takes the waiting batch back to add to it.
func (l *lookahead) add(ctx context.Context, raw eventlog.Commit) error {
	c, err := decodeCommit(raw)
	if err != nil {
		return err
	}
	var batch []*commit
	if l.weight < aheadWeight {
		select {
		case batch = <-l.commits:
		default:
		}
	}
	if batch == nil {
		l.weight = 0
	}
	l.weight += c.weight
	select {
	case l.commits <- append(batch, c):
	case <-ctx.Done():
	}
	return ctx.Err()
}

// stop ends the goroutine, and waits for it.
func (l *lookahead) stop() {
	l.cancel()
	for range l.commits {
	}
}
