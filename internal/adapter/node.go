package adapter

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/api/apiconnect"
	"github.com/clew/clew/internal/auth"
	"github.com/clew/clew/internal/cluster"
)

// NodeAdapter is called once for each node, when that has its port and has yet to serve it. An error
// fails the node's start.
type NodeAdapter func(Node) error

// Node is a node manager, as its adapters see it. Its errors are *api.Error unless they are a file's.
type Node interface {
	NodeMounts
	NodeView

	Containers() NodeContainers
	// Key verifies the node's tokens. It is empty until the node has registered, and may change.
	Key() auth.Key
	Logger() *slog.Logger

	// ServiceMetaData has an entry for each of the node's services.
	ServiceMetaData() map[string][]byte
	// ServiceData returns what an application's launches last gave a service, or nil once it has ended.
	ServiceData(app cluster.AppID, service string) []byte
	// OpenLocal opens a regular file below an application's LOCAL_DIRS, with no more than its containers'
	// rights. No link leads out of that folder.
	OpenLocal(app cluster.AppID, name string) (*os.File, error)
}

// NodeContainers is a node's services in process. They check each call's Authorization header.
type NodeContainers interface {
	apiconnect.ContainerManagerServiceHandler
	apiconnect.ContainerControlServiceHandler
}

// NodeMounts is how an adapter adds to a node, which it may do only during its NodeAdapter call.
type NodeMounts interface {
	// Handle mounts a route on the node's port. It authenticates nobody.
	Handle(pattern string, handler http.Handler)
	// HadoopListener has the connections to the node's port that open with "hrpc", whether or not the port
	// speaks TLS to others. Nothing has been read from them. It is closed with the node.
	HadoopListener() net.Listener
	// AddService makes the node take launches that have data for the service.
	AddService(name string, service NodeService)
	// Go runs work, whose context ends when the node closes. The node waits for it.
	Go(work func(context.Context))
}

// NodeService is something that a node does for applications beside running their containers.
type NodeService struct {
	// MetaData goes to masters in the reply to a launch, and to containers in NM_AUX_SERVICE_<name>.
	MetaData []byte
	// Check refuses a launch's data. Its error must not quote the data, which is secret.
	Check func(data []byte) error
}

// NodeView shows a node to whoever calls it, so an adapter first asks Admit, and AdmitTo for an
// application's diagnostics and logs.
type NodeView interface {
	// Admit succeeds if a manager takes the credentials of a request as a user's: a bearer token or, under
	// simple authentication, a name in rpc.UserHeader. A node has no key to check them with itself.
	Admit(ctx context.Context, credentials http.Header) error
	// AdmitTo is Admit for a user who must be allowed to view an application.
	AdmitTo(ctx context.Context, credentials http.Header, app cluster.AppID) error

	Info() NodeInfo
	// Applications returns those for which the node has a folder, by id.
	Applications() []NodeApplication
	// Container also finds one that ended in the last ten minutes.
	Container(id cluster.ContainerID) (NodeContainer, error)
	ListLogs(id cluster.ContainerID) ([]*api.LogFile, error)
	ReadLog(ctx context.Context, request *api.ReadLogRequest, send func(*api.ReadLogResponse) error) error
}

// NodeInfo is what a node says of itself.
type NodeInfo struct {
	ID cluster.NodeID
	// URL starts with https if the port speaks TLS.
	URL string
	// Address is what the port is bound to.
	Address  *net.TCPAddr
	Version  string
	Started  time.Time
	Capacity *api.Resource
	// Unhealthy is empty for a healthy node.
	Unhealthy     string
	HealthChecked time.Time
	LimitsMemory  bool
}

// NodeApplication is an application on one node.
type NodeApplication struct {
	ID   cluster.AppID
	User string
	// Ended is set while the node clears up after it.
	Ended bool
	// Containers are those that have not ended, by id.
	Containers []NodeContainer
}

// NodeContainer is a container as its node knows it.
type NodeContainer struct {
	ID       cluster.ContainerID
	User     string
	Resource *api.Resource
	State    api.ContainerState
	// Exit is nil until it has ended.
	Exit *api.Exit
}
