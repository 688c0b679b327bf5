package server

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/explain"
	"github.com/clew/clew/rm/internal/leader"
	"github.com/clew/clew/rm/internal/scheduler"
)

const (
	usualWaitsListed = 100
	maxWaitsListed   = 1000
)

// shallow returns a copy whose own fields may be replaced. It shares what they hold.
func shallow[M proto.Message](message M) M {
	from := message.ProtoReflect()
	copied := from.New()
	from.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		copied.Set(field, value)
		return true
	})
	return copied.Interface().(M) //nolint:forcetypeassert // New gives the same type.
}

func within(path, ancestor string) bool {
	return path == ancestor || strings.HasPrefix(path, ancestor+".")
}

func (s operatorService) DescribeQueues(ctx context.Context, r *connect.Request[api.DescribeQueuesRequest]) (*connect.Response[api.DescribeQueuesResponse], error) {
	term, user, err := s.reader(ctx)
	if err != nil {
		return nil, err
	}
	survey, counts, err := s.survey(ctx, term, r.Msg.GetAtMs())
	if err != nil {
		return nil, err
	}
	top, err := findQueue(survey.Queues, cmp.Or(r.Msg.GetQueue(), "root"))
	if err != nil {
		return nil, err
	}
	response := &api.DescribeQueuesResponse{
		Policy: survey.Config.GetPolicy(), PreemptionEnabled: survey.Config.GetPreemption().GetEnabled(), TimeMs: s.timeOf(r.Msg.GetAtMs()),
	}
	for _, queue := range survey.Queues {
		if !within(queue.GetPath(), top) {
			continue
		}
		queue, config := shallow(queue), shallow(queue.GetConfig())
		config.Children, queue.Config, queue.Applications = nil, config, cmp.Or(counts[queue.GetPath()], &api.ApplicationCounts{})
		queue.MaySubmit, queue.MayAdminister = scheduler.Allows(config.GetSubmitAcl(), user), scheduler.AllowsAdmin(config.GetAdministerAcl(), user)
		response.Queues = append(response.Queues, queue)
	}
	return connect.NewResponse(response), nil
}

// findQueue takes a full path, one without its "root.", or the end of just one queue's.
func findQueue(queues []*api.QueueReport, name string) (string, error) {
	var ends []string
	for _, queue := range queues {
		if path := queue.GetPath(); path == name || path == "root."+name {
			return path, nil
		} else if strings.HasSuffix(path, "."+name) {
			ends = append(ends, path)
		}
	}
	switch len(ends) {
	case 0:
		return "", api.Errorf(api.ErrorKind_ERROR_KIND_NOT_FOUND, "there is no queue %.200q; see the queues with `clew queue -list all`", name)
	case 1:
		return ends[0], nil
	}
	return "", api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, "%d queues end in %.200q, such as %s and %s; give a full path", len(ends), name, ends[0], ends[1])
}

func (s operatorService) ListWaits(ctx context.Context, r *connect.Request[api.ListWaitsRequest]) (*connect.Response[api.ListWaitsResponse], error) {
	term, _, err := s.reader(ctx)
	if err != nil {
		return nil, err
	}
	limit := int(cmp.Or(r.Msg.GetLimit(), usualWaitsListed))
	if limit < 1 || limit > maxWaitsListed {
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, "a limit of %d is out of range; give 1 to %d", limit, maxWaitsListed)
	}
	response := &api.ListWaitsResponse{TimeMs: s.timeOf(r.Msg.GetAtMs())}
	var waits []*api.WaitingApplication
	if r.Msg.GetAtMs() == 0 {
		term.FreshBoard(ctx)
		waits = s.currentWaits(term, response.GetTimeMs())
	} else if then, err := s.recall(r.Msg.GetAtMs()); err != nil {
		return nil, err
	} else {
		waits = slices.Clone(then.Waits)
	}
	waits = slices.DeleteFunc(waits, func(w *api.WaitingApplication) bool { return !within(w.GetQueue(), cmp.Or(r.Msg.GetQueue(), "root")) })
	slices.SortFunc(waits, func(a, b *api.WaitingApplication) int {
		return cmp.Or(cmp.Compare(a.GetSinceMs(), b.GetSinceMs()), cmp.Compare(a.GetApplicationId(), b.GetApplicationId()))
	})
	for _, waiting := range waits[:min(limit, len(waits))] {
		waiting = shallow(waiting)
		waiting.Diagnostics, response.Applications = explain.Wait(waiting.GetWait()), append(response.Applications, waiting)
	}
	response.Counts = countWaits(waits)
	return connect.NewResponse(response), nil
}

func (s *Server) currentWaits(term *leader.Term, nowMs int64) (all []*api.WaitingApplication) {
	waits := term.Board.Waits()
	s.Projections.View(func(state *cluster.State) {
		for id, wait := range waits {
			app := state.Apps[id]
			if app == nil || app.Finished() {
				continue
			}
			all = append(all, &api.WaitingApplication{
				ApplicationId: app.Record.GetId(), Name: app.Record.GetSubmission().GetName(), User: app.Record.GetUser(), Queue: app.Record.GetQueue(),
				State: app.Record.GetState(), Wait: wait, SinceMs: cmp.Or(cluster.CurrentWait(app.Record).GetStartedMs(), nowMs),
			})
		}
	})
	return all
}

func countWaits(waits []*api.WaitingApplication) (counts []*api.WaitCount) {
	byReason := map[api.WaitReason]int32{}
	for _, waiting := range waits {
		byReason[waiting.GetWait().GetReason()]++
	}
	for reason, count := range byReason {
		counts = append(counts, &api.WaitCount{Reason: reason, Applications: count})
	}
	slices.SortFunc(counts, func(a, b *api.WaitCount) int {
		return cmp.Or(cmp.Compare(b.GetApplications(), a.GetApplications()), cmp.Compare(a.GetReason(), b.GetReason()))
	})
	return counts
}
