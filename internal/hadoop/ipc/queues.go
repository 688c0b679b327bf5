package ipc

import (
	"context"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/adapter"
	"github.com/clew/clew/internal/hadoop/yarnpb"
	"github.com/clew/clew/internal/hadoop/yarnview"
)

// The yarn command chooses a queue's layout by these.
var schedulerNames = map[api.Policy]string{
	api.Policy_POLICY_FIFO: "FifoScheduler", api.Policy_POLICY_CAPACITY: "CapacityScheduler", api.Policy_POLICY_FAIR: "FairScheduler",
}

// queue answers with no queue if there is none of the name, as YARN does.
func (m manager) queue(ctx context.Context, r *yarnpb.QueueRequest) (*yarnpb.QueueResponse, error) {
	tree, err := adapter.Call(ctx, m.Operator.DescribeQueues, &api.DescribeQueuesRequest{Queue: r.GetName()})
	if api.KindOf(err) == api.ErrorKind_ERROR_KIND_NOT_FOUND || err == nil && len(tree.GetQueues()) == 0 {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	reports, written := tree.GetQueues(), map[string]*yarnpb.Queue{}
	for _, report := range reports {
		written[report.GetPath()] = writeQueue(report, tree)
	}
	for i, report := range reports {
		if r.GetChildren() && (i == 0 || r.GetRecursive()) {
			written[report.GetPath()].Children = each(report.GetChildren(), func(path string) *yarnpb.Queue { return written[path] })
		}
	}
	top := written[reports[0].GetPath()]
	if r.GetApplications() {
		top.Applications, err = m.list(ctx, &api.ListApplicationsRequest{Queues: []string{top.GetPath()}, ChildQueues: true, States: unfinished()}, maxListedUnfinished)
	}
	return &yarnpb.QueueResponse{Queue: top}, err
}

func writeQueue(report *api.QueueReport, tree *api.DescribeQueuesResponse) *yarnpb.Queue {
	unlabelled := yarnview.Unlabelled(report)
	settings, reserved := report.GetConfig(), report.GetLoad().GetReserved()
	vcores := func(r *api.Resource) *int32 { return new(int32(min(r.GetVcores(), unlimited))) }
	queue := &yarnpb.Queue{
		Name: new(report.GetName()), Path: new(report.GetPath()), Scheduler: new(schedulerNames[tree.GetPolicy()]), Statistics: statistics(report),
		State:    yarnpb.QueueState(yarnpb.QueueState_value["QUEUE_STATE_"+yarnview.Name(report.GetState())]).Enum(),
		Capacity: new(float32(unlabelled.GetCapacity())), Maximum: new(float32(unlabelled.GetMaximumCapacity())), Current: new(float32(unlabelled.GetUsedCapacity())),
		Labels: settings.GetLabels(), DefaultLabel: new(settings.GetDefaultLabel()), Weight: new(float32(-1)), MaxRunning: new(int32(unlimited)),
		PreemptionDisabled: new(!tree.GetPreemptionEnabled() || settings.GetPreemption().GetExempt()),
		KeepsWithin:        new(true),
		MinimumMb:          new(unlabelled.GetGuarantee().GetMemoryMb()), MinimumVcores: vcores(unlabelled.GetGuarantee()),
		MaximumMb: new(unlabelled.GetMaximum().GetMemoryMb()), MaximumVcores: vcores(unlabelled.GetMaximum()),
		SteadyMb: new(unlabelled.GetSteadyShare().GetMemoryMb()), SteadyVcores: vcores(unlabelled.GetSteadyShare()),
		ReservedMb: new(reserved.GetMemoryMb()), ReservedVcores: vcores(reserved),
	}
	if settings.GetAllLabels() {
		queue.Labels = []string{"*"}
	}
	if tree.GetPolicy() == api.Policy_POLICY_FAIR {
		queue.Name, queue.Weight = queue.Path, new(float32(settings.GetWeight()))
	}
	if settings != nil && settings.MaxRunningApplications != nil {
		queue.MaxRunning = settings.MaxRunningApplications
	}
	return queue
}

func statistics(report *api.QueueReport) *yarnpb.QueueStatistics {
	counts, load, maximum := report.GetApplications(), report.GetLoad(), report.GetMaximum()
	allocated, pending, reserved := load.GetAllocated(), load.GetPending(), load.GetReserved()
	return &yarnpb.QueueStatistics{
		Submitted: new(counts.GetSubmitted()), Running: new(counts.GetRunning()), Waiting: new(counts.GetAccepted()),
		Completed: new(counts.GetFinished()), Killed: new(counts.GetKilled()), Failed: new(counts.GetFailed()), Users: new(int64(len(report.GetUsers()))),
		AvailableMb: new(max(0, maximum.GetMemoryMb()-allocated.GetMemoryMb())), AvailableVcores: new(max(0, maximum.GetVcores()-allocated.GetVcores())),
		AllocatedMb: new(allocated.GetMemoryMb()), AllocatedVcores: new(allocated.GetVcores()), Containers: new(int64(load.GetContainers())),
		PendingMb: new(pending.GetMemoryMb()), PendingVcores: new(pending.GetVcores()), PendingContainers: new(int64(load.GetPendingContainers())),
		ReservedMb: new(reserved.GetMemoryMb()), ReservedVcores: new(reserved.GetVcores()), ReservedContainers: new(int64(load.GetReservedContainers())),
	}
}

func (m manager) queueRights(ctx context.Context, _ *yarnpb.Empty) (*yarnpb.QueueRightsResponse, error) {
	tree, err := adapter.Call(ctx, m.Operator.DescribeQueues, &api.DescribeQueuesRequest{})
	return &yarnpb.QueueRightsResponse{Entries: each(tree.GetQueues(), func(queue *api.QueueReport) *yarnpb.QueueRightsResponse_Entry {
		entry := &yarnpb.QueueRightsResponse_Entry{Queue: new(queue.GetPath())}
		if queue.GetMaySubmit() {
			entry.Rights = append(entry.Rights, yarnpb.QueueRight_QUEUE_RIGHT_SUBMIT)
		}
		if queue.GetMayAdminister() {
			entry.Rights = append(entry.Rights, yarnpb.QueueRight_QUEUE_RIGHT_ADMINISTER)
		}
		return entry
	})}, err
}
