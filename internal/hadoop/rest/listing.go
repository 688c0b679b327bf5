package rest

import (
	"context"
	"iter"
	"math"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/adapter"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/hadoop/yarnview"
)

const (
	// usualFinished is how many finished applications YARN remembers. A script that was written for it and
	// names no limit and no period does not expect all history.
	usualFinished = 1000
	pageSize      = 1000
)

// search is the filters of one request for applications.
type search struct {
	// request's States are those that may match: none means that nothing can.
	request *api.ListApplicationsRequest
	limit   int64
	// mostFinished does not cut the list short: older applications follow if they are unfinished, or finished as lately.
	mostFinished int64
}

func (x *exchange) search() (search, error) {
	query := x.r.URL.Query()
	s := search{limit: math.MaxInt64, mostFinished: usualFinished, request: &api.ListApplicationsRequest{
		Users: nonEmpty(query.Get("user")), Queues: nonEmpty(query.Get("queue")), ChildQueues: true,
		Name: query.Get("name"), Types: x.items("applicationTypes"),
	}}
	for _, tag := range x.items("applicationTags") {
		s.request.Tags = append(s.request.Tags, slices.Compact([]string{tag, strings.ToLower(tag)})...)
	}
	states, err := appStates(append(x.items("state"), x.items("states")...))
	if err != nil {
		return s, err
	}
	for _, name := range yarnview.AppStates {
		if state := yarnview.AppState(name); state != api.ApplicationState_APPLICATION_STATE_UNSPECIFIED && (len(states) == 0 || slices.Contains(states, name)) {
			s.request.States = append(s.request.States, state)
		}
	}
	if name := query.Get("finalStatus"); name != "" {
		status, known := yarnview.ParseFinalStatus(name)
		if !known {
			return s, noConstant("org.apache.hadoop.yarn.api.records.FinalApplicationStatus", name)
		}
		s.request.FinalStatuses = []api.FinalStatus{status}
	}
	if s.limit, err = x.number("limit", math.MaxInt64); err != nil {
		return s, err
	} else if s.limit <= 0 {
		return s, badRequest("limit value must be greater then 0")
	}
	if s.request.SinceMs, s.request.UntilMs, err = x.period("startedTime", "startedTimeEnd must be greater than startTimeBegin"); err != nil {
		return s, err
	}
	s.request.FinishedSinceMs, s.request.FinishedUntilMs, err = x.period("finishedTime", "finishTimeEnd must be greater than finishTimeBegin")
	if query.Get("limit") != "" || s.request.GetSinceMs() > 0 || s.request.GetFinishedSinceMs() > 0 {
		s.mostFinished = math.MaxInt64
	}
	return s, err
}

func nonEmpty(value string) []string {
	if value == "" {
		return nil
	}
	return []string{value}
}

func (x *exchange) number(parameter string, absent int64) (int64, error) {
	given := x.r.URL.Query().Get(parameter)
	if given == "" {
		return absent, nil
	}
	number, err := strconv.ParseInt(given, 10, 64)
	if err != nil {
		return 0, badRequest("%s value must be a number!", parameter)
	}
	return number, nil
}

// period turns YARN's bounds, which include both ends, into clew's, where until is left out and 0 is open.
func (x *exchange) period(prefix, reversed string) (sinceMs, untilMs int64, err error) {
	bounds := [2]int64{0, math.MaxInt64}
	for i, parameter := range []string{prefix + "Begin", prefix + "End"} {
		if bounds[i], err = x.number(parameter, bounds[i]); err != nil {
			return 0, 0, err
		} else if bounds[i] < 0 {
			return 0, 0, badRequest("%s must be greater than 0", parameter)
		}
	}
	if bounds[0] > bounds[1] {
		return 0, 0, badRequest("%s", reversed)
	} else if bounds[1] == math.MaxInt64 {
		return bounds[0], 0, nil
	}
	return bounds[0], bounds[1] + 1, nil
}

// pages yields all that a request matches, and holds one page at a time.
func (m *manager) pages(ctx context.Context, request *api.ListApplicationsRequest, limit int64) iter.Seq2[*api.ApplicationReport, error] {
	return func(yield func(*api.ApplicationReport, error) bool) {
		request := proto.CloneOf(request)
		request.PageSize = int32(min(limit, pageSize))
		for more := len(request.GetStates()) > 0; more; more = request.GetPageToken() != "" {
			page, err := adapter.Call(ctx, m.Client.ListApplications, request)
			if err != nil {
				yield(nil, err)
				return
			}
			for _, report := range page.GetReports() {
				if !yield(report, nil) {
					return
				}
			}
			request.PageToken = page.GetNextPageToken()
		}
	}
}

// matches yields the applications that a search finds: newest first, and then any that mostFinished passed over.
func (m *manager) matches(ctx context.Context, s search) iter.Seq2[*api.ApplicationReport, error] {
	unfinished := proto.CloneOf(s.request)
	unfinished.FinishedUntilMs = 0
	unfinished.States = slices.DeleteFunc(unfinished.States, func(state api.ApplicationState) bool {
		return cluster.Finished(&api.Application{State: state})
	})
	return func(yield func(*api.ApplicationReport, error) bool) {
		left, finished, sent := s.limit, int64(0), map[string]bool{}
		lately := proto.CloneOf(s.request)
		lately.FinishedSinceMs = math.MaxInt64
		// send passes on those that have not been sent, and reports whether more are wanted.
		send := func(request *api.ListApplicationsRequest) bool {
			for report, err := range m.pages(ctx, request, s.limit) {
				app := report.GetApplication()
				if sent[app.GetId()] {
					continue
				}
				if left--; !yield(report, err) || err != nil || left == 0 {
					return false
				}
				if !cluster.Finished(app) {
					sent[app.GetId()] = true
				} else if finished < s.mostFinished && s.mostFinished != math.MaxInt64 {
					sent[app.GetId()], lately.FinishedSinceMs = true, min(lately.GetFinishedSinceMs(), app.GetFinishedMs())
					if finished++; finished == s.mostFinished {
						break
					}
				}
			}
			return true
		}
		if s.request.GetFinishedUntilMs() != 0 && s.request.GetFinishedSinceMs() == 0 {
			// To YARN, an unfinished application finished at time 0. These come first, so none is missed that ends meanwhile.
			_ = send(unfinished) && send(s.request) && finished == s.mostFinished && send(lately)
		} else {
			// YARN remembers those that finished last, so a long job that has just failed must not drop out of the list.
			_ = send(s.request) && finished == s.mostFinished && send(unfinished) && send(lately)
		}
	}
}

func (m *manager) applications(x *exchange) error {
	s, err := x.search()
	if err != nil {
		return err
	}
	omit, err := x.deselected()
	if err != nil {
		return err
	}
	next, stop := iter.Pull2(m.matches(x.ctx, s))
	defer stop()
	report, err, more := next()
	if err != nil {
		return err
	}
	if queues := s.request.GetQueues(); !more && len(queues) > 0 { // A queue that is gone may still have history.
		if _, err := adapter.Call(x.ctx, m.Operator.DescribeQueues, &api.DescribeQueuesRequest{Queue: queues[0]}); api.KindOf(err) == api.ErrorKind_ERROR_KIND_NOT_FOUND {
			return badRequest("Unknown queue: %s", queues[0])
		}
	}
	return m.show(x, "apps", wrapped, func(v view) {
		if !more {
			return
		}
		v.array("app", func() {
			for ; more; report, err, more = next() {
				x.abortOn(err)
				v.object("app", func() { v.application(report, omit) })
			}
		})
	})
}
