// Package adapter is the seam between the daemons and what speaks other protocols for them: YARN's REST
// API, Hadoop's RPC and the web pages. An adapter translates. It holds no state and no rules, and reaches
// the cluster through the same calls, under the same checks, as a client over the network.
package adapter

import (
	"context"
	"log/slog"
	"net/http"

	"connectrpc.com/connect"
	"go.opentelemetry.io/otel/metric"

	"github.com/clew/clew/api"
	"github.com/clew/clew/api/apiconnect"
	"github.com/clew/clew/internal/auth"
	"github.com/clew/clew/internal/rpc"
)

// OnManager plugs an adapter into a manager that is starting. It mounts routes and opens ports, and makes
// no call yet.
type OnManager func(*Manager) error

// Manager is what an adapter gets of a manager, leading or not. Calls take the context that Admit returned,
// and fail with an *api.Error. Their responses may be shared, so they must not be changed.
type Manager struct {
	Client   apiconnect.ClientServiceHandler
	Admin    apiconnect.AdminServiceHandler
	Operator apiconnect.OperatorServiceHandler
	Master   apiconnect.MasterServiceHandler
	Locator  apiconnect.LocatorServiceHandler
	Tracker  apiconnect.NodeTrackerServiceHandler
	// Events and ReadLog stand in for Client's two streams, which need a connection.
	Events  func(context.Context, *api.StreamEventsRequest, func(*api.StreamEventsResponse) error) error
	ReadLog func(context.Context, *api.ReadLogRequest, func(*api.ReadLogResponse) error) error

	// Admit authenticates a caller. The context ends if its token is revoked or expires. Call leave when done.
	Admit func(context.Context, Credentials) (_ context.Context, _ Caller, leave func(), _ error)
	Guard *auth.Guard
	// SimpleAuth means that names are believed. Without AllowInsecure, ports must then stay on loopback.
	SimpleAuth, AllowInsecure bool

	// Mux is the manager's own port. It authenticates nobody on the routes that an adapter adds.
	Mux *rpc.Mux
	// Go runs work, such as serving another port, whose error stops the manager. When its context ends,
	// the work must finish its calls and return.
	Go func(work func(context.Context) error)

	// Owner is the user who runs the manager.
	URL, ConfDir, Owner string
	Logger              *slog.Logger
	// Meter makes instruments that are served with the manager's own.
	Meter metric.Meter
}

// Credentials are what a caller shows.
type Credentials struct {
	Token string
	// User is believed under simple authentication.
	User string
	// ProxyFor is the user for whom it acts, which may depend on Remote, its HOST:PORT.
	ProxyFor, Remote string
}

// CredentialsOf reads clew's own headers.
func CredentialsOf(r *http.Request) Credentials {
	return Credentials{Token: rpc.Bearer(r.Header), User: r.Header.Get(rpc.UserHeader), ProxyFor: r.Header.Get(rpc.ProxyHeader), Remote: r.RemoteAddr}
}

// Caller is who was admitted. Under simple authentication, one who gave no name has no kind.
type Caller struct {
	Kind api.TokenKind
	// Name is a user's, or the id of a master's attempt.
	Name string
}

// Call makes a unary call in process: adapter.Call(ctx, manager.Client.ListNodes, request).
func Call[Request, Response any](ctx context.Context,
	method func(context.Context, *connect.Request[Request]) (*connect.Response[Response], error), request *Request,
) (*Response, error) {
	if err := rpc.CheckText(request); err != nil {
		return nil, err
	}
	response, err := method(ctx, connect.NewRequest(request))
	if err != nil {
		return nil, rpc.WithCause(ctx, err)
	}
	return response.Msg, nil
}
