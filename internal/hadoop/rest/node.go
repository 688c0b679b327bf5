package rest

import (
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/adapter"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/config"
	"github.com/clew/clew/internal/hadoop/webgate"
	"github.com/clew/clew/internal/rpc"
	"github.com/clew/clew/internal/signin"
)

const nodePrefix = "/ws/v1/node"

// node serves the routes under nodePrefix. A manager judges each caller, since the node has no key for that.
type node struct {
	adapter.NodeView
	anonymous config.Anonymous
}

// OnNode adds /ws/v1/node to a node's port.
func OnNode(anonymous config.Anonymous) adapter.NodeAdapter {
	return func(host adapter.Node) error {
		n := &node{host, anonymous}
		handler := router(nodePrefix, map[string]methods{
			"":                                    get(n.info),
			"/info":                               get(n.info),
			"/apps":                               get(n.applications),
			"/apps/{app}":                         get(n.application),
			"/containers":                         get(n.containers),
			"/containers/{container}":             get(n.container),
			"/containers/{container}/logs":        get(n.logs),
			"/containers/{container}/logs/{file}": get(n.log),
			"/containerlogs/{container}/{file}":   get(n.log),
		}, n.serve)
		host.Handle(nodePrefix, handler)
		host.Handle(nodePrefix+"/", handler)
		return nil
	}
}

func (n *node) serve(x *exchange, handle func(*exchange) error) error {
	claim := webgate.ClaimOf(x.r, n.anonymous)
	if err := claim.Check(); err != nil {
		return err
	}
	if claim.ProxyFor != "" {
		return api.Errorf(api.ErrorKind_ERROR_KIND_DENIED, "nobody can act for another user at a node; ask the manager")
	}
	// Under simple authentication a name wins over any token beside it.
	if claim.User != "" && !n.namedBy(x.r.Host) {
		return api.Errorf(api.ErrorKind_ERROR_KIND_DENIED, "this node takes a user's name only at its own name or a loopback address; call it there, or send only a token")
	}
	x.r, x.user = signin.With(x.r, rpc.Credentials{Token: claim.Token, User: claim.User}), claim.User
	if err := n.Admit(x.ctx, x.r.Header); err != nil {
		return err
	}
	claim.Remember(x.w, x.r)
	return handle(x)
}

// namedBy keeps a web page from reaching a node on loopback by pointing its own name at 127.0.0.1.
func (n *node) namedBy(host string) bool {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	info := n.Info()
	_, notAddress := netip.ParseAddr(host)
	return !info.Address.IP.IsLoopback() || notAddress == nil || host == "localhost" || strings.EqualFold(host, info.ID.Host())
}

func (n *node) info(x *exchange) error {
	info, types := n.Info(), memoryName+" (unit=Mi)"
	for _, resource := range amounts(info.Capacity, nil)[1:] {
		types += ", " + resource.name
	}
	checked := info.HealthChecked
	if checked.IsZero() {
		checked = info.Started
	}
	return x.answer("nodeInfo", wrapped, func(d *document) {
		d.text("healthReport", info.Unhealthy)
		d.long("totalVmemAllocatedContainersMB", info.Capacity.GetMemoryMb())
		d.long("totalPmemAllocatedContainersMB", info.Capacity.GetMemoryMb())
		d.long("totalVCoresAllocatedContainers", info.Capacity.GetVcores())
		d.bool("vmemCheckEnabled", false)
		d.bool("pmemCheckEnabled", info.LimitsMemory)
		d.long("lastNodeUpdateTime", checked.UnixMilli())
		d.text("resourceTypes", types)
		d.bool("nodeHealthy", info.Unhealthy == "")
		d.versions("nodeManager")
		d.text("id", string(info.ID))
		d.text("nodeHostName", info.ID.Host())
		d.long("nmStartupTime", info.Started.UnixMilli())
	})
}

const cleaningUp = "APPLICATION_RESOURCES_CLEANINGUP"

var nodeAppStates = []string{"NEW", "INITING", "RUNNING", "FINISHING_CONTAINERS_WAIT", cleaningUp, "FINISHED"}

func stateOnNode(app adapter.NodeApplication) string {
	if app.Ended {
		return cleaningUp
	}
	return "RUNNING"
}

func (n *node) applications(x *exchange) error {
	query := x.r.URL.Query()
	state, user := query.Get("state"), query.Get("user")
	if state != "" && !slices.Contains(nodeAppStates, state) {
		return noConstant("org.apache.hadoop.yarn.server.nodemanager.containermanager.application.ApplicationState", state)
	} else if query.Has("user") && user == "" {
		return badRequest("Error: You must specify a non-empty string for the user")
	}
	apps := slices.DeleteFunc(n.Applications(), func(app adapter.NodeApplication) bool {
		return state != "" && stateOnNode(app) != state || user != "" && app.User != user
	})
	return x.answer("apps", wrapped, func(d *document) { list(d, "app", apps, d.nodeApplication) })
}

func (n *node) application(x *exchange) error {
	id, err := x.appID()
	if err != nil {
		return err
	}
	for _, app := range n.Applications() {
		if app.ID == id {
			return x.answer("app", wrapped, func(d *document) { d.nodeApplication(app) })
		}
	}
	return notFound("app with id %s not found", id)
}

func (d *document) nodeApplication(app adapter.NodeApplication) {
	var ids []string
	for _, container := range app.Containers {
		ids = append(ids, container.ID.String())
	}
	d.text("id", app.ID.String())
	d.text("state", stateOnNode(app))
	d.text("user", app.User)
	d.texts("containerids", ids...)
}

// viewable reports whether the caller may see what an application says and does.
func (n *node) viewable(x *exchange, app cluster.AppID) (bool, error) {
	err := n.AdmitTo(x.ctx, x.r.Header, app)
	if kind := api.KindOf(err); kind == api.ErrorKind_ERROR_KIND_DENIED || kind == api.ErrorKind_ERROR_KIND_NOT_FOUND {
		return false, nil
	}
	return err == nil, err
}

func (n *node) containers(x *exchange) (err error) {
	var all []adapter.NodeContainer
	viewable := map[cluster.AppID]bool{}
	for _, app := range n.Applications() {
		if all = append(all, app.Containers...); len(app.Containers) == 0 {
			continue
		}
		if viewable[app.ID], err = n.viewable(x, app.ID); err != nil {
			return err
		}
	}
	return x.answer("containers", wrapped, func(d *document) {
		list(d, "container", all, func(c adapter.NodeContainer) { n.describe(x, d, c, viewable[c.ID.Attempt.App]) })
	})
}

func (x *exchange) containerIDOnNode() (cluster.ContainerID, error) {
	id, err := x.containerID()
	if err != nil {
		return id, badRequest("invalid container id, %s", x.r.PathValue("container"))
	}
	return id, nil
}

func (n *node) container(x *exchange) error {
	id, err := x.containerIDOnNode()
	if err != nil {
		return err
	}
	container, err := n.Container(id)
	if err != nil {
		return instead(err, api.ErrorKind_ERROR_KIND_NOT_FOUND, notFound("container with id, %s, not found", id))
	}
	viewable, err := n.viewable(x, id.Attempt.App)
	if err != nil {
		return err
	}
	return x.answer("container", wrapped, func(d *document) { n.describe(x, d, container, viewable) })
}

var statesOnNode = map[api.ContainerState]string{
	api.ContainerState_CONTAINER_STATE_GRANTED: "NEW", api.ContainerState_CONTAINER_STATE_LOCALIZING: "LOCALIZING",
	api.ContainerState_CONTAINER_STATE_RUNNING: "RUNNING", api.ContainerState_CONTAINER_STATE_STOPPING: "KILLING",
	api.ContainerState_CONTAINER_STATE_ENDED: "DONE",
}

func (n *node) describe(x *exchange, d *document, c adapter.NodeContainer, viewable bool) {
	var diagnostics string
	var names []string
	if viewable {
		diagnostics = c.Exit.GetDiagnostics()
		files, _ := n.ListLogs(c.ID) // It has none before it starts.
		for _, file := range files {
			names = append(names, file.GetName())
		}
	}
	d.text("id", c.ID.String())
	d.text("state", statesOnNode[c.State])
	d.int("exitCode", cluster.ExitStatus(c.Exit))
	d.text("diagnostics", diagnostics)
	d.text("user", c.User)
	d.long("totalMemoryNeededMB", c.Resource.GetMemoryMb())
	d.long("totalVCoresNeeded", c.Resource.GetVcores())
	d.text("executionType", "GUARANTEED")
	d.text("containerLogsLink", x.base()+nodePrefix+"/containers/"+c.ID.String()+"/logs")
	d.text("nodeId", string(n.Info().ID))
	d.texts("containerLogFiles", names...)
}
