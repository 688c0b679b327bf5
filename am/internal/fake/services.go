package fake

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/api/apiconnect"
	"github.com/clew/clew/internal/rpc"
)

type services struct {
	apiconnect.UnimplementedClientServiceHandler
	*Cluster
}

type node struct {
	apiconnect.UnimplementedContainerManagerServiceHandler
	*Cluster
}

// answer checks the token, and fills in a response under the lock.
func answer[Response any](c *Cluster, header http.Header, token string, fill func(*Response) error) (*connect.Response[Response], error) {
	var response Response
	var err error
	c.Do(func() {
		switch {
		case rpc.Bearer(header) != token:
			err = api.Errorf(api.ErrorKind_ERROR_KIND_UNAUTHENTICATED, "wrong token")
		case c.Ended && token == Token:
			err = api.Errorf(api.ErrorKind_ERROR_KIND_ATTEMPT_ENDED, "the attempt has ended")
		default:
			err = fill(&response)
		}
	})
	return connect.NewResponse(&response), err
}

func (s services) RegisterMaster(_ context.Context, r *connect.Request[api.RegisterMasterRequest]) (*connect.Response[api.RegisterMasterResponse], error) {
	return answer(s.Cluster, r.Header(), Token, func(response *api.RegisterMasterResponse) error {
		response.AttemptId, response.Inherited = fmt.Sprint("appattempt_1_0001_", s.Attempt), s.Inherited
		response.MasterKey = []byte("the key of a master")
		response.Gangs, response.SavedState = s.Gangs, s.Saved
		return nil
	})
}

func (s services) SaveState(_ context.Context, r *connect.Request[api.SaveStateRequest]) (*connect.Response[api.SaveStateResponse], error) {
	return answer(s.Cluster, r.Header(), Token, func(*api.SaveStateResponse) error {
		s.Saved = r.Msg.GetState()
		return nil
	})
}

func (s services) Allocate(_ context.Context, r *connect.Request[api.AllocateRequest]) (*connect.Response[api.AllocateResponse], error) {
	return answer(s.Cluster, r.Header(), Token, func(response *api.AllocateResponse) error {
		if len(s.Allocates) == 0 || r.Msg.GetNumber() > s.Allocates[len(s.Allocates)-1].GetNumber() {
			if err := s.allocate(r.Msg); err != nil {
				return err
			}
		}
		response.Notices = s.noticesAfter(r.Msg.GetAcknowledged())
		return nil
	})
}

func (c *Cluster) allocate(request *api.AllocateRequest) error {
	if len(request.GetAsks()) > 10_000 {
		return api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, "too many asks")
	}
	for _, ask := range request.GetAsks() {
		if size := ask.GetResource().GetMemoryMb(); size > MaximumMB {
			return api.Errorf(api.ErrorKind_ERROR_KIND_INVALID_ASK, "%d MB is above the maximum", size)
		}
	}
	if err := c.log(request.GetTasks()); err != nil {
		return err
	}
	c.Allocates = append(c.Allocates, request)
	for _, ask := range request.GetAsks() {
		if ask = proto.CloneOf(ask); ask.GetPlace() == "" {
			for _, notice := range c.notices[request.GetAcknowledged():] {
				if grant := notice.GetGranted(); grant != nil && grant.GetDemand().GetRequestId() == ask.GetRequestId() {
					ask.Count = max(0, ask.GetCount()-1)
				}
			}
			c.Wanted[ask.GetRequestId()] = ask
		}
	}
	c.Blacklisted = (c.Blacklisted || slices.Contains(request.GetBlacklistAdd(), Host)) && !slices.Contains(request.GetBlacklistRemove(), Host)
	for _, id := range request.GetRelease() {
		c.End(id, &api.Exit{Reason: api.ExitReason_EXIT_REASON_RELEASED})
	}
	c.schedule()
	return nil
}

func (c *Cluster) log(transitions []*api.TaskTransition) error {
	if len(transitions) > 10_000 {
		return api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, "too many transitions")
	}
	for _, transition := range transitions {
		if len(c.Transitions) == 0 || transition.GetNumber() > c.Transitions[len(c.Transitions)-1].GetNumber() {
			c.Transitions = append(c.Transitions, transition)
		}
	}
	return nil
}

func (c *Cluster) noticesAfter(number uint64) []*api.Notice {
	return c.notices[number:min(uint64(len(c.notices)), number+1000)]
}

func (s services) AwaitNotices(ctx context.Context, r *connect.Request[api.AwaitNoticesRequest]) (*connect.Response[api.AwaitNoticesResponse], error) {
	for {
		var changed chan struct{}
		response, err := answer(s.Cluster, r.Header(), Token, func(response *api.AwaitNoticesResponse) error {
			response.Notices, changed = s.noticesAfter(r.Msg.GetAfter()), s.changed
			return nil
		})
		if err != nil || len(response.Msg.GetNotices()) > 0 {
			return response, err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (s services) FinishMaster(_ context.Context, r *connect.Request[api.FinishMasterRequest]) (*connect.Response[api.FinishMasterResponse], error) {
	return answer(s.Cluster, r.Header(), Token, func(*api.FinishMasterResponse) error {
		s.Finish = r.Msg
		return s.log(r.Msg.GetTasks())
	})
}

func (s services) ListContainers(_ context.Context, r *connect.Request[api.ListContainersRequest]) (*connect.Response[api.ListContainersResponse], error) {
	return answer(s.Cluster, r.Header(), Token, func(response *api.ListContainersResponse) error {
		response.Containers = s.History
		return nil
	})
}

func (n node) StartContainers(_ context.Context, r *connect.Request[api.StartContainersRequest]) (*connect.Response[api.StartContainersResponse], error) {
	return answer(n.Cluster, r.Header(), nodeToken, func(response *api.StartContainersResponse) error {
		if len(r.Msg.GetStarts()) > 1000 || proto.Size(r.Msg) > 4<<20 {
			return api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, "the call is too large")
		}
		for _, start := range r.Msg.GetStarts() {
			if refusal := n.start(start); refusal != nil {
				response.Failures = append(response.Failures, &api.ContainerFailure{ContainerId: start.GetContainerId(), Error: refusal})
			}
		}
		return nil
	})
}

func (c *Cluster) start(start *api.StartContainersRequest_Start) *api.Error {
	id := start.GetContainerId()
	if c.started[id] {
		return nil
	}
	if _, live := c.Live[id]; !live || start.GetToken() != "grant "+id {
		return api.Errorf(api.ErrorKind_ERROR_KIND_DENIED, "%s is not granted", id)
	}
	if c.Refuse != nil {
		if refusal := c.Refuse(start); refusal != nil {
			return refusal
		}
	}
	c.started[id], c.Live[id], c.Starts = true, start.GetTask(), append(c.Starts, start)
	if c.Run != nil {
		if exit := c.Run(start); exit != nil {
			c.End(id, exit)
		}
	}
	return nil
}

func (n node) StopContainers(_ context.Context, r *connect.Request[api.StopContainersRequest]) (*connect.Response[api.StopContainersResponse], error) {
	return answer(n.Cluster, r.Header(), nodeToken, func(response *api.StopContainersResponse) error {
		for _, id := range r.Msg.GetContainerIds() {
			if n.started[id] {
				n.End(id, &api.Exit{Reason: api.ExitReason_EXIT_REASON_STOPPED_BY_MASTER})
			} else {
				response.Failures = append(response.Failures, &api.ContainerFailure{ContainerId: id, Error: api.Errorf(api.ErrorKind_ERROR_KIND_NOT_FOUND, "unknown")})
			}
		}
		return nil
	})
}
