package config

import (
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
)

func capacity(pairs ...string) fstest.MapFS {
	return fstest.MapFS{capacityFile: properties(capacityPrefix, pairs...)}
}

// halves declares the queues a and b, on lines 2 to 4, and then the pairs given.
func halves(pairs ...string) []string {
	return append([]string{"root.queues=a,b", "root.a.capacity=50", "root.b.capacity=50"}, pairs...)
}

// nested is halves with the leaf root.a.x.
func nested(pairs ...string) fstest.MapFS {
	return capacity(halves(append([]string{"root.a.queues=x", "root.a.x.capacity=100"}, pairs...)...)...)
}

func TestCapacityTakesYARNsDefaults(t *testing.T) {
	c := loadClean(t, capacity(halves("queue-mappings=", "root.a.acl_application_max_priority=*")...))
	requireProto(t, `name:"a" path:"root.a" capacity{guarantee{all{kind:AMOUNT_KIND_PERCENT value:50}}} all_labels:true
		ordering:ORDERING_FIFO maximum_allocation{memory_mb:8192 vcores:4} max_applications:10000 scale_max_applications:true
		max_master_share:0.1 admit_first_master:true user_limit{minimum_percent:100 factor:1}
		submit_acl{everyone:true} administer_acl{} preemption{guarantee_timeout_ms:0}`, queueAt(t, c, "root.a"))
	requireProto(t, "kill_after_ms:15000 interval_ms:3000 max_share_per_round:0.1 ignored_over_guarantee:0.1", c.Preemption)
	require.Equal(t, api.Ordering_ORDERING_UTILIZATION, c.Root.Ordering)
	require.True(t, c.MemoryOnly)
	require.Zero(t, c.MaxPriority)
	require.Equal(t, []int64{1000, 1000}, []int64{c.NodeLocalityDelayMs, c.RackLocalityDelayMs})
	require.Equal(t, []string{"everyone %specified create parents REJECT", "everyone root.default create parents REJECT"}, rules(c))
}

func TestCapacityInheritance(t *testing.T) {
	c := loadClean(t, nested("yarn.cluster.max-application-priority=4", "user-limit-factor=-1", "minimum-user-limit-percent=25", "max-parallel-apps=7",
		"root.acl_submit_applications= ", "root.acl_administer_queue=boss", "root.a.acl_submit_applications= dev", "root.a.x.acl_submit_applications=al",
		"root.a.state=stopped", "root.a.disable_preemption=true", "root.a.maximum-allocation-mb=4096", "root.a.x.maximum-allocation=vcores=2",
		"root.default-application-lifetime=600", "root.a.maximum-application-lifetime=60", "root.a.x.maximum-application-lifetime=900",
		"root.a.user-settings.j.doe.weight=2", "root.a.x.user-settings.al.weight=0.5", "root.a.x.maximum-applications=3",
		"root.a.x.ordering-policy=fair", "root.a.x.ordering-policy.fair.enable-size-based-weight=true", "root.a.x.default-application-priority=1",
		"root.a.x.acl_application_max_priority=[user=al,bo max_priority=9 default_priority=3] [group=dev max_priority=2]",
		"root.ordering-policy=priority-utilization", "root.a.priority=3", "global-queue-max-application=50",
		"user.max-parallel-apps=5", "user.j.doe.max-parallel-apps=1"))
	requireProto(t, `name:"x" path:"root.a.x" stopped:true capacity{guarantee{all{kind:AMOUNT_KIND_PERCENT value:100}}} all_labels:true
		ordering:ORDERING_FAIR size_based_weight:true maximum_allocation{memory_mb:4096 vcores:2} max_applications:3 max_running_applications:7
		max_master_share:0.1 admit_first_master:true user_limit{minimum_percent:25 weights{key:"j.doe" value:2} weights{key:"al" value:0.5}}
		submit_acl{users:["al","boss"] groups:"dev"} administer_acl{users:"boss"} default_application_priority:1
		priority_acls{acl{groups:"dev"} max_priority:2} priority_acls{acl{users:["al","bo"]} max_priority:4 default_priority:3}
		max_lifetime_ms:900000 default_lifetime_ms:600000 preemption{exempt:true guarantee_timeout_ms:0}`, queueAt(t, c, "root.a.x"))
	a, b := queueAt(t, c, "root.a"), queueAt(t, c, "root.b")
	require.EqualValues(t, 60_000, a.DefaultLifetimeMs)
	require.EqualValues(t, 3, a.Priority)
	require.False(t, b.Stopped || b.Preemption.Exempt || b.ScaleMaxApplications)
	require.EqualValues(t, 50, b.GetMaxApplications())
	require.Empty(t, b.UserLimit.Weights)
	require.Equal(t, api.Ordering_ORDERING_PRIORITY_UTILIZATION, c.Root.Ordering)
	require.EqualValues(t, 5, c.GetDefaultUserMaxRunningApplications())
	require.Equal(t, map[string]int32{"j.doe": 1}, c.UserMaxRunningApplications)
}

func TestAParentInheritsItsOrderAndALeafDoesNot(t *testing.T) {
	c := loadClean(t, nested("root.ordering-policy=priority-utilization",
		"root.b.ordering-policy="+schedulerPackage+"policy.FairOrderingPolicy"))
	require.Equal(t, api.Ordering_ORDERING_PRIORITY_UTILIZATION, queueAt(t, c, "root.a").Ordering)
	require.Equal(t, api.Ordering_ORDERING_FIFO, queueAt(t, c, "root.a.x").Ordering)
	require.Equal(t, api.Ordering_ORDERING_FAIR, queueAt(t, c, "root.b").Ordering)

	c = loadClean(t, nested("root.ordering-policy=priority-utilization", "root.a.ordering-policy=utilization"))
	require.Equal(t, api.Ordering_ORDERING_UTILIZATION, queueAt(t, c, "root.a").Ordering)
}

func TestASubmitACLThatKeepsNobodyOutIsWarnedOf(t *testing.T) {
	requireWarned(t, map[string]fstest.MapFS{
		"root.a.acl_submit_applications: this keeps nobody out, because everyone may submit to the queue above": capacity(halves("root.a.acl_submit_applications=al")...),
		"root.acl_submit_applications: this keeps nobody out, because the queue's administer ACL is *":          capacity(halves("root.acl_submit_applications=al", "root.acl_administer_queue=*")...),
		"root.a.aclSubmitApps: this keeps nobody out":                                                           fairQueue("<aclSubmitApps>al</aclSubmitApps>"),
	})
	loadClean(t, capacity(halves("root.acl_submit_applications= ", "root.a.acl_submit_applications=al", "root.b.acl_submit_applications=*")...))
}

func TestNoMoreResourceTypesPassThanAClusterCounts(t *testing.T) {
	loadClean(t, site("yarn.resource-types=a,b,c,d,e,f"))
	requireRefused(t, map[string]fstest.MapFS{"more than 6 resource types": site("yarn.resource-types=a,b,c,d,e,f,g")})
}

func TestAUserLimitComesFromTheGlobalKeyAndNotTheParent(t *testing.T) {
	loaded := mustLoad(t, nested("user-limit-factor=3", "root.a.user-limit-factor=2"))
	require.Equal(t, 3.0, queueAt(t, loaded.Cluster, "root.a.x").UserLimit.GetFactor())
	require.ErrorContains(t, Problems(loaded.Ignored), "root.a.user-limit-factor")
}

func TestFormsOfCapacity(t *testing.T) {
	for want, pairs := range map[string][]string{
		"33.33% to -":                     {"root.a.capacity=33.33", "root.b.capacity=66.63", "root.a.maximum-capacity=-1"},
		"- to 42%":                        {"root.b.capacity=100", "root.a.maximum-capacity=42"},
		"2.5w to -":                       {"root.a.capacity= 2.5w ", "root.b.capacity=0"},
		"0% to -":                         {"root.a.capacity=0", "root.allow-zero-capacity-sum=true"},
		"1w to [memory-mb=3814]":          {"root.a.capacity=1w", "root.a.maximum-capacity=[memory=4G]"},
		"[memory-mb=4096,vcores=12] to -": {"root.a.capacity=[memory=4Gi, vcores=12]"},
		"[memory-mb=50%,vcores=2w] to -":  {"legacy-queue-mode.enabled=false", "root.a.capacity=[memory=50%,vcores=2w]", "root.b.capacity=[memory=1024]"},
	} {
		a := queueAt(t, loadClean(t, capacity(append(pairs, "root.queues= a ,\n b,")...)), "root.a")
		require.Equal(t, want, describeShare(a.Capacity.Guarantee)+" to "+describeShare(a.Capacity.Maximum))
	}
}

func TestCapacityLabels(t *testing.T) {
	c := loadClean(t, nested("yarn.node-labels.enabled=true", "root.a.accessible-node-labels=red", "root.b.accessible-node-labels= ",
		"root.a.accessible-node-labels.red.capacity=100", "root.a.default-node-label-expression=red",
		"root.a.x.accessible-node-labels.red.capacity=100", "root.a.x.accessible-node-labels.red.maximum-capacity=100"))
	x, b := queueAt(t, c, "root.a.x"), queueAt(t, c, "root.b")
	require.Equal(t, []string{"red"}, x.Labels)
	require.Equal(t, "red", x.DefaultLabel)
	require.False(t, x.AllLabels || mayUse(b, "red"))
	for _, q := range []*api.QueueConfig{c.Root, x} {
		requireProto(t, "guarantee{all{kind:AMOUNT_KIND_PERCENT value:100}}", q.LabelCapacities["red"])
	}
}

func TestLocalityDelayBecomesTime(t *testing.T) {
	for want, pairs := range map[[2]int64][]string{
		{0, 0}:     {"node-locality-delay=-1"},
		{500, 250}: {"node-locality-delay=20", "rack-locality-additional-delay=10"},
		{200, 0}:   {heartbeatKey + "=200", "rack-locality-additional-delay=0"},
	} {
		c := loadClean(t, capacity(halves(pairs...)...))
		require.Equal(t, want, [2]int64{c.NodeLocalityDelayMs, c.RackLocalityDelayMs})
	}
}

func TestQueuesMadeOnDemand(t *testing.T) {
	const v2 = ".auto-queue-creation-v2."
	c := loadClean(t, capacity(halves("user-limit-factor=2",
		"root.a.auto-create-child-queue.enabled=true", "root.a.leaf-queue-template.capacity=10", "root.a.maximum-application-lifetime=5",
		"root.b"+v2+"enabled=true", "root.b"+v2+"max-queues=9", "root.b"+v2+"template.maximum-capacity=50", "root.b"+v2+"template.ordering-policy=fair",
		"root.b"+v2+"parent-template.capacity=3w", "root.b.*"+v2+"leaf-template.capacity=7w")...))
	managed := queueAt(t, c, "root.a")
	require.True(t, managed.Parent)
	require.Nil(t, managed.ParentTemplate)
	require.Equal(t, "10%", describeShare(managed.LeafTemplate.Capacity.Guarantee))
	require.Equal(t, 2.0, managed.LeafTemplate.UserLimit.GetFactor())
	require.EqualValues(t, 5000, managed.LeafTemplate.MaxLifetimeMs)

	b := queueAt(t, c, "root.b")
	require.EqualValues(t, 9, b.GetMaxChildren())
	requireProto(t, "guarantee{all{kind:AMOUNT_KIND_WEIGHT value:1}} maximum{all{kind:AMOUNT_KIND_PERCENT value:50}}", b.LeafTemplate.Capacity)
	require.Equal(t, api.Ordering_ORDERING_FAIR, b.LeafTemplate.Ordering)
	require.Nil(t, b.LeafTemplate.UserLimit.Factor)
	require.Equal(t, 1.0, b.LeafTemplate.GetMaxMasterShare())
	require.Equal(t, "3w", describeShare(b.ParentTemplate.Capacity.Guarantee))
	require.Equal(t, "7w", describeShare(b.ParentTemplate.LeafTemplate.Capacity.Guarantee))
	require.Nil(t, b.ParentTemplate.ParentTemplate)
}

func TestLegacyMappings(t *testing.T) {
	c := loadClean(t, nested("queue-mappings=u:al:x, u:bo:a.%user,\ng:dev:root.b,u:%user:%primary_group"))
	const rest = " if-unspecified create parents DEFAULT_QUEUE root.default"
	require.Equal(t, []string{"al root.a.x" + rest, "bo root.a.%user" + rest, "@dev root.b" + rest, "everyone %primary_group" + rest}, rules(c)[:4])

	c = loadClean(t, nested("queue-mappings=u:al:b", "queue-mappings-override.enable=true"))
	require.False(t, c.PlacementRules[0].OnlyIfUnspecified)
}

func TestJSONMappings(t *testing.T) {
	files := nested("mapping-rule-format=json", "mapping-rule-json-file=rules.json", "queue-mappings-override.enable=true")
	files["rules.json"] = &fstest.MapFile{Data: []byte("\ufeff" + `{"rules": [
		{"type": "user", "matches": "*", "policy": "setDefaultQueue", "value": "b"},
		{"type": "application", "matches": "nightly", "policy": "custom", "customPlacement": "x", "fallbackResult": "reject"},
		{"type": "group", "matches": "dev", "policy": "primaryGroupUser", "parentQueue": "root.a", "create": false, "fallbackResult": "placeDefault"},
		{"type": "user", "matches": "guest", "policy": "reject"},
		{"type": "user", "matches": "*", "policy": "specified"},
		{"type": "user", "matches": "*", "policy": "defaultQueue", "create": false}]}`)}
	require.Equal(t, []string{
		"everyone nightly root.a.x create parents REJECT", "@dev root.a.%primary_group.%user DEFAULT_QUEUE root.b",
		"guest reject", "everyone %specified create parents PASS", "everyone root.b PASS",
	}, rules(loadClean(t, files))[:5])
}

func TestBadCapacitySettings(t *testing.T) {
	with := func(pairs ...string) fstest.MapFS { return capacity(halves(pairs...)...) }
	json := func(rule string) fstest.MapFS {
		return with("mapping-rule-format=json", `mapping-rule-json={"rules":[`+rule+`]}`)
	}
	requireRefused(t, map[string]fstest.MapFS{
		"capacity-scheduler.xml:3: yarn.scheduler.capacity.root.a.capacity: the capacities under root (a=50, b=49.9) add up to 99.9, not 100": with("root.b.capacity=49.9"),
		"capacity-scheduler.xml: yarn.scheduler.capacity.root.a.y.capacity: the capacities under root.a (x=60, y=0)":                          nested("root.a.queues=x,y", "root.a.x.capacity=60"),
		"root.queues: root has no queues":            capacity(),
		"(x=0) add up to 0":                          nested("root.a.x.capacity=0"),
		"red.capacity: the capacities under root (a": with("root.a.accessible-node-labels.red.capacity=60"),
		"add up to 110":                              with("legacy-queue-mode.enabled=false", "root.a.capacity=60"),
		"2048 memory-mb, more than its own 1024":     nested("root.a.capacity=[memory=1024]", "root.b.capacity=0", "root.a.x.capacity=[memory=2048]"),
		"the sibling root.a has a percentage":        with("root.b.capacity=1w"),
		"the parent root.a has a percentage":         nested("root.a.x.capacity=[memory=1024]"),
		"made on demand beside it have weights":      with("root.auto-queue-creation-v2.enabled=true"),
		"neither declared queues":                    nested("root.a.auto-create-child-queue.enabled=true"),
		`"50%" is not a capacity`:                    with("root.a.capacity=50%"),
		`"101" is out of range`:                      with("root.a.capacity=101"),
		"cannot be a maximum":                        with("root.a.maximum-capacity=2w"),
		"has no memory":                              with("root.a.maximum-capacity=[vcores=2]"),
		"names an unknown resource":                  with("root.a.maximum-capacity=[memory=1,gpu=2]"),
		"percentage or weight in brackets":           with("root.a.capacity=[memory=50%]"),
		"below the queue's capacity of 2048":         with("root.a.capacity=[memory=2048]", "root.a.maximum-capacity=[memory=1024]"),
		"a is listed twice":                          with("root.queues=a,b,a"),
		"holds a dot":                                with("root.queues=a,b,a.x"),
		`"a\nb" holds %, *, a line break`:            with("root.queues=a\nb"),
		"is not a state":                             with("root.a.state=DRAINING"),
		"RUNNING under the stopped queue root.a":     nested("root.a.state=STOPPED", "root.a.x.state=RUNNING"),
		"write fifo or fair":                         with("root.a.ordering-policy=utilization"),
		"write utilization or priority-utilization":  with("root.ordering-policy=fair"),
		"is not a known calculator":                  with("resource-calculator=Abacus"),
		"above the cluster's maximum allocation":     with("root.a.maximum-allocation-mb=9000"),
		"allows less than 1024":                      with("root.a.maximum-allocation-mb=512"),
		"maximum-application-lifetime of 10 seconds": with("root.maximum-application-lifetime=10", "root.a.default-application-lifetime=11"),
		"is negative":                                with("user-limit-factor=-0.5"),
		"is not a priority ACL":                      with("root.a.acl_application_max_priority=[user=al]"),
		"the parent may not use the label blue":      nested("root.a.accessible-node-labels=red", "root.a.x.accessible-node-labels=blue"),
		"is not a label that the queue may use":      with("root.a.accessible-node-labels=red", "root.a.default-node-label-expression=blue"),
		`"al:a" is not a mapping`:                    with("queue-mappings=al:a"),
		`the target "c" does not exist`:              with("queue-mappings=u:al:c"),
		`the target "a" is a parent`:                 nested("queue-mappings=u:al:a"),
		"needs the parent queue root.b":              with("queue-mappings=u:%user:b.%user"),
		`"%group" is not a queue's path`:             with("queue-mappings=u:%user:%group"),
		"may mean root.a.x or root.b.x":              nested("root.b.queues=x", "root.b.x.capacity=100", "queue-mappings=u:al:x"),
		`unknown field "polcy"`:                      json(`{"polcy":"user"}`),
		`rule 1: the policy is unknown`:              json(`{"type":"user","matches":"*","policy":"random"}`),
		`write "type"`:                               json(`{"type":"group","matches":"*","policy":"user"}`),
		"setDefaultQueue only with":                  json(`{"type":"user","matches":"al","policy":"setDefaultQueue","value":"a"}`),
	})
}

func TestDoubtfulCapacitySettings(t *testing.T) {
	requireWarned(t, map[string]fstest.MapFS{
		"write 0.25 for that many percent": capacity(halves("maximum-am-resource-percent=25")...),
		"never reach its capacity of 50%":  capacity(halves("root.a.maximum-capacity=40")...),
		"this share is never used":         capacity(halves("root.a.accessible-node-labels= ", "root.a.accessible-node-labels.red.capacity=100")...),
	})
}
