package telemetry

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/explain"
)

// levels is the gauges of the cluster: how much of everything there is now.
type levels struct {
	Options
	queues *queueLabels

	used, guaranteed, maximum, pending, queueWaiting, longestWait metric.Float64Observable
	applications, waiting, containers                             metric.Float64Observable
	nodes, silent, expiryPaused, capacity, allocated              metric.Float64Observable
}

func newLevels(in *instruments, options Options, queues *queueLabels) *levels {
	return &levels{
		Options: options, queues: queues,
		used:         in.gauge("clew.queue.used", "What a queue's containers hold."),
		guaranteed:   in.gauge("clew.queue.guaranteed", "A queue's guarantee or, under Fair, its fair share."),
		maximum:      in.gauge("clew.queue.maximum", "The most that a queue may hold."),
		pending:      in.gauge("clew.queue.pending", "What is asked for in a queue and not granted."),
		queueWaiting: in.gauge("clew.queue.waiting_applications", "A queue's applications with an unmet ask."),
		longestWait:  in.gauge("clew.queue.longest_wait_seconds", "The age of a queue's oldest unmet ask."),
		applications: in.gauge("clew.applications", "Unfinished applications."),
		waiting:      in.gauge("clew.applications.waiting", "Applications that wait now, by the reason."),
		containers:   in.gauge("clew.containers", "Containers that have not ended."),
		nodes:        in.gauge("clew.nodes", "Nodes, by their state."),
		silent:       in.gauge("clew.nodes.silent", "Nodes that have not been heard for half of their expiry time."),
		expiryPaused: in.gauge("clew.nodes.expiry_paused", "1 while so many nodes are silent that none is taken for lost."),
		capacity:     in.gauge("clew.node.capacity", "What a running node offers."),
		allocated:    in.gauge("clew.node.allocated", "What is granted on a running node."),
	}
}

// series names one line of a gauge. An empty label is left out.
type series struct {
	gauge                                      metric.Float64Observable
	queue, leaf, node, resource, state, reason string
}

// sums adds up what the bounds on labels fold together.
type sums map[series]float64

func (s sums) addResource(key series, amount *api.Resource) {
	add := func(name string, value int64) {
		key.resource = name
		s[key] += float64(value)
	}
	add("memory_mb", amount.GetMemoryMb())
	add("vcores", amount.GetVcores())
	for name, value := range amount.GetNamed() {
		add(name, value)
	}
}

func (s sums) observe(o metric.Observer) {
	for key, value := range s {
		labels := slices.DeleteFunc([]attribute.KeyValue{
			attribute.String("queue", key.queue), attribute.String("leaf", key.leaf), attribute.String("node", key.node),
			attribute.String("resource", key.resource), attribute.String("state", key.state), attribute.String("reason", key.reason),
		}, func(label attribute.KeyValue) bool { return label.Value.AsString() == "" })
		o.ObserveFloat64(key.gauge, value, metric.WithAttributes(labels...))
	}
}

func (l *levels) observeScheduler(o metric.Observer, queues []*api.QueueStatus) {
	s := sums{}
	for _, queue := range queues {
		of := func(gauge metric.Float64Observable) series {
			return series{gauge: gauge, queue: l.queues.of(queue.GetPath()), leaf: strconv.FormatBool(queue.GetLeaf())}
		}
		s.addResource(of(l.used), queue.GetUsed())
		s.addResource(of(l.guaranteed), queue.GetGuaranteed())
		s.addResource(of(l.maximum), queue.GetMaximum())
		s.addResource(of(l.pending), queue.GetPending())
		s[of(l.queueWaiting)] += float64(queue.GetWaitingApplications())
	}
	silent, paused := l.Manager.Silence()
	s[series{gauge: l.silent}], s[series{gauge: l.expiryPaused}] = float64(silent), oneIf(paused)
	waiting := l.Manager.Waiting()
	for number := range api.WaitReason_name {
		if reason := api.WaitReason(number); reason != api.WaitReason_WAIT_REASON_UNSPECIFIED {
			s[series{gauge: l.waiting, reason: explain.Reason(reason)}] = float64(waiting[reason])
		}
	}
	s.observe(o)
}

func (l *levels) observeState(o metric.Observer, queues []*api.QueueStatus) {
	s := sums{}
	// A series that is 0 must exist, or an alert cannot tell it from a manager that is away.
	for _, queue := range queues {
		if label := l.queues.of(queue.GetPath()); queue.GetLeaf() {
			s[series{gauge: l.longestWait, queue: label}] = 0
			s[series{gauge: l.applications, queue: label, state: "accepted"}] = 0
			s[series{gauge: l.applications, queue: label, state: "running"}] = 0
		}
	}
	l.Projections.View(func(state *cluster.State) {
		l.sumApplications(s, state)
		l.sumNodes(s, state)
	})
	s.observe(o)
}

func (l *levels) sumApplications(s sums, state *cluster.State) {
	nowMs := time.Now().UnixMilli()
	for _, app := range state.Apps {
		if app.Finished() {
			continue
		}
		queue := l.queues.of(app.Record.GetQueue())
		s[series{gauge: l.applications, queue: queue, state: enumLabel(app.Record.GetState(), "APPLICATION_STATE_")}]++
		for _, demand := range app.Demands {
			if batches := demand.Record.GetBatches(); len(batches) > 0 {
				key := series{gauge: l.longestWait, queue: queue}
				s[key] = max(s[key], secondsBetween(batches[0].GetAskedMs(), nowMs))
			}
		}
	}
	var counts [api.ContainerState_CONTAINER_STATE_ENDED]int
	for _, container := range state.Containers {
		counts[container.Record.GetState()]++
	}
	for of := api.ContainerState_CONTAINER_STATE_GRANTED; of < api.ContainerState_CONTAINER_STATE_ENDED; of++ {
		s[series{gauge: l.containers, state: enumLabel(of, "CONTAINER_STATE_")}] = float64(counts[of])
	}
}

func (l *levels) sumNodes(s sums, state *cluster.State) {
	counts, named := map[api.NodeState]int{}, 0
	var restCapacity, restAllocated cluster.Resources
	add := func(label string, capacity, allocated cluster.Resources) {
		s.addResource(series{gauge: l.capacity, node: label}, state.Names().Proto(capacity))
		s.addResource(series{gauge: l.allocated, node: label}, state.Names().Proto(allocated))
	}
	for _, id := range slices.Sorted(maps.Keys(state.Nodes)) {
		node := state.Nodes[id]
		counts[node.Record.GetState()]++
		switch {
		case !node.Usable():
		case named < maxNodes:
			named++
			add(string(id), node.Capacity, node.Allocated)
		default:
			restCapacity, restAllocated = restCapacity.Add(node.Capacity), restAllocated.Add(node.Allocated)
		}
	}
	if counts[api.NodeState_NODE_STATE_RUNNING] > maxNodes {
		add(labelOther, restCapacity, restAllocated)
	}
	for number := range api.NodeState_name {
		if of := api.NodeState(number); of != api.NodeState_NODE_STATE_UNSPECIFIED {
			s[series{gauge: l.nodes, state: enumLabel(of, "NODE_STATE_")}] = float64(counts[of])
		}
	}
}
