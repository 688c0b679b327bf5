package config

import (
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/hadoop/conf"
)

// scheduler says whose defaults apply: YARN's for one of its schedulers, or clew's when none is chosen.
type scheduler int

const (
	builtInScheduler scheduler = iota
	fifoScheduler
	capacityScheduler
	fairScheduler
)

const (
	schedulerPackage = "org.apache.hadoop.yarn.server.resourcemanager.scheduler."
	heartbeatKey     = rm + "nodemanagers.heartbeat-interval-ms"
	yarnHeartbeatMs  = 1000
)

var schedulerClasses = map[string]scheduler{
	"FifoScheduler": fifoScheduler, "CapacityScheduler": capacityScheduler, "FairScheduler": fairScheduler,
}

func isSchedulerKey(key string) bool { return strings.HasPrefix(key, "yarn.scheduler.") }

// className drops a Java class's package, since vendors move classes and operators shorten them.
func className(class string) string { return class[strings.LastIndex(class, ".")+1:] }

func (r *reader) chooseScheduler() scheduler {
	class := r.get(rm + "scheduler.class")
	switch {
	case class.found:
		kind, known := schedulerClasses[className(class.trimmed(""))]
		if !known {
			class.refuse("is not a known scheduler; write %s and then capacity.CapacityScheduler, fair.FairScheduler or fifo.FifoScheduler", schedulerPackage)
		}
		return kind
	case conf.Exists(r.files, capacityFile), len(r.set.Keys(capacityPrefix+"root.")) > 0:
		return capacityScheduler
	case conf.Exists(r.files, fairFile), len(r.set.Keys(fairPrefix+"allocation.file")) > 0:
		return fairScheduler
	}
	return builtInScheduler
}

func (r *reader) readCluster(kind scheduler) {
	c := r.cluster
	r.readSecurity()
	r.readProxyUsers()
	r.readLiveness()
	r.readLabels()
	r.readResourceTypes()
	r.readAllocations(kind)

	attempts := r.get(rm + "am.max-attempts")
	c.DefaultMaxAttempts = attempts.int32(2, 1)
	ceiling, priority := c.DefaultMaxAttempts, int32(0)
	if kind == builtInScheduler {
		priority = math.MaxInt32
		if !attempts.found {
			ceiling = 100 // An application that asks for more attempts than the default gets them.
		}
	}
	c.GlobalMaxAttempts = r.get(rm+"am.global.max-attempts").int32(ceiling, 1)
	c.DefaultMaxAttempts = min(c.DefaultMaxAttempts, c.GlobalMaxAttempts)
	c.MaxPriority = r.get("yarn.cluster.max-application-priority").int32(priority, math.MinInt32)

	switch kind {
	case capacityScheduler:
		r.readCapacity()
	case fairScheduler:
		r.readFair()
	default:
		r.readFIFO(kind)
	}
	c.NodeLocalityDelayMs = r.get("clew.locality.node-delay").duration(c.NodeLocalityDelayMs)
	c.RackLocalityDelayMs = r.get("clew.locality.rack-delay").duration(c.RackLocalityDelayMs)
}

func (r *reader) readFIFO(kind scheduler) {
	c := r.cluster
	queue := func(name, path string) *api.QueueConfig {
		return &api.QueueConfig{
			Name: name, Path: path, Ordering: api.Ordering_ORDERING_FIFO, AllLabels: true, Weight: 1,
			Capacity: wholeCapacity(), LabelCapacities: r.wholeLabelCapacities(), MaximumAllocation: c.MaximumAllocation,
			SubmitAcl: &api.Acl{Everyone: true}, AdministerAcl: &api.Acl{}, Preemption: &api.QueuePreemptionConfig{},
		}
	}
	leaf := queue("default", defaultQueue)
	c.Policy, c.Preemption = api.Policy_POLICY_FIFO, &api.PreemptionConfig{}
	c.Root = queue("root", "root")
	c.Root.Parent, c.Root.Children = true, []*api.QueueConfig{leaf}
	if kind == fifoScheduler { // YARN's takes any queue's name.
		r.countMemoryOnly(r.get(rm + "scheduler.class"))
		c.PlacementRules = []*api.PlacementRule{lastRule(defaultQueue, false)}
		return
	}
	leaf.MaxMasterShare, leaf.AdmitFirstMaster = new(0.5), true // Masters alone must never fill the cluster.
	c.PlacementRules = []*api.PlacementRule{specifiedRule(false), lastRule(defaultQueue, false)}
	c.NodeLocalityDelayMs, c.RackLocalityDelayMs = yarnHeartbeatMs, yarnHeartbeatMs
}

// countMemoryOnly applies the calculator that sees only memory, unless that would hand out a GPU twice.
func (r *reader) countMemoryOnly(cause setting) {
	r.cluster.MemoryOnly = len(r.cluster.ResourceTypes) == 0
	if !r.cluster.MemoryOnly {
		r.get("yarn.resource-types").warnf("named resources are declared, so clew counts every resource, vcores too, "+
			"although %s would have YARN count memory only; choose a setting that counts them all to silence this", cause.Key)
	}
}

func (r *reader) readSecurity() {
	auth := r.get("hadoop.security.authentication")
	if !strings.EqualFold(auth.trimmed("simple"), "simple") {
		auth.refuse("is not supported: clew has no Kerberos; write simple here, and protect the cluster with --auth token")
	}
	r.cluster.AclsEnabled = r.get("yarn.acl.enable").boolean(false)
	r.cluster.AdminAcl = r.get("yarn.admin.acl").acl(false)

	mapping := r.get("hadoop.user.group.static.mapping.overrides")
	for entry := range strings.SplitSeq(mapping.text, ";") {
		if conf.Trim(entry) == "" {
			continue
		}
		user, groups, _ := strings.Cut(entry, "=")
		if user = conf.Trim(user); user == "" || strings.Contains(groups, "=") {
			mapping.refuse("is not a mapping; write user1=group1,group2;user2=group3")
			return
		}
		if r.cluster.UserGroups == nil {
			r.cluster.UserGroups = map[string]*api.GroupList{}
		}
		r.cluster.UserGroups[user] = &api.GroupList{Groups: conf.SplitCommas(groups)}
	}
}

func (r *reader) readLiveness() {
	c := r.cluster
	c.NodeExpiryMs = r.get("yarn.nm.liveness-monitor.expiry-interval-ms").millis(30_000, 1)
	c.MasterExpiryMs = r.get("yarn.am.liveness-monitor.expiry-interval-ms").millis(900_000, 1)
	c.GrantExpiryMs = r.get(rm+"rm.container-allocation.expiry-interval-ms").millis(600_000, 1)
	heartbeat := r.get(heartbeatKey)
	c.NodeHeartbeatMs = heartbeat.millis(max(1, min(5000, c.NodeExpiryMs/3)), 1)
	if heartbeat.found && c.NodeHeartbeatMs >= c.NodeExpiryMs {
		heartbeat.refuse("is not below the %d ms after which a node is lost; lower it, or raise yarn.nm.liveness-monitor.expiry-interval-ms", c.NodeExpiryMs)
	}
}

// heartbeatRounds gives the time in which each node would have called YARN's manager so many times.
func (r *reader) heartbeatRounds(rounds float64) int64 {
	return int64(min(maxMillis, max(0, math.Round(rounds*float64(r.get(heartbeatKey).millis(yarnHeartbeatMs, 1))))))
}

var (
	labelName        = regexp.MustCompile(`^[0-9a-zA-Z][0-9a-zA-Z_-]{0,254}$`)
	labelDeclaration = regexp.MustCompile(`^([^\s(]+)\s*(?:\(\s*(?i:exclusive\s*=\s*(true|false))\s*\))?$`)
)

const (
	maxLabels     = 256
	labelSpelling = "a label is letters, digits, - and _"
)

func (r *reader) readLabels() {
	declared := r.get("clew.node-labels")
	items := conf.SplitList(declared.text)
	if len(items) > maxLabels {
		declared.failf("more than %d labels; declare fewer", maxLabels)
		return
	}
	for _, item := range items {
		m := labelDeclaration.FindStringSubmatch(item)
		if m == nil || !labelName.MatchString(m[1]) {
			declared.refuse("is not a list of labels; write red(exclusive=false),blue: %s", labelSpelling)
			return
		}
		if slices.ContainsFunc(r.cluster.Labels, func(l *api.LabelConfig) bool { return l.Name == m[1] }) {
			declared.failf("the label %s is declared twice; keep one", m[1])
		}
		r.cluster.Labels = append(r.cluster.Labels, &api.LabelConfig{Name: m[1], Exclusive: !strings.EqualFold(m[2], "false")})
	}
	slices.SortFunc(r.cluster.Labels, func(a, b *api.LabelConfig) int { return strings.Compare(a.Name, b.Name) })
	if enabled := r.get("yarn.node-labels.enabled"); !enabled.boolean(true) && len(items) > 0 {
		enabled.warnf("labels are always on in clew; remove this key, or clew.node-labels")
	}
}
