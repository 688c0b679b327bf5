package whatif

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/projections"
)

var errEmpty = errors.New("no application was submitted in the period; give a longer one with --since and --until")

// period is the commits after one position, up to another.
type period struct {
	log         eventlog.Store
	after, last eventlog.Position
	endMs       int64
}

func readWorkload(ctx context.Context, log eventlog.Store, options Options, limits limits) (*workload, error) {
	p, err := findPeriod(ctx, log, options)
	if err != nil {
		return nil, err
	}
	if p.last.Slot <= p.after.Slot {
		return nil, errEmpty
	}
	if int(p.last.Slot-p.after.Slot) > limits.commits {
		return nil, errTooLarge(limits.commits, "commits")
	}
	tasks, err := p.survey(ctx, limits)
	if err != nil {
		return nil, err
	}
	state := cluster.New()
	if p.after.Slot > 0 {
		request := &api.GetStateRequest{At: &api.GetStateRequest_Slot{Slot: uint64(p.after.Slot)}}
		if state, _, err = projections.StateAt(ctx, log, request); err != nil {
			return nil, err
		}
	}
	r := newReader(state, tasks, options.SinceMs, limits.asked)
	if err := p.each(ctx, r.commit); err != nil {
		return nil, err
	}
	return r.finish(p.endMs), nil
}

func findPeriod(ctx context.Context, log eventlog.Store, options Options) (p period, err error) {
	p.log = log
	if p.last, err = eventlog.Head(ctx, log); err != nil {
		return p, err
	}
	p.endMs = p.last.TimeMs
	if options.UntilMs != 0 && options.UntilMs <= p.endMs {
		p.endMs = options.UntilMs - 1
		if p.last, err = eventlog.FindTime(ctx, log, p.endMs); err != nil {
			return p, err
		}
	}
	if options.SinceMs != 0 {
		p.after, err = eventlog.FindTime(ctx, log, options.SinceMs-1)
	}
	return p, err
}

func (p period) each(ctx context.Context, visit func(timeMs int64, events []*api.Event) error) error {
	for reader := eventlog.NewReader(p.log, p.after); reader.Position().Slot < p.last.Slot; {
		commit, err := reader.Next(ctx)
		if err != nil {
			return err
		}
		var batch api.EventBatch
		if err := proto.Unmarshal(commit.Payload, &batch); err != nil {
			return fmt.Errorf("slot %d: %w", commit.Slot, err)
		}
		if err := visit(commit.TimeMs, batch.GetEvents()); err != nil {
			return err
		}
	}
	return nil
}

// survey checks the period's size before anything is built. It also reads ahead the names of the
// tasks in containers that may repeat lost work, which the log gives only after their grants.
func (p period) survey(ctx context.Context, limits limits) (tasks map[string]string, err error) {
	tasks = map[string]string{}
	lostWork, count, submitted := map[cluster.AppID]bool{}, 0, false
	err = p.each(ctx, func(_ int64, events []*api.Event) error {
		if count += len(events); count > limits.events {
			return errTooLarge(limits.events, "events")
		}
		for _, event := range events {
			submitted = submitted || event.GetApplicationSubmitted() != nil
			if ended := event.GetContainerEnded(); cutShort(ended.GetExit().GetReason()) {
				lostWork[containerID(ended.GetContainerId()).Attempt.App] = true
			}
			if launch := event.GetContainerLocalizing(); launch.GetTask() != "" && lostWork[containerID(launch.GetContainerId()).Attempt.App] {
				tasks[launch.GetContainerId()] = launch.GetTask()
			}
		}
		return nil
	})
	if err == nil && !submitted {
		err = errEmpty
	}
	return tasks, err
}
