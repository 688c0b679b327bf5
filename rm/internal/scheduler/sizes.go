package scheduler

import (
	"fmt"
	"math"
	"slices"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

func invalidAsk(format string, args ...any) error {
	return api.Errorf(api.ErrorKind_ERROR_KIND_INVALID_ASK, format, args...)
}

// vector converts an amount of the configuration.
func (s *Scheduler) vector(amount *api.Resource) resources {
	vector := resources{cluster.Memory: amount.GetMemoryMb(), cluster.Vcores: amount.GetVcores()}
	for place, name := range s.state.Names() {
		vector[2+place] = amount.GetNamed()[name]
	}
	return vector
}

func (s *Scheduler) configuredMaximum(config *api.QueueConfig) resources {
	most := s.vector(config.GetMaximumAllocation())
	for r := range most {
		if most[r] == 0 {
			most[r] = cluster.MaxAmount
		}
	}
	return most
}

// nodeSizes returns the sizes of the nodes that an ask with a label may run on.
func (s *Scheduler) nodeSizes(label string) []nodeSize {
	p := s.partitions[label]
	if p == nil {
		return nil
	}
	sizes := slices.Clip(p.sizes)
	if label == "" {
		for _, lender := range s.lenders {
			sizes = append(sizes, lender.partition.sizes...)
		}
	}
	return sizes
}

// Normalize returns the size that is granted for a request in a queue. An error is of the kind INVALID_ASK.
func (s *Scheduler) Normalize(queue, label string, requested cluster.Resources) (granted cluster.Resources, err error) {
	config, names := s.leafConfig(queue), s.state.Names()
	if problem := s.labelProblem(queue, config, label); problem != "" {
		return granted, invalidAsk("%s", problem)
	}
	most, step := s.configuredMaximum(config), s.vector(s.config.GetAllocationStep())
	for r, amount := range requested {
		if amount > most[r] {
			return resources{}, invalidAsk("%d %s is above the largest container of %s, which is %d; ask for less, or raise %s",
				amount, names.Name(r), queue, most[r], s.maximumAllocationKey(queue, r, most[r]))
		}
		unit := max(1, step[r])
		granted[r] = min((max(amount, s.minimum[r])+unit-1)/unit*unit, most[r])
	}
	if s.config.GetMemoryOnly() {
		granted[cluster.Vcores] = 1
	}
	sizes := s.nodeSizes(label)
	holding := func(amount resources) int {
		return slices.IndexFunc(sizes, func(size nodeSize) bool { return s.state.Counted(amount).FitsIn(size.capacity) })
	}
	if len(sizes) == 0 || holding(granted) >= 0 {
		return granted, nil
	}
	at := holding(requested)
	if at < 0 {
		return resources{}, s.aboveEveryNode(requested, sizes)
	}
	for r, amount := range s.state.Counted(granted) { // Rounding alone must not make it too large.
		if amount > 0 && sizes[at].capacity[r] > 0 {
			granted[r] = min(amount, sizes[at].capacity[r])
		}
	}
	return granted, nil
}

func largestOf(sizes []nodeSize) (largest resources) {
	for _, size := range sizes {
		largest = largest.Max(size.capacity)
	}
	return largest
}

func (s *Scheduler) aboveEveryNode(requested resources, sizes []nodeSize) error {
	names, largest := s.state.Names(), largestOf(sizes)
	if r := lacking(new(s.state.Counted(requested)), &resources{}, &largest); r >= 0 {
		return invalidAsk("%d %s is above the largest node's %d; ask for less, or add a larger node", requested[r], names.Name(r), largest[r])
	}
	return invalidAsk("no one node has all of %s, and the one with the most memory has %s; ask for less, or add a larger node",
		cluster.Describe(names.Proto(requested)), cluster.Describe(names.Proto(sizes[0].capacity)))
}

func (s *Scheduler) maximumAllocationKey(queue string, r int, most int64) string {
	switch {
	case most != s.vector(s.config.GetMaximumAllocation())[r]:
		return s.byPolicy(s.capacityKey(queue, "maximum-allocation"), queue+".maxContainerAllocation")
	case r == cluster.Memory:
		return "yarn.scheduler.maximum-allocation-mb"
	case r == cluster.Vcores:
		return "yarn.scheduler.maximum-allocation-vcores"
	}
	return "yarn.resource-types." + s.state.Names().Name(r) + ".maximum-allocation"
}

// MaximumAllocation returns the most that a container of a queue may have of each resource. What
// neither the configuration nor a node limits is the largest number that Hadoop's clients can read.
func (s *Scheduler) MaximumAllocation(queue string) cluster.Resources {
	configured := s.configuredMaximum(s.leafConfig(queue))
	var largest, most resources
	for _, p := range s.pools {
		largest = largest.Max(largestOf(p.partition.sizes))
	}
	for r := range 2 + len(s.state.Names()) {
		switch {
		case s.usableNodes > 0:
			most[r] = min(configured[r], largest[r])
		case configured[r] == cluster.MaxAmount:
			most[r] = math.MaxInt32
		default:
			most[r] = configured[r]
		}
	}
	return most
}

// labelProblem says why a queue may not use a label, if it may not.
func (s *Scheduler) labelProblem(path string, config *api.QueueConfig, label string) string {
	switch {
	case label == "" || slices.Contains(config.GetLabels(), label):
		return ""
	case !config.GetAllLabels():
		return fmt.Sprintf("%s may not use the label %.100q; choose another queue, or add the label to %s", path, label, s.capacityKey(path, "accessible-node-labels"))
	case s.partitions[label] == nil:
		return fmt.Sprintf("no node has the label %.100q; check its spelling, start a node with --label, or declare it in clew.node-labels", label)
	}
	return ""
}
