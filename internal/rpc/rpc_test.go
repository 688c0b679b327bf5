package rpc

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/api/apiconnect"
)

// answering is a manager that fails with an error or, given nil, echoes the caller's token.
type answering struct {
	apiconnect.UnimplementedAdminServiceHandler
	err error
}

func (a answering) GetServiceState(_ context.Context, r *connect.Request[api.GetServiceStateRequest]) (*connect.Response[api.GetServiceStateResponse], error) {
	return connect.NewResponse(&api.GetServiceStateResponse{NotReady: Bearer(r.Header())}), a.err
}

func serve(t *testing.T, err error) *httptest.Server {
	mux := http.NewServeMux()
	mux.Handle(apiconnect.NewAdminServiceHandler(answering{err: err}, HandlerOptions()))
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server
}

func call(t *testing.T, patience time.Duration, urls ...string) (*api.GetServiceStateResponse, error) {
	peer, err := NewPeer(urls, Credentials{Token: "secret"})
	require.NoError(t, err)
	defer peer.Close()
	return Call(t.Context(), time.Minute, patience, Dial(peer, apiconnect.NewAdminServiceClient).GetServiceState, &api.GetServiceStateRequest{})
}

func TestEveryKindOfErrorCrossesTheWire(t *testing.T) {
	for number := 1; number < len(api.ErrorKind_name); number++ {
		_, err := call(t, 0, serve(t, api.Errorf(api.ErrorKind(number), "why, and what to do")).URL)
		require.Equal(t, api.ErrorKind(number), api.KindOf(err))
		require.EqualError(t, err, "why, and what to do")
	}
}

func TestACallPassesDeadServersAndStandbys(t *testing.T) {
	standby, leader, dead := serve(t, api.Errorf(api.ErrorKind_ERROR_KIND_NOT_LEADER, "standby")), serve(t, nil), serve(t, nil)
	dead.Close()
	response, err := call(t, time.Minute, dead.URL, standby.URL, leader.URL)
	require.NoError(t, err)
	require.Equal(t, "secret", response.GetNotReady())

	_, err = call(t, 0, dead.URL)
	require.Equal(t, api.ErrorKind_ERROR_KIND_UNREACHABLE, api.KindOf(err))
	require.ErrorContains(t, err, "cannot reach "+dead.URL)
}

func TestAddressesAreChecked(t *testing.T) {
	for _, address := range []string{"", "ftp://host", "http://host/ws/v1", "http://name:password@host"} {
		_, err := NewPeer([]string{address}, Credentials{})
		require.Equal(t, api.ErrorKind_ERROR_KIND_INVALID, api.KindOf(err), address)
	}
}

func TestARequestThatCannotBeEncodedIsNotRetried(t *testing.T) {
	peer, err := NewPeer([]string{serve(t, nil).URL}, Credentials{})
	require.NoError(t, err)
	_, err = Call(t.Context(), time.Minute, 0, Dial(peer, apiconnect.NewClientServiceClient).KillApplication, &api.KillApplicationRequest{Reason: "\xff"})
	require.Equal(t, api.ErrorKind_ERROR_KIND_INVALID, api.KindOf(err))
	require.ErrorContains(t, err, "UTF-8")
}

func TestADeadlineThatTheServerMeetsFirstIsRetryable(t *testing.T) {
	require.True(t, api.Retryable(FromWire(t.Context(), ToWire(context.DeadlineExceeded))))
}
