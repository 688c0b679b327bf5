package am_test

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"

	"github.com/clew/clew/am"
	"github.com/clew/clew/api"
	"github.com/clew/clew/api/apiconnect"
	"github.com/clew/clew/internal/rpc"
)

// echoHost refuses a registration, with the host that it gave.
type echoHost struct {
	apiconnect.UnimplementedMasterServiceHandler
}

func (echoHost) RegisterMaster(_ context.Context, r *connect.Request[api.RegisterMasterRequest]) (*connect.Response[api.RegisterMasterResponse], error) {
	return nil, api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, "the host is <%s>", r.Msg.GetHost())
}

func TestAMasterOnNoNodeServesOnItsWayToTheManager(t *testing.T) {
	t.Setenv("NM_HOST", "")
	listener, err := net.Listen("tcp", "[::1]:0")
	if err != nil {
		t.Skipf("this machine has no second loopback address: %v", err)
	}
	mux := http.NewServeMux()
	mux.Handle(apiconnect.NewMasterServiceHandler(echoHost{}, rpc.HandlerOptions()))
	manager := &httptest.Server{Listener: listener, Config: &http.Server{Handler: mux}}
	manager.Start()
	defer manager.Close()

	_, err = am.Register(t.Context(), am.Options{Managers: []string{manager.URL}, Token: "any", Serve: true})
	require.ErrorContains(t, err, "the host is <::1>")
}
