package ipc

import (
	"cmp"
	"net/url"
	"strconv"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/hadoop/yarnpb"
	"github.com/clew/clew/internal/hadoop/yarnview"
)

// noExitStatus is that of a container that has not ended.
const noExitStatus = -1000

// The ids that these three take are clew's own, so they parse.

func appID(text string) *yarnpb.AppID {
	id, _ := cluster.ParseAppID(text)
	return yarnpb.NewAppID(id)
}

func attemptID(text string) *yarnpb.AttemptID {
	id, _ := cluster.ParseAttemptID(text)
	return yarnpb.NewAttemptID(id)
}

func containerID(text string) *yarnpb.ContainerID {
	id, _ := cluster.ParseContainerID(text)
	return yarnpb.NewContainerID(id)
}

func containerIDs(ids []*yarnpb.ContainerID) []string {
	return each(ids, func(id *yarnpb.ContainerID) string { return id.ID().String() })
}

func nodeID(text string) *yarnpb.NodeID {
	host := cluster.NodeID(text).Host()
	port, _ := strconv.ParseInt(strings.TrimPrefix(text, host+":"), 10, 32)
	return &yarnpb.NodeID{Host: &host, Port: new(int32(port))}
}

// nodeName is a node's id or, for port 0, its host.
func nodeName(id *yarnpb.NodeID) string {
	if id.GetPort() == 0 {
		return id.GetHost()
	}
	return id.GetHost() + ":" + strconv.Itoa(int(id.GetPort()))
}

// httpAddress is where a node serves HTTP, with no scheme.
func httpAddress(id, nodeURL string) *string {
	if parsed, err := url.Parse(nodeURL); err == nil && parsed.Host != "" {
		return &parsed.Host
	}
	return &id
}

func priority(value int32) *yarnpb.Priority { return &yarnpb.Priority{Value: &value} }

func each[From, To any](all []From, convert func(From) To) []To {
	converted := make([]To, len(all))
	for i, one := range all {
		converted[i] = convert(one)
	}
	return converted
}

func containerStatus(id string, exit *api.Exit) *yarnpb.ContainerStatus {
	status := &yarnpb.ContainerStatus{Id: containerID(id), State: yarnpb.ContainerState_CONTAINER_STATE_RUNNING.Enum(),
		Diagnostics: new(exit.GetDiagnostics()), ExitStatus: new(int32(noExitStatus))}
	if exit != nil {
		status.State, status.ExitStatus = yarnpb.ContainerState_CONTAINER_STATE_COMPLETE.Enum(), new(exit.GetStatus())
	}
	return status
}

func nodeState(state api.NodeState) yarnpb.NodeState {
	return yarnpb.NodeState(yarnpb.NodeState_value["NODE_STATE_"+yarnview.Name(state)])
}

func (u units) node(report *api.NodeReport) *yarnpb.Node {
	node, spec := report.GetNode(), report.GetNode().GetSpec()
	written := &yarnpb.Node{
		Id: nodeID(spec.GetId()), HttpAddress: httpAddress(spec.GetId(), spec.GetUrl()), Rack: new(cmp.Or(spec.GetRack(), cluster.DefaultRack)),
		Used: u.write(report.GetAllocated()), Capacity: u.write(spec.GetCapacity()), Containers: new(report.GetContainers()),
		State: nodeState(node.GetState()).Enum(), Health: new(node.GetHealthReport()), HealthMs: new(max(report.GetLastHeardMs(), node.GetChangedMs())),
	}
	if label := spec.GetLabel(); label != "" {
		written.Labels = []string{label}
	}
	if deadline := node.GetDecommissionDeadlineMs(); deadline != 0 {
		written.DrainSeconds = new(uint32(min(max(0, deadline-node.GetChangedMs())/1000, unlimited)))
	}
	return written
}

func signalRequest(r *yarnpb.SignalRequest) *api.SignalContainerRequest {
	return &api.SignalContainerRequest{ContainerId: r.GetId().ID().String(), Signal: api.Signal(r.GetSignal())} // The numbers are the same.
}
