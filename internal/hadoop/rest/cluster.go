package rest

import (
	"cmp"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/adapter"
	"github.com/clew/clew/internal/hadoop/yarnview"
	"github.com/clew/clew/internal/version"
)

// hadoopVersion is the release whose answers these routes follow. Scripts choose what to ask for by it.
const hadoopVersion = "3.4.2"

func (m *manager) info(x *exchange) error {
	state, store := "ACTIVE", "clew's event log, in a file"
	cluster, err := m.cluster(x)
	if api.KindOf(err) == api.ErrorKind_ERROR_KIND_NOT_LEADER {
		state = "STANDBY"
	} else if err != nil {
		return err
	}
	if cluster.GetSharedLog() || state == "STANDBY" {
		store = "clew's event log, on Kafka"
	}
	return x.answer("clusterInfo", wrapped, func(d *document) {
		d.long("id", cluster.GetTimestampMs())
		d.long("startedOn", m.started.UnixMilli())
		d.text("state", "STARTED")
		d.text("haState", state)
		d.text("rmStateStoreName", store)
		d.versions("resourceManager")
		d.text("haZooKeeperConnectionState", "clew elects its leader through its log, with no ZooKeeper.")
	})
}

func (d *document) versions(daemon string) {
	built := commitTime()
	for _, prefix := range []string{daemon, "hadoop"} {
		d.text(prefix+"Version", hadoopVersion)
		d.text(prefix+"BuildVersion", hadoopVersion+" from clew "+version.String())
		d.text(prefix+"VersionBuiltOn", built)
	}
}

// commitTime is empty for a build that was not made from a repository.
func commitTime() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			if at, err := time.Parse(time.RFC3339, setting.Value); err == nil && setting.Key == "vcs.time" {
				return at.UTC().Format("2006-01-02T15:04Z")
			}
		}
	}
	return ""
}

func (m *manager) metrics(x *exchange) error {
	cluster, err := m.cluster(x)
	if err != nil {
		return err
	}
	// Only the fields that say so count the nodes that have a label.
	total, load := cluster.GetCapacity(), cluster.GetLoad()
	if slices.ContainsFunc(cluster.GetLabels(), func(label *api.LabelReport) bool { return label.GetName() != "" }) {
		tree, err := m.queues(x)
		if err != nil {
			return err
		}
		total, load = yarnview.Unlabelled(tree.root).GetTotal(), yarnview.Unlabelled(tree.root).GetLoad()
	}
	starting, err := m.starting(x, cluster.GetApplications().GetAccepted())
	if err != nil {
		return err
	}
	return x.answer("clusterMetrics", wrapped, func(d *document) { view{document: d, cluster: cluster}.metrics(total, load, starting) })
}

// maxAcceptedRead is YARN's default for all unfinished applications.
const maxAcceptedRead = 10_000

// starting counts the accepted applications whose master has a container, which to YARN's metrics are running.
// With too many to read for each call, it counts none.
func (m *manager) starting(x *exchange, accepted int64) (count int64, _ error) {
	if accepted == 0 || accepted > maxAcceptedRead {
		return 0, nil
	}
	request := &api.ListApplicationsRequest{States: []api.ApplicationState{api.ApplicationState_APPLICATION_STATE_ACCEPTED}}
	for report, err := range m.pages(x.ctx, request, pageSize) {
		if err != nil {
			return 0, err
		} else if yarnview.LastAttempt(report.GetApplication()).GetMasterContainerId() != "" {
			count++
		}
	}
	return min(count, accepted), nil
}

func (v view) metrics(total *api.Resource, load *api.Load, starting int64) {
	apps, nodes, used := v.cluster.GetApplications(), v.cluster.GetNodes(), v.cluster.GetUtilization()
	v.long("appsSubmitted", apps.GetSubmitted())
	v.long("appsCompleted", apps.GetFinished())
	v.long("appsPending", apps.GetAccepted()-starting)
	v.long("appsRunning", apps.GetRunning()+starting)
	v.long("appsFailed", apps.GetFailed())
	v.long("appsKilled", apps.GetKilled())

	available := minus(minus(total, load.GetAllocated()), load.GetReserved())
	v.long("reservedMB", load.GetReserved().GetMemoryMb())
	v.long("availableMB", max(0, available.GetMemoryMb()))
	v.long("allocatedMB", load.GetAllocated().GetMemoryMb())
	v.long("pendingMB", load.GetPending().GetMemoryMb())
	v.long("reservedVirtualCores", load.GetReserved().GetVcores())
	v.long("availableVirtualCores", available.GetVcores())
	v.long("allocatedVirtualCores", load.GetAllocated().GetVcores())
	v.long("pendingVirtualCores", load.GetPending().GetVcores())
	v.int("containersAllocated", load.GetContainers())
	v.int("containersReserved", load.GetReservedContainers())
	v.int("containersPending", load.GetPendingContainers())

	// YARN scales the machines' load to the vcores that they offer.
	busy := ratio(used.GetNodeVcores(), float64(used.GetMachineCores()))
	v.long("totalMB", total.GetMemoryMb())
	v.long("utilizedMB", used.GetContainersMemoryMb())
	v.long("totalVirtualCores", total.GetVcores())
	v.long("utilizedVirtualCores", int64(busy*float64(v.cluster.GetCapacity().GetVcores())))
	v.long("utilizedMBPercent", int64(100*ratio(used.GetNodeMemoryMb(), used.GetMachineMemoryMb())))
	v.long("utilizedVirtualCoresPercent", int64(100*busy))
	v.int("rmSchedulerBusyPercent", -1)

	v.int("totalNodes", nodes.GetRunning()+nodes.GetUnhealthy()+nodes.GetLost()+nodes.GetDecommissioned()+nodes.GetShutdown())
	v.int("lostNodes", nodes.GetLost())
	v.int("unhealthyNodes", nodes.GetUnhealthy())
	v.int("decommissioningNodes", nodes.GetDecommissioning())
	v.int("decommissionedNodes", nodes.GetDecommissioned())
	v.int("rebootedNodes", 0)
	v.int("activeNodes", nodes.GetRunning())
	v.int("shutdownNodes", nodes.GetShutdown())
	v.int("containerAssignedPerSecond", 0)

	v.resource("totalUsedResourcesAcrossPartition", v.cluster.GetLoad().GetAllocated())
	v.resource("totalClusterResourcesAcrossPartition", v.cluster.GetCapacity())
	v.resource("totalReservedResourcesAcrossPartition", v.cluster.GetLoad().GetReserved())
	v.int("totalAllocatedContainersAcrossPartition", v.cluster.GetLoad().GetContainers())
	v.bool("crossPartitionMetricsAvailable", true)
	v.int("rmEventQueueSize", 0)
	v.int("schedulerEventQueueSize", 0)
}

func (m *manager) statistics(x *exchange) error {
	states, err := appStates(x.items("states"))
	if err != nil {
		return err
	} else if len(states) == 0 {
		states = yarnview.AppStates
	}
	types := x.items("applicationTypes")
	for i := range types {
		types[i] = strings.ToLower(types[i])
	}
	if types = slices.Compact(slices.Sorted(slices.Values(types))); len(types) > 1 {
		return badRequest("# of applicationTypes = %d, we temporarily support at most one applicationType", len(types))
	}
	found, err := adapter.Call(x.ctx, m.Operator.CountApplications, &api.CountApplicationsRequest{Types: types})
	if err != nil {
		return err
	}
	kind, counts := cmp.Or(strings.Join(types, ""), "*"), found.GetAll()
	if kind != "*" {
		counts = found.GetByType()[kind]
	}
	byState := map[string]int64{"ACCEPTED": counts.GetAccepted(), "RUNNING": counts.GetRunning(),
		"FINISHED": counts.GetFinished(), "FAILED": counts.GetFailed(), "KILLED": counts.GetKilled()}
	return x.answer("appStatInfo", wrapped, func(d *document) {
		list(d, "statItem", states, func(state string) {
			d.text("state", state)
			d.text("type", kind)
			d.long("count", byState[state])
		})
	})
}

// appStates returns YARN's spelling of each state that is named, once.
func appStates(given []string) (names []string, _ error) {
	for _, item := range given {
		name := strings.ToUpper(item)
		if !slices.Contains(yarnview.AppStates, name) {
			return nil, invalidState(item, yarnview.AppStates...)
		} else if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names, nil
}

func invalidState(given string, known ...string) error {
	return badRequest("Invalid application-state %s specified. It should be one of [%s]", given, strings.Join(known, ", "))
}
