// Package nm is the node manager. It offers a machine to the cluster's managers,
// launches the containers that they granted, once each, and reports what became of them.
//
// A node manager may stop or be killed at any moment. Its containers go on under
// the node's supervisor process, and the next node manager on the same data folder
// adopts them and reports their true exits. It runs on Linux.
package nm

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/api/apiconnect"
	"github.com/clew/clew/internal/adapter"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/rpc"
	"github.com/clew/clew/nm/internal/cgroup"
	"github.com/clew/clew/nm/internal/health"
	"github.com/clew/clew/nm/internal/localize"
	"github.com/clew/clew/nm/internal/store"
	"github.com/clew/clew/nm/internal/supervisor"
)

// leavePatience is how long an excluded node waits for its containers, beyond the time between TERM and KILL.
const leavePatience = 15 * time.Second

// Node is a running node manager.
type Node struct {
	options   Options
	id        cluster.NodeID
	names     cluster.ResourceNames
	capacity  cluster.Resources
	whitelist map[string]string
	store     *store.Store
	managers  *rpc.Peer
	tracker   apiconnect.NodeTrackerServiceClient
	asUsers   *rpc.Peer // The managers again, without the node's credentials.
	server    *http.Server
	mux       *rpc.Mux
	port      *port
	services  map[string]adapter.NodeService // Fixed before the node takes a launch.
	started   time.Time
	cache     *localize.Cache
	web       *http.Transport // For files outside the cluster.
	unkept    *unkept
	accounts  accounts
	cgroup    cgroup.Group // Zero if the node watches its containers instead.
	cgroupErr error        // Why it must.
	health    *health.Monitor
	machine   machineMeter

	ctx            context.Context // Ends when the node closes.
	cancel         context.CancelFunc
	tasks          sync.WaitGroup // Everything that may use the store.
	stopSession    func()         // Returns once no call to a manager is under way.
	wantSupervisor chan struct{}
	closeOnce      sync.Once
	done           chan struct{}
	err            error // Set before done is closed.

	mu         sync.Mutex
	closed     bool
	draining   bool
	linkErr    error // Why the manager is out of reach.
	apps       map[cluster.AppID]*application
	containers map[cluster.ContainerID]*container // Until the end of each is durable.
	waiting    []*container                       // Prepared, and waiting for room or a supervisor.
	forked     int                                // Handed to the supervisor and not ended.
	used       cluster.Resources                  // By those.
	supervisor *supervisor.Client
	idlePings  int // Since the node last had a container.
}

// Start opens the data folder, adopts its containers, listens and registers. The
// context bounds the start alone.
//
// A node that has never registered fails within a few seconds if no manager
// answers. One that has returns after that time, and goes on trying.
func Start(ctx context.Context, options Options) (*Node, error) {
	n, err := open(options)
	if err != nil {
		return nil, err
	}
	if err := n.start(ctx); err != nil {
		n.close(err)
		return nil, n.err
	}
	n.logLimits()
	n.logAccountRisks()
	return n, nil
}

func open(options Options) (*Node, error) {
	options, err := options.withDefaults()
	if err != nil {
		return nil, err
	}
	n := &Node{
		options:        options,
		whitelist:      map[string]string{},
		services:       map[string]adapter.NodeService{},
		started:        time.Now(),
		stopSession:    func() {},
		wantSupervisor: make(chan struct{}, 1),
		done:           make(chan struct{}),
		linkErr:        errors.New("it has not registered yet"),
		apps:           map[cluster.AppID]*application{},
		containers:     map[cluster.ContainerID]*container{},
	}
	for _, name := range options.EnvWhitelist {
		if value, set := os.LookupEnv(name); set {
			n.whitelist[name] = value
		} else if name == "HADOOP_CONF_DIR" && options.HadoopConfDir != "" {
			n.whitelist[name] = options.HadoopConfDir
		}
	}
	if n.names, err = n.names.With(slices.Collect(maps.Keys(options.Capacity.GetNamed()))); err != nil {
		return nil, err
	}
	if n.capacity, err = n.names.Vector(options.Capacity); err != nil {
		return nil, err
	}
	if n.managers, err = rpc.NewPeer(options.Managers, rpc.Credentials{Token: options.Token, User: options.User}); err != nil {
		return nil, fmt.Errorf("the list of managers: %w", err)
	}
	if n.asUsers, err = rpc.NewPeer(options.Managers, rpc.Credentials{}); err != nil {
		return nil, err
	}
	n.tracker = rpc.DialTracker(n.managers)
	if n.options.DataDir, err = makeDataDir(options.DataDir); err != nil {
		return nil, err
	}
	checks, err := healthChecks(n.options)
	if err != nil {
		return nil, err
	}
	checks = append(checks, health.Check{Interval: pingInterval, Run: n.checkSupervisor})
	n.health = health.NewMonitor(checks, options.Logger)
	path := filepath.Join(n.options.DataDir, storeName)
	if n.store, err = store.Open(path, options.Logger); errors.Is(err, store.ErrInUse) {
		return nil, fmt.Errorf("another node manager is using %s; stop it, or choose another folder with --data", options.DataDir)
	} else if err != nil {
		return nil, fmt.Errorf("cannot open %s: %w; correct that, or move the file aside to start as a new node", path, err)
	}
	n.openFiles()
	n.mux = n.routes()
	n.server = rpc.NewServer(n.mux)
	n.ctx, n.cancel = context.WithCancel(context.Background())
	return n, nil
}

func (n *Node) start(ctx context.Context) error {
	for _, step := range []func() error{n.openAccounts, n.openCgroup, n.restore} {
		if err := step(); err != nil {
			return err
		}
	}
	socket, err := n.listen()
	if err != nil {
		return err
	}
	n.options.Logger = n.options.Logger.With("node", n.ID())
	n.port = newPort(socket)
	for _, attach := range n.options.Adapters {
		if err := attach(host{n}); err != nil {
			return err
		}
	}
	listener, err := n.secure(n.port.open(&n.tasks))
	if err == nil {
		err = n.startSupervising(ctx)
	}
	if err != nil {
		return err
	}
	n.tasks.Go(func() {
		if err := n.server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			go n.close(fmt.Errorf("serving on %s: %w", n.id, err))
		}
	})
	n.tasks.Go(n.cache.Tidy)
	n.tasks.Go(n.keepLogs)
	n.tasks.Go(n.expireLogs)
	n.startChecking(ctx)
	return n.startSession(ctx)
}

// ID returns the host and port at which masters reach the node.
func (n *Node) ID() string { return string(n.id) }

// Done is closed once the node has stopped: after Close or Shutdown, or by itself
// when the manager refuses it. In that case its containers go on running, unless the
// cluster has excluded the node.
func (n *Node) Done() <-chan struct{} { return n.done }

// Err returns why the node stopped. It is nil until Done is closed, and after a clean stop.
func (n *Node) Err() error {
	select {
	case <-n.done:
		return n.err
	default:
		return nil
	}
}

// Close stops the node manager and leaves its containers running. It returns Err.
func (n *Node) Close() error {
	n.keepLastLogs()
	n.close(nil)
	return n.err
}

// Shutdown stops every container, reports that, unregisters and closes the node.
// What it could not report is reported by the next node manager on the folder.
func (n *Node) Shutdown(ctx context.Context) error {
	n.stopSession()
	if err := n.drain(ctx, "its node was shut down"); errors.Is(err, errClosed) {
		return n.Close()
	} else if err != nil {
		return errors.Join(err, n.Close())
	}
	n.keepLastLogs()
	return errors.Join(n.unregister(ctx), n.Close())
}

// drain refuses new containers, stops the others, and waits until their ends are durable.
func (n *Node) drain(ctx context.Context, why string) error {
	n.mu.Lock()
	if n.closed {
		n.mu.Unlock()
		return errClosed
	}
	n.draining = true
	containers := slices.Collect(maps.Values(n.containers))
	for _, c := range containers {
		n.stop(c, &api.Stop{Reason: api.ExitReason_EXIT_REASON_NODE_LOST, Requester: n.ID(), Diagnostics: why})
	}
	n.mu.Unlock()
	for _, c := range containers {
		select {
		case <-c.gone:
		case <-n.ctx.Done():
			return errClosed
		case <-ctx.Done():
			return fmt.Errorf("container %s is still stopping: %w", c.id, ctx.Err())
		}
	}
	return nil
}

// leaveCluster stops the containers of a node that is excluded, since the manager runs their work elsewhere.
func (n *Node) leaveCluster(refusal error) error {
	ctx, cancel := context.WithTimeout(n.ctx, n.options.KillGrace+leavePatience)
	defer cancel()
	if err := n.drain(ctx, "its node was excluded from the cluster"); err != nil {
		return errors.Join(refusal, err)
	}
	n.keepLastLogs()
	return fmt.Errorf("node %s is out of the cluster, and has stopped its containers: %w", n.id, refusal)
}

func (n *Node) close(cause error) {
	n.closeOnce.Do(func() {
		if api.KindOf(cause) == api.ErrorKind_ERROR_KIND_NODE_EXCLUDED {
			cause = n.leaveCluster(cause)
		}
		n.mu.Lock()
		n.closed = true
		client, idle, apps := n.supervisor, n.forked == 0, slices.Collect(maps.Values(n.apps))
		n.mu.Unlock()
		n.cancel()
		_ = n.server.Close()
		if n.port != nil {
			n.port.close()
		}
		if client != nil {
			client.Close()
		}
		for _, app := range apps {
			app.files.Close()
		}
		n.tasks.Wait()
		n.managers.Close()
		n.asUsers.Close()
		if client != nil && idle {
			client.AwaitExit()
		}
		if !n.cgroup.IsZero() {
			cgroup.Close()
		}
		n.err = errors.Join(cause, n.store.Close())
		close(n.done)
	})
}
