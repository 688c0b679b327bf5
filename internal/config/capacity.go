package config

import (
	"slices"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/hadoop/conf"
)

const (
	capacityPrefix = "yarn.scheduler.capacity."
	// delayNodes is the size of cluster at which YARN's missed offers are turned into time.
	// Its default delay of 40 offers is meant to be one round of a rack.
	delayNodes = 40
)

// capacityReader builds the Capacity scheduler's queues.
type capacityReader struct {
	*reader
	legacyMode bool
}

func (r *reader) readCapacity() {
	c := r.cluster
	c.Policy = api.Policy_POLICY_CAPACITY
	global := func(key string) setting { return r.get(capacityPrefix + key) }

	calculator := global("resource-calculator")
	switch className(calculator.trimmed("DefaultResourceCalculator")) {
	case "DefaultResourceCalculator":
		r.countMemoryOnly(calculator)
	case "DominantResourceCalculator":
	default:
		calculator.refuse("is not a known calculator; write org.apache.hadoop.yarn.util.resource.DominantResourceCalculator or DefaultResourceCalculator")
	}
	c.MaxApplications = new(global("maximum-applications").int32(10_000, 0))

	if nodeDelay := global("node-locality-delay").int32(delayNodes, -1); nodeDelay >= 0 {
		rackDelay := global("rack-locality-additional-delay").int32(-1, -1)
		if rackDelay < 0 {
			rackDelay = nodeDelay
		}
		c.NodeLocalityDelayMs = r.heartbeatRounds(float64(nodeDelay) / delayNodes)
		c.RackLocalityDelayMs = r.heartbeatRounds(float64(rackDelay) / delayNodes)
	}

	preemption := func(key string) setting { return r.get(rm + "monitor.capacity.preemption." + key) }
	c.Preemption = &api.PreemptionConfig{
		Enabled:              r.get(rm + "scheduler.monitor.enable").boolean(false),
		KillAfterMs:          preemption("max_wait_before_kill").millis(15_000, 0),
		IntervalMs:           preemption("monitoring_interval").millis(3000, 1),
		ObserveOnly:          preemption("observe_only").boolean(false),
		MaxSharePerRound:     preemption("total_preemption_per_round").number(0.1, 0, 1),
		IgnoredOverGuarantee: preemption("max_ignored_over_capacity").number(0.1, 0, 1000),
	}

	c.DefaultUserMaxRunningApplications = global("user.max-parallel-apps").limit()
	c.UserMaxRunningApplications = map[string]int32{}
	for _, user := range r.namesBetween(capacityPrefix+"user.", ".max-parallel-apps") {
		c.UserMaxRunningApplications[user] = global("user."+user+".max-parallel-apps").int32(0, 0)
	}

	cr := capacityReader{r, global("legacy-queue-mode.enabled").boolean(true)}
	c.Root = cr.declaredQueue("root", "root", nil)
	if !r.failed() {
		cr.checkShares(c.Root)
		cr.readMappings()
	}
}

// namesBetween returns each X for which the key prefix+X+suffix is set.
func (r *reader) namesBetween(prefix, suffix string) []string {
	var names []string
	for _, key := range r.set.Keys(prefix) {
		if name, ok := strings.CutSuffix(key[len(prefix):], suffix); ok && name != "" {
			names = append(names, name)
		}
	}
	return names
}

// queueKeys finds the settings of one queue or template.
type queueKeys struct {
	r        *reader
	prefixes []string // The first that has a key wins.
	flexible bool     // A template of auto-queue-creation-v2, which has its own defaults.
}

func (r *reader) keysOf(path string) queueKeys {
	return queueKeys{r: r, prefixes: []string{capacityPrefix + path + "."}}
}

func (k queueKeys) keys(key string) []string {
	keys := make([]string, len(k.prefixes))
	for i, prefix := range k.prefixes {
		keys[i] = prefix + key
	}
	return keys
}

func (k queueKeys) get(key string) setting {
	s := k.r.get(k.keys(key)...)
	if !s.found {
		s.File = capacityFile // Where to put it.
	}
	return s
}

// orGlobal falls back to the scheduler's key of the same name, and not to the parent's.
func (k queueKeys) orGlobal(key string) setting {
	return k.r.get(append(k.keys(key), capacityPrefix+key)...)
}

func (k queueKeys) namesBetween(prefix, suffix string) []string {
	var names []string
	for _, full := range k.keys(prefix) {
		names = append(names, k.r.namesBetween(full, suffix)...)
	}
	return sortedSet(names)
}

// capacityQueue is a queue with what its children inherit and api.QueueConfig does not keep for a parent.
type capacityQueue struct {
	*api.QueueConfig
	userWeights       map[string]float64
	defaultLifetimeMs int64 // As configured, before the maximum lowers it.
}

func (r capacityReader) declaredQueue(name, path string, parent *capacityQueue) *api.QueueConfig {
	keys := r.keysOf(path)
	children := keys.get("queues")
	names := conf.SplitCommas(children.text)
	managed := keys.get("auto-create-child-queue.enabled")
	flexible := keys.get("auto-queue-creation-v2.enabled")
	isManaged, isFlexible := managed.boolean(false), flexible.boolean(false)
	if parent == nil && len(names) == 0 && !isFlexible {
		children.failf("root has no queues; list them here, as in a,b, and give each a capacity")
	}
	q := r.queue(keys, &api.QueueConfig{Name: name, Path: path, Parent: parent == nil || len(names) > 0 || isManaged || isFlexible}, parent)
	if !r.admit(children, q.QueueConfig) {
		return q.QueueConfig
	}
	seen := map[string]bool{}
	for _, child := range names {
		if seen[child] {
			children.failf("the queue %s is listed twice; keep one", child)
		} else if children.checkQueueName(child) && !r.exhausted() {
			seen[child] = true
			q.Children = append(q.Children, r.declaredQueue(child, path+"."+child, q))
		}
	}
	switch {
	case isManaged && (isFlexible || len(names) > 0):
		managed.failf("such a parent can have neither declared queues nor auto-queue-creation-v2; use auto-queue-creation-v2.enabled alone")
	case isManaged:
		template := queueKeys{r: r.reader, prefixes: keys.keys("leaf-queue-template.")}
		q.LeafTemplate = r.queue(template, &api.QueueConfig{}, q).QueueConfig
		q.MaxChildren = new(keys.get("auto-create-child-queue.max-queues").int32(1000, 0))
		r.admit(managed, q.LeafTemplate)
	case isFlexible:
		r.addFlexibleTemplates(q, path, int(keys.orGlobal("auto-queue-creation-v2.maximum-queue-depth").integer(2, 1, 8)))
	}
	return q.QueueConfig
}

// addFlexibleTemplates gives a parent its templates of auto-queue-creation-v2, for queues up to depth levels below it.
// In path, a * stands for a parent that is itself made on demand.
func (r capacityReader) addFlexibleTemplates(q *capacityQueue, path string, depth int) {
	patterns := []string{path}
	parts := strings.Split(path, ".")
	for i := len(parts) - 1; i > 0; i-- {
		parts[i] = "*"
		patterns = append(patterns, strings.Join(parts, "."))
	}
	patterns = slices.Compact(patterns)
	keysFor := func(kinds ...string) queueKeys {
		keys := queueKeys{r: r.reader, flexible: true}
		for _, pattern := range patterns {
			for _, kind := range kinds {
				keys.prefixes = append(keys.prefixes, capacityPrefix+pattern+".auto-queue-creation-v2."+kind)
			}
		}
		return keys
	}
	limit := keysFor("").get("max-queues")
	q.MaxChildren = new(limit.int32(1000, 0))
	q.LeafTemplate = r.queue(keysFor("leaf-template.", "template."), &api.QueueConfig{}, q).QueueConfig
	if !r.admit(limit, q.LeafTemplate) || depth == 1 {
		return
	}
	below := r.queue(keysFor("parent-template.", "template."), &api.QueueConfig{Parent: true}, q)
	q.ParentTemplate = below.QueueConfig
	if r.admit(limit, below.QueueConfig) {
		r.addFlexibleTemplates(below, path+".*", depth-1)
	}
}
