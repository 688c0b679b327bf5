package audit

import (
	"context"
	"errors"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/eventlog"
)

// surveyBytes is what one read of a survey asks for.
const surveyBytes = 32 << 10

// Loss is what a log holds after its last good commit. No chain vouches for it, and what an unreadable
// record held is not counted.
type Loss struct {
	// Unreadable counts the records that are not sound commits.
	Unreadable uint64
	// Last is the newest commit that can be read, or the zero Position.
	Last            eventlog.Position
	Commits, Events uint64
	// Submitted and Finished are applications, and Ended counts containers, each with its bill.
	Submitted, Finished, Ended uint64
	// FirstSubmitted and LastSubmitted are ids.
	FirstSubmitted, LastSubmitted string
}

// Survey reads on from a fault to the end of the log, past any damage.
func Survey(ctx context.Context, store eventlog.Store, fault *Fault) (Loss, error) {
	var loss Loss
	end, err := store.End(ctx)
	if err != nil {
		return loss, err
	}
	for next := fault.Offset; next < end; {
		records, err := store.Read(ctx, next, surveyBytes)
		if _, damaged := errors.AsType[*eventlog.DamagedError](err); damaged {
			loss.Unreadable++
			next++
			continue
		} else if err != nil || len(records) == 0 {
			return loss, err
		}
		for _, record := range records {
			var batch api.EventBatch
			if commit, sound := decode(ctx, store, record); !sound || proto.Unmarshal(commit.Payload, &batch) != nil {
				loss.Unreadable++
			} else if commit.Slot >= fault.Slot && commit.Slot > loss.Last.Slot {
				loss.add(commit.Position, batch.GetEvents())
			}
			next = record.Offset + 1
		}
	}
	return loss, nil
}

func (l *Loss) add(position eventlog.Position, events []*api.Event) {
	l.Last = position
	l.Commits++
	l.Events += uint64(len(events))
	for _, event := range events {
		switch body := event.GetBody().(type) {
		case *api.Event_ApplicationSubmitted:
			l.LastSubmitted = body.ApplicationSubmitted.GetSubmission().GetApplicationId()
			if l.Submitted++; l.Submitted == 1 {
				l.FirstSubmitted = l.LastSubmitted
			}
		case *api.Event_ApplicationClosed:
			l.Finished++
		case *api.Event_ContainerEnded:
			l.Ended++
		}
	}
}
