package sim

import (
	"errors"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/rm/internal/core"
)

// replied checks a reply as it leaves a manager: the log must already bear out all that it says.
func (a *audit) replied(s *serving, response proto.Message, err error) {
	w, name := a.w, s.request.ProtoReflect().Descriptor().Name()
	if api.Retryable(err) {
		if api.KindOf(err) == api.ErrorKind_ERROR_KIND_UNAVAILABLE {
			w.saw(refusedForNow)
		}
		return
	}
	if s.silent {
		return
	}
	if w.tracing {
		outcome := "ok"
		if err != nil {
			outcome = err.Error()
		}
		w.note(s.p.host.name, "answers %s's %s, sent at %.3f: %s", s.from.name, strings.TrimSuffix(string(name), "Request"), s.sentAt.Seconds(), outcome)
	}
	if durable := a.durable[s.restsOn.term]; s.restsOn.events > durable {
		w.fail(durability, "%s answers a %s after %d events of its term, and the log has %d", s.p.host.name, name, s.restsOn.events, durable)
	}
	if err != nil && !errors.Is(err, core.ErrNotLive) {
		return
	}
	switch request := s.request.(type) {
	case *api.SubmitApplicationRequest:
		if id := request.GetSubmission().GetApplicationId(); a.apps[id] == nil {
			w.fail(durability, "the submission of %s is answered (%v), and is not in the log", id, err)
		}
	case *api.KillApplicationRequest:
		if id, _ := cluster.ParseAppID(request.GetApplicationId()); a.state.Apps[id] != nil && !a.state.Apps[id].Finished() {
			w.fail(durability, "the kill of %s is answered (%v), and is not in the log", id, err)
		}
	case *api.FinishMasterRequest:
		if a.underWay(s.from.attempt) {
			w.fail(durability, "the end of %s is acknowledged, and is not in the log", s.from.name)
		}
	case *api.ReportTransitionsRequest:
		for _, transition := range request.GetTransitions() {
			if c := a.containers[transition.GetEnded().GetContainerId()]; c != nil && !c.ended {
				w.fail(durability, "the exit of %s is acknowledged, and is not in the log", transition.GetEnded().GetContainerId())
			}
		}
	case *api.HeartbeatRequest:
		for _, order := range response.(*api.HeartbeatResponse).GetOrders() {
			if id := order.GetHalt().GetContainerId(); id != "" && (a.containers[id] == nil || !a.containers[id].stopping) {
				w.fail(durability, "%s is ordered to stop, and that is not in the log", id)
			}
		}
	}
}

// welcomed hears of a heartbeat that was accepted. A node whose containers were written off must be
// sent to register, or they would run on, unbilled, in room that is granted to others.
func (a *audit) welcomed(in *incoming, id cluster.NodeID, generation uint64) {
	n := a.w.node(string(id))
	if n.daemon == nil || n.daemon.caller != in.from || generation <= n.disk.generation || !n.daemon.registered {
		return
	}
	for container, p := range n.programs {
		if p.life.alive() && !p.doomed && a.containers[container].ended {
			a.w.fail(exactlyOnce, "%s is heard and not told that its containers were written off", id)
		}
	}
}
