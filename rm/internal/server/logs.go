package server

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/api/apiconnect"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/logbundle"
	"github.com/clew/clew/internal/rpc"
)

// nodeTokenLifetime allows for a node whose clock is well ahead.
const nodeTokenLifetime = time.Hour

// putLogs takes a bundle of ended containers' logs, so that nodes need no credentials for the store.
func (s *Server) putLogs(w http.ResponseWriter, r *http.Request) error {
	if _, err := s.node(r.Context()); err != nil {
		return err
	}
	query := r.URL.Query()
	first, firstErr := cluster.ParseContainerID(query.Get("first"))
	last, lastErr := cluster.ParseContainerID(query.Get("last"))
	if err := cmp.Or(callerOf(r.Context()).mayBeNode(query.Get("node")), firstErr, lastErr); err != nil {
		return err
	}
	if err := s.KeptLogs.Write(r.Context(), query.Get("node"), first, last, r.ContentLength, r.Body); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (s clientService) ReadLog(ctx context.Context, r *connect.Request[api.ReadLogRequest], stream *connect.ServerStream[api.ReadLogResponse]) error {
	return s.readLog(ctx, r.Msg, stream.Send)
}

// readLog fetches from the container's node, so that users need no token for nodes and no route to them.
// Where the node leaves off, the store goes on.
func (s *Server) readLog(ctx context.Context, request *api.ReadLogRequest, deliver func(*api.ReadLogResponse) error) error {
	_, id, container, err := s.viewContainer(ctx, request.GetContainerId())
	if err != nil {
		return err
	}
	rest := proto.CloneOf(request)
	send := func(piece *api.ReadLogResponse) error {
		rest.Offset = piece.GetNextOffset()
		return deliver(piece)
	}
	nodeErr := s.readFromNode(ctx, container, request, send)
	if nodeErr == nil || ctx.Err() != nil || container.GetEndedMs() == 0 {
		return nodeErr
	}
	if err := s.KeptLogs.Read(ctx, container.GetNodeId(), id, rest, send); !errors.Is(err, logbundle.ErrAbsent) {
		return err
	}
	return nodeErr
}

var errNodeLeft = errors.New("it has left the cluster")

// dialNode returns a peer for a container's node, which the caller closes.
func (s *Server) dialNode(container *api.Container) (*rpc.Peer, error) {
	var url string
	s.Projections.View(func(state *cluster.State) {
		if node := state.Nodes[cluster.NodeID(container.GetNodeId())]; node != nil && node.Present() {
			url = node.Record.GetSpec().GetUrl()
		}
	})
	if url == "" {
		return nil, errNodeLeft // Whatever listens at that address now is not shown a token.
	}
	peer, err := rpc.NewPeer([]string{url}, rpc.Credentials{Token: s.Guard.ForNode(container.GetNodeId()).Sign(&api.Claims{
		Kind: api.TokenKind_TOKEN_KIND_MANAGER_AT_NODE, ExpiresMs: time.Now().Add(nodeTokenLifetime).UnixMilli(),
	})})
	if err == nil {
		peer.Watch()
	}
	return peer, err
}

func (s *Server) readFromNode(ctx context.Context, container *api.Container, request *api.ReadLogRequest, send func(*api.ReadLogResponse) error) error {
	peer, err := s.dialNode(container)
	if err != nil {
		return aboutLogs(container, err)
	}
	defer peer.Close()
	pieces, err := rpc.Dial(peer, apiconnect.NewContainerManagerServiceClient).ReadLog(ctx, connect.NewRequest(request))
	if err != nil {
		return aboutLogs(container, rpc.FromWire(ctx, err))
	}
	defer func() { _ = pieces.Close() }()
	for pieces.Receive() {
		if err := send(pieces.Msg()); err != nil {
			return err
		}
	}
	return aboutLogs(container, rpc.FromWire(ctx, pieces.Err()))
}

// aboutLogs keeps a node that does not answer from looking like a manager that does not.
func aboutLogs(container *api.Container, err error) error {
	switch {
	case errors.Is(err, errNodeLeft):
		return api.Errorf(api.ErrorKind_ERROR_KIND_CONFLICT,
			"the logs of %s are not in the store, and their node %s has left the cluster; start its node manager again to read them",
			container.GetId(), container.GetNodeId())
	case api.Retryable(err):
		return api.Errorf(api.ErrorKind_ERROR_KIND_UNAVAILABLE, "the logs of %s are on node %s, which does not answer: %v", container.GetId(), container.GetNodeId(), err)
	}
	return err
}
