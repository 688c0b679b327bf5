// Package proxy shows a master's own pages on the manager's port, under /proxy/APP/.
//
// Those pages are a user's, so they are sandboxed: a browser gives them an origin of their own, and sends no cookie
// with what they load. A browser is therefore sent on to /view/TICKET/proxy/APP/, where the ticket stands in for the
// cookie and opens nothing but that master's pages. The ticket comes before /proxy/, where Spark's scripts expect a
// gateway's prefix.
package proxy

import (
	"context"
	"net/http"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/adapter"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/config"
	"github.com/clew/clew/internal/hadoop/webgate"
	"github.com/clew/clew/internal/hadoop/yarnview"
	"github.com/clew/clew/internal/signin"
)

const (
	proxyPrefix = "/proxy/"
	viewPrefix  = "/view/"
	// refusedPrefix is where Hadoop's AmIpFilter sends a request that did not come from the proxy.
	refusedPrefix = "/proxy/redirect/"
)

type proxy struct {
	*adapter.Manager
	settings config.Web
	sessions *signin.Sessions
	tickets  *tickets
	fetches  *slots
}

// Mount adds the proxy to a manager's port.
func Mount(manager *adapter.Manager, settings config.Web) error {
	tickets, err := newTickets()
	if err != nil {
		return err
	}
	p := &proxy{manager, settings, signin.New(manager.Guard.Current), tickets, &slots{byViewer: map[string]int{}}}
	manager.Mux.Handle(proxyPrefix, p.route(p.byCredentials))
	manager.Mux.Handle(viewPrefix, p.route(p.byTicket))
	manager.Mux.HandleFunc("GET "+storageScriptPath, serveStorageScript)
	manager.Mux.HandleFunc("GET "+refusedPrefix+"{app}/", func(w http.ResponseWriter, r *http.Request) {
		redirect(w, proxyPrefix+strings.TrimPrefix(r.URL.RequestURI(), refusedPrefix))
	})
	return nil
}

// visit is one request for one of a master's pages.
type visit struct {
	w   http.ResponseWriter
	r   *http.Request
	app cluster.AppID
	// ticket is empty under proxyPrefix.
	ticket string
	// rest is the path below the application's, still escaped: empty, or beginning with a slash.
	rest string
	// query is the request's, without the viewer's credentials.
	query string
}

// root is the path under which the viewer sees the master's pages.
func (v *visit) root() string {
	if v.ticket == "" {
		return yarnview.ProxyPath(v.app.String())
	}
	return viewPrefix + v.ticket + yarnview.ProxyPath(v.app.String())
}

// address is the page's path and query, under a ticket or none.
func (v *visit) address(ticket string) string {
	other := visit{app: v.app, ticket: ticket}
	return withQuery(other.root()+"/"+strings.TrimPrefix(v.rest, "/"), v.query)
}

func (p *proxy) route(serve func(*visit) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Referrer-Policy", "no-referrer")
		v, path := &visit{w: w, r: r, query: withoutCredentials(r.URL.RawQuery)}, r.URL.EscapedPath()
		if rest, found := strings.CutPrefix(path, viewPrefix); found {
			v.ticket, rest, _ = strings.Cut(rest, "/")
			path = "/" + rest
		}
		id, _, _ := strings.Cut(strings.TrimPrefix(path, proxyPrefix), "/")
		v.rest = strings.TrimPrefix(path, proxyPrefix+id)
		var err error
		if v.app, err = cluster.ParseAppID(id); err == nil && r.Header.Get(loopHeader) != "" {
			err = refusal{http.StatusLoopDetected, "the master's tracking URL leads back to the proxy; register the address of its own page"}
		} else if err == nil {
			err = serve(v)
		}
		if api.KindOf(err) == api.ErrorKind_ERROR_KIND_NOT_LEADER && webgate.ToLeader(r.Context(), p.Manager, w, r.URL.RequestURI()) {
			return
		} else if err != nil {
			fail(w, err)
		}
	})
}

func (p *proxy) byCredentials(v *visit) error {
	r := v.r
	if r.Method != http.MethodGet && r.Method != http.MethodHead && r.Method != http.MethodPut {
		v.w.Header().Set("Allow", "GET, HEAD, PUT")
		return refusal{http.StatusMethodNotAllowed, "the proxy passes on only GET, HEAD and PUT"}
	}
	if err := signin.CheckOrigin(r); err != nil {
		return err
	}
	identified := p.sessions.Identify(r)
	byCookie, claim := identified != r, webgate.ClaimOf(identified, p.settings.Anonymous)
	browser := byCookie || r.Method == http.MethodGet && r.Header.Get("Authorization") == "" && strings.HasPrefix(r.Header.Get("Accept"), "text/html")
	ctx, user, leave, err := webgate.Admit(r.Context(), p.Manager, claim)
	if api.KindOf(err) == api.ErrorKind_ERROR_KIND_UNAUTHENTICATED && browser {
		redirect(v.w, signin.Address(r))
		return nil
	} else if err != nil {
		return err
	}
	defer leave()
	claim.Remember(v.w, r)
	attempt, err := p.serving(ctx, v)
	// Under simple authentication there is no session, and what a page embeds need not ask for HTML.
	steerable := byCookie || r.Header.Get("Sec-Fetch-Site") != "" && r.Header.Get("Authorization") == "" && r.Method != http.MethodPut
	switch {
	case attempt == nil:
		return err
	case steerable && (v.query != "" || v.rest != "" && v.rest != "/"):
		// Spark and Flink kill a job on a GET. Where the request seems to come from proves nothing: after another
		// master's redirect, it still looks like the viewer's own.
		confirm(v, v.address(p.tickets.issue(v, claim.Credentials, attempt)))
	case !browser && v.rest == "":
		redirect(v.w, withQuery(v.root()+"/", r.URL.RawQuery)) // Relative links need the slash.
	case !browser:
		return p.fetch(ctx, v, user, attempt)
	default:
		redirect(v.w, v.address(p.tickets.issue(v, claim.Credentials, attempt)))
	}
	return nil
}

func (p *proxy) byTicket(v *visit) error {
	held, good := p.tickets.open(v)
	if !good {
		redirect(v.w, v.address(""))
		return nil
	}
	// To a browser, a sandboxed page is another site, even to its own scripts and data. Whoever has the ticket may read them.
	v.w.Header().Set("Access-Control-Allow-Origin", "*")
	switch v.r.Method {
	case http.MethodOptions:
		v.w.Header().Set("Access-Control-Allow-Headers", "*")
		v.w.Header().Set("Access-Control-Max-Age", "600")
		v.w.WriteHeader(http.StatusNoContent)
		return nil
	case http.MethodGet, http.MethodHead:
	default:
		v.w.Header().Set("Allow", "GET, HEAD")
		return refusal{http.StatusMethodNotAllowed, "a master's page may only read through the proxy"}
	}
	ctx, user, leave, err := webgate.Admit(v.r.Context(), p.Manager, webgate.Claim{Credentials: held.Viewer})
	if api.KindOf(err) == api.ErrorKind_ERROR_KIND_UNAUTHENTICATED {
		redirect(v.w, v.address(""))
		return nil
	} else if err != nil {
		return err
	}
	defer leave()
	attempt, err := p.serving(ctx, v)
	if attempt == nil {
		return err
	} else if held.Page != digest(attempt) {
		redirect(v.w, v.address(""))
		return nil
	}
	return p.fetch(ctx, v, user, attempt)
}

// serving returns the attempt whose master has pages. If there is none, it has sent the viewer elsewhere, or fails.
func (p *proxy) serving(ctx context.Context, v *visit) (*api.Attempt, error) {
	found, err := adapter.Call(ctx, p.Client.GetApplication, &api.GetApplicationRequest{ApplicationId: v.app.String()})
	if err != nil {
		return nil, err
	}
	app := found.GetReport().GetApplication()
	if !found.GetReport().GetMayView() {
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_DENIED, "you may not view %s; ask its owner, %s, for a place in its view ACL", v.app, app.GetUser())
	}
	attempt := yarnview.LastAttempt(app)
	_, usable := trackingURL(attempt.GetTrackingUrl())
	if usable && app.GetState() == api.ApplicationState_APPLICATION_STATE_RUNNING {
		return attempt, nil
	}
	var history string
	if usable && app.GetState() == api.ApplicationState_APPLICATION_STATE_FINISHED {
		if history, err = p.lastWords(ctx, v.app); err != nil {
			return nil, err
		}
	}
	if page, usable := pageOf(history, v); usable {
		if err := v.checkExit(page.String()); err != nil {
			return nil, err
		}
		redirect(v.w, page.String()) // A history server, which the viewer visits alone.
	} else {
		redirect(v.w, yarnview.AppPage(webgate.Base(v.r), v.app.String()))
	}
	return nil, nil
}

// lastWords returns the tracking URL that a master gave as it unregistered. If it gave none, its attempt still
// has the one of its own page, which ended with it.
func (p *proxy) lastWords(ctx context.Context, app cluster.AppID) (address string, _ error) {
	request := &api.StreamEventsRequest{ApplicationId: app.String(), Kinds: []string{"master_unregistered"}}
	err := p.Events(ctx, request, func(commit *api.StreamEventsResponse) error {
		for _, event := range commit.GetEvents() {
			address = event.GetMasterUnregistered().GetTrackingUrl()
		}
		return nil
	})
	return address, err
}
