// Package rm is the resource manager. Start runs one: it opens the event log, leads or stands by,
// and serves clients, administrators, masters and nodes on one port.
package rm

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/internal/auth"
	"github.com/clew/clew/internal/backup"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/config"
	"github.com/clew/clew/internal/kafkaconf"
	"github.com/clew/clew/internal/rpc"
	"github.com/clew/clew/internal/version"
	"github.com/clew/clew/projections"
	"github.com/clew/clew/rm/internal/leader"
	"github.com/clew/clew/rm/internal/server"
	"github.com/clew/clew/telemetry"
)

// Manager is a running resource manager.
type Manager struct {
	url, adminToken string
	guard           *auth.Guard

	// ctx ends, with the cause, when any part fails or Close is called.
	ctx     context.Context
	stop    context.CancelCauseFunc
	workers sync.WaitGroup
	closers []func() error
	flush   func(context.Context) error
	resign  func(context.Context)
	close   func() error
}

var errClosed = errors.New("the manager was closed")

// Start returns once the manager leads, or has found another that does. ctx bounds only the start.
func Start(ctx context.Context, options Options) (*Manager, error) {
	loaded, err := config.Load(options.ConfDir)
	if err != nil {
		return nil, err
	}
	if options, err = options.resolve(loaded.Manager.Listen); err != nil {
		return nil, err
	}
	options.LogRetention = cmp.Or(options.LogRetention, loaded.Files.KeptLogRetention)
	options.KeptLogDir = cmp.Or(options.KeptLogDir, loaded.Files.KeptLogDir)
	reportSettings(options, loaded)
	m := &Manager{}
	m.ctx, m.stop = context.WithCancelCause(context.WithoutCancel(ctx))
	m.close = sync.OnceValue(m.shutDown)
	defer context.AfterFunc(ctx, func() { m.stop(ctx.Err()) })()
	if err := m.start(options, loaded.Cluster); err != nil {
		err = cmp.Or(m.Err(), err)
		_ = m.Close()
		return nil, err
	}
	return m, nil
}

func reportSettings(options Options, loaded *config.Loaded) {
	for _, problem := range loaded.Warnings {
		options.Logger.Warn(problem.Error())
	}
	for _, problem := range loaded.Ignored {
		options.Logger.Warn("ignored: " + problem.Error())
	}
}

func (m *Manager) start(options Options, clusterConfig *api.Config) error {
	dir := dataDir(options.DataDir)
	topic := options.Topic
	if len(options.Brokers) == 0 {
		topic = ""
	}
	if err := backup.CheckStart(options.DataDir, topic); err != nil {
		return err
	}
	lock, err := dir.lock()
	if err != nil {
		return err
	}
	m.closers = append(m.closers, lock.Close)
	listener, err := m.listen(options)
	if err != nil {
		return err
	}
	store, err := openStores(m.ctx, options)
	if err != nil {
		return err
	}
	log, err := openLog(m.ctx, options)
	if err != nil {
		return err
	}
	m.closers = append(m.closers, log.Close)
	writing, following := log, log
	if log.Shared() { // A file cannot leave between a commit and its reading.
		writing, following = eventlog.Echo(log)
	}
	views, err := projections.Open(m.ctx, projections.Options{Dir: dir.path("projections"), Log: following, Logger: options.Logger})
	if err != nil {
		return err
	}
	m.closers = append(m.closers, views.Close)
	m.work(func() error {
		select {
		case <-views.Done():
			return views.Err()
		case <-m.ctx.Done():
			return nil
		}
	})

	var observer *telemetry.Telemetry
	candidate, err := m.newCandidate(options, writing, views, clusterConfig, func(took time.Duration, events int) { observer.ObserveCommit(took, events) })
	if err != nil {
		return err
	}
	observer, err = telemetry.Start(m.ctx, telemetry.Options{
		OTLP: options.OTLP, Dir: dir.path("telemetry"), Log: log, Projections: views,
		Manager: observed{candidate, views}, Logger: options.Logger,
	})
	if err != nil {
		return err
	}
	m.flush, m.resign = observer.Close, candidate.Resign

	routes := &server.Server{
		Candidate: candidate, Log: log, Projections: views, Uploads: store.uploads, KeptLogs: store.logs, Guard: m.guard,
		SimpleAuth: options.Auth == AuthSimple, LoopbackOnly: options.Auth == AuthSimple && !options.AllowInsecure, Owner: owner(),
		ConfDir:    options.ConfDir,
		LoadConfig: func() (*config.Loaded, error) { return reloadConfig(options.ConfDir) },
		Metrics:    observer.Handler(), ExportTraces: observer.Export, Logger: options.Logger,
	}
	mux := routes.Mux()
	if err := m.plugIn(options, routes, mux, observer.Meter()); err != nil {
		return err
	}
	m.serve(listener, options.Logger, routes.Handler(mux), routes.CloseLinks)
	m.work(func() error { return candidate.Run(m.ctx) })
	m.work(func() error { return store.sweep(m.ctx, candidate, views, options.Logger) })
	select {
	case <-candidate.Placed():
		return nil
	case <-m.ctx.Done():
		return context.Cause(m.ctx)
	}
}

func openLog(ctx context.Context, options Options) (eventlog.Store, error) {
	if len(options.Brokers) == 0 {
		return eventlog.OpenEmbedded(dataDir(options.DataDir).path("log"))
	}
	kafka := eventlog.KafkaOptions{Brokers: options.Brokers, Topic: options.Topic, Logger: options.Logger}
	warnings, err := kafkaconf.Apply(options.KafkaConfig, &kafka)
	if err != nil {
		return nil, err
	}
	for _, warning := range warnings {
		options.Logger.Warn(warning)
	}
	return eventlog.OpenKafka(ctx, kafka)
}

func reloadConfig(dir string) (*config.Loaded, error) {
	if dir == "" {
		return nil, errors.New("the manager was started without --conf, so it has no files to read again")
	}
	return config.Load(dir)
}

// nodeListsAtStart does not let a bad file keep the manager down, since the log has lists of its own.
func nodeListsAtStart(options Options) *api.NodeLists {
	lists, _, err := config.LoadNodeLists(options.ConfDir)
	if err != nil {
		options.Logger.Error("the lists of nodes stay as the log has them; mend the file, and run `clew rmadmin -refreshNodes`", "error", err)
	}
	return lists
}

// newCandidate reads the log far enough to learn its key, and hands that state on to the first term.
func (m *Manager) newCandidate(options Options, log eventlog.Store, views *projections.Projections, clusterConfig *api.Config,
	onCommit func(time.Duration, int),
) (*leader.Candidate, error) {
	dir := dataDir(options.DataDir)
	state, position, err := views.Current(m.ctx)
	if err != nil {
		return nil, err
	}
	if m.guard, err = dir.guard(options, state.Cluster); err != nil {
		return nil, err
	}
	if m.adminToken, err = dir.adminToken(m.guard); err != nil {
		return nil, err
	}
	id, err := dir.managerID()
	if err != nil {
		return nil, err
	}
	return leader.New(leader.Options{
		Log: log, Key: m.guard.First(), Guard: m.guard, Config: clusterConfig, NodeLists: nodeListsAtStart(options), OnCommit: onCommit, Logger: options.Logger,
		Self: &api.Leader{ManagerId: id, Url: m.url, Version: version.String()},
		Load: func(ctx context.Context) (*cluster.State, eventlog.Position, error) {
			if first := state; first != nil {
				state = nil
				return first, position, nil
			}
			return views.Current(ctx)
		},
	}), nil
}

func (m *Manager) serve(listener net.Listener, logger *slog.Logger, routes http.Handler, closeLinks func()) {
	httpServer := rpc.NewServer(routes)
	httpServer.ErrorLog = slog.NewLogLogger(logger.Handler(), slog.LevelDebug)
	// The stores close after the last handler has returned.
	var handlers sync.RWMutex
	inner := httpServer.Handler
	httpServer.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !handlers.TryRLock() {
			http.Error(w, "the manager is stopping", http.StatusServiceUnavailable)
			return
		}
		defer handlers.RUnlock()
		inner.ServeHTTP(w, r)
	})
	m.work(func() error { return httpServer.Serve(listener) })
	m.work(func() error {
		<-m.ctx.Done()
		err := httpServer.Close()
		closeLinks()
		handlers.Lock()
		return err
	})
}

// work runs a part of the manager, whose failure stops the whole.
func (m *Manager) work(run func() error) {
	m.workers.Go(func() {
		if err := run(); err != nil {
			m.stop(err)
		}
	})
}

// URL is where the manager listens.
func (m *Manager) URL() string { return m.url }

// AdminToken is what admin.token held at the start.
func (m *Manager) AdminToken() string { return m.adminToken }

// NodeToken returns a token with which a node manager can register, and do nothing else.
func (m *Manager) NodeToken() string {
	return m.guard.Issue(&api.Claims{Kind: api.TokenKind_TOKEN_KIND_NODE})
}

// Done is closed when the manager has failed or is closing. Call Close even then.
func (m *Manager) Done() <-chan struct{} { return m.ctx.Done() }

// Err returns why the manager failed, or nil.
func (m *Manager) Err() error {
	if cause := context.Cause(m.ctx); !errors.Is(cause, errClosed) {
		return cause
	}
	return nil
}

// Close stops the manager. Containers run on, and the next manager on the same log takes them over.
func (m *Manager) Close() error { return m.close() }

func (m *Manager) shutDown() error {
	var errs []error
	if m.flush != nil {
		errs = append(errs, m.flush(context.Background())) // While it still leads, as only a leader exports.
		m.resign(m.ctx)
	}
	m.stop(errClosed)
	m.workers.Wait()
	for _, closer := range slices.Backward(m.closers) {
		errs = append(errs, closer())
	}
	return errors.Join(errs...)
}
