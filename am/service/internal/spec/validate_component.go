package spec

import (
	"maps"
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/text"
)

const (
	maxPorts = 16
	// minMemoryMB leaves room for the instance's agent.
	minMemoryMB = 64
	// minIntervalMs keeps checks from being a load of their own.
	minIntervalMs = 100
	// maxWaitMs bounds every length of time in a component.
	maxWaitMs = 24 * 60 * 60 * 1000
)

var (
	variablePattern = regexp.MustCompile(`^[^=\s]+$`)
	uploadPattern   = regexp.MustCompile(`^upload:[0-9a-f]{64}$`)
)

func (c *checker) component(at string, component *api.ServiceComponent) {
	c.name(at, component.GetName())
	if Component(c.service, component.GetName()) != component {
		c.fault(at, "two components have this name; rename one")
	}
	if count := component.GetCount(); count < 0 || count > MaxInstances {
		c.fault(at+".count", "a component has 0 to %d instances, not %d", MaxInstances, count)
	}
	for _, earlier := range component.GetAfter() {
		if Component(c.service, earlier) == nil {
			c.fault(at+".after", "%s", Unknown("component", earlier, Names(c.service.GetComponents())))
		}
	}
	c.size(at, component)
	c.command(at+".command", component, component.GetCommand())
	c.environment(at+".env", component)
	c.files(at+".files", component.GetFiles())
	c.ports(at, component)
	c.readiness(at+".ready", component)
	c.restart(at+".restart", component.GetRestart())
	c.length(at+".drain", component.GetDrainMs(), 0)
	c.length(at+".grace", component.GetGraceMs(), 0)
}

func (c *checker) length(at string, ms, leastMs int64) {
	if ms < leastMs || ms > maxWaitMs {
		c.fault(at, "give a time from %s to 24h", Duration(leastMs))
	}
}

func (c *checker) size(at string, component *api.ServiceComponent) {
	size := component.GetResource()
	if size.GetMemoryMb() < minMemoryMB {
		c.fault(at+".memory", "an instance needs at least %d MB, not %d; a bare number is in MB", minMemoryMB, size.GetMemoryMb())
	}
	if size.GetVcores() < 1 {
		c.fault(at+".vcores", "an instance needs at least 1 vcore")
	}
	c.plain(at+".label", component.GetLabel())
	for _, name := range slices.Sorted(maps.Keys(size.GetNamed())) {
		c.plain(at+".resources", name)
		if name == "" || name == "memory" || name == "memory-mb" || name == "vcores" || size.GetNamed()[name] < 0 {
			c.fault(at+".resources."+name, "give a named resource and an amount, such as yarn.io/gpu: 1; memory and vcores have keys of their own")
		}
	}
}

func (c *checker) command(at string, component *api.ServiceComponent, command []string) {
	if len(command) == 0 || command[0] == "" {
		c.fault(at, "a command is needed; give a line for the shell, or a list of a program and its arguments")
		return
	}
	c.plain(at, command...)
	c.references(at, component, command...)
	program := command[0]
	holds := func(file *api.File) bool { return strings.HasPrefix(path.Clean(program)+"/", file.GetName()+"/") }
	if strings.Contains(program, "/") && filepath.IsLocal(program) && !slices.ContainsFunc(component.GetFiles(), holds) {
		c.fault(at, "an instance starts in a folder of its own, where %.200q is missing; send it with `files` or `archives`, or give an absolute path that every node has", program)
	}
}

func (c *checker) environment(at string, component *api.ServiceComponent) {
	for _, name := range slices.Sorted(maps.Keys(component.GetEnvironment())) {
		value := component.GetEnvironment()[name]
		c.plain(at+"."+name, name, value)
		c.references(at+"."+name, component, value)
		if !variablePattern.MatchString(name) {
			c.fault(at, "a variable's name is empty, or has a blank or a = in it; write NAME: VALUE")
		} else if strings.HasPrefix(name, "CLEW_") {
			c.fault(at+"."+name, "the names that start with CLEW_ are clew's; use another")
		}
	}
}

func (c *checker) references(at string, component *api.ServiceComponent, texts ...string) {
	for _, r := range References(texts...) {
		if problem := c.unresolved(r, component); problem != "" {
			c.fault(at, "%.100s: %s", r, problem)
		}
	}
}

func (c *checker) unresolved(r Reference, component *api.ServiceComponent) string {
	among := func(kind, name string, known []string) string {
		if slices.Contains(known, name) {
			return ""
		}
		return Unknown(kind, name, known)
	}
	switch r.Of {
	case OfPort:
		return among("port", r.Name, Names(component.GetPorts()))
	case OfInstance:
		return among("property", r.Name, []string{"host", "index", "name"})
	case OfEndpoints:
		name, port, whole := strings.Cut(r.Name, ".")
		switch other := Component(c.service, name); {
		case !whole:
			return "name a component and one of its ports, as in ${endpoints.master.rpc}"
		case other == nil:
			return Unknown("component", name, Names(c.service.GetComponents()))
		case other == component:
			return "an instance starts before its peers are ready; read them from the folder $CLEW_ENDPOINTS"
		case !slices.Contains(component.GetAfter(), name):
			return "it is known only once " + name + " is ready; add that to `after`"
		default:
			return among("port", port, Names(other.GetPorts()))
		}
	}
	if meant := text.Closest(r.Of, []string{OfPort, OfInstance, OfEndpoints}); meant != "" {
		return "did you mean " + Reference{meant, r.Name}.String() + "? To pass it on as it is, double the $"
	}
	return "" // It is the program's own, such as Java's ${user.home}.
}

func (c *checker) files(at string, files []*api.File) {
	names := map[string]bool{}
	for _, file := range files {
		name := file.GetName()
		c.plain(at, name, file.GetUrl(), file.GetSourceName())
		switch {
		case !filepath.IsLocal(name) || name == "." || file.GetUrl() == "":
			c.fault(at, "%.100q needs a source, and a name inside an instance's folder; write SOURCE#NAME", name)
		case strings.HasPrefix(file.GetUrl(), "upload:") && !uploadPattern.MatchString(file.GetUrl()):
			c.fault(at, "the URL of %.100q is not upload:SHA256; use the one that the upload returned", name)
		case names[name]:
			c.fault(at, "two files are named %.100q; rename one with SOURCE#NAME", name)
		}
		names[name] = true
	}
}

func (c *checker) ports(at string, component *api.ServiceComponent) {
	ports := component.GetPorts()
	if len(ports) > maxPorts {
		c.fault(at+".ports", "a component has at most %d ports, not %d", maxPorts, len(ports))
		return
	}
	for i, port := range ports {
		here, number := at+".ports."+port.GetName(), port.GetNumber()
		c.name(here, port.GetName())
		switch {
		case number < 0 || number > 65535:
			c.fault(here, "a port's number is from 1 to 65535, not %d", number)
		case slices.ContainsFunc(ports[:i], func(p *api.ServiceComponent_Port) bool {
			return p.GetName() == port.GetName() || number != 0 && p.GetNumber() == number
		}):
			c.fault(here, "two ports have this name or this number")
		case number != 0 && (!component.GetStopFirst() || component.GetSpread() != api.ServiceComponent_SPREAD_REQUIRED):
			c.fault(here, "two processes of one host cannot share port %d, so it goes only with `spread: required` and `replace: stop-first`; leave those keys out, or the number", number)
		}
	}
}

func (c *checker) readiness(at string, component *api.ServiceComponent) {
	check := component.GetReadiness()
	c.length(at+".interval", check.GetIntervalMs(), minIntervalMs)
	c.length(at+".timeout", check.GetTimeoutMs(), 1000)
	switch check.GetKind() {
	case api.ServiceComponent_Readiness_KIND_HTTP:
		c.plain(at+".http", check.GetPath())
		if _, err := url.ParseRequestURI(check.GetPath()); err != nil || !strings.HasPrefix(check.GetPath(), "/") {
			c.fault(at+".http", "give a path on the instance, such as /healthz, with no host")
		}
		fallthrough
	case api.ServiceComponent_Readiness_KIND_TCP:
		if ports := Names(component.GetPorts()); len(ports) == 0 {
			c.fault(at, "this check needs a port; name one under `ports`")
		} else if !slices.Contains(ports, check.GetPort()) {
			c.fault(at+".port", "%s", Unknown("port", check.GetPort(), ports))
		}
	case api.ServiceComponent_Readiness_KIND_COMMAND:
		c.command(at+".command", component, check.GetCommand())
	case api.ServiceComponent_Readiness_KIND_EXITED:
		if component.GetRestart().GetWhen() == api.ServiceComponent_Restart_WHEN_UNSPECIFIED {
			c.fault(at, "an instance that is always restarted never stays exited; use `restart: on-failure`")
		}
	}
}

func (c *checker) restart(at string, policy *api.ServiceComponent_Restart) {
	c.length(at+".backoff", policy.GetBackoffMs(), minIntervalMs)
	c.length(at+".max-backoff", policy.GetMaxBackoffMs(), policy.GetBackoffMs())
	if policy.GetRetries() < 0 {
		c.fault(at+".retries", "give a number from 0, or leave it out for no limit")
	} else if policy.GetRetries() > 0 && policy.GetWhen() == api.ServiceComponent_Restart_WHEN_NEVER {
		c.fault(at+".retries", "an instance that is never restarted has no retries; use `when: on-failure`")
	}
}
