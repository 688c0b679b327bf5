// Package am is the SDK for application masters, written on clew's public protocols alone.
//
// A master calls Register, says what it wants with Ask, takes events from Next until its work is
// done, and calls Finish. Ask, Launch, Stop, Release, Blacklist, Report and SetProgress never block:
// they are gathered and sent in the background, and their outcomes arrive through Next. Every
// container that is granted or inherited gets exactly one Ended event.
//
// An outage of the manager, however long, only delays events: it touches no container. A Master is
// safe for concurrent use, but call Ask on the goroutine that calls Next, because an ask's count
// is relative to the grants that Next has returned.
package am

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/api/apiconnect"
	"github.com/clew/clew/internal/auth"
	"github.com/clew/clew/internal/rpc"
	"github.com/clew/clew/internal/text"
)

const (
	// callTimeout is longer than a server waits for its disk or its log.
	callTimeout = 10 * time.Second
	// pollTimeout adds the ten seconds for which the manager may hold AwaitNotices.
	pollTimeout = callTimeout + 10*time.Second
	// defaultNodePatience outlasts a node manager's restart.
	defaultNodePatience = 15 * time.Second
)

// ErrClosed is what Next returns after Finish or Close.
var ErrClosed = errors.New("the master has finished or is closed")

// Options are all optional for a master that runs in a container.
type Options struct {
	// Managers and Token are for an unmanaged master. They default to CLEW_RM and to the content of
	// CLEW_MASTER_TOKEN_FILE, which the node sets.
	Managers []string
	Token    string
	// Host, Port and TrackingURL tell clients where the master serves, if it does.
	Host        string
	Port        int
	TrackingURL string
	// Serve makes the master listen for its tasks' reports and its clients' questions, on Host and Port.
	// Those default to its node's host, or else the address from which it reaches the manager, and a free
	// port. TrackingURL defaults to Page.
	Serve bool
	// Handler gets the requests under /api/ and under a Connect service's path, such as /acme.v1.Jobs/.
	// Page gets all others, and by default shows the status. Both need Serve, see only callers with a
	// pass, and learn who calls from CallerOf.
	Handler, Page http.Handler
	// NodePatience is how long a launch or a stop waits for a silent node. 0 means 15 seconds.
	NodePatience time.Duration
	// FirstPause is how long Avoid first keeps off a host. 0 means 250 ms.
	FirstPause time.Duration
}

// Master is one attempt's conversation with the manager and with the nodes.
type Master struct {
	options      Options
	peer         *rpc.Peer
	service      apiconnect.MasterServiceClient
	registration *api.RegisterMasterResponse
	port         *port // Nil without Options.Serve.
	saves        saves

	// life ends, with its cause, when the attempt does or the master is closed.
	life    context.Context
	end     context.CancelCauseFunc
	workers sync.WaitGroup
	// number is that of the last Allocate. Whoever may call Allocate owns it.
	number uint64

	mu         sync.Mutex
	inbox      inbox
	outbox     outbox
	containers map[string]*container // Until Next has returned their end.
	nodes      map[string]*node      // By URL.
	status     *api.MasterStatus
	avoided    avoided
	// blacklisted holds the places that Blacklist was given.
	blacklisted map[string]bool
}

// Register announces the master. It waits for a manager for as long as ctx allows; ctx governs this
// call only. The caller must end with Finish or Close.
func Register(ctx context.Context, options Options) (*Master, error) {
	options, err := options.complete()
	if err != nil {
		return nil, err
	}
	peer, err := rpc.NewPeer(options.Managers, rpc.Credentials{Token: options.Token})
	if err != nil {
		return nil, err
	}
	var port *port
	if options.Serve {
		if port, err = openPort(ctx, &options, peer.URL()); err != nil {
			return nil, err
		}
	}
	m := &Master{
		options: options, port: port, peer: peer, service: rpc.DialMaster(peer),
		inbox: inbox{arrived: newBell()}, outbox: newOutbox(),
		containers: map[string]*container{}, nodes: map[string]*node{}, blacklisted: map[string]bool{},
	}
	m.registration, err = rpc.Call(ctx, callTimeout, rpc.Forever, m.service.RegisterMaster, &api.RegisterMasterRequest{
		Host: validText(options.Host), Port: int32(options.Port), TrackingUrl: validText(options.TrackingURL),
	})
	if err != nil {
		peer.Close()
		port.close()
		return nil, fmt.Errorf("registering the master: %w", err)
	}
	for _, grant := range m.registration.GetInherited() {
		m.containers[grant.GetContainerId()] = &container{grant: grant, task: grant.GetTask(), claimed: true, sent: true}
	}
	m.life, m.end = context.WithCancelCause(context.Background())
	m.saves.revision = m.registration.GetSavedRevision()
	if port != nil {
		if err := m.startServing(); err != nil {
			m.Close()
			return nil, err
		}
	}
	m.workers.Go(func() { m.end(m.listen()) })
	m.workers.Go(func() { m.end(m.speak()) })
	return m, nil
}

func (o Options) complete() (Options, error) {
	if len(o.Managers) == 0 && os.Getenv("CLEW_RM") != "" {
		o.Managers = strings.Split(os.Getenv("CLEW_RM"), ",")
	}
	if path := os.Getenv("CLEW_MASTER_TOKEN_FILE"); o.Token == "" && path != "" {
		token, err := auth.ReadToken(path)
		if err != nil {
			return o, err
		}
		o.Token = token
	}
	if len(o.Managers) == 0 || o.Token == "" {
		return o, api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, "a master needs CLEW_RM and CLEW_MASTER_TOKEN_FILE, which its node sets; "+
			"submit it as an application, or submit an unmanaged one and give the master that token")
	}
	o.NodePatience, o.FirstPause = cmp.Or(o.NodePatience, defaultNodePatience), cmp.Or(o.FirstPause, defaultFirstPause)
	return o, nil
}

// Registration returns the attempt's id, its queue, the largest container that it may ask for, and
// the containers and the saved state that it inherits. The caller must not change it.
func (m *Master) Registration() *api.RegisterMasterResponse { return m.registration }

// Finish ends the application with a status, and closes the master. The manager stops the containers
// that still run. Finish waits for a manager for as long as ctx allows, and may be called again.
func (m *Master) Finish(ctx context.Context, status api.FinalStatus, diagnostics string) error {
	m.Close()
	defer m.peer.Close()
	m.mu.Lock()
	tasks := m.outbox.tasks // With those of an Allocate that was cut short: a repeat is logged once.
	m.mu.Unlock()
	for ; len(tasks) > maxTransitions; tasks = tasks[maxTransitions:] {
		if err := m.allocate(ctx, &api.AllocateRequest{Acknowledged: m.outbox.acknowledged, Tasks: tasks[:maxTransitions]}); err != nil {
			return err
		}
	}
	_, err := rpc.Call(ctx, callTimeout, rpc.Forever, m.service.FinishMaster, &api.FinishMasterRequest{
		FinalStatus: status, Diagnostics: text.Cut(diagnostics, text.MaxDiagnosticsBytes), Tasks: tasks,
	})
	return err
}

// Close stops talking, and drops what is not yet sent. It leaves the containers alone and does not
// unregister, so the manager starts another attempt once this process has exited.
func (m *Master) Close() {
	m.mu.Lock()
	m.end(ErrClosed) // Under the lock, so that no node's worker starts after it.
	m.mu.Unlock()
	m.port.close()
	m.workers.Wait()
	m.peer.Close()
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, node := range m.nodes {
		node.peer.Close()
	}
}

// bell wakes one waiter, now or when it next waits.
type bell chan struct{}

func newBell() bell { return make(bell, 1) }

func (s bell) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// validText returns what protobuf can carry. One bad string would otherwise hold up a whole call.
func validText(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }
