package sim

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/rm/internal/core"
	"github.com/clew/clew/rm/internal/leader"
)

// incoming is one try of a call.
type incoming struct {
	from    *caller
	request proto.Message
	sentAt  time.Duration
}

// serving is a call inside a manager. It stands for rm/internal/server, less HTTP and tokens.
type serving struct {
	*incoming
	p       *process
	term    *leader.Term
	sample  bool // Whether to hold the state that it sees against the log's.
	restsOn mark // How far the leader had got when it made the reply.
	silent  bool // The call waited, and heard nothing.
}

func (m *manager) receive(in *incoming, reply func(proto.Message, error)) {
	w, p := m.w, m.running
	if p == nil {
		reply(nil, errUnreachable)
		return
	}
	w.audit.arrived(p, in)
	p.life.do(func() {
		term, err := p.candidate.Term()
		if err != nil {
			reply(nil, err)
			return
		}
		if p.url != w.audit.at.term.url {
			w.saw(replacedLeaderCalled)
		}
		s, serial := &serving{incoming: in, p: p, term: term, sample: w.chance(0.015)}, w.next()
		go func() {
			response, err := s.route()
			w.post(serial, func() {
				if !p.life.alive() {
					reply(nil, errUnreachable)
				}
				p.life.do(func() {
					w.audit.replied(s, response, err)
					reply(response, err)
				})
			})
		}()
	})
}

func (s *serving) route() (proto.Message, error) {
	attempt, user := s.from.attempt, core.User{Name: s.from.name}
	switch r := s.request.(type) {
	case *api.RegisterNodeRequest:
		return do(s, func(c *core.Core) (proto.Message, error) { return c.RegisterNode(r) })
	case *api.ReportTransitionsRequest:
		return do(s, func(c *core.Core) (proto.Message, error) { return c.ReportTransitions(r) })
	case *api.UnregisterNodeRequest:
		return do(s, func(c *core.Core) (proto.Message, error) { return c.UnregisterNode(r) })
	case *api.HeartbeatRequest:
		return s.heartbeat(r)
	case *api.RegisterMasterRequest:
		return do(s, func(c *core.Core) (proto.Message, error) { return c.RegisterMaster(attempt, r) })
	case *api.AllocateRequest:
		return do(s, func(c *core.Core) (proto.Message, error) { return c.Allocate(attempt, r) })
	case *api.FinishMasterRequest:
		return do(s, func(c *core.Core) (proto.Message, error) { return c.FinishMaster(attempt, r) })
	case *api.AwaitNoticesRequest:
		return s.awaitNotices(r)
	case *api.HandOverRequest:
		return do(s, func(c *core.Core) (proto.Message, error) { return c.HandOver(user, r) })
	case *api.NodeLists:
		return do(s, func(c *core.Core) (proto.Message, error) { return c.RefreshNodes(user, r) })
	case *api.UpdateNodeResourcesRequest:
		return do(s, func(c *core.Core) (proto.Message, error) { return c.UpdateNodeResources(user, r) })
	case *api.NewApplicationRequest:
		return do(s, func(c *core.Core) (proto.Message, error) { return c.NewApplication(user) })
	case *api.KillApplicationRequest:
		return do(s, func(c *core.Core) (proto.Message, error) { return c.Kill(user, r) })
	case *api.SubmitApplicationRequest:
		prepared, err := core.Prepare(s.p.w.key, r)
		if err != nil {
			return nil, err
		}
		return do(s, func(c *core.Core) (proto.Message, error) { return c.Submit(user, prepared) })
	}
	panic(fmt.Sprintf("no route for %T", s.request))
}

func do(s *serving, decide func(*core.Core) (proto.Message, error)) (proto.Message, error) {
	return leader.Do(s.p.ctx, s.term, s.request, watched(s, decide))
}

func listen[R proto.Message](s *serving, silence R, listening leader.Listening[R]) (proto.Message, error) {
	listening.First, listening.Again = watched(s, listening.First), watched(s, listening.Again)
	response, heard, err := leader.Listen(s.p.ctx, s.term, s.request, listening)
	if s.silent = !heard && err == nil; s.silent {
		return silence, nil
	}
	return response, err
}

// watched notes how far the leader had got when it decided. It runs on the loop.
func watched[R any](s *serving, decide func(*core.Core) (R, error)) func(*core.Core) (R, error) {
	return func(c *core.Core) (R, error) {
		response, err := decide(c)
		state := c.State()
		at := mark{term{state.Cluster.GetLeader().GetUrl(), int64(state.Cluster.GetEpoch())}, c.Emitted()}
		if s.restsOn = at; s.sample {
			live := proto.CloneOf(state.Export())
			s.p.post(func() { s.p.w.audit.expect(at, live) })
		}
		return response, err
	}
}

func (s *serving) heartbeat(r *api.HeartbeatRequest) (proto.Message, error) {
	id, heartbeatMs := cluster.NodeID(r.GetNodeId()), core.HeartbeatMs(s.term.Config())
	return listen(s, &api.HeartbeatResponse{HeartbeatMs: heartbeatMs}, leader.Listening[*api.HeartbeatResponse]{
		Subject: leader.Subject{Node: id}, Patience: time.Duration(heartbeatMs) * time.Millisecond,
		First: func(c *core.Core) (*api.HeartbeatResponse, error) {
			response, err := c.Heartbeat(r)
			if err == nil {
				generation := c.State().Nodes[id].Record.GetGeneration()
				s.p.post(func() { s.p.w.audit.welcomed(s.incoming, id, generation) })
			}
			return response, err
		},
		Again: func(c *core.Core) (*api.HeartbeatResponse, error) { return c.UrgentOrders(r) },
		Empty: func(response *api.HeartbeatResponse) bool { return len(response.GetOrders()) == 0 },
	})
}

func (s *serving) awaitNotices(r *api.AwaitNoticesRequest) (proto.Message, error) {
	attempt := s.from.attempt
	return listen(s, &api.AwaitNoticesResponse{}, leader.Listening[*api.AwaitNoticesResponse]{
		Subject: leader.Subject{App: attempt.App}, Patience: 10 * time.Second,
		First: func(c *core.Core) (*api.AwaitNoticesResponse, error) { return c.AwaitNotices(attempt, r) },
		Again: func(c *core.Core) (*api.AwaitNoticesResponse, error) { return c.Notices(attempt, r) },
		Empty: func(response *api.AwaitNoticesResponse) bool { return len(response.GetNotices()) == 0 },
	})
}
