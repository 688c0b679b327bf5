package config

import (
	"cmp"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/hadoop/conf"
)

// queue fills in the settings that declared queues and templates have in common. Root has no parent.
func (r capacityReader) queue(keys queueKeys, config *api.QueueConfig, parent *capacityQueue) *capacityQueue {
	q := &capacityQueue{QueueConfig: config}
	isRoot := parent == nil
	if isRoot {
		parent = &capacityQueue{QueueConfig: &api.QueueConfig{AllLabels: true, MaximumAllocation: r.cluster.MaximumAllocation}}
	}
	r.readState(keys, q, parent)
	r.readQueueLabels(keys, q, parent)
	r.readCapacities(keys, q)
	r.readMaximumAllocation(keys, q, parent)
	r.readLifetimes(keys, q, parent)

	q.AdministerAcl = unionACL(parent.AdministerAcl, keys.get("acl_administer_queue").acl(false))
	q.SubmitAcl = keys.get("acl_submit_applications").submitters(q.QueueConfig, parent.QueueConfig)
	q.Priority = keys.get("priority").int32(0, math.MinInt32)
	q.MaxRunningApplications = keys.orGlobal("max-parallel-apps").limit()
	q.Preemption = &api.QueuePreemptionConfig{
		Exempt:             keys.get("disable_preemption").boolean(parent.GetPreemption().GetExempt()),
		GuaranteeTimeoutMs: new(int64(0)),
	}
	q.userWeights = parent.userWeights
	if users := keys.namesBetween("user-settings.", ".weight"); len(users) > 0 {
		q.userWeights = map[string]float64{}
		maps.Copy(q.userWeights, parent.userWeights)
		for _, user := range users {
			q.userWeights[user] = keys.get("user-settings."+user+".weight").number(1, 0, 10_000)
		}
	}

	r.readOrdering(keys, q, parent)
	if !q.Parent {
		r.readLeaf(keys, q)
	}
	return q
}

var (
	leafOrderings = map[string]api.Ordering{
		"fifo": api.Ordering_ORDERING_FIFO, "FifoOrderingPolicy": api.Ordering_ORDERING_FIFO,
		"fair": api.Ordering_ORDERING_FAIR, "FairOrderingPolicy": api.Ordering_ORDERING_FAIR,
	}
	parentOrderings = map[string]api.Ordering{
		"utilization": api.Ordering_ORDERING_UTILIZATION, "priority-utilization": api.Ordering_ORDERING_PRIORITY_UTILIZATION,
	}
)

func isOrdering(name string) bool { return leafOrderings[name] != 0 || parentOrderings[name] != 0 }

// readOrdering gives a parent that names no order its own parent's, as YARN does.
func (r capacityReader) readOrdering(keys queueKeys, q, parent *capacityQueue) {
	known, choices, fallback := leafOrderings, "fifo or fair", api.Ordering_ORDERING_FIFO
	if q.Parent {
		known, choices, fallback = parentOrderings, "utilization or priority-utilization", cmp.Or(parent.Ordering, api.Ordering_ORDERING_UTILIZATION)
	}
	ordering := keys.get("ordering-policy")
	name := className(ordering.trimmed(""))
	q.Ordering = cmp.Or(known[name], fallback)
	forOtherKind := keys.flexible && strings.HasSuffix(ordering.Key, ".template.ordering-policy") && isOrdering(name)
	if ordering.found && known[name] == api.Ordering_ORDERING_UNSPECIFIED && !forOtherKind {
		ordering.refuse("is not an ordering for this kind of queue; write %s", choices)
	}
}

func (r capacityReader) readState(keys queueKeys, q, parent *capacityQueue) {
	state := keys.get("state")
	switch strings.ToUpper(state.trimmed("")) {
	case "":
		q.Stopped = parent.Stopped
	case "STOPPED":
		q.Stopped = true
	case "RUNNING":
		if q.Stopped = parent.Stopped; q.Stopped && q.Path != "" {
			state.failf("a queue cannot be RUNNING under the stopped queue %s; remove this key, or start the parent", parent.Path)
		}
	default:
		state.refuse("is not a state; write RUNNING or STOPPED")
	}
}

func (r capacityReader) readMaximumAllocation(keys queueKeys, q, parent *capacityQueue) {
	q.MaximumAllocation = parent.MaximumAllocation
	if whole := keys.get("maximum-allocation"); whole.found {
		amounts := map[string]int64{}
		for name, text := range whole.resourceAssignments(whole.text, "memory-mb=4096,vcores=2") {
			amounts[name] = whole.quantity(name, text)
		}
		q.MaximumAllocation = whole.capAllocation(q.MaximumAllocation, amounts)
		return
	}
	for _, part := range [][2]string{{memory, "maximum-allocation-mb"}, {vcores, "maximum-allocation-vcores"}} {
		s := keys.get(part[1])
		if n := s.integer(-1, -1, maxAmount); n != -1 {
			q.MaximumAllocation = s.capAllocation(q.MaximumAllocation, map[string]int64{part[0]: n})
		}
	}
}

func (r capacityReader) readLifetimes(keys queueKeys, q, parent *capacityQueue) {
	inherit := func(s setting, inherited int64) int64 {
		if ms := s.seconds(-1); ms >= 0 {
			return ms
		}
		return inherited
	}
	q.MaxLifetimeMs = inherit(keys.get("maximum-application-lifetime"), parent.MaxLifetimeMs)
	own := keys.get("default-application-lifetime")
	q.defaultLifetimeMs = inherit(own, parent.defaultLifetimeMs)
	q.DefaultLifetimeMs = q.defaultLifetimeMs
	if q.MaxLifetimeMs > 0 && own.seconds(-1) > q.MaxLifetimeMs {
		own.refuse("is above the queue's maximum-application-lifetime of %d seconds; lower it", q.MaxLifetimeMs/1000)
	}
	if q.MaxLifetimeMs > 0 && (q.DefaultLifetimeMs == 0 || q.DefaultLifetimeMs > q.MaxLifetimeMs) {
		q.DefaultLifetimeMs = q.MaxLifetimeMs
	}
}

func (r capacityReader) readLeaf(keys queueKeys, q *capacityQueue) {
	if q.Ordering == api.Ordering_ORDERING_FAIR {
		q.SizeBasedWeight = keys.get("ordering-policy.fair.enable-size-based-weight").boolean(false)
	}
	if n := keys.get("maximum-applications").int32(-1, math.MinInt32); n >= 0 {
		q.MaxApplications = &n
	} else if n := r.get(capacityPrefix+"global-queue-max-application").int32(-1, math.MinInt32); n > 0 {
		q.MaxApplications = &n
	} else {
		q.MaxApplications, q.ScaleMaxApplications = r.cluster.MaxApplications, true
	}

	masters, mastersDefault := keys.orGlobal("maximum-am-resource-percent"), 0.1
	factor, factorDefault := keys.orGlobal("user-limit-factor"), 1.0
	if keys.flexible {
		masters, mastersDefault = keys.get("maximum-am-resource-percent"), 1
		factor, factorDefault = keys.get("user-limit-factor"), -1
	}
	share := masters.number(mastersDefault, 0, math.MaxInt32)
	if share > 1 {
		masters.warnf("despite its name this is a fraction, so %s does not limit masters; write %s for that many percent", formatNumber(share), formatNumber(share/100))
	}
	q.MaxMasterShare, q.AdmitFirstMaster = new(min(share, 1)), true

	q.UserLimit = &api.UserLimitConfig{
		MinimumPercent: keys.orGlobal("minimum-user-limit-percent").number(100, 0, 100),
		Weights:        q.userWeights,
	}
	if f := factor.number(factorDefault, -1, math.MaxInt32); f >= 0 {
		q.UserLimit.Factor = &f
	} else if f != -1 {
		factor.refuse("is negative; write -1 for no limit, or a factor such as 1.5")
	}
	q.DefaultApplicationPriority = keys.get("default-application-priority").int32(0, math.MinInt32)
	q.PriorityAcls = r.priorityACLs(keys.get("acl_application_max_priority"))
}

var bracketed = regexp.MustCompile(`\[([^\[\]]*)\]`)

// priorityACLs reads "[user=u1,u2 group=g max_priority=5 default_priority=2][...]".
func (r capacityReader) priorityACLs(s setting) []*api.PriorityAcl {
	if text := s.trimmed("*"); text == "*" || text == "" {
		return nil
	}
	valid := conf.Trim(strings.ReplaceAll(bracketed.ReplaceAllString(s.text, ""), ",", "")) == ""
	var entries []*api.PriorityAcl
	for _, m := range bracketed.FindAllStringSubmatch(s.text, -1) {
		entry := &api.PriorityAcl{Acl: &api.Acl{}, MaxPriority: -1}
		for field := range strings.FieldsSeq(m[1]) {
			name, text, _ := strings.Cut(strings.TrimSuffix(field, ","), "=")
			n, err := conf.ParseInt(text)
			isPriority := err == nil && n >= 0 && n <= math.MaxInt32
			switch name = strings.ToLower(name); {
			case (name == "user" || name == "group") && text == "*":
				entry.Acl.Everyone = true
			case name == "user":
				entry.Acl.Users = conf.SplitCommas(text)
			case name == "group":
				entry.Acl.Groups = conf.SplitCommas(text)
			case name == "max_priority" && isPriority:
				entry.MaxPriority = int32(n)
			case name == "default_priority" && isPriority:
				entry.DefaultPriority = new(int32(n))
			default:
				valid = false
			}
		}
		valid = valid && entry.MaxPriority >= 0
		entry.MaxPriority = min(entry.MaxPriority, r.cluster.MaxPriority)
		entries = append(entries, entry)
	}
	if !valid {
		s.refuse("is not a priority ACL; write [user=u1,u2 group=g1 max_priority=5 default_priority=2], once for each set of users")
	}
	slices.SortStableFunc(entries, func(a, b *api.PriorityAcl) int { return int(a.MaxPriority) - int(b.MaxPriority) })
	return entries
}
