package scheduler

import (
	"strings"

	"github.com/clew/clew/api"
)

const capacityPrefix = "yarn.scheduler.capacity."

// setting names the key that would change an obstacle. Under Fair, an element of the allocation
// file is written after the path of its queue.
func (s *Scheduler) setting(a *ask, o obstacle) string {
	var capacityKey, fairKey string
	switch o.reason {
	case api.WaitReason_WAIT_REASON_GANG_TOO_LARGE:
		if o.reason = o.bound; o.queue == nil {
			return ""
		}
		return s.setting(a, o)
	case api.WaitReason_WAIT_REASON_QUEUE_AT_MAXIMUM:
		capacityKey, fairKey = "maximum-capacity", "maxResources"
		if label := a.pool().partition.label; label != "" {
			capacityKey = "accessible-node-labels." + label + "." + capacityKey
		}
	case api.WaitReason_WAIT_REASON_USER_AT_LIMIT:
		capacityKey = o.key
	case api.WaitReason_WAIT_REASON_QUEUE_MASTER_LIMIT, api.WaitReason_WAIT_REASON_USER_MASTER_LIMIT:
		capacityKey, fairKey = "maximum-am-resource-percent", "maxAMShare"
		if s.capacity() && o.queue.config.GetMaxMasterShare() >= 1 { // It can go no higher.
			if capacityKey = "capacity"; o.reason == api.WaitReason_WAIT_REASON_USER_MASTER_LIMIT && o.queue.config.GetUserLimit().Factor != nil {
				capacityKey = "user-limit-factor"
			}
		}
	case api.WaitReason_WAIT_REASON_QUEUE_APPLICATION_LIMIT:
		capacityKey, fairKey = "max-parallel-apps", "maxRunningApps"
	case api.WaitReason_WAIT_REASON_USER_APPLICATION_LIMIT:
		user := "user." + a.app.source.Record.GetUser()
		return s.byPolicy(capacityPrefix+user+".max-parallel-apps", user+".maxRunningApps")
	case api.WaitReason_WAIT_REASON_LOCALITY:
		return "clew.locality.node-delay"
	case api.WaitReason_WAIT_REASON_PREEMPTING:
		return s.byPolicy("yarn.resourcemanager.monitor.capacity.preemption.max_wait_before_kill", "yarn.scheduler.fair.waitTimeBeforeKill")
	case api.WaitReason_WAIT_REASON_NODES_FULL:
		return s.preemptionSetting(a)
	default:
		return ""
	}
	return s.byPolicy(s.capacityKey(o.queue.path, capacityKey), s.fairKey(o.queue.path, fairKey))
}

// preemptionSetting names what keeps a queue that is below its share from taking that back, if anything does.
func (s *Scheduler) preemptionSetting(a *ask) string {
	leaf, rule := a.leaf, a.leaf.queue.config.GetPreemption()
	switch {
	case !s.belowItsShare(leaf, a):
		return ""
	case !s.config.GetPreemption().GetEnabled():
		return s.byPolicy("yarn.resourcemanager.scheduler.monitor.enable", "yarn.scheduler.fair.preemption")
	case s.fair() && rule != nil && rule.FairShareTimeoutMs == nil &&
		(rule.GuaranteeTimeoutMs == nil || s.guaranteeFill(leaf, leaf.used) >= 1):
		return s.fairKey(leaf.queue.path, "fairSharePreemptionTimeout")
	}
	if q := s.exemptHolder(leaf.pool); q != nil {
		return s.byPolicy(s.capacityKey(q.path, "disable_preemption"), s.fairKey(q.path, "allowPreemptionFrom"))
	}
	return ""
}

// exemptHolder returns a queue whose exemption shields a leaf that is over its share, if all such leaves are exempt.
func (s *Scheduler) exemptHolder(p *pool) *queue {
	if p.exemptInRun == s.run {
		return p.exempt
	}
	p.exemptInRun, p.exempt = s.run, nil
	var holder *queue
	for q := range p.quotas() {
		if q.queue.leaf() && p.fill(&q.used, new(s.owed(q))) > 1 {
			if holder = q.queue; !holder.config.GetPreemption().GetExempt() {
				return nil
			}
		}
	}
	for holder != nil && holder.parent != nil && holder.parent.config.GetPreemption().GetExempt() {
		holder = holder.parent
	}
	p.exempt = holder
	return holder
}

func (s *Scheduler) belowItsShare(leaf *quota, a *ask) bool {
	return leaf.pool.root.used != leaf.used && leaf.pool.fill(new(leaf.used.Add(a.size.Times(int64(a.members())))), new(s.owed(leaf))) <= 1
}

func (s *Scheduler) byPolicy(capacityKey, fairKey string) string {
	switch {
	case s.capacity():
		return capacityKey
	case s.fair():
		return fairKey
	}
	return ""
}

// declaredAbove returns the nearest declared queue at or above a path, and how many levels lie between them.
func (s *Scheduler) declaredAbove(path string) (declared string, levels int) {
	for ; strings.Contains(path, "."); levels++ {
		if q := s.queues[path]; q != nil && q.declared {
			break
		}
		path = path[:strings.LastIndexByte(path, '.')]
	}
	return path, levels
}

// capacityKey returns a Capacity queue's key, which for one made on demand is its template's.
func (s *Scheduler) capacityKey(path, key string) string {
	declared, levels := s.declaredAbove(path)
	prefix := capacityPrefix + declared
	switch {
	case levels == 0:
		return prefix + "." + key
	case strings.EqualFold(strings.TrimSpace(s.config.GetSettings()[prefix+".auto-create-child-queue.enabled"]), "true"):
		return prefix + ".leaf-queue-template." + key
	}
	return prefix + strings.Repeat(".*", levels-1) + ".auto-queue-creation-v2.template." + key
}

var fairDefaults = map[string]string{
	"maxResources": "queueMaxResourcesDefault", "maxAMShare": "queueMaxAMShareDefault", "maxRunningApps": "queueMaxAppsDefault",
}

// fairKey returns a Fair queue's element or, for one made on demand, the element from which it takes that.
func (s *Scheduler) fairKey(path, element string) string {
	declared, levels := s.declaredAbove(path)
	ofChildren := declared + ".maxChildResources"
	switch {
	case levels == 0 || fairDefaults[element] == "":
		return declared + "." + element
	case levels == 1 && element == "maxResources" && s.config.GetSettings()[ofChildren] != "":
		return ofChildren
	}
	return fairDefaults[element]
}
