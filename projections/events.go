package projections

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/internal/cluster"
)

const (
	// commitSlack is how long after the end of its period a stream waits for commits that were still on their way.
	commitSlack = time.Second
	// behindPoll is how often a stream looks at the log by itself while the follower is far behind it.
	behindPoll = 250 * time.Millisecond
)

// errStreamOver ends a stream in the ordinary way.
var errStreamOver = errors.New("the stream is over")

// stream is one call of Events.
type stream struct {
	*Projections
	request *api.StreamEventsRequest
	period  period
	send    func(*api.StreamEventsResponse) error
	expired <-chan time.Time // Fires when no more commits can fall in the period.
}

// Events sends the events that match, a commit at a time, and returns send's first error as it is. An
// application's stream ends with its ApplicationClosed. The data of snapshot and configuration chunks is left out.
func (p *Projections) Events(ctx context.Context, request *api.StreamEventsRequest, send func(*api.StreamEventsResponse) error) error {
	period, err := newPeriod(request.GetSinceMs(), request.GetUntilMs())
	if err != nil {
		return err
	}
	if err := checkKinds(request.GetKinds()); err != nil {
		return err
	}
	s := &stream{Projections: p, request: request, period: period, send: send}
	if request.GetFollow() {
		defer p.recent.join()()
		if request.GetUntilMs() != 0 {
			s.expired = time.After(time.Until(time.UnixMilli(period.until).Add(commitSlack)))
		}
	}
	if request.GetApplicationId() != "" {
		err = s.ofApplication(ctx)
	} else {
		err = s.ofCluster(ctx)
	}
	if errors.Is(err, errStreamOver) {
		return nil
	}
	return err
}

func checkKinds(kinds []string) error {
	if len(kinds) > maxFilterValues {
		return invalid("%d kinds of event are named, and the limit is %d; name each once", len(kinds), maxFilterValues)
	}
	var known []string
	for _, kind := range cluster.EventKinds() {
		known = append(known, string(kind))
	}
	for _, kind := range kinds {
		if !slices.Contains(known, kind) {
			slices.Sort(known)
			return invalid("%.100q is not a kind of event; the kinds are %s", kind, strings.Join(known, ", "))
		}
	}
	return nil
}

// ofApplication reads only the commits that the application's trail marks.
func (s *stream) ofApplication(ctx context.Context) error {
	id, err := cluster.ParseAppID(s.request.GetApplicationId())
	if err != nil {
		return err
	}
	after := eventlog.Slot(s.request.GetAfterSlot())
	if s.request.GetSinceMs() != 0 {
		before, err := eventlog.FindTime(ctx, s.log, s.period.since-1)
		if err != nil {
			return logError(ctx, err)
		}
		after = max(after, before.Slot)
	}
	for last := false; ; {
		var wakeup <-chan struct{}
		found, err := s.find(id, func(m *model, _ *cluster.App) {
			if s.request.GetFollow() {
				wakeup = m.wakeup(id.Sequence)
			}
		})
		if err != nil {
			return err
		}
		if !found.open && len(found.record) == 0 {
			return found.unsubmitted()
		}
		if after, err = s.sendTrail(ctx, found, after); err != nil || wakeup == nil || last {
			return err
		}
		select {
		case <-wakeup:
		case <-s.expired:
			last = true
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// sendTrail sends what a trail has after a slot, and returns the last slot that it read.
func (s *stream) sendTrail(ctx context.Context, found *finding, after eventlog.Slot) (eventlog.Slot, error) {
	for {
		marks, err := found.marksAfter(found.store, after)
		if err != nil || len(marks) == 0 {
			return after, found.unreadable(err)
		}
		for _, mark := range marks {
			c, err := s.commitAt(ctx, mark)
			if err != nil {
				return after, logError(ctx, err)
			}
			events := c.eventsOf(found.id)
			if closed := slices.IndexFunc(events, func(e *api.Event) bool { return e.GetApplicationClosed() != nil }); closed >= 0 {
				events = events[:closed+1]
			}
			if err := s.offer(c, events); err != nil {
				return after, err
			}
			after = mark.slot
		}
	}
}

func (s *stream) commitAt(ctx context.Context, at mark) (*commit, error) {
	if c := s.recent.get(at.slot); c != nil {
		return c, ctx.Err()
	}
	raw, err := eventlog.ReadAt(ctx, s.log, at.offset)
	if damage, ok := errors.AsType[*eventlog.DamagedError](err); ok {
		damage.Slot = at.slot
	}
	if err != nil {
		return nil, err
	}
	if raw.Slot != at.slot {
		return nil, inconsistent(fmt.Errorf("offset %d holds slot %d, and held slot %d before", at.offset, raw.Slot, at.slot))
	}
	return decodeCommit(raw)
}

// ofCluster reads the log itself, so it works during a rebuild. Once it has caught up it takes the follower's commits.
func (s *stream) ofCluster(ctx context.Context) error {
	at, end, err := s.bounds(ctx)
	if err != nil {
		return logError(ctx, err)
	}
	var reader *eventlog.Reader
	for last := !s.request.GetFollow(); ; {
		for at.Slot < end {
			c := s.recent.get(at.Slot + 1)
			if c == nil {
				if reader == nil || reader.Position() != at {
					reader = eventlog.NewReader(s.log, at)
				}
				if c, err = nextCommit(ctx, reader); err != nil {
					return logError(ctx, err)
				}
			}
			if err := s.offer(c, c.events); err != nil {
				return err
			}
			at = c.Position
		}
		if last {
			return nil
		}
		if end, last, err = s.awaitMore(ctx, at.Slot); err != nil {
			return err
		}
	}
}

// bounds returns the position before the first commit to read, and the end of the log.
func (s *stream) bounds(ctx context.Context) (from eventlog.Position, end eventlog.Slot, err error) {
	head, err := eventlog.Head(ctx, s.log)
	if err != nil {
		return from, 0, err
	}
	after := eventlog.Slot(s.request.GetAfterSlot())
	if after > head.Slot {
		return from, 0, invalid("the log has no slot %d to resume after; its last is %d", after, head.Slot)
	}
	if from, err = eventlog.FindSlot(ctx, s.log, after); err == nil && s.request.GetSinceMs() != 0 && from.TimeMs < s.period.since {
		from, err = eventlog.FindTime(ctx, s.log, s.period.since-1)
	}
	return from, head.Slot, err
}

// awaitMore returns the end of the log once it may have moved past a slot, and whether it is the last that matters.
func (s *stream) awaitMore(ctx context.Context, after eventlog.Slot) (end eventlog.Slot, last bool, err error) {
	for {
		s.mu.RLock()
		reached, current, stopped, changed := s.model.position.Slot, s.current, s.stopped, s.changed
		if stopped {
			err = s.unavailable()
		}
		s.mu.RUnlock()
		if err != nil || reached > after {
			return reached, false, err
		}
		var poll <-chan time.Time
		if !current {
			changed, poll = nil, time.After(behindPoll)
		}
		select {
		case <-changed:
			continue
		case <-poll:
		case <-s.expired:
			last = true
		case <-ctx.Done():
			return 0, false, ctx.Err()
		}
		head, err := eventlog.Head(ctx, s.log)
		return head.Slot, last, logError(ctx, err)
	}
}

// offer sends those of a commit's events that match.
func (s *stream) offer(c *commit, events []*api.Event) error {
	if c.TimeMs >= s.period.until {
		return errStreamOver
	}
	if c.TimeMs < s.period.since {
		return nil
	}
	var matching []*api.Event
	for _, event := range events {
		if s.matches(event) {
			matching = append(matching, publish(event))
		}
	}
	if len(matching) == 0 {
		return nil
	}
	return s.send(&api.StreamEventsResponse{Slot: uint64(c.Slot), TimeMs: c.TimeMs, Events: matching})
}

func (s *stream) matches(event *api.Event) bool {
	if actor := s.request.GetActor(); actor != "" && event.GetActor().GetName() != actor && event.GetActor().GetProxy() != actor {
		return false
	}
	if kinds := s.request.GetKinds(); len(kinds) > 0 && !slices.Contains(kinds, string(cluster.KindOf(event))) {
		return false
	}
	if wanted := s.request.GetNodeId(); wanted != "" {
		node, ok := cluster.NodeOf(event)
		return ok && (string(node) == wanted || node.Host() == wanted)
	}
	return true
}

// publish copies an event, since the state keeps parts of the original.
func publish(event *api.Event) *api.Event {
	shown := &api.Event{TimeMs: event.GetTimeMs(), Actor: proto.CloneOf(event.GetActor()), Cause: event.GetCause()}
	switch body := event.GetBody().(type) {
	case *api.Event_SnapshotChunk:
		shown.Body = &api.Event_SnapshotChunk{SnapshotChunk: &api.SnapshotChunk{Offset: body.SnapshotChunk.GetOffset()}}
	case *api.Event_ConfigChunk:
		shown.Body = &api.Event_ConfigChunk{ConfigChunk: &api.ConfigChunk{Offset: body.ConfigChunk.GetOffset()}}
	default:
		return proto.CloneOf(event)
	}
	return shown
}
