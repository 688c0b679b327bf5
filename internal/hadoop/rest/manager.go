package rest

import (
	"net/http"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/adapter"
	"github.com/clew/clew/internal/config"
	"github.com/clew/clew/internal/hadoop/webgate"
	"github.com/clew/clew/internal/signin"
)

const clusterPrefix = "/ws/v1/cluster"

// manager serves the routes under clusterPrefix.
type manager struct {
	*adapter.Manager
	anonymous config.Anonymous
	sessions  *signin.Sessions
	started   time.Time
}

// MountCluster adds /ws/v1/cluster to a manager's port.
func MountCluster(seam *adapter.Manager, anonymous config.Anonymous) {
	m := &manager{Manager: seam, anonymous: anonymous, sessions: signin.New(seam.Guard.Current), started: time.Now()}
	const app, attempt = "/apps/{app}", "/apps/{app}/appattempts/{attempt}"
	handler := router(clusterPrefix, map[string]methods{
		"":               get(m.info),
		"/info":          get(m.info),
		"/metrics":       get(m.metrics),
		"/scheduler":     get(m.scheduler),
		"/nodes":         get(m.nodes),
		"/nodes/{node}":  get(m.node),
		"/appstatistics": get(m.statistics),

		"/apps":                  {http.MethodGet: m.applications, http.MethodPost: m.submit},
		"/apps/new-application":  {http.MethodPost: m.newApplication},
		app:                      get(m.application),
		app + "/state":           {http.MethodGet: m.about(answerState), http.MethodPut: m.kill},
		app + "/queue":           {http.MethodGet: m.about(answerQueue), http.MethodPut: m.move},
		app + "/priority":        {http.MethodGet: m.about(answerPriority), http.MethodPut: m.setPriority},
		app + "/timeouts":        get(m.about(answerTimeouts)),
		app + "/timeouts/{type}": get(m.about(answerNamedTimeout)),
		app + "/timeout":         {http.MethodPut: m.setTimeout},

		app + "/appattempts":                       get(m.attempts),
		attempt:                                    get(m.attempt),
		attempt + "/containers":                    get(m.containers),
		attempt + "/containers/{container}":        get(m.container),
		"/containers/{container}/signal/{command}": {http.MethodPost: m.signal},
	}, m.serve)
	seam.Mux.Handle(clusterPrefix, handler)
	seam.Mux.Handle(clusterPrefix+"/", handler)
}

func (m *manager) serve(x *exchange, handle func(*exchange) error) error {
	if err := signin.CheckOrigin(x.r); err != nil {
		return err
	}
	claim := webgate.ClaimOf(m.sessions.Identify(x.r), m.anonymous)
	ctx, user, leave, err := webgate.Admit(x.ctx, m.Manager, claim)
	if err != nil {
		return err
	}
	defer leave()
	claim.Remember(x.w, x.r)
	x.ctx, x.user = ctx, user
	// A standby does not judge a request: its mistakes too are the leader's to name.
	if path := x.r.URL.Path; path != clusterPrefix && path != clusterPrefix+"/" && path != clusterPrefix+"/info" &&
		webgate.ToLeader(ctx, m.Manager, x.w, x.r.URL.RequestURI()) {
		return nil
	}
	return handle(x)
}

func (m *manager) cluster(x *exchange) (*api.GetClusterResponse, error) {
	return adapter.Call(x.ctx, m.Operator.GetCluster, &api.GetClusterRequest{})
}

// show answers with a document that names resources, and so needs the cluster's types.
func (m *manager) show(x *exchange, name string, form shape, fill func(view)) error {
	cluster, err := m.cluster(x)
	if err != nil {
		return err
	}
	return x.answer(name, form, func(d *document) { fill(view{d, cluster, x.base()}) })
}
