package config

import (
	"math"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/hadoop/conf"
)

const (
	fairPrefix = "yarn.scheduler.fair."
	// fairDynamicDepth is how many levels of queues may be made on demand below a declared parent.
	fairDynamicDepth = 3
	// fairDynamicChildren bounds the queues made on demand under one parent, since any submitter can make them.
	fairDynamicChildren = 10_000
)

// fairReader builds the Fair scheduler's queues.
type fairReader struct {
	*reader
	// The settings of a queue that gives none.
	ordering        api.Ordering
	maxRunning      *int32
	maxResources    *api.Share
	maxMasterShare  *float64
	sizeBasedWeight bool
}

func (r *reader) readFair() {
	c := r.cluster
	c.Policy = api.Policy_POLICY_FAIR
	site := func(key string) setting { return r.get(fairPrefix + key) }
	c.Preemption = &api.PreemptionConfig{
		Enabled:              site("preemption").boolean(false),
		KillAfterMs:          site("waitTimeBeforeKill").millis(15_000, 0),
		IntervalMs:           site("update-interval-ms").millis(500, 1),
		UtilizationThreshold: site("preemption.cluster-utilization-threshold").number(0.8, 0, 1),
		MaxSharePerRound:     1,
	}
	c.NodeLocalityDelayMs = r.heartbeatRounds(site("locality.threshold.node").number(-1, -1, 1000))
	c.RackLocalityDelayMs = r.heartbeatRounds(site("locality.threshold.rack").number(-1, -1, 1000))
	if site("continuous-scheduling-enabled").boolean(false) {
		c.NodeLocalityDelayMs = max(0, site("locality-delay-node-ms").millis(-1, -1))
		c.RackLocalityDelayMs = max(0, site("locality-delay-rack-ms").millis(-1, -1))
	}

	allocations := r.allocationFile(site("allocation.file"))
	top := r.childrenOf("", allocations)
	policy := top.get("defaultQueueSchedulingPolicy", "defaultQueueSchedulingMode")
	f := fairReader{
		reader:          r,
		ordering:        policy.fairOrdering(api.Ordering_ORDERING_FAIR),
		maxRunning:      top.get("queueMaxAppsDefault").limit(),
		maxResources:    top.get("queueMaxResourcesDefault").fairMaximum(nil),
		maxMasterShare:  top.get("queueMaxAMShareDefault").masterShare(new(0.5)),
		sizeBasedWeight: site("sizebasedweight").boolean(false),
	}
	if f.ordering == api.Ordering_ORDERING_FIFO {
		policy.refuse("cannot be the default, since it orders only leaves; write fair or drf here, and fifo in each leaf")
		f.ordering = api.Ordering_ORDERING_FAIR
	}
	f.readUsers(top)
	aboveRoot := &api.QueueConfig{MaximumAllocation: c.MaximumAllocation, Preemption: &api.QueuePreemptionConfig{
		GuaranteeTimeoutMs: top.get("defaultMinSharePreemptionTimeout").timeout(nil),
		FairShareTimeoutMs: top.get("defaultFairSharePreemptionTimeout", "fairSharePreemptionTimeout").timeout(nil),
		FairShareThreshold: top.get("defaultFairSharePreemptionThreshold").fraction(0.5),
	}}
	c.Root = f.declaredQueue("root", "root", f.rootElements(allocations, top.take("queue", "pool")), aboveRoot)
	f.readPlacement(top.take("queuePlacementPolicy"))
	top.reportRest()

	for q := range declared(c.Root) {
		if q.Preemption.GuaranteeTimeoutMs != nil || q.Preemption.FairShareTimeoutMs != nil {
			return
		}
	}
	if c.Preemption.Enabled {
		site("preemption").warnf("no queue has a preemption time-out, so nothing is ever preempted; set defaultFairSharePreemptionTimeout in the allocation file")
	}
}

// allocationFile returns the file's root, or an empty element.
func (r *reader) allocationFile(name setting) *conf.Element {
	none := &conf.Element{Position: conf.Position{File: fairFile}}
	if !name.found {
		if !conf.Exists(r.files, fairFile) {
			r.warn(none.Problemf("", "does not exist, so every queue is made on demand with default settings; create it, or set %s", name.Key))
			return none
		}
		name.text = fairFile
	}
	data, ok := name.namedFile()
	if !ok {
		return none
	}
	root, err := conf.ParseXML(conf.Trim(name.text), data)
	if err == nil && root.Name != "allocations" {
		err = root.Problemf("", "the root element is <%s>; an allocation file starts with <allocations>", conf.Shorten(root.Name))
	}
	if err != nil {
		r.report(err)
		return none
	}
	return root
}

// rootElements returns the elements that declare root, which the file may leave implied.
func (f fairReader) rootElements(allocations *conf.Element, queues []*conf.Element) []*conf.Element {
	for _, e := range queues {
		if strings.EqualFold(conf.Trim(e.Attributes["name"]), "root") {
			if len(queues) > 1 {
				f.report(e.Problemf("root", "if root is written it must be the only queue at the top; move the others inside it"))
			}
			return []*conf.Element{e}
		}
	}
	return []*conf.Element{{Position: allocations.Position, Children: queues}}
}

func (f fairReader) readUsers(top elements) {
	c := f.cluster
	c.DefaultUserMaxRunningApplications = top.get("userMaxAppsDefault").limit()
	c.UserMaxRunningApplications = map[string]int32{}
	for _, e := range top.take("user") {
		name := conf.Trim(e.Attributes["name"])
		if name == "" {
			f.report(e.Problemf("user", `the user has no name; write <user name="NAME">`))
		}
		fields := f.childrenOf("user."+name+".", e)
		if limit := fields.get("maxRunningApps"); limit.found {
			c.UserMaxRunningApplications[name] = limit.int32(0, 0)
		}
		fields.reportRest()
	}
}

// declaredQueue builds a queue from the elements that declare it: a queue may be written more than once.
func (f fairReader) declaredQueue(name, path string, written []*conf.Element, parent *api.QueueConfig) *api.QueueConfig {
	fields := f.childrenOf(path+".", written...)
	nested := fields.take("queue", "pool")
	q := &api.QueueConfig{Name: name, Path: path, Parent: path == "root" || len(nested) > 0}
	for _, e := range written {
		kind, typed := e.Attributes["type"]
		if typed && kind != "parent" {
			f.warn(e.Problemf(path, `type=%q has no effect; write type="parent", or leave it out`, conf.Shorten(kind)))
		}
		q.Parent = q.Parent || kind == "parent"
	}
	f.fill(q, fields, parent)
	at := f.elementSetting(written[0], path)
	if !f.admit(at, q) {
		return q
	}
	var names []string
	byName := map[string][]*conf.Element{}
	for _, e := range nested {
		child := conf.Trim(e.Attributes["name"])
		if f.elementSetting(e, path).checkQueueName(child) {
			if byName[child] == nil {
				names = append(names, child)
			}
			byName[child] = append(byName[child], e)
		}
	}
	for _, child := range names {
		if !f.exhausted() {
			q.Children = append(q.Children, f.declaredQueue(child, path+"."+child, byName[child], q))
		}
	}
	if q.Parent {
		f.addTemplates(at, q, fields.get("maxChildResources").fairMaximum(f.maxResources), fairDynamicDepth)
	}
	fields.reportRest()
	return q
}

func (f fairReader) addTemplates(at setting, q *api.QueueConfig, maximum *api.Share, depth int) {
	template := func(parent bool) *api.QueueConfig {
		t := &api.QueueConfig{Parent: parent}
		limited := f
		limited.maxResources = maximum
		limited.fill(t, f.childrenOf(""), q)
		f.admit(at, t)
		return t
	}
	q.MaxChildren = new(int32(len(q.Children) + fairDynamicChildren))
	q.LeafTemplate = template(false)
	if depth > 1 {
		q.ParentTemplate = template(true)
		f.addTemplates(at, q.ParentTemplate, f.maxResources, depth-1)
	}
}

func (f fairReader) fill(q *api.QueueConfig, fields elements, parent *api.QueueConfig) {
	q.AllLabels = true
	q.Weight = fields.get("weight").number(1, 0, math.MaxInt32)
	q.MaxRunningApplications = f.maxRunning
	if limit := fields.get("maxRunningApps"); limit.found {
		q.MaxRunningApplications = limit.limit()
	}
	q.AdministerAcl = unionACL(parent.AdministerAcl, fields.get("aclAdministerApps").acl(false))
	q.SubmitAcl = fields.get("aclSubmitApps").submitters(q, parent)
	f.fillResources(q, fields, parent)

	policy := fields.get("schedulingPolicy", "schedulingMode")
	switch q.Ordering = policy.fairOrdering(f.ordering); {
	case q.Parent && q.Ordering == api.Ordering_ORDERING_FIFO:
		policy.refuse("orders only a leaf; write fair or drf")
	case policy.found && q.Ordering == api.Ordering_ORDERING_DRF && parent.Ordering == api.Ordering_ORDERING_FAIR:
		policy.warnf("the parent's policy is fair, so it shares memory only, and YARN would not create this queue; set drf on the parent too")
	}
	masters := fields.get("maxAMShare")
	if !q.Parent {
		q.MaxMasterShare, q.SizeBasedWeight = masters.masterShare(f.maxMasterShare), f.sizeBasedWeight
	} else if masters.found {
		masters.failf("a parent queue has no masters; move this into its leaves")
	}

	allow := fields.get("allowPreemptionFrom")
	allowed, isBool := conf.ParseBool(allow.trimmed("true"))
	if !isBool {
		allow.warnf("%q is read as false; write true or false", conf.Shorten(allow.Raw))
	}
	q.Preemption = &api.QueuePreemptionConfig{
		Exempt:             parent.Preemption.Exempt || !allowed,
		GuaranteeTimeoutMs: fields.get("minSharePreemptionTimeout").timeout(parent.Preemption.GuaranteeTimeoutMs),
		FairShareTimeoutMs: fields.get("fairSharePreemptionTimeout").timeout(parent.Preemption.FairShareTimeoutMs),
		FairShareThreshold: fields.get("fairSharePreemptionThreshold").fraction(parent.Preemption.FairShareThreshold),
	}
}
