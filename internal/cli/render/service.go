package render

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/text"
)

// ServiceSpec writes a row for each component of a service's file.
func ServiceSpec(spec *api.ServiceSpec) string {
	rows := [][]string{{"COMPONENT", "COUNT", "SIZE", "PORTS", "AFTER", "COMMAND"}}
	for _, c := range spec.GetComponents() {
		var ports []string
		for _, port := range c.GetPorts() {
			ports = append(ports, strings.TrimSuffix(fmt.Sprintf("%s=%d", port.GetName(), port.GetNumber()), "=0"))
		}
		rows = append(rows, []string{c.GetName(), fmt.Sprint(c.GetCount()), cluster.Describe(c.GetResource()),
			cmp.Or(strings.Join(ports, ","), "-"), cmp.Or(strings.Join(c.GetAfter(), ","), "-"), Fit(text.Line(strings.Join(c.GetCommand(), " ")), 80)})
	}
	return fmt.Sprintf("The service %s is valid.\n\n%s", spec.GetName(), table("lrllll", rows))
}

func servicePhase(status *api.ServiceStatus) string {
	if status.GetPhase() == api.ServicePhase_SERVICE_PHASE_UNSPECIFIED {
		return "UNKNOWN"
	}
	return Enum(status.GetPhase())
}

func serviceVersion(status *api.ServiceStatus) string {
	switch {
	case status.GetVersion() == 0:
		return "-"
	case status.GetNextVersion() != 0:
		return fmt.Sprintf("%d to %d", status.GetVersion(), status.GetNextVersion())
	}
	return fmt.Sprint(status.GetVersion())
}

func serviceReady(status *api.ServiceStatus) string {
	if status.GetVersion() == 0 {
		return "-"
	}
	var ready, count int32
	for _, component := range status.GetComponents() {
		ready, count = ready+component.GetReady(), count+component.GetCount()
	}
	return fmt.Sprintf("%d/%d", ready, count)
}

// Services writes a row for each service.
func Services(statuses []*api.ServiceStatus) string {
	rows := [][]string{{"NAME", "USER", "STATE", "READY", "VERSION", "APPLICATION"}}
	for _, s := range statuses {
		rows = append(rows, []string{s.GetName(), s.GetUser(), servicePhase(s), serviceReady(s), serviceVersion(s), s.GetApplicationId()})
	}
	return table("lllrll", rows)
}

func addresses(instance *api.ServiceStatus_Instance) string {
	var pairs []string
	for _, port := range slices.Sorted(maps.Keys(instance.GetAddresses())) {
		pairs = append(pairs, port+"="+instance.GetAddresses()[port])
	}
	return strings.Join(pairs, " ")
}

// ServiceStatus writes a service's instances and, unless all is well, its last failure.
func ServiceStatus(status *api.ServiceStatus) string {
	out := text.Line(fmt.Sprintf("%s (%s) is %s", status.GetName(), status.GetApplicationId(), servicePhase(status)))
	if status.GetVersion() != 0 {
		out += fmt.Sprintf(": version %s, %s ready", serviceVersion(status), serviceReady(status))
	}
	if out += "\n"; status.GetMessage() != "" {
		out += text.Lines(strings.TrimSpace(status.GetMessage())) + "\n"
	}
	rows := [][]string{{"INSTANCE", "STATE", "VERSION", "RESTARTS", "CONTAINER", "NODE", "ADDRESSES"}}
	for _, component := range status.GetComponents() {
		for _, i := range component.GetInstances() {
			last := addresses(i)
			if i.GetDetail() != "" {
				last = strings.TrimSpace(last + " (" + i.GetDetail() + ")")
			}
			rows = append(rows, []string{i.GetName(), Enum(i.GetPhase()), fmt.Sprint(i.GetVersion()), fmt.Sprint(i.GetRestarts()),
				cmp.Or(i.GetContainerId(), "-"), cmp.Or(i.GetNodeId(), "-"), last})
		}
	}
	if len(rows) > 1 {
		out += "\n" + table("llrrlll", rows)
	}
	if failures := status.GetFailures(); len(failures) > 0 {
		if last := failures[len(failures)-1]; !strings.Contains(status.GetMessage(), last.GetContainerId()) {
			out += text.Lines(fmt.Sprintf("\nThe last failure was that of %s (%s), at %s: %s\n", last.GetInstance(), last.GetContainerId(), Time(last.GetTimeMs()), last.GetMessage()))
		}
	}
	return out
}

// InstanceNews says in one line how an instance is.
func InstanceNews(instance *api.ServiceStatus_Instance) string {
	name := instance.GetName() + " v" + strconv.Itoa(int(instance.GetVersion()))
	switch phase := instance.GetPhase(); phase {
	case api.InstancePhase_INSTANCE_PHASE_WAITING, api.InstancePhase_INSTANCE_PHASE_FAILED:
		return name + ": " + instance.GetDetail()
	case api.InstancePhase_INSTANCE_PHASE_SUCCEEDED:
		return name + " has succeeded"
	case api.InstancePhase_INSTANCE_PHASE_STARTING:
		return name + " is starting on " + instance.GetNodeId()
	case api.InstancePhase_INSTANCE_PHASE_READY:
		return strings.TrimSuffix(name+" is ready: "+addresses(instance), ": ")
	default:
		return strings.TrimSuffix(name+" is "+strings.ToLower(Enum(phase))+": "+instance.GetDetail(), ": ")
	}
}

// Gist cuts a failure's message to how the process ended and the last line that it wrote.
func Gist(message string) string {
	lines := strings.Split(strings.TrimSpace(message), "\n")
	if len(lines) == 1 {
		return lines[0]
	}
	return lines[0] + " " + lines[len(lines)-1]
}

// Endpoints writes a row for each endpoint.
func Endpoints(endpoints []*api.ServiceEndpoint) string {
	rows := [][]string{{"COMPONENT", "PORT", "INSTANCE", "ADDRESS"}}
	for _, e := range endpoints {
		rows = append(rows, []string{e.GetComponent(), e.GetPort(), e.GetInstance(), e.GetAddress()})
	}
	return table("llll", rows)
}

// EndpointsLine writes one object, whose list is there even if it is empty.
func EndpointsLine(w io.Writer, endpoints []*api.ServiceEndpoint) error {
	return JSONLine(w, map[string][]*api.ServiceEndpoint{"endpoints": append([]*api.ServiceEndpoint{}, endpoints...)})
}
