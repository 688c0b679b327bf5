package rest

import (
	"cmp"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/adapter"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/hadoop/yarnview"
)

func (m *manager) nodes(x *exchange) error {
	states := x.items("states")
	for i, state := range states {
		if states[i] = strings.ToUpper(state); !slices.Contains(yarnview.NodeStates, states[i]) {
			return noConstant("org.apache.hadoop.yarn.api.records.NodeState", states[i])
		}
	}
	found, err := adapter.Call(x.ctx, m.Client.ListNodes, &api.ListNodesRequest{})
	if err != nil {
		return err
	}
	reports := slices.DeleteFunc(slices.Clone(found.GetReports()), func(report *api.NodeReport) bool {
		return len(states) > 0 && !slices.Contains(states, yarnview.Name(report.GetNode().GetState()))
	})
	return m.show(x, "nodes", wrapped, func(v view) { list(v.document, "node", reports, v.node) })
}

func (m *manager) node(x *exchange) error {
	id := x.r.PathValue("node")
	if _, _, err := net.SplitHostPort(id); err != nil {
		return refuse(http.StatusBadRequest, argumentClass, "Invalid NodeId [%s]. Expected host:port", id)
	}
	found, err := adapter.Call(x.ctx, m.Operator.GetNode, &api.GetNodeRequest{NodeId: id})
	if err != nil {
		return instead(err, api.ErrorKind_ERROR_KIND_NOT_FOUND, notFound("nodeId, %s, is not found", id))
	}
	return m.show(x, "node", wrapped, func(v view) { v.node(found.GetReport()) })
}

func (v view) node(report *api.NodeReport) {
	node, spec, sample := report.GetNode(), report.GetNode().GetSpec(), report.GetUtilization()
	present := slices.Contains([]api.NodeState{api.NodeState_NODE_STATE_RUNNING, api.NodeState_NODE_STATE_UNHEALTHY,
		api.NodeState_NODE_STATE_DECOMMISSIONING}, node.GetState())
	var address string
	var available *api.Resource
	if present {
		address = spec.GetId() // A node has one port.
	}
	if node.GetState() == api.NodeState_NODE_STATE_RUNNING {
		available = minus(spec.GetCapacity(), report.GetAllocated())
	}
	v.text("rack", cmp.Or(spec.GetRack(), cluster.DefaultRack))
	v.text("state", yarnview.Name(node.GetState()))
	v.text("id", spec.GetId())
	v.text("nodeHostName", cluster.NodeID(spec.GetId()).Host())
	v.text("nodeHTTPAddress", address)
	v.long("lastHealthUpdate", cmp.Or(report.GetLastHeardMs(), node.GetChangedMs()))
	v.text("version", spec.GetVersion())
	v.text("healthReport", node.GetHealthReport())
	v.int("numContainers", report.GetContainers())
	v.long("usedMemoryMB", report.GetAllocated().GetMemoryMb())
	v.long("availMemoryMB", available.GetMemoryMb())
	v.long("usedVirtualCores", report.GetAllocated().GetVcores())
	v.long("availableVirtualCores", available.GetVcores())
	v.percent("memUtilization", ratio(sample.GetNodeMemoryMb(), sample.GetMachineMemoryMb()))
	v.percent("cpuUtilization", ratio(sample.GetNodeVcores(), float64(sample.GetMachineCores())))
	for _, opportunistic := range []string{"numRunningOpportContainers", "usedMemoryOpportGB", "usedVirtualCoresOpport", "numQueuedContainers"} {
		v.int(opportunistic, 0)
	}
	if label := spec.GetLabel(); label != "" {
		v.texts("nodeLabels", label)
	}
	v.nothing("allocationTags")
	v.object("resourceUtilization", func() {
		v.long("nodePhysicalMemoryMB", sample.GetNodeMemoryMb())
		v.long("nodeVirtualMemoryMB", sample.GetNodeVirtualMemoryMb())
		v.float("nodeCPUUsage", sample.GetNodeVcores())
		v.long("aggregatedContainersPhysicalMemoryMB", sample.GetContainersMemoryMb())
		v.long("aggregatedContainersVirtualMemoryMB", sample.GetContainersVirtualMemoryMb())
		v.float("containersCPUUsage", sample.GetContainersVcores())
	})
	if present {
		v.resource("usedResource", report.GetAllocated())
		v.resource("availableResource", available)
	}
	v.nothing("nodeAttributesInfo")
	v.resource("totalResource", spec.GetCapacity())
}
