package nm_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/api/apiconnect"
	"github.com/clew/clew/internal/rpc"
)

// strictManager takes only a registration that names the last one.
type strictManager struct {
	*manager
	registeredMs, outdated, endedMs atomic.Int64
}

func (m *strictManager) RegisterNode(ctx context.Context, r *connect.Request[api.RegisterNodeRequest]) (*connect.Response[api.RegisterNodeResponse], error) {
	if last := m.registeredMs.Load(); r.Msg.LastRegisteredMs != nil && r.Msg.GetLastRegisteredMs() != last {
		m.outdated.Add(1)
		return connect.NewResponse(&api.RegisterNodeResponse{Outdated: true, RegisteredMs: last}), nil
	}
	response, err := m.manager.RegisterNode(ctx, r)
	response.Msg.RegisteredMs = m.registeredMs.Add(1)
	return response, err
}

func (m *strictManager) UnregisterNode(ctx context.Context, r *connect.Request[api.UnregisterNodeRequest]) (*connect.Response[api.UnregisterNodeResponse], error) {
	m.endedMs.Store(r.Msg.GetRegisteredMs())
	return m.manager.UnregisterNode(ctx, r)
}

func TestANodeNamesTheRegistrationThatItReplacesOrEnds(t *testing.T) {
	r := newRig(t)
	m := &strictManager{manager: r.manager}
	m.registeredMs.Store(100) // By an earlier node at the same address.
	mux := http.NewServeMux()
	mux.Handle(apiconnect.NewNodeTrackerServiceHandler(m, rpc.HandlerOptions()))
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	r.options.Managers = []string{server.URL}

	r.startNode()
	require.NoError(t, r.node.Close())
	r.startNode()
	require.NoError(t, r.node.Shutdown(t.Context()))
	require.EqualValues(t, 1, m.outdated.Load(), "only the first start does not know the last registration")
	require.EqualValues(t, 102, m.endedMs.Load())
}
