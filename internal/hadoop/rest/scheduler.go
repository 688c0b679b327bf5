package rest

import (
	"cmp"
	"math"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/adapter"
	"github.com/clew/clew/internal/hadoop/yarnview"
)

// queueTree is the manager's list of queues, as a tree.
type queueTree struct {
	root       *api.QueueReport
	byPath     map[string]*api.QueueReport
	preemption bool
}

func (m *manager) queues(x *exchange) (queueTree, error) {
	found, err := adapter.Call(x.ctx, m.Operator.DescribeQueues, &api.DescribeQueuesRequest{})
	tree := queueTree{byPath: map[string]*api.QueueReport{}, preemption: found.GetPreemptionEnabled()}
	for _, queue := range found.GetQueues() {
		tree.root, tree.byPath[queue.GetPath()] = cmp.Or(tree.root, queue), queue
	}
	return tree, err
}

func (t queueTree) children(parent *api.QueueReport) (children []*api.QueueReport) {
	for _, path := range parent.GetChildren() {
		children = append(children, t.byPath[path])
	}
	return children
}

// orUnlimited gives an absent limit the value that YARN gives it.
func orUnlimited(limit *int32) int32 {
	if limit == nil {
		return math.MaxInt32
	}
	return *limit
}

func (m *manager) scheduler(x *exchange) error {
	tree, err := m.queues(x)
	if err != nil {
		return err
	}
	return m.show(x, "scheduler", wrapped, func(v view) {
		v.object("schedulerInfo", func() {
			switch v.cluster.GetPolicy() {
			case api.Policy_POLICY_CAPACITY:
				capacityView{v, tree}.scheduler()
			case api.Policy_POLICY_FAIR:
				v.kind("fairScheduler")
				v.object("rootQueue", func() { v.fairQueue(tree, tree.root) })
			default:
				v.fifo(tree.root)
			}
		})
	})
}

func (v view) fifo(root *api.QueueReport) {
	total, load := v.cluster.GetCapacity().GetMemoryMb(), v.cluster.GetLoad()
	used := load.GetAllocated().GetMemoryMb()
	v.kind("fifoScheduler")
	v.float("capacity", 1)
	v.float("usedCapacity", ratio(used, total))
	v.text("qstate", yarnview.Name(root.GetState()))
	v.long("minQueueMemoryCapacity", v.cluster.GetMinimumAllocation().GetMemoryMb())
	v.long("maxQueueMemoryCapacity", v.cluster.GetMaximumAllocation().GetMemoryMb())
	v.int("numNodes", v.cluster.GetNodes().GetRunning()+v.cluster.GetNodes().GetDecommissioning())
	v.long("usedNodeCapacity", used)
	v.long("availNodeCapacity", total-used)
	v.long("totalNodeCapacity", total)
	v.int("numContainers", load.GetContainers())
}

func (v view) fairQueue(tree queueTree, queue *api.QueueReport) {
	part, load, settings := yarnview.Unlabelled(queue), queue.GetLoad(), cmp.Or(queue.GetConfig(), &api.QueueConfig{})
	minimum, masters, masterLimit := part.GetGuarantee(), part.GetMasters(), part.GetMasterLimit()
	if queue.GetLeaf() {
		v.kind("fairSchedulerLeafQueueInfo")
	} else {
		masters, masterLimit = nil, nil
	}
	if queue == tree.root {
		minimum = nil
	}
	v.int("maxApps", orUnlimited(settings.MaxRunningApplications))
	v.resource("minResources", minimum)
	v.resource("maxResources", part.GetMaximum())
	v.resource("usedResources", load.GetAllocated())
	v.resource("amUsedResources", masters)
	v.resource("amMaxResources", masterLimit)
	v.resource("demandResources", combine(plus(load.GetAllocated(), load.GetPending()), queue.GetMaximum(), func(a, b int64) int64 { return min(a, b) }))
	v.resource("steadyFairResources", part.GetSteadyShare())
	v.resource("fairResources", part.GetFairShare())
	v.resource("clusterResources", v.cluster.GetCapacity())
	v.resource("reservedResources", load.GetReserved())
	v.resource("maxContainerAllocation", queue.GetMaximumAllocation())
	v.int("pendingContainers", load.GetPendingContainers())
	v.int("allocatedContainers", load.GetContainers())
	v.int("reservedContainers", load.GetReservedContainers())
	v.text("queueName", queue.GetPath())
	if policy := yarnview.Name(settings.GetOrdering()); settings.GetOrdering() == api.Ordering_ORDERING_FAIR {
		v.text("schedulingPolicy", strings.ToLower(policy))
	} else {
		v.text("schedulingPolicy", policy)
	}
	v.bool("preemptable", !settings.GetPreemption().GetExempt())
	if queue.GetLeaf() {
		v.int("numPendingApps", queue.GetPendingApplications())
		v.int("numActiveApps", queue.GetActiveApplications())
	} else if children := tree.children(queue); len(children) > 0 {
		v.object("childQueues", func() {
			list(v.document, "queue", children, func(child *api.QueueReport) { v.fairQueue(tree, child) })
		})
	}
}
