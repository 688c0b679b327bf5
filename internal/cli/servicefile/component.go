package servicefile

import (
	"math"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

const (
	defaultMemoryMB     = 512
	defaultIntervalMs   = 2000
	defaultTimeoutMs    = 60_000
	defaultBackoffMs    = 1000
	defaultMaxBackoffMs = 60_000
	defaultDrainMs      = 2000
	defaultGraceMs      = 10_000
)

// has reports whether the file gives a key below a value.
func (v value) has(key string) bool { return v.lines[v.path+"."+key] != 0 }

func (r *reader) component(name string, v value) *api.ServiceComponent {
	c := &api.ServiceComponent{Name: name, Count: 1, DrainMs: defaultDrainMs, GraceMs: defaultGraceMs,
		Resource:  &api.Resource{MemoryMb: defaultMemoryMB, Vcores: 1},
		Readiness: &api.ServiceComponent_Readiness{IntervalMs: defaultIntervalMs, TimeoutMs: defaultTimeoutMs},
		Restart:   &api.ServiceComponent_Restart{BackoffMs: defaultBackoffMs}}
	var checkGiven, whenGiven bool
	v.fields(fields{
		"count":     func(v value) { c.Count = int32(v.number(0, math.MaxInt32)) },
		"memory":    func(v value) { c.Resource.MemoryMb = v.megabytes() },
		"vcores":    func(v value) { c.Resource.Vcores = v.number(1, cluster.MaxAmount) },
		"resources": func(v value) { c.Resource.Named = v.resources() },
		"label":     func(v value) { c.Label = v.text() },
		"command":   func(v value) { c.Command = v.command() },
		"env":       func(v value) { c.Environment = v.environment() },
		"files":     func(v value) { c.Files = append(c.Files, v.files(api.FileType_FILE_TYPE_FILE)...) },
		"archives":  func(v value) { c.Files = append(c.Files, v.files(api.FileType_FILE_TYPE_ARCHIVE)...) },
		"ports":     func(v value) { c.Ports = v.ports() },
		"after":     func(v value) { c.After = v.texts() },
		"ready":     func(v value) { checkGiven = v.readiness(c.GetReadiness()) },
		"restart":   func(v value) { whenGiven = v.restart(c.GetRestart()) },
		"spread":    func(v value) { c.Spread = api.ServiceComponent_Spread(v.choice("none", "preferred", "required")) },
		"replace":   func(v value) { c.StopFirst = v.choice("start-first", "stop-first") == 1 },
		"drain":     func(v value) { c.DrainMs = v.pause() },
		"grace":     func(v value) { c.GraceMs = v.pause() },
	})

	// These defaults depend on other keys.
	check, restart := c.GetReadiness(), c.GetRestart()
	if !checkGiven && len(c.GetPorts()) > 0 {
		check.Kind = api.ServiceComponent_Readiness_KIND_TCP
	}
	if kind := check.GetKind(); kind != api.ServiceComponent_Readiness_KIND_TCP && kind != api.ServiceComponent_Readiness_KIND_HTTP {
		if v.has("ready.port") {
			r.problem(r.lineOf(v.path+".ready.port"), v.path+".ready.port", "only a check by http or tcp has a port")
		}
	} else if check.GetPort() == "" && len(c.GetPorts()) > 0 {
		check.Port = c.GetPorts()[0].GetName()
	}
	if !whenGiven && check.GetKind() == api.ServiceComponent_Readiness_KIND_EXITED {
		restart.When = api.ServiceComponent_Restart_WHEN_ON_FAILURE
	}
	if !v.has("restart.max-backoff") {
		restart.MaxBackoffMs = max(defaultMaxBackoffMs, restart.GetBackoffMs())
	}
	fixed := slices.ContainsFunc(c.GetPorts(), func(port *api.ServiceComponent_Port) bool { return port.GetNumber() != 0 })
	if fixed && !v.has("spread") {
		c.Spread = api.ServiceComponent_SPREAD_REQUIRED
	}
	c.StopFirst = c.GetStopFirst() || fixed && !v.has("replace")
	return c
}

func (v value) resources() map[string]int64 {
	named := map[string]int64{}
	for name, amount := range v.entries("names and amounts, such as `yarn.io/gpu: 1`") {
		named[name] = amount.number(0, cluster.MaxAmount)
	}
	return named
}

// command reads a program and its arguments, or a line for the shell.
func (v value) command() []string {
	if v.node.Kind == yaml.SequenceNode {
		return v.texts()
	}
	if line := v.text(); line != "" {
		return []string{"sh", "-c", line}
	}
	return nil
}

func (v value) environment() map[string]string {
	environment := map[string]string{}
	for name, entry := range v.entries("variables as `NAME: VALUE`, one a line, with no dash before them") {
		switch {
		case strings.Contains(name, "="): // What follows may be a secret.
			v.problem(entry.line, v.path, "write NAME: VALUE, not NAME=VALUE")
		case entry.node.Anchor != "" && entry.node.Value == "":
			entry.fail("a value that starts with & is an anchor; put the value in quotes")
		case isNull(entry.node) && entry.node.Value == "":
			own, set := v.lookupEnv(name)
			if environment[name] = own; !set {
				entry.fail("it has no value, here or in your environment; give one, or \"\" for an empty one")
			}
		default:
			environment[name] = entry.text()
		}
	}
	return environment
}

// ports reads names, or names with numbers.
func (v value) ports() (ports []*api.ServiceComponent_Port) {
	for _, item := range v.items() {
		if item.node.Kind == yaml.ScalarNode {
			if item.node.ShortTag() == "!!int" {
				item.fail("a port needs a name; write `ports: [http]` to have one assigned, or `ports: {http: %.10s}`", item.node.Value)
			}
			ports = append(ports, &api.ServiceComponent_Port{Name: item.text()})
			continue
		}
		for name, number := range item.entries("a list of names, such as [http, admin]") {
			port := &api.ServiceComponent_Port{Name: name}
			if ports = append(ports, port); !isNull(number.node) {
				port.Number = int32(number.number(0, math.MaxUint16))
			}
		}
	}
	return ports
}

// readiness reports whether the file says which kind of check it is.
func (v value) readiness(check *api.ServiceComponent_Readiness) (given bool) {
	choose := func(v value, kind api.ServiceComponent_Readiness_Kind) {
		if given {
			v.fail("give only one of http, tcp and command")
		}
		check.Kind, given = kind, true
	}
	if v.node.Kind == yaml.ScalarNode {
		choose(v, []api.ServiceComponent_Readiness_Kind{api.ServiceComponent_Readiness_KIND_UNSPECIFIED, api.ServiceComponent_Readiness_KIND_EXITED,
			api.ServiceComponent_Readiness_KIND_TCP}[v.choice("running", "exited", "tcp")])
		return given
	}
	v.fields(fields{
		"http":     func(v value) { choose(v, api.ServiceComponent_Readiness_KIND_HTTP); check.Path = v.text() },
		"tcp":      func(v value) { choose(v, api.ServiceComponent_Readiness_KIND_TCP); check.Port = v.text() },
		"command":  func(v value) { choose(v, api.ServiceComponent_Readiness_KIND_COMMAND); check.Command = v.command() },
		"port":     func(v value) { check.Port = v.text() },
		"interval": func(v value) { check.IntervalMs = v.milliseconds() },
		"timeout":  func(v value) { check.TimeoutMs = v.milliseconds() },
	})
	if v.has("tcp") && v.has("port") {
		v.fail("tcp names the port itself; leave `port` out")
	}
	return given
}

// restart reports whether the file says when.
func (v value) restart(policy *api.ServiceComponent_Restart) (given bool) {
	when := func(v value) {
		policy.When, given = api.ServiceComponent_Restart_When(v.choice("always", "on-failure", "never")), true
	}
	if v.node.Kind == yaml.ScalarNode {
		when(v)
		return given
	}
	v.fields(fields{
		"when":        when,
		"retries":     func(v value) { policy.Retries = new(int32(v.number(0, math.MaxInt32))) },
		"backoff":     func(v value) { policy.BackoffMs = v.milliseconds() },
		"max-backoff": func(v value) { policy.MaxBackoffMs = v.milliseconds() },
	})
	return given
}
