package client

import (
	"context"
	"io"
	"net/http"
	"sync"

	"github.com/clew/clew/api"
	"github.com/clew/clew/api/apiconnect"
	"github.com/clew/clew/internal/rpc"
)

// Master sends requests to an application's master, with a pass from the manager. While the client's
// patience lasts, it looks for the master again whenever that is gone, and repeats the request. So a
// master may get a request twice. A Master is a connect.HTTPClient, and is safe for concurrent use:
//
//	jobs := acmeconnect.NewJobsClient(master, master.URL())
type Master struct {
	client        *Client
	applicationID string

	mu    sync.Mutex
	found *foundMaster
}

type foundMaster struct {
	peer *rpc.Peer
	pass string
}

// Master returns a line to an application's master. It makes no connection.
func (c *Client) Master(applicationID string) *Master {
	return &Master{client: c, applicationID: applicationID}
}

// MasterStatus asks an application's master for its own account.
func (c *Client) MasterStatus(ctx context.Context, applicationID string) (*api.MasterStatus, error) {
	master := c.Master(applicationID)
	defer master.Close()
	return master.Status(ctx)
}

// LocateMaster says where an application's master serves, and gives a pass for it.
func (c *Client) LocateMaster(ctx context.Context, request *api.LocateMasterRequest) (*api.LocateMasterResponse, error) {
	return call(ctx, c, callTimeout, rpc.Dial(c.peer, apiconnect.NewLocatorServiceClient).LocateMaster, request)
}

// URL returns the base of requests. Do replaces its host.
func (m *Master) URL() string { return "http://master.invalid" }

// Assume makes the next request try a known address and pass before it asks the manager.
func (m *Master) Assume(location *api.LocateMasterResponse) {
	if peer, err := rpc.NewPeer([]string{location.GetUrl()}, rpc.Credentials{}); err == nil {
		m.replace(&foundMaster{peer: peer, pass: location.GetPass()})
	}
}

// Status asks the master for its own account of the application.
func (m *Master) Status(ctx context.Context) (*api.MasterStatus, error) {
	response, err := rpc.Call(ctx, callTimeout, m.client.patience, apiconnect.NewStatusServiceClient(m, m.URL(), rpc.TypedErrors()).GetStatus, &api.GetStatusRequest{})
	return response.GetStatus(), err
}

// ReportProgress is for tasks. See am.Task.
func (m *Master) ReportProgress(ctx context.Context, request *api.ReportProgressRequest) error {
	if err := rpc.CheckText(request); err != nil {
		return err
	}
	_, err := rpc.Call(ctx, callTimeout, m.client.patience, apiconnect.NewTaskServiceClient(m, m.URL(), rpc.TypedErrors()).ReportProgress, request)
	return err
}

// Do sends a request. One whose body cannot be read twice is sent once.
func (m *Master) Do(request *http.Request) (response *http.Response, err error) {
	ctx, patience := request.Context(), m.client.patience
	if request.Body != nil && request.Body != http.NoBody && request.GetBody == nil {
		patience = 0
	}
	err = rpc.Retry(ctx, patience, func() error {
		found, err := m.find(ctx)
		if err == nil {
			response, err = m.send(found, request) //nolint:bodyclose // It is the caller's.
		}
		return err
	})
	return response, err
}

func (m *Master) find(ctx context.Context) (*foundMaster, error) {
	m.mu.Lock()
	found := m.found
	m.mu.Unlock()
	if found != nil {
		return found, nil
	}
	location, err := m.client.LocateMaster(ctx, &api.LocateMasterRequest{ApplicationId: m.applicationID})
	if err != nil {
		return nil, err
	}
	peer, err := rpc.NewPeer([]string{location.GetUrl()}, rpc.Credentials{})
	if err != nil {
		return nil, err
	}
	found = &foundMaster{peer: peer, pass: location.GetPass()}
	m.replace(found)
	return found, nil
}

func (m *Master) send(found *foundMaster, request *http.Request) (*http.Response, error) {
	try := request.Clone(request.Context())
	try.Header.Set(rpc.PassHeader, found.pass)
	if request.GetBody != nil {
		var err error
		if try.Body, err = request.GetBody(); err != nil {
			return nil, err
		}
	}
	response, err := found.peer.Do(try)
	// The pass has expired, or another master has the port now.
	if err == nil && response.StatusCode == http.StatusUnauthorized {
		_, _ = io.CopyN(io.Discard, response.Body, 4<<10)
		_ = response.Body.Close()
		err = api.Errorf(api.ErrorKind_ERROR_KIND_UNREACHABLE, "what listens at %s is not the master of %s", found.peer.URL(), m.applicationID)
	}
	if err != nil { // A time-out too, since a master that hangs is replaced.
		m.forget(found)
		return nil, err
	}
	return response, nil
}

func (m *Master) forget(found *foundMaster) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if found.peer.Close(); m.found == found {
		m.found = nil
	}
}

func (m *Master) replace(found *foundMaster) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.found != nil {
		m.found.peer.Close()
	}
	m.found = found
}

// Close drops the idle connections.
func (m *Master) Close() { m.replace(nil) }
