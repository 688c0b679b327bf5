package core

import (
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"

	"github.com/clew/clew/am/service/internal/spec"
	"github.com/clew/clew/api"
)

// Status describes the service as of the last Decide.
func (c *Core) Status() *api.ServiceStatus {
	r := c.record
	status := &api.ServiceStatus{Name: r.GetCurrent().GetSpec().GetName(), Phase: c.phase(), Message: r.GetMessage(), Failures: slices.Clone(c.failures),
		Version: r.GetCurrent().GetNumber(), NextVersion: r.GetNext().GetNumber(), PreviousVersion: r.GetPrevious().GetNumber()}
	if r.GetEnd() != nil {
		status.Message = r.GetEnd().GetMessage()
	}
	for _, g := range c.ordered() {
		component := &api.ServiceStatus_Component{Name: g.name}
		for _, s := range g.slots {
			if s.want != nil {
				if component.Count++; c.available(s) {
					component.Ready++
				}
			}
			for _, i := range s.instances {
				component.Instances = append(component.Instances, &api.ServiceStatus_Instance{Name: s.name(), Phase: i.phase(), Version: i.revision,
					ContainerId: i.id, NodeId: i.node, Addresses: i.addresses(), Restarts: int32(s.restarts), Detail: i.report.GetDetail()})
			}
			if s.want != nil && s.keeper() == nil && (s == c.step || !s.has(s.holdsOn)) {
				component.Instances = append(component.Instances, c.vacancy(s))
			}
		}
		status.Components = append(status.Components, component)
	}
	return status
}

func (c *Core) phase() api.ServicePhase {
	switch {
	case c.record.GetEnd() != nil:
		return api.ServicePhase_SERVICE_PHASE_STOPPING
	case c.record.GetNext() != nil:
		return api.ServicePhase_SERVICE_PHASE_UPGRADING
	case c.nextStep() != nil:
		return api.ServicePhase_SERVICE_PHASE_ROLLING_BACK
	case c.whole():
		return api.ServicePhase_SERVICE_PHASE_READY
	case c.record.GetWasReady():
		return api.ServicePhase_SERVICE_PHASE_DEGRADED
	}
	return api.ServicePhase_SERVICE_PHASE_STARTING
}

func (i *instance) phase() api.InstancePhase {
	switch {
	case i.leaving():
		return api.InstancePhase_INSTANCE_PHASE_STOPPING
	case !i.drainingSince.IsZero():
		return api.InstancePhase_INSTANCE_PHASE_DRAINING
	case i.silent:
		return api.InstancePhase_INSTANCE_PHASE_SILENT
	case i.report == nil:
		return api.InstancePhase_INSTANCE_PHASE_STARTING
	}
	return i.report.GetPhase()
}

func (i *instance) addresses() map[string]string {
	addresses := map[string]string{}
	for name, port := range i.report.GetPorts() {
		addresses[name] = net.JoinHostPort(hostOf(i.node), strconv.Itoa(int(port)))
	}
	return addresses
}

// vacancy describes a slot that lacks the instance that it should have.
func (c *Core) vacancy(s *slot) *api.ServiceStatus_Instance {
	status := &api.ServiceStatus_Instance{Name: s.name(), Version: s.revision, Restarts: int32(s.restarts)}
	switch c.outcome(s) {
	case succeeded:
		status.Phase = api.InstancePhase_INSTANCE_PHASE_SUCCEEDED
	case failed:
		status.Phase, status.Detail = api.InstancePhase_INSTANCE_PHASE_FAILED, "it has no retries left; scaling its component starts it again"
	default:
		status.Phase, status.Detail = api.InstancePhase_INSTANCE_PHASE_WAITING, c.waitsFor(s)
	}
	return status
}

func (c *Core) waitsFor(s *slot) string {
	switch blocker := c.blocker(s); {
	case c.now.Before(s.notBefore):
		return fmt.Sprintf("it backs off before try %d", s.failures+1)
	case blocker != "":
		return "it waits for " + blocker + " to be ready"
	case c.placement.refusals[s.kind()].why != "":
		return c.placement.refusals[s.kind()].why
	case len(s.instances) > 0 && s.want.GetStopFirst():
		return "it waits for the old instance to end"
	case s.want.GetSpread() == api.ServiceComponent_SPREAD_REQUIRED && len(c.crowded(s)) > 0:
		return "it waits for a container on a host with no other instance of " + s.group.name
	}
	return "it waits for a container"
}

// Endpoints lists the ports of the instances that serve.
func (c *Core) Endpoints() []*api.ServiceEndpoint {
	var endpoints []*api.ServiceEndpoint
	for s := range c.slots() {
		for _, i := range s.instances {
			if !i.serving() {
				continue
			}
			addresses := i.addresses()
			for _, port := range slices.Sorted(maps.Keys(addresses)) {
				endpoints = append(endpoints, &api.ServiceEndpoint{Component: s.group.name, Port: port, Instance: s.name(), Address: addresses[port]})
			}
		}
	}
	return endpoints
}

// CheckLookup refuses a component or a port that the service does not have. Either may be empty.
func (c *Core) CheckLookup(component, port string) error {
	var components, ports []string
	for _, version := range []*api.ServiceRecord_Version{c.record.GetCurrent(), c.record.GetNext()} {
		for _, one := range version.GetSpec().GetComponents() {
			if components = append(components, one.GetName()); component == "" || component == one.GetName() {
				ports = append(ports, spec.Names(one.GetPorts())...)
			}
		}
	}
	distinct := func(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }
	switch {
	case component != "" && !slices.Contains(components, component):
		return invalid("%s", spec.Unknown("component", component, distinct(components)))
	case port != "" && !slices.Contains(ports, port):
		return invalid("%s", spec.Unknown("port", port, distinct(ports)))
	}
	return nil
}
