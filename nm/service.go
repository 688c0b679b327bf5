package nm

import (
	"context"
	"fmt"
	"net/http"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/api/apiconnect"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/rpc"
	"github.com/clew/clew/internal/text"
	"github.com/clew/clew/nm/internal/store"
)

// The protocol's limits on one call.
const (
	maxContainersPerCall = 1000
	maxStartBytes        = 4 << 20
)

func (n *Node) routes() *rpc.Mux {
	mux := rpc.NewMux()
	mux.Handle(apiconnect.NewContainerManagerServiceHandler(service{n}, rpc.HandlerOptions()))
	mux.Handle(apiconnect.NewContainerControlServiceHandler(service{n}, rpc.HandlerOptions()))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if reason := n.unready(); reason != "" {
			http.Error(w, reason, http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	})
	return mux
}

// unready says why the node is not ready. Anyone may ask, so the details stay in the log.
func (n *Node) unready() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	switch {
	case n.draining:
		return "the node is shutting down"
	case n.linkErr != nil:
		return "the node is not in touch with a manager"
	case n.store.Err() != nil:
		return "the node cannot write to its data folder"
	case n.unhealthy() != "":
		return "the node is unhealthy"
	}
	return ""
}

// service is the node's Connect services, kept apart so that Node does not export them.
type service struct{ *Node }

// caller is a manager, or one attempt's master.
type caller struct {
	manager bool
	attempt cluster.AttemptID
}

// authenticate also refuses a call about too many containers.
func (s service) authenticate(header http.Header, containers int) (caller, error) {
	claims, err := s.verify(rpc.Bearer(header))
	switch {
	case err != nil:
		return caller{}, err
	case containers > maxContainersPerCall:
		return caller{}, api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, "the call names %d containers and the limit is %d; split it", containers, maxContainersPerCall)
	case claims.GetKind() == api.TokenKind_TOKEN_KIND_MANAGER_AT_NODE:
		return caller{manager: true}, nil
	case claims.GetKind() != api.TokenKind_TOKEN_KIND_MASTER_AT_NODE:
		return caller{}, api.Errorf(api.ErrorKind_ERROR_KIND_DENIED, "a node takes calls only with the node token that comes with a grant")
	}
	attempt, err := cluster.ParseAttemptID(claims.GetSubject())
	return caller{attempt: attempt}, err
}

// reach parses the id of a container that the caller may act on.
func (c caller) reach(text string) (cluster.ContainerID, error) {
	id, err := cluster.ParseContainerID(text)
	if err == nil && !c.manager && id.Attempt.App != c.attempt.App {
		err = api.Errorf(api.ErrorKind_ERROR_KIND_DENIED, "container %s does not belong to %s", id, c.attempt.App)
	} else if err == nil && !c.manager && id.Attempt.Number > c.attempt.Number { // Earlier attempts' containers may be inherited.
		err = api.Errorf(api.ErrorKind_ERROR_KIND_DENIED, "container %s belongs to a later attempt than %s", id, c.attempt)
	}
	return id, err
}

func failure(id string, err error) *api.ContainerFailure {
	kind := api.KindOf(err)
	if kind == api.ErrorKind_ERROR_KIND_UNSPECIFIED {
		kind = api.ErrorKind_ERROR_KIND_INTERNAL
	}
	return &api.ContainerFailure{ContainerId: text.Cut(id, 256), Error: &api.Error{Kind: kind, Message: text.Cut(err.Error(), 2048)}}
}

func (s service) StartContainers(ctx context.Context, request *connect.Request[api.StartContainersRequest]) (*connect.Response[api.StartContainersResponse], error) {
	caller, err := s.authenticate(request.Header(), len(request.Msg.GetStarts()))
	if err != nil {
		return nil, err
	}
	if size := proto.Size(request.Msg); size > maxStartBytes {
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, "the launches take %d bytes and the limit is %d; send fewer at once", size, maxStartBytes)
	}
	response := &api.StartContainersResponse{ServiceMetaData: s.serviceMetaData()}
	var commits []*store.Commit
	for _, start := range request.Msg.GetStarts() {
		var commit *store.Commit
		id, err := caller.reach(start.GetContainerId())
		if err == nil {
			commit, err = s.accept(launchRequest{id: id, token: start.GetToken(), task: start.GetTask(), spec: start.GetSpec()})
		}
		if api.Retryable(err) {
			return nil, err
		} else if err != nil {
			response.Failures = append(response.Failures, failure(start.GetContainerId(), err))
		} else if commit != nil {
			commits = append(commits, commit)
		}
	}
	s.store.Flush()
	for _, commit := range commits {
		if err := commit.Wait(ctx); err != nil {
			return nil, api.Errorf(api.ErrorKind_ERROR_KIND_UNAVAILABLE, "node %s has not recorded the launch: %v", s.id, err)
		}
	}
	return connect.NewResponse(response), nil
}

// eachContainer calls visit, under n.mu, for each container that the caller may reach and the node remembers.
func (s service) eachContainer(header http.Header, ids []string, visit func(caller, cluster.ContainerID, *record)) ([]*api.ContainerFailure, error) {
	caller, err := s.authenticate(header, len(ids))
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var failures []*api.ContainerFailure
	for _, text := range ids {
		var known *record
		id, err := caller.reach(text)
		if err == nil {
			known, err = s.lookUp(id)
		}
		switch {
		case api.Retryable(err):
			return nil, err
		case err != nil:
			failures = append(failures, failure(text, err))
		case known == nil:
			failures = append(failures, failure(text, s.errUnknown(id)))
		default:
			visit(caller, id, known)
		}
	}
	return failures, nil
}

func (s service) StopContainers(_ context.Context, request *connect.Request[api.StopContainersRequest]) (*connect.Response[api.StopContainersResponse], error) {
	failures, err := s.eachContainer(request.Header(), request.Msg.GetContainerIds(), func(by caller, id cluster.ContainerID, _ *record) {
		stop := &api.Stop{Reason: api.ExitReason_EXIT_REASON_STOPPED_BY_MASTER, Requester: by.attempt.String(), Diagnostics: "stopped by its master"}
		if by.manager {
			stop = &api.Stop{Reason: api.ExitReason_EXIT_REASON_ATTEMPT_ENDED, Requester: "manager", Diagnostics: "stopped by the manager"}
		}
		if c := s.containers[id]; c != nil {
			s.stop(c, stop)
		}
	})
	if err != nil {
		return nil, err
	}
	return connect.NewResponse(&api.StopContainersResponse{Failures: failures}), nil
}

func (s service) GetContainerStatuses(_ context.Context, request *connect.Request[api.GetContainerStatusesRequest]) (*connect.Response[api.GetContainerStatusesResponse], error) {
	var statuses []*api.GetContainerStatusesResponse_Status
	failures, err := s.eachContainer(request.Header(), request.Msg.GetContainerIds(), func(_ caller, id cluster.ContainerID, r *record) {
		statuses = append(statuses, &api.GetContainerStatusesResponse_Status{ContainerId: id.String(), State: r.state(), Exit: r.Exit.value})
	})
	if err != nil {
		return nil, err
	}
	return connect.NewResponse(&api.GetContainerStatusesResponse{Statuses: statuses, Failures: failures}), nil
}

func (s service) ReadLog(ctx context.Context, request *connect.Request[api.ReadLogRequest], stream *connect.ServerStream[api.ReadLogResponse]) error {
	_, id, err := s.one(request.Header(), request.Msg.GetContainerId())
	if err != nil {
		return err
	}
	return s.readLog(ctx, id, request.Msg, stream.Send)
}

func (s service) ListLogs(_ context.Context, request *connect.Request[api.ListLogsRequest]) (*connect.Response[api.ListLogsResponse], error) {
	_, id, err := s.one(request.Header(), request.Msg.GetContainerId())
	if err != nil {
		return nil, err
	}
	files, err := s.listLogs(id)
	if err != nil {
		return nil, err
	}
	return connect.NewResponse(&api.ListLogsResponse{Files: files}), nil
}

func (s service) SignalContainer(_ context.Context, request *connect.Request[api.SignalContainerRequest]) (*connect.Response[api.SignalContainerResponse], error) {
	by, id, err := s.one(request.Header(), request.Msg.GetContainerId())
	if err == nil {
		err = s.signal(id, request.Msg.GetSignal(), by)
	}
	if err != nil {
		return nil, err
	}
	return connect.NewResponse(&api.SignalContainerResponse{}), nil
}

// one authenticates a call about one container.
func (s service) one(header http.Header, text string) (caller, cluster.ContainerID, error) {
	by, err := s.authenticate(header, 1)
	if err != nil {
		return by, cluster.ContainerID{}, err
	}
	id, err := by.reach(text)
	return by, id, err
}
