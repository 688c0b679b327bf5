// Package load simulates the nodes, masters and users of a large cluster. They make the calls that real ones make
// on a real manager. Only the containers are not real: a timer stands for each.
package load

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"

	"github.com/clew/clew/api"
	"github.com/clew/clew/api/apiconnect"
	"github.com/clew/clew/internal/adapter"
	"github.com/clew/clew/internal/auth"
	"github.com/clew/clew/internal/rpc"
)

// Ports lead to a manager.
type Ports interface {
	Node(ctx context.Context) (Port[apiconnect.NodeTrackerServiceClient], error)
	Master(ctx context.Context, token string) (Port[apiconnect.MasterServiceClient], error)
	User(ctx context.Context, name string) (Port[Submitter], error)
}

// Port is one caller's way to a service. Its calls take Context.
type Port[Service any] struct {
	Context context.Context
	Service Service
	Close   func()
}

// Submitter is the part of ClientService that users need here.
type Submitter interface {
	NewApplication(context.Context, *connect.Request[api.NewApplicationRequest]) (*connect.Response[api.NewApplicationResponse], error)
	SubmitApplication(context.Context, *connect.Request[api.SubmitApplicationRequest]) (*connect.Response[api.SubmitApplicationResponse], error)
}

func nodeToken(key auth.Key) string {
	return key.Issue(&api.Claims{Kind: api.TokenKind_TOKEN_KIND_NODE}, time.Now())
}

func userToken(key auth.Key, name string) string {
	return key.Issue(&api.Claims{Kind: api.TokenKind_TOKEN_KIND_USER, Subject: name}, time.Now())
}

// Network gives each node and each master a connection of its own. A user keeps its connections between submissions.
type Network struct {
	Address string
	Key     auth.Key

	mu    sync.Mutex
	users map[string]Submitter
}

var callers atomic.Uint32

func dial[Service any](ctx context.Context, address, token string, service func(*rpc.Peer) Service) (Port[Service], error) {
	peer, err := rpc.NewPeer([]string{address}, rpc.Credentials{Token: token})
	if err != nil {
		return Port[Service]{}, err
	}
	// From one address, the kernel's search for a free port would take most of the machine when all call again at once.
	caller := callers.Add(1)
	peer.CallFrom(net.IPv4(127, 1, byte(caller>>8), byte(caller)))
	return Port[Service]{ctx, service(peer), peer.Close}, nil
}

func (n *Network) Node(ctx context.Context) (Port[apiconnect.NodeTrackerServiceClient], error) {
	return dial(ctx, n.Address, nodeToken(n.Key), rpc.DialTracker)
}

func (n *Network) Master(ctx context.Context, token string) (Port[apiconnect.MasterServiceClient], error) {
	return dial(ctx, n.Address, token, rpc.DialMaster)
}

func (n *Network) User(ctx context.Context, name string) (Port[Submitter], error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.users == nil {
		n.users = map[string]Submitter{}
	}
	if n.users[name] == nil {
		port, err := dial(ctx, n.Address, userToken(n.Key, name), func(peer *rpc.Peer) Submitter { return rpc.Dial(peer, apiconnect.NewClientServiceClient) })
		if err != nil {
			return port, err
		}
		n.users[name] = port.Service
	}
	return Port[Submitter]{ctx, n.users[name], func() {}}, nil
}

// InProcess calls a manager's handlers directly, under the same checks.
type InProcess struct{ Manager *adapter.Manager }

func admit[Service any](ctx context.Context, manager *adapter.Manager, token string, service Service) (Port[Service], error) {
	ctx, _, leave, err := manager.Admit(ctx, adapter.Credentials{Token: token})
	return Port[Service]{ctx, service, leave}, err
}

func (p InProcess) Node(ctx context.Context) (Port[apiconnect.NodeTrackerServiceClient], error) {
	return admit[apiconnect.NodeTrackerServiceClient](ctx, p.Manager, nodeToken(p.Manager.Guard.Current()), p.Manager.Tracker)
}

func (p InProcess) Master(ctx context.Context, token string) (Port[apiconnect.MasterServiceClient], error) {
	return admit[apiconnect.MasterServiceClient](ctx, p.Manager, token, p.Manager.Master)
}

func (p InProcess) User(ctx context.Context, name string) (Port[Submitter], error) {
	return admit[Submitter](ctx, p.Manager, userToken(p.Manager.Guard.Current(), name), p.Manager.Client)
}

// call repeats a call until it is answered. It sets no time-out, as the manager is never cut off here.
func call[Request, Response any](ctx context.Context, method rpc.Method[Request, Response], request *Request) (response *Response, err error) {
	err = rpc.Retry(ctx, rpc.Forever, func() error {
		answer, err := method(ctx, connect.NewRequest(request))
		if err == nil {
			response = answer.Msg
		}
		return err
	})
	return response, err
}
