package scheduler

import (
	"maps"
	"slices"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

// portion is a queue's part of a label's memory as fractions, of its parent's and of the whole. They come from
// the settings and not from the rounded amounts, so 40% reads as 40% on a cluster of any size, or of none.
type portion struct {
	relative, absolute               float64
	relativeMaximum, absoluteMaximum float64
	steady                           fractions // Fair's share if every queue had work.
}

func ratio(part, whole float64) float64 {
	if whole <= 0 {
		return 0
	}
	return part / whole
}

func (s *Scheduler) portions(p *pool) map[*quota]portion {
	label, memory := p.partition.label, s.state.Names().Name(cluster.Memory)
	total := float64(p.partition.total[cluster.Memory])
	guaranteeOf := func(q *quota) *api.Amount { return amountOf(capacityOn(q.queue.config, label).GetGuarantee(), memory) }
	all := map[*quota]portion{p.root: {relative: 1, absolute: 1, relativeMaximum: 1, absoluteMaximum: 1, steady: *p.root.exactShare()}}
	for parent := range p.quotas() {
		children, above := slices.Collect(parent.children()), all[parent]
		var claims siblingClaims
		for _, q := range children {
			claims.add(guaranteeOf(q))
		}
		steady := s.steadyShares(parent, children, above.steady)
		for i, q := range children {
			own := portion{relativeMaximum: 1, steady: steady[i]}
			switch whole := total * above.absolute; {
			case s.fair():
				own.relative = ratio(q.exactShare()[cluster.Memory], parent.exactShare()[cluster.Memory])
			case !s.capacity():
				own.relative = 1
			case whole > 0:
				own.relative = claims.partOf(whole, guaranteeOf(q)) / whole
			default:
				own.relative = (&siblingClaims{percent: claims.percent, weight: claims.weight}).fractionOf(guaranteeOf(q))
			}
			switch most := amountOf(capacityOn(q.queue.config, label).GetMaximum(), memory); most.GetKind() {
			case percentAmount:
				own.relativeMaximum = most.GetValue() / 100
			case absoluteAmount, clusterPercent:
				own.relativeMaximum = ratio(float64(q.maximum[cluster.Memory]), float64(parent.maximum[cluster.Memory]))
			}
			own.absolute, own.absoluteMaximum = own.relative*above.absolute, own.relativeMaximum*above.absoluteMaximum
			all[q] = own
		}
	}
	return all
}

// fractionOf is partOf where there is nothing to divide. An absolute amount is then no fraction at all.
func (c *siblingClaims) fractionOf(amount *api.Amount) float64 {
	if amount.GetKind() == absoluteAmount {
		return 0
	}
	return c.partOf(1, amount)
}

func (s *Scheduler) steadyShares(parent *quota, children []*quota, whole fractions) []fractions {
	shares, kinds := make([]fractions, len(children)), 1
	if parent.ordering == drfOrder {
		kinds = parent.pool.kinds
	}
	for r := 0; r < kinds && s.fair(); r++ {
		level := waterLevel(children, r, whole[r])
		for i, child := range children {
			shares[i][r] = child.shareAt(level, r)
		}
	}
	return shares
}

func (s *Scheduler) describeQueue(q *queue, status *api.QueueStatus, counted *census) *api.QueueReport {
	names := s.state.Names()
	report := &api.QueueReport{
		Path: q.path, Name: q.path[strings.LastIndexByte(q.path, '.')+1:], Leaf: q.leaf(), Dynamic: !q.declared, Config: q.config,
		State: api.QueueState(api.QueueState_value["QUEUE_STATE_"+status.GetState()]),
		Load:  new(counted.whole()).proto(names), Guaranteed: status.GetGuaranteed(), Maximum: status.GetMaximum(),
		ActiveApplications: counted.active, PendingApplications: counted.pending, WaitingApplications: counted.waiting,
		MaximumAllocation: names.Proto(s.largestContainer(q.config)),
	}
	for _, child := range q.children {
		report.Children = append(report.Children, child.path)
	}
	tenants := q.quotas[s.partitions[""].home.number].tenants
	for _, name := range slices.Sorted(maps.Keys(counted.users)) {
		own := counted.users[name]
		whole := own.whole()
		user := &api.QueueUser{
			Name: name, Load: whole.proto(names), Masters: names.Proto(whole.masters),
			ActiveApplications: own.active, PendingApplications: own.pending, Weight: 1,
		}
		if t := tenants[name]; t != nil {
			user.Limit, user.Weight = names.Proto(s.limitAsAmount(t)), t.weight
		}
		report.Users = append(report.Users, user)
	}
	return report
}

// largestContainer is MaximumAllocation for any queue, and not only a leaf.
func (s *Scheduler) largestContainer(config *api.QueueConfig) resources {
	most, configured := s.MaximumAllocation(""), s.configuredMaximum(config)
	for r := range most {
		most[r] = min(most[r], configured[r])
	}
	return most
}

func (s *Scheduler) describePartition(q *quota, part portion, l *load) *api.QueuePartition {
	names, p := s.state.Names(), q.pool
	total, owed := p.partition.total, s.shownShare(q)
	owed[cluster.Memory] = max(owed[cluster.Memory], s.minimum[cluster.Memory], 1) // As in YARN, so that no use is infinite.
	report := &api.QueuePartition{
		Label: p.partition.label, Total: names.Proto(total), Load: l.proto(names),
		Guarantee: names.Proto(q.guarantee), Maximum: names.Proto(q.maximum), Masters: names.Proto(l.masters),
		Capacity: part.relative, MaximumCapacity: part.relativeMaximum,
		AbsoluteCapacity: part.absolute, AbsoluteMaximumCapacity: part.absoluteMaximum,
	}
	if total[cluster.Memory] > 0 {
		report.UsedCapacity, report.AbsoluteUsedCapacity = p.fill(&l.allocated, &owed), p.fill(&l.allocated, &total)
	}
	if s.fair() {
		var steady resources
		for r, amount := range part.steady {
			steady[r] = floor(amount)
		}
		report.FairShare, report.SteadyShare = names.Proto(q.fairShare()), names.Proto(steady)
	}
	if q.queue.leaf() && q.queue.config.MaxMasterShare != nil {
		limit := s.masterLimit(q)
		report.MasterLimit = names.Proto(limit)
		if q.byUser {
			report.UserMasterLimit = names.Proto(s.userMasterLimit(&tenant{leaf: q, weight: 1}, &limit))
		}
	}
	return report
}
