package rest

import (
	"cmp"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/hadoop/yarnview"
)

// capacityView writes the queues in the Capacity Scheduler's shape.
type capacityView struct {
	view
	tree queueTree
}

func (v capacityView) scheduler() {
	root := v.tree.root
	v.kind("capacityScheduler")
	v.float("capacity", 100)
	v.percent("usedCapacity", yarnview.Unlabelled(root).GetUsedCapacity())
	v.float("maxCapacity", 100)
	v.weights(root, "")
	v.vector(root, "")
	v.text("queueName", root.GetName())
	v.text("queuePath", root.GetPath())
	v.parallelism(root)
	v.bool("isAbsoluteResource", false)
	v.children(root)
	v.capacities(root)
	v.health()
	v.access(root)
	v.creation(root)
}

func (v capacityView) children(parent *api.QueueReport) {
	v.object("queues", func() { list(v.document, "queue", v.tree.children(parent), v.queue) })
}

func (v capacityView) queue(queue *api.QueueReport) {
	part, load, settings := yarnview.Unlabelled(queue), queue.GetLoad(), queue.GetConfig()
	if queue.GetLeaf() {
		v.kind("capacitySchedulerLeafQueueInfo")
	}
	v.text("queuePath", queue.GetPath())
	v.percent("capacity", part.GetCapacity())
	v.percent("usedCapacity", part.GetUsedCapacity())
	v.percent("maxCapacity", part.GetMaximumCapacity())
	v.percent("absoluteCapacity", part.GetAbsoluteCapacity())
	v.percent("absoluteMaxCapacity", part.GetAbsoluteMaximumCapacity())
	v.percent("absoluteUsedCapacity", part.GetAbsoluteUsedCapacity())
	v.weights(queue, "")
	v.int("numApplications", queue.GetActiveApplications()+queue.GetPendingApplications())
	v.parallelism(queue)
	v.text("queueName", queue.GetName())
	v.bool("isAbsoluteResource", mode(queue) == "absolute")
	v.text("state", yarnview.Name(queue.GetState()))
	if !queue.GetLeaf() {
		v.children(queue)
	}
	v.resource("resourcesUsed", part.GetLoad().GetAllocated())
	v.bool("hideReservationQueues", false)
	if settings.GetAllLabels() {
		v.texts("nodeLabels", "*")
	} else {
		v.texts("nodeLabels", settings.GetLabels()...)
	}
	v.int("allocatedContainers", load.GetContainers())
	v.int("reservedContainers", load.GetReservedContainers())
	v.int("pendingContainers", load.GetPendingContainers())
	v.capacities(queue)
	v.usages("resources", partitionUsages(queue)...)
	v.resource("minEffectiveCapacity", part.GetGuarantee())
	v.resource("maxEffectiveCapacity", part.GetMaximum())
	v.access(queue)
	v.bool("autoCreateChildQueueEnabled", eligibility(queue) == "legacy")
	v.nothing("leafQueueTemplate")
	if v.creation(queue); queue.GetLeaf() {
		v.leaf(queue)
	}
}

func (v capacityView) parallelism(queue *api.QueueReport) {
	v.int("maxParallelApps", orUnlimited(cmp.Or(queue.GetConfig(), &api.QueueConfig{}).MaxRunningApplications))
}

// masterLimits gives a limit that is absent as the queue's maximum, which then binds instead.
func masterLimits(part *api.QueuePartition) *masterUsage {
	limit := cmp.Or(part.GetMasterLimit(), part.GetMaximum())
	return &masterUsage{part.GetMasters(), limit, cmp.Or(part.GetUserMasterLimit(), limit)}
}

func partitionUsages(queue *api.QueueReport) (all []usage) {
	for _, part := range queue.GetPartitions() {
		u := usage{part.GetLabel(), part.GetLoad().GetAllocated(), part.GetLoad().GetReserved(), part.GetLoad().GetPending(), nil}
		if queue.GetLeaf() {
			u.masters = masterLimits(part)
		}
		all = append(all, u)
	}
	return all
}

func (v capacityView) capacities(queue *api.QueueReport) {
	v.object("capacities", func() {
		list(v.document, "queueCapacitiesByPartition", queue.GetPartitions(), func(part *api.QueuePartition) {
			v.text("partitionName", part.GetLabel())
			v.vector(queue, part.GetLabel())
			v.percent("capacity", part.GetCapacity())
			v.percent("usedCapacity", part.GetUsedCapacity())
			v.percent("maxCapacity", part.GetMaximumCapacity())
			v.percent("absoluteCapacity", part.GetAbsoluteCapacity())
			v.percent("absoluteUsedCapacity", part.GetAbsoluteUsedCapacity())
			v.percent("absoluteMaxCapacity", part.GetAbsoluteMaximumCapacity())
			v.percent("maxAMLimitPercentage", queue.GetConfig().GetMaxMasterShare())
			v.weights(queue, part.GetLabel())
			v.resource("configuredMinResource", v.absolute(configured(queue, part.GetLabel()).GetGuarantee()))
			v.resource("configuredMaxResource", v.absolute(configured(queue, part.GetLabel()).GetMaximum()))
			v.resource("effectiveMinResource", part.GetGuarantee())
			v.resource("effectiveMaxResource", part.GetMaximum())
		})
	})
}

func (v capacityView) leaf(queue *api.QueueReport) {
	settings, masters, factor := queue.GetConfig(), masterLimits(yarnview.Unlabelled(queue)), -1.0
	if limit := settings.GetUserLimit(); limit != nil && limit.Factor != nil {
		factor = limit.GetFactor()
	}
	most := orUnlimited(queue.MaxApplications)
	perUser := most
	if factor >= 0 && queue.MaxApplications != nil {
		perUser = int32(min(float64(most), float64(most)*settings.GetUserLimit().GetMinimumPercent()/100*factor))
	}
	v.int("numActiveApplications", queue.GetActiveApplications())
	v.int("numPendingApplications", queue.GetPendingApplications())
	v.int("numContainers", queue.GetLoad().GetContainers())
	v.int("maxApplications", most)
	v.int("maxApplicationsPerUser", perUser)
	v.float("userLimit", settings.GetUserLimit().GetMinimumPercent())
	v.object("users", func() {
		list(v.document, "user", queue.GetUsers(), func(user *api.QueueUser) { v.user(user, masters.userLimit) })
	})
	v.float("userLimitFactor", factor)
	v.float("configuredMaxAMResourceLimit", settings.GetMaxMasterShare())
	v.resource("AMResourceLimit", masters.limit)
	v.resource("usedAMResource", masters.used)
	v.resource("userAMResourceLimit", masters.userLimit)
	v.bool("preemptionDisabled", !v.tree.preemption || settings.GetPreemption().GetExempt())
	v.bool("intraQueuePreemptionDisabled", true)
	v.optional("defaultNodeLabelExpression", settings.GetDefaultLabel())
	v.int("defaultPriority", settings.GetDefaultApplicationPriority())
	v.bool("isAutoCreatedLeafQueue", queue.GetDynamic() && mode(queue) != "weight")
	v.long("maxApplicationLifetime", cmp.Or(settings.GetMaxLifetimeMs()/1000, -1))
	v.long("defaultApplicationLifetime", cmp.Or(settings.GetDefaultLifetimeMs()/1000, -1))
}

func (v capacityView) user(user *api.QueueUser, masterLimit *api.Resource) {
	load := user.GetLoad()
	v.text("username", user.GetName())
	v.resource("resourcesUsed", load.GetAllocated())
	v.int("numPendingApplications", user.GetPendingApplications())
	v.int("numActiveApplications", user.GetActiveApplications())
	v.resource("AMResourceUsed", user.GetMasters())
	v.resource("userResourceLimit", user.GetLimit())
	v.usages("resources", usage{"", load.GetAllocated(), load.GetReserved(), load.GetPending(), &masterUsage{used: user.GetMasters(), limit: masterLimit}})
	v.float("userWeight", user.GetWeight())
	v.bool("isActive", load.GetPendingContainers() > 0 && user.GetActiveApplications() > 0)
}

// health has YARN's shape before any scheduling: clew schedules when something changes, and has no rounds to describe.
func (v capacityView) health() {
	v.object("health", func() {
		v.long("lastrun", v.cluster.GetTimeMs())
		list(v.document, "operationsInfo", []string{"last-allocation", "last-release", "last-preemption", "last-reservation"}, func(operation string) {
			v.text("operation", operation)
			for _, field := range []string{"nodeId", "containerId", "queue"} {
				v.text(field, "N/A")
			}
		})
		list(v.document, "lastRunDetails", []string{"releases", "allocations", "reservations"}, func(operation string) {
			v.text("operation", operation)
			v.int("count", 0)
			v.resource("resources", nil)
		})
	})
}

var orderings = map[api.Ordering]string{
	api.Ordering_ORDERING_FIFO: "fifo", api.Ordering_ORDERING_FAIR: "fair", api.Ordering_ORDERING_DRF: "fair",
	api.Ordering_ORDERING_UTILIZATION: "utilization", api.Ordering_ORDERING_PRIORITY_UTILIZATION: "priority-utilization",
}

func (v capacityView) access(queue *api.QueueReport) {
	settings := queue.GetConfig()
	prioritized := &api.Acl{Everyone: len(settings.GetPriorityAcls()) == 0}
	for _, entry := range settings.GetPriorityAcls() {
		acl := entry.GetAcl()
		prioritized = &api.Acl{Everyone: prioritized.GetEveryone() || acl.GetEveryone(),
			Users: append(prioritized.Users, acl.GetUsers()...), Groups: append(prioritized.Groups, acl.GetGroups()...)}
	}
	acls := map[string]*api.Acl{"ADMINISTER_QUEUE": settings.GetAdministerAcl(), "APPLICATION_MAX_PRIORITY": prioritized, "SUBMIT_APP": settings.GetSubmitAcl()}
	v.resource("maximumAllocation", queue.GetMaximumAllocation())
	v.object("queueAcls", func() {
		list(v.document, "queueAcl", []string{"ADMINISTER_QUEUE", "APPLICATION_MAX_PRIORITY", "SUBMIT_APP"}, func(kind string) {
			v.text("accessType", kind)
			v.text("accessControlList", hadoopACL(acls[kind]))
		})
	})
	v.int("queuePriority", settings.GetPriority())
	v.text("orderingPolicyInfo", orderings[settings.GetOrdering()])
}

func hadoopACL(acl *api.Acl) string {
	if acl.GetEveryone() {
		return "*"
	}
	return strings.Join(acl.GetUsers(), ",") + " " + strings.Join(acl.GetGroups(), ",")
}
