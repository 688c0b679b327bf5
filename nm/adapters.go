package nm

import (
	"context"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"slices"

	"connectrpc.com/connect"

	"github.com/clew/clew/api"
	"github.com/clew/clew/api/apiconnect"
	"github.com/clew/clew/internal/adapter"
	"github.com/clew/clew/internal/auth"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/rpc"
)

// host is the adapter.Node, kept apart so that Node does not export it.
type host struct{ *Node }

func (h host) Handle(pattern string, handler http.Handler) { h.mux.Handle(pattern, handler) }
func (h host) HadoopListener() net.Listener                { return h.port.hadoopListener() }
func (h host) Go(work func(context.Context))               { h.tasks.Go(func() { work(h.ctx) }) }
func (h host) Key() auth.Key                               { return h.store.Identity().NodeKey }
func (h host) Logger() *slog.Logger                        { return h.options.Logger }

func (h host) Containers() adapter.NodeContainers { return service(h) }

func (h host) Admit(ctx context.Context, credentials http.Header) error {
	users := rpc.Dial(h.asUsers, apiconnect.NewOperatorServiceClient)
	return askAs(ctx, credentials, users.GetCaller, &api.GetCallerRequest{})
}

func (h host) AdmitTo(ctx context.Context, credentials http.Header, app cluster.AppID) error {
	users := rpc.Dial(h.asUsers, apiconnect.NewClientServiceClient)
	return askAs(ctx, credentials, users.ListContainers, &api.ListContainersRequest{ApplicationId: app.String(), PageSize: 1})
}

// askAs makes a user's call to a manager, to see whether it is refused. It passes on no claim to be
// a proxy, since the manager would take the node's address for the proxy's.
func askAs[Request, Response any](ctx context.Context, credentials http.Header,
	method func(context.Context, *connect.Request[Request]) (*connect.Response[Response], error), message *Request,
) error {
	_, err := rpc.Call(ctx, callTimeout, patience, func(ctx context.Context, request *connect.Request[Request]) (*connect.Response[Response], error) {
		for _, name := range []string{"Authorization", rpc.UserHeader} {
			if value := credentials.Get(name); value != "" {
				request.Header().Set(name, value)
			}
		}
		return method(ctx, request)
	}, message)
	return err
}

func (h host) Info() adapter.NodeInfo {
	return adapter.NodeInfo{
		ID: h.id, URL: h.url(), Address: h.port.socket.Addr().(*net.TCPAddr), Version: h.options.Version, Started: h.started,
		Capacity: h.options.Capacity, Unhealthy: h.unhealthy(), HealthChecked: h.health.Checked(), LimitsMemory: !h.options.Limits.IgnoreMemory,
	}
}

func (h host) Applications() []adapter.NodeApplication {
	h.mu.Lock()
	defer h.mu.Unlock()
	running := map[*application][]adapter.NodeContainer{}
	for _, id := range slices.SortedFunc(maps.Keys(h.containers), cluster.ContainerID.Compare) {
		if c := h.containers[id]; c.phase != ended {
			running[c.app] = append(running[c.app], c.view(id))
		}
	}
	var all []adapter.NodeApplication
	for _, id := range slices.SortedFunc(maps.Keys(h.apps), cluster.AppID.Compare) {
		app := h.apps[id]
		all = append(all, adapter.NodeApplication{ID: id, User: app.user, Ended: app.closed, Containers: running[app]})
	}
	return all
}

func (h host) Container(id cluster.ContainerID) (adapter.NodeContainer, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	known, err := h.lookUp(id)
	if err != nil {
		return adapter.NodeContainer{}, err
	} else if known == nil {
		return adapter.NodeContainer{}, h.errUnknown(id)
	}
	return known.view(id), nil
}

func (r *record) view(id cluster.ContainerID) adapter.NodeContainer {
	return adapter.NodeContainer{ID: id, User: r.User, Resource: r.size(), State: r.state(), Exit: r.Exit.value}
}

func (h host) ListLogs(id cluster.ContainerID) ([]*api.LogFile, error) { return h.listLogs(id) }

func (h host) ReadLog(ctx context.Context, request *api.ReadLogRequest, send func(*api.ReadLogResponse) error) error {
	id, err := cluster.ParseContainerID(request.GetContainerId())
	if err != nil {
		return err
	}
	return h.readLog(ctx, id, request, send)
}
