package server

import (
	"cmp"
	"context"
	"errors"
	"time"

	"connectrpc.com/connect"

	"github.com/clew/clew/api"
	"github.com/clew/clew/api/apiconnect"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/logbundle"
	"github.com/clew/clew/internal/rpc"
	"github.com/clew/clew/rm/internal/core"
	"github.com/clew/clew/rm/internal/leader"
)

// nodePatience is shorter than a client's, so that the client learns which node does not answer.
const nodePatience = 5 * time.Second

// viewContainer looks a container up for a caller who may see all of its application.
func (s *Server) viewContainer(ctx context.Context, idText string) (viewing, cluster.ContainerID, *api.Container, error) {
	id, err := cluster.ParseContainerID(idText)
	if err != nil {
		return viewing{}, id, nil, err
	}
	v, err := s.viewWhole(ctx, id.Attempt.App.String())
	if err != nil {
		return v, id, nil, err
	}
	container, err := s.Projections.Container(id)
	return v, id, container, err
}

// nodeURLs leaves out the nodes that have been forgotten.
func (s *Server) nodeURLs(containers ...*api.Container) map[string]string {
	urls := map[string]string{}
	s.Projections.View(func(state *cluster.State) {
		for _, container := range containers {
			if node := state.Nodes[cluster.NodeID(container.GetNodeId())]; node != nil {
				urls[container.GetNodeId()] = node.Record.GetSpec().GetUrl()
			}
		}
	})
	return urls
}

func (s operatorService) GetContainer(ctx context.Context, r *connect.Request[api.GetContainerRequest]) (*connect.Response[api.GetContainerResponse], error) {
	v, _, container, err := s.viewContainer(ctx, r.Msg.GetContainerId())
	if err != nil {
		return nil, err
	}
	return connect.NewResponse(&api.GetContainerResponse{
		Container: container, User: v.report.GetApplication().GetUser(), NodeUrl: s.nodeURLs(container)[container.GetNodeId()],
	}), nil
}

// controlNode makes a call to a container's node.
func controlNode[Response any](ctx context.Context, s *Server, container *api.Container,
	call func(context.Context, apiconnect.ContainerControlServiceClient) (*connect.Response[Response], error),
) (*connect.Response[Response], error) {
	peer, err := s.dialNode(container)
	if err != nil {
		return nil, err
	}
	defer peer.Close()
	callCtx, cancel := context.WithTimeout(ctx, nodePatience)
	defer cancel()
	response, err := call(callCtx, rpc.Dial(peer, apiconnect.NewContainerControlServiceClient))
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_UNREACHABLE, "it gave no answer in %s", nodePatience)
	} else if err != nil { // A node that is too old for the call gives INVALID.
		return nil, err
	}
	return connect.NewResponse(response.Msg), nil
}

func (s operatorService) ListLogs(ctx context.Context, r *connect.Request[api.ListLogsRequest]) (*connect.Response[api.ListLogsResponse], error) {
	_, id, container, err := s.viewContainer(ctx, r.Msg.GetContainerId())
	if err != nil {
		return nil, err
	}
	response, nodeErr := controlNode(ctx, s.Server, container,
		func(ctx context.Context, node apiconnect.ContainerControlServiceClient) (*connect.Response[api.ListLogsResponse], error) {
			return node.ListLogs(ctx, connect.NewRequest(&api.ListLogsRequest{ContainerId: container.GetId()}))
		})
	if nodeErr == nil || ctx.Err() != nil || container.GetEndedMs() == 0 {
		return response, aboutLogs(container, nodeErr)
	}
	files, err := s.KeptLogs.List(ctx, container.GetNodeId(), id)
	if errors.Is(err, logbundle.ErrAbsent) {
		return nil, aboutLogs(container, nodeErr)
	}
	return respond(&api.ListLogsResponse{Files: files}, err)
}

func (s operatorService) SignalContainer(ctx context.Context, r *connect.Request[api.SignalContainerRequest]) (*connect.Response[api.SignalContainerResponse], error) {
	term, user, err := s.user(ctx)
	if err != nil {
		return nil, err
	}
	id, err := cluster.ParseContainerID(r.Msg.GetContainerId())
	if err != nil {
		return nil, err
	}
	_, err = leader.Do(ctx, term, r.Msg, func(c *core.Core) (none struct{}, _ error) { return none, c.NoteSignal(user, id, r.Msg.GetSignal()) })
	ended := errors.Is(err, core.ErrNotLive)
	if err != nil && !ended {
		return nil, err
	}
	if _, err := s.modifiable(ctx, term, user, id.Attempt.App); err != nil {
		return nil, err
	}
	container, err := s.Projections.Container(id)
	if err != nil || ended {
		return nil, cmp.Or(err, error(api.Errorf(api.ErrorKind_ERROR_KIND_CONFLICT, "%s has ended, so it has no process to signal", id)))
	}
	response, err := controlNode(ctx, s.Server, container,
		func(ctx context.Context, node apiconnect.ContainerControlServiceClient) (*connect.Response[api.SignalContainerResponse], error) {
			return node.SignalContainer(ctx, connect.NewRequest(&api.SignalContainerRequest{ContainerId: container.GetId(), Signal: r.Msg.GetSignal()}))
		})
	if api.Retryable(err) || errors.Is(err, errNodeLeft) {
		// Not retryable, or a client would log the act, and perhaps signal, again and again.
		err = api.Errorf(api.ErrorKind_ERROR_KIND_CONFLICT, "%s may not have got the signal, as its node %s does not answer: %v", id, container.GetNodeId(), err)
	}
	return response, err
}

func (s operatorService) FailAttempt(ctx context.Context, r *connect.Request[api.FailAttemptRequest]) (*connect.Response[api.FailAttemptResponse], error) {
	term, user, err := s.user(ctx)
	if err != nil {
		return nil, err
	}
	id, err := cluster.ParseAttemptID(r.Msg.GetAttemptId())
	if err != nil {
		return nil, err
	}
	response, err := leader.Do(ctx, term, r.Msg, func(c *core.Core) (*api.FailAttemptResponse, error) { return c.FailAttempt(user, id) })
	if !errors.Is(err, core.ErrNotLive) {
		return respond(response, err)
	}
	app, err := s.finished(ctx, term, user, id.App)
	if err == nil && (id.Number < 1 || int(id.Number) > len(app.GetAttempts())) {
		err = core.NoSuchAttempt(id)
	}
	return respond(&api.FailAttemptResponse{AlreadyEnded: true}, err)
}
