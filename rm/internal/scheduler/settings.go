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
	case api.WaitReason_WAIT_REASON_QUEUE_AT_MAXIMUM:
		capacityKey, fairKey = "maximum-capacity", "maxResources"
		if label := a.pool().partition.label; label != "" {
			capacityKey = "accessible-node-labels." + label + "." + capacityKey
		}
	case api.WaitReason_WAIT_REASON_USER_AT_LIMIT:
		capacityKey = o.key
	case api.WaitReason_WAIT_REASON_QUEUE_MASTER_LIMIT, api.WaitReason_WAIT_REASON_USER_MASTER_LIMIT:
		capacityKey, fairKey = "maximum-am-resource-percent", "maxAMShare"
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
		if leaf := a.leaf; !s.config.GetPreemption().GetEnabled() && s.belowItsShare(leaf, a) {
			return s.byPolicy("yarn.resourcemanager.scheduler.monitor.enable", "yarn.scheduler.fair.preemption")
		}
		return ""
	default:
		return ""
	}
	return s.byPolicy(s.capacityKey(o.queue.path, capacityKey), o.queue.path+"."+fairKey)
}

func (s *Scheduler) belowItsShare(leaf *quota, a *ask) bool {
	return leaf.pool.root.used != leaf.used && leaf.pool.fill(new(leaf.used.Add(a.size)), new(s.owed(leaf))) <= 1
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

// capacityKey returns a Capacity queue's key, which for one made on demand is its template's.
func (s *Scheduler) capacityKey(path, key string) string {
	dot := strings.LastIndexByte(path, '.')
	if q := s.queues[path]; dot < 0 || q != nil && q.declared {
		return capacityPrefix + path + "." + key
	}
	parent := capacityPrefix + path[:dot]
	if strings.EqualFold(strings.TrimSpace(s.config.GetSettings()[parent+".auto-create-child-queue.enabled"]), "true") {
		return parent + ".leaf-queue-template." + key
	}
	return parent + ".auto-queue-creation-v2.template." + key
}
