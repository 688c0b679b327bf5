package nm_test

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/api/apiconnect"
	"github.com/clew/clew/internal/auth"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/rpc"
	"github.com/clew/clew/nm"
)

// TestMain lets the test binary stand in for clew's.
func TestMain(m *testing.M) {
	switch role := append(slices.Clone(os.Args), "")[1]; role {
	case "nm-supervisor":
		os.Exit(nm.SupervisorMain(os.Args[2:]))
	case "builtin":
		fmt.Println(os.Args[2:])
		os.Exit(0)
	case "nm": // Runs until it is killed or its standard input closes.
		var options nm.Options
		if err := json.Unmarshal([]byte(os.Args[2]), &options); err != nil {
			panic(err)
		}
		node, err := nm.Start(context.Background(), options)
		if err != nil {
			panic(err)
		}
		fmt.Println(node.ID())
		_, _ = io.Copy(io.Discard, os.Stdin)
		if err := node.Shutdown(context.Background()); err != nil {
			panic(err)
		}
		os.Exit(0)
	}
	os.Exit(m.Run())
}

const (
	patience  = 20 * time.Second
	nodeToken = "node-token"
	// untilReleased waits for rig.release, and gives up by itself if the test has died.
	untilReleased = `for i in $(seq 3000); do [ -e "$LOG_DIRS/go" ] && break; sleep 0.01; done; `
)

var attempt = cluster.AttemptID{App: cluster.AppID{Cluster: 1700000000000, Sequence: 1}, Number: 1}

// manager speaks the node tracker's protocol, and records what it hears.
type manager struct {
	key       auth.Key
	heartbeat time.Duration // How long it holds one.

	mu           sync.Mutex
	changed      chan struct{}
	refusal      *api.Error // The answer to every call.
	registered   bool
	generation   uint64
	disown       bool
	displaced    bool
	registration *api.RegisterNodeRequest
	unhealthy    string // As the last heartbeat said.
	utilization  *api.Utilization
	lastReport   uint64
	orders       []*api.Order
	history      map[string][]string // Transitions by container or application.
	exits        map[string]*api.Exit
	endedAt      map[string]time.Time
	unregistered []*api.Transition
	uploads      map[string][]byte
	downloads    int
}

// update runs change under the lock and wakes every waiter.
func (m *manager) update(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
	close(m.changed)
	m.changed = make(chan struct{})
}

func (m *manager) wait(ctx context.Context, done func() bool) bool {
	for {
		m.mu.Lock()
		ok, changed := done(), m.changed
		m.mu.Unlock()
		if ok {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

func (m *manager) check(header http.Header, needsRegistration bool) error {
	switch {
	case m.refusal != nil:
		return m.refusal
	case rpc.Bearer(header) != nodeToken:
		return api.Errorf(api.ErrorKind_ERROR_KIND_UNAUTHENTICATED, "unknown token")
	case needsRegistration && m.displaced:
		return api.Errorf(api.ErrorKind_ERROR_KIND_CONFLICT, "another node has this id")
	case needsRegistration && !m.registered:
		return api.Errorf(api.ErrorKind_ERROR_KIND_NOT_REGISTERED, "register again")
	}
	return nil
}

func (m *manager) RegisterNode(_ context.Context, r *connect.Request[api.RegisterNodeRequest]) (_ *connect.Response[api.RegisterNodeResponse], err error) {
	response := &api.RegisterNodeResponse{NodeKey: m.key.ForNode(r.Msg.GetSpec().GetId()), HeartbeatMs: m.heartbeat.Milliseconds(), ClusterTimestampMs: attempt.App.Cluster}
	m.update(func() {
		if err = m.check(r.Header(), false); err != nil {
			return
		}
		if m.registration.GetSpec().GetIncarnation() != r.Msg.GetSpec().GetIncarnation() {
			m.lastReport = 0
		}
		m.registered, m.registration, response.Generation = true, r.Msg, m.generation
		if m.disown {
			response.DisownedContainerIds, response.ClosedApplicationIds = r.Msg.GetContainerIds(), r.Msg.GetApplicationIds()
		}
	})
	return connect.NewResponse(response), err
}

func (m *manager) Heartbeat(ctx context.Context, r *connect.Request[api.HeartbeatRequest]) (_ *connect.Response[api.HeartbeatResponse], err error) {
	ctx, cancel := context.WithTimeout(ctx, m.heartbeat)
	defer cancel()
	m.update(func() { m.unhealthy, m.utilization = r.Msg.GetUnhealthy(), r.Msg.GetUtilization() })
	response := &api.HeartbeatResponse{HeartbeatMs: m.heartbeat.Milliseconds()}
	m.wait(ctx, func() bool {
		err, response.Orders = m.check(r.Header(), true), m.orders[min(int(r.Msg.GetAfterOrder()), len(m.orders)):] // A test may clear them before a late call.
		return err != nil || len(response.Orders) > 0
	})
	return connect.NewResponse(response), err
}

func (m *manager) ReportTransitions(_ context.Context, r *connect.Request[api.ReportTransitionsRequest]) (_ *connect.Response[api.ReportTransitionsResponse], err error) {
	m.update(func() {
		if err = m.check(r.Header(), true); err == nil {
			m.record(r.Msg.GetTransitions())
		}
	})
	return connect.NewResponse(&api.ReportTransitionsResponse{}), err
}

func (m *manager) UnregisterNode(_ context.Context, r *connect.Request[api.UnregisterNodeRequest]) (_ *connect.Response[api.UnregisterNodeResponse], err error) {
	m.update(func() {
		if err = m.check(r.Header(), true); err == nil {
			m.registered, m.unregistered = false, r.Msg.GetTransitions()
			m.record(m.unregistered)
		}
	})
	return connect.NewResponse(&api.UnregisterNodeResponse{}), err
}

func (m *manager) record(transitions []*api.Transition) {
	for _, t := range transitions {
		if t.GetSequence() != m.lastReport+1 { // A gap makes whoever waits for the rest fail.
			continue
		}
		m.lastReport++
		id, what := t.GetCleaned().GetApplicationId(), "cleaned"
		switch body := t.GetBody().(type) {
		case *api.Transition_Localizing_:
			id, what = body.Localizing.GetContainerId(), "localizing"
		case *api.Transition_Running_:
			id, what = body.Running.GetContainerId(), "running"
		case *api.Transition_Ended_:
			id, what = body.Ended.GetContainerId(), "ended"
			m.exits[id], m.endedAt[id] = body.Ended.GetExit(), time.Now().Add(-time.Duration(t.GetAgoMs())*time.Millisecond)
		}
		m.history[id] = append(m.history[id], what)
	}
}

func (m *manager) serveFile(w http.ResponseWriter, r *http.Request) {
	m.update(func() {
		m.downloads++
		if data, ok := m.uploads[r.PathValue("sum")]; m.check(r.Header, false) != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
		} else if !ok {
			w.WriteHeader(http.StatusNotFound)
		} else {
			_, _ = w.Write(data)
		}
	})
}

// rig is a manager, a node of 4096 MB and 4 vcores, and one application's master.
type rig struct {
	*manager
	t       testing.TB
	options nm.Options
	node    *nm.Node
	id      string
	client  nodeClient
	granted int64
}

// newRig leaves starting the node to the caller.
func newRig(t testing.TB) *rig {
	m := &manager{
		key: auth.NewKey(), heartbeat: time.Second, changed: make(chan struct{}), generation: 1,
		history: map[string][]string{}, exits: map[string]*api.Exit{}, endedAt: map[string]time.Time{}, uploads: map[string][]byte{},
	}
	mux := http.NewServeMux()
	mux.Handle(apiconnect.NewNodeTrackerServiceHandler(m, rpc.HandlerOptions()))
	mux.HandleFunc("GET /files/{sum}", m.serveFile)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return &rig{manager: m, t: t, options: nm.Options{
		DataDir: filepath.Join(t.TempDir(), "data [1]"), Managers: []string{server.URL}, Token: nodeToken,
		Capacity: &api.Resource{MemoryMb: 4096, Vcores: 4}, KillGrace: 200 * time.Millisecond, LogsStayLocal: true,
	}}
}

func startRig(t *testing.T) *rig {
	t.Parallel()
	r := newRig(t)
	r.startNode()
	return r
}

func (r *rig) startNode() {
	options := r.options
	options.Logger = slog.New(slog.NewTextHandler(r.t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	node, err := nm.Start(r.t.Context(), options)
	require.NoError(r.t, err)
	r.t.Cleanup(func() {
		r.update(func() { r.refusal = nil })
		_ = node.Shutdown(context.Background())
	})
	r.node = node
	r.connect(node.ID())
}

// startProcess runs the node manager as a process, and returns what kills it.
func (r *rig) startProcess(executable string, as *syscall.Credential) (kill func()) {
	options, err := json.Marshal(r.options)
	require.NoError(r.t, err)
	cmd := exec.Command(executable, "nm", string(options))
	cmd.Dir, cmd.Stderr, cmd.SysProcAttr = "/", r.t.Output(), &syscall.SysProcAttr{Credential: as}
	stdin, err := cmd.StdinPipe()
	require.NoError(r.t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(r.t, err)
	require.NoError(r.t, cmd.Start())
	r.t.Cleanup(func() { _, _ = stdin.Close(), cmd.Wait() })
	var id string
	_, err = fmt.Fscanln(stdout, &id)
	require.NoError(r.t, err)
	r.connect(id)
	return func() { _, _ = cmd.Process.Kill(), cmd.Wait() }
}

func (r *rig) connect(id string) {
	r.id = id
	r.client = r.dial(r.sign(&api.Claims{Kind: api.TokenKind_TOKEN_KIND_MASTER_AT_NODE, Subject: attempt.String()}))
}

type nodeClient struct {
	apiconnect.ContainerManagerServiceClient
	apiconnect.ContainerControlServiceClient
}

func (r *rig) dial(token string) nodeClient {
	peer, err := rpc.NewPeer([]string{r.id}, rpc.Credentials{Token: token})
	require.NoError(r.t, err)
	r.t.Cleanup(peer.Close)
	return nodeClient{rpc.Dial(peer, apiconnect.NewContainerManagerServiceClient), rpc.Dial(peer, apiconnect.NewContainerControlServiceClient)}
}

func (r *rig) sign(claims *api.Claims) string { return r.key.ForNode(r.id).Sign(claims) }

// grant makes a launch of 1024 MB and 1 vcore.
func (r *rig) grant(spec *api.LaunchSpec, edits ...func(*api.Claims)) *api.StartContainersRequest_Start {
	r.granted++
	id := cluster.ContainerID{Attempt: attempt, Epoch: 1, Sequence: r.granted}.String()
	claims := &api.Claims{
		Kind: api.TokenKind_TOKEN_KIND_GRANT, Subject: id, User: "ada", Generation: 1, Traceparent: "00-trace",
		Resource: &api.Resource{MemoryMb: 1024, Vcores: 1}, ExpiresMs: time.Now().Add(time.Hour).UnixMilli(),
	}
	for _, edit := range edits {
		edit(claims)
	}
	return &api.StartContainersRequest_Start{ContainerId: id, Token: r.sign(claims), Spec: spec}
}

// try returns the node's refusal of a launch, if any.
func (r *rig) try(start *api.StartContainersRequest_Start) *api.Error {
	response, err := r.client.StartContainers(r.t.Context(), connect.NewRequest(&api.StartContainersRequest{Starts: []*api.StartContainersRequest_Start{start}}))
	require.NoError(r.t, err)
	if failures := response.Msg.GetFailures(); len(failures) > 0 {
		return failures[0].GetError()
	}
	return nil
}

func (r *rig) launch(spec *api.LaunchSpec, edits ...func(*api.Claims)) string {
	start := r.grant(spec, edits...)
	require.Nil(r.t, r.try(start))
	return start.GetContainerId()
}

func sh(script string, files ...*api.File) *api.LaunchSpec {
	return &api.LaunchSpec{Arguments: []string{"sh", "-c", script}, Files: files}
}

func (r *rig) order(order *api.Order) {
	r.update(func() {
		order.Number = uint64(len(r.orders) + 1)
		r.orders = append(r.orders, order)
	})
}

func (r *rig) upload(name string, data []byte) *api.File {
	sum := fmt.Sprintf("%x", sha256.Sum256(data))
	r.update(func() { r.uploads[sum] = data })
	return &api.File{Name: name, Url: "upload:" + sum}
}

func (r *rig) await(what string, done func() bool) {
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	require.True(r.t, r.wait(ctx, done), "waiting for %s", what)
}

// reported waits for a transition, and returns all of that container's so far.
func (r *rig) reported(id, what string) (history []string) {
	r.await(id+" "+what, func() bool {
		history = slices.Clone(r.history[id])
		return slices.Contains(history, what)
	})
	return history
}

func (r *rig) exit(id string) (exit *api.Exit) {
	r.await(id+" to end", func() bool {
		exit = r.exits[id]
		return exit != nil
	})
	return exit
}

func (r *rig) logDir(id string) string {
	return filepath.Join(r.options.DataDir, "userlogs", attempt.App.String(), id)
}

func (r *rig) appDir() string {
	return filepath.Join(r.options.DataDir, "usercache/ada/appcache", attempt.App.String())
}

func (r *rig) release(id string) {
	require.NoError(r.t, os.WriteFile(filepath.Join(r.logDir(id), "go"), nil, 0o644))
}

func (r *rig) readLog(request *api.ReadLogRequest) (string, error) {
	stream, err := r.client.ReadLog(r.t.Context(), connect.NewRequest(request))
	require.NoError(r.t, err)
	var out strings.Builder
	for stream.Receive() {
		out.Write(stream.Msg().GetData())
	}
	return out.String(), rpc.FromWire(r.t.Context(), stream.Err())
}

// stdout follows a container's output to its end.
func (r *rig) stdout(id string) string {
	out, err := r.readLog(&api.ReadLogRequest{ContainerId: id, File: "stdout", Follow: true})
	require.NoError(r.t, err)
	return out
}

// firstPid waits for a container to print a pid.
func (r *rig) firstPid(id string) (pid int) {
	eventually(r.t, func() bool {
		out, _ := os.ReadFile(filepath.Join(r.logDir(id), "stdout"))
		_, err := fmt.Sscanln(string(out), &pid)
		return err == nil
	})
	return pid
}

func (r *rig) statusOf(path string) int {
	response, err := http.Get("http://" + r.id + path)
	require.NoError(r.t, err)
	require.NoError(r.t, response.Body.Close())
	return response.StatusCode
}

func eventually(t testing.TB, done func() bool) {
	t.Helper()
	require.Eventually(t, done, patience, 2*time.Millisecond)
}

func alive(pid int) bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return err == nil && !strings.Contains(string(stat), ") Z ")
}

func absent(path string) func() bool {
	return func() bool {
		_, err := os.Lstat(path)
		return os.IsNotExist(err)
	}
}
