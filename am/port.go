package am

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/api/apiconnect"
	"github.com/clew/clew/internal/auth"
	"github.com/clew/clew/internal/rpc"
)

// lastAnswers is how long a master that closes lets its handlers finish.
const lastAnswers = time.Second

// port is where a master serves. A nil one is that of a master that does not.
type port struct {
	listener net.Listener
	url      string
	server   *http.Server
	// variables tell a task how to reach this master, and how to find the next.
	variables map[string]string
}

// openPort listens, and fills in what the options leave open.
func openPort(ctx context.Context, options *Options, managerURL string) (*port, error) {
	if options.Host = cmp.Or(options.Host, os.Getenv("NM_HOST")); options.Host == "" {
		options.Host = hostToward(ctx, managerURL)
	}
	// A machine often knows its own name as a loopback address, which other nodes could not reach.
	bind := ""
	if _, err := netip.ParseAddr(options.Host); err == nil || options.Host == "localhost" {
		bind = options.Host
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(bind, strconv.Itoa(options.Port)))
	if err != nil {
		return nil, fmt.Errorf("opening the master's port: %w", err)
	}
	options.Port = listener.Addr().(*net.TCPAddr).Port
	p := &port{listener: listener, url: "http://" + net.JoinHostPort(options.Host, strconv.Itoa(options.Port))}
	options.TrackingURL = cmp.Or(options.TrackingURL, p.url+"/")
	return p, nil
}

// hostToward returns this machine's address on the route to a manager, at which the nodes are the most
// likely to reach it too. Connecting a UDP socket sends nothing.
func hostToward(ctx context.Context, managerURL string) string {
	if manager, err := url.Parse(managerURL); err == nil {
		if route, err := new(net.Dialer).DialContext(ctx, "udp", net.JoinHostPort(manager.Hostname(), cmp.Or(manager.Port(), "80"))); err == nil {
			defer func() { _ = route.Close() }()
			return route.LocalAddr().(*net.UDPAddr).IP.String()
		}
	}
	return "127.0.0.1"
}

func (m *Master) startServing() error {
	key := auth.Key(m.registration.GetMasterKey())
	if len(key) == 0 {
		return api.Errorf(api.ErrorKind_ERROR_KIND_CONFLICT, "the manager is too old for a master that serves its tasks and clients; upgrade it")
	}
	p := m.port
	p.variables = map[string]string{
		managersVariable: strings.Join(m.options.Managers, ","), tokenVariable: m.registration.GetTaskToken(),
		urlVariable: p.url, passVariable: key.Sign(&api.Claims{Kind: api.TokenKind_TOKEN_KIND_TASK_AT_MASTER}),
	}
	for _, name := range []string{"SSL_CERT_FILE", "SSL_CERT_DIR"} { // So that a task trusts the managers too.
		if value := os.Getenv(name); value != "" {
			p.variables[name] = value
		}
	}
	p.server = rpc.NewServer(admitting(key, m.routes()))
	p.server.BaseContext = func(net.Listener) context.Context { return m.life }
	m.workers.Go(func() {
		if err := p.server.Serve(p.listener); !errors.Is(err, http.ErrServerClosed) {
			m.end(fmt.Errorf("serving on %s: %w", p.url, err))
		}
	})
	return nil
}

func (m *Master) routes() http.Handler {
	page, own := m.options.Page, m.options.Handler
	if page == nil {
		page = http.HandlerFunc(m.showStatus)
	}
	if own == nil {
		own = http.NotFoundHandler()
	}
	mux := http.NewServeMux()
	mux.Handle(apiconnect.NewTaskServiceHandler(taskService{m}, rpc.HandlerOptions()))
	mux.Handle(apiconnect.NewStatusServiceHandler(statusService{m}, rpc.HandlerOptions()))
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		first, _, deeper := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
		if deeper && (first == "api" || strings.Contains(first, ".")) {
			own.ServeHTTP(w, r)
		} else {
			page.ServeHTTP(w, r)
		}
	})
	return mux
}

// withVariables returns a spec whose task can reach its master. The spec's own variables win.
func (p *port) withVariables(spec *api.LaunchSpec) *api.LaunchSpec {
	if p == nil || spec == nil {
		return spec
	}
	extended := proto.CloneOf(spec)
	extended.Environment = maps.Clone(p.variables)
	maps.Copy(extended.Environment, spec.GetEnvironment())
	return extended
}

func (p *port) close() {
	if p == nil {
		return
	}
	if p.server != nil {
		ctx, cancel := context.WithTimeout(context.Background(), lastAnswers)
		defer cancel()
		_, _ = p.server.Shutdown(ctx), p.server.Close()
	}
	_ = p.listener.Close()
}
