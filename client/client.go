// Package client is the Go client of clew's manager. A call is repeated, at the next manager in the
// list, while its error is retryable and patience lasts. Errors from the cluster are *api.Error, so
// api.KindOf tells them apart. A Client is safe for concurrent use.
package client

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"

	"github.com/clew/clew/api"
	"github.com/clew/clew/api/apiconnect"
	"github.com/clew/clew/internal/rpc"
)

const (
	defaultPatience = 3 * time.Second
	// failoverPatience outlasts a standby's takeover from a leader that was killed.
	failoverPatience = 8 * time.Second
	// defaultStreamPatience outlasts a manager's restart, with a rebuild of its projections.
	defaultStreamPatience = 10 * time.Minute
	// callTimeout is longer than the manager waits for its log, so that its own error arrives first.
	callTimeout = 8 * time.Second
	// scanTimeout is for the queries whose work grows with history.
	scanTimeout = 5 * time.Minute
)

// Options say where the managers are and who calls.
type Options struct {
	// Managers are URLs or HOST:PORT.
	Managers []string
	// Token is the caller's bearer token. Under simple authentication, User names the caller instead.
	Token, User string
	// ProxyFor is a user for whom the caller acts, if the cluster's hadoop.proxyuser settings allow it.
	ProxyFor string
	// Patience is how long a call is repeated. 0 means 3 seconds, or 8 with several managers. A negative one tries once.
	Patience time.Duration
	// StreamPatience is how long a stream waits for a manager to come back, once the stream has
	// begun or the client has had an answer. 0 means 10 minutes.
	StreamPatience time.Duration
}

// Client calls a cluster's manager.
type Client struct {
	peer           *rpc.Peer
	service        apiconnect.ClientServiceClient
	admin          apiconnect.AdminServiceClient
	operator       apiconnect.OperatorServiceClient
	access         apiconnect.AccessServiceClient
	patience       time.Duration
	streamPatience time.Duration
	// answered is set once a call has succeeded, which shows that the addresses are right.
	answered atomic.Bool
}

// New checks the options. It makes no connection.
func New(options Options) (*Client, error) {
	peer, err := rpc.NewPeer(options.Managers, rpc.Credentials{Token: options.Token, User: options.User, ProxyFor: options.ProxyFor})
	if err != nil {
		return nil, err
	}
	peer.Watch()
	if len(options.Managers) > 1 {
		options.Patience = cmp.Or(options.Patience, failoverPatience)
	}
	return &Client{
		peer:           peer,
		service:        rpc.Dial(peer, apiconnect.NewClientServiceClient),
		admin:          rpc.Dial(peer, apiconnect.NewAdminServiceClient),
		operator:       rpc.Dial(peer, apiconnect.NewOperatorServiceClient),
		access:         rpc.Dial(peer, apiconnect.NewAccessServiceClient),
		patience:       cmp.Or(options.Patience, defaultPatience),
		streamPatience: cmp.Or(options.StreamPatience, defaultStreamPatience),
	}, nil
}

// Close drops the idle connections.
func (c *Client) Close() { c.peer.Close() }

func call[Request, Response any](ctx context.Context, c *Client, timeout time.Duration,
	method func(context.Context, *connect.Request[Request]) (*connect.Response[Response], error), request *Request,
) (*Response, error) {
	if err := rpc.CheckText(request); err != nil {
		return nil, err
	}
	response, err := rpc.Call(ctx, timeout, c.patience, method, request)
	if err == nil {
		c.answered.Store(true)
	}
	return response, withRemedy(ctx, err)
}

// withRemedy finishes an error that is no longer retried.
func withRemedy(ctx context.Context, err error) error {
	switch {
	case err != nil && ctx.Err() != nil:
		return ctx.Err()
	case api.KindOf(err) == api.ErrorKind_ERROR_KIND_UNREACHABLE:
		return api.Errorf(api.ErrorKind_ERROR_KIND_UNREACHABLE,
			"no manager answers (%v); start one with `clew up`, or set CLEW_RM to its address", err)
	}
	return err
}
