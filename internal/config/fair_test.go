package config

import (
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
)

func fair(allocations string, pairs ...string) fstest.MapFS {
	return fstest.MapFS{
		fairFile:        {Data: []byte("<allocations>\n" + allocations + "</allocations>")},
		"yarn-site.xml": properties(fairPrefix, pairs...),
	}
}

// fairQueue declares the one queue root.a.
func fairQueue(elements string, pairs ...string) fstest.MapFS {
	return fair(`<queue name="a">`+elements+"</queue>", pairs...)
}

func placement(rules string) fstest.MapFS {
	return fair(`<queue name="a"/><queue name="p" type="parent"/><queuePlacementPolicy>` + rules + "</queuePlacementPolicy>")
}

func TestAKeyThatAnotherSettingReplacesIsNotCalledUnknown(t *testing.T) {
	loaded := mustLoad(t, fair(`<queuePlacementPolicy><rule name="default"/></queuePlacementPolicy>`, fairPrefix+"user-as-default-queue=false"))
	require.ErrorContains(t, Problems(loaded.Ignored), "user-as-default-queue: the allocation file's queuePlacementPolicy replaces it")
	loaded = mustLoad(t, capacity(halves("root.a.accessible-node-labels.red.maximum-am-resource-percent=0.5")...))
	require.ErrorContains(t, Problems(loaded.Ignored), "applies on every label")
}

func TestFairTakesYARNsDefaults(t *testing.T) {
	c := loadClean(t, fairQueue("", "yarn.scheduler.minimum-allocation-mb=512"))
	const leaf = `capacity{} weight:1 all_labels:true ordering:ORDERING_FAIR maximum_allocation{memory_mb:8192 vcores:4}
		max_master_share:0.5 submit_acl{everyone:true} administer_acl{} preemption{fair_share_threshold:0.5}`
	requireProto(t, `name:"a" path:"root.a" `+leaf, queueAt(t, c, "root.a"))
	requireProto(t, leaf, c.Root.LeafTemplate)
	requireProto(t, leaf, c.Root.ParentTemplate.ParentTemplate.LeafTemplate)
	requireProto(t, "memory_mb:1024 vcores:1", c.AllocationStep)
	requireProto(t, "kill_after_ms:15000 interval_ms:500 utilization_threshold:0.8 max_share_per_round:1", c.Preemption)
	require.False(t, c.MemoryOnly)
	require.Zero(t, c.NodeLocalityDelayMs)
}

func TestFairDefaultsAndInheritance(t *testing.T) {
	c := loadClean(t, fair(`
		<queue name="root"><aclSubmitApps> </aclSubmitApps>
			<pool name=" p ">
				<aclAdministerApps>boss</aclAdministerApps><allowPreemptionFrom>false</allowPreemptionFrom>
				<minSharePreemptionTimeout> 5 </minSharePreemptionTimeout><maxContainerAllocation>2048 mb, 2 vcores</maxContainerAllocation>
				<maxChildResources>10%</maxChildResources><weight>9</weight>
				<queue name="x"><weight>0</weight><schedulingMode>FIFO</schedulingMode><maxAMShare>-1.0f</maxAMShare></queue>
				<queue name="x"><aclSubmitApps> dev</aclSubmitApps><fairSharePreemptionThreshold>1</fairSharePreemptionThreshold></queue>
			</pool>
		</queue>
		<defaultQueueSchedulingPolicy>drf</defaultQueueSchedulingPolicy><fairSharePreemptionTimeout>60</fairSharePreemptionTimeout>
		<queueMaxAppsDefault>8</queueMaxAppsDefault><queueMaxAMShareDefault>0.2</queueMaxAMShareDefault>
		<userMaxAppsDefault>4</userMaxAppsDefault><user name="al"><maxRunningApps>0</maxRunningApps></user>`,
		"preemption=true", "sizebasedweight=true", "locality.threshold.node=0.5"))
	requireProto(t, `name:"x" path:"root.p.x" capacity{} all_labels:true ordering:ORDERING_FIFO size_based_weight:true
		maximum_allocation{memory_mb:2048 vcores:2} max_running_applications:8 submit_acl{users:"boss" groups:"dev"} administer_acl{users:"boss"}
		preemption{exempt:true guarantee_timeout_ms:5000 fair_share_timeout_ms:60000 fair_share_threshold:1}`, queueAt(t, c, "root.p.x"))
	p := queueAt(t, c, "root.p")
	require.Len(t, p.Children, 1)
	require.Equal(t, []float64{9, 1, 0.2}, []float64{p.Weight, p.LeafTemplate.Weight, p.LeafTemplate.GetMaxMasterShare()})
	require.Equal(t, api.Ordering_ORDERING_DRF, p.LeafTemplate.Ordering)
	requireProto(t, "maximum{all{kind:AMOUNT_KIND_CLUSTER_PERCENT value:10}}", p.LeafTemplate.Capacity)
	require.EqualValues(t, 4, c.GetDefaultUserMaxRunningApplications())
	require.Equal(t, map[string]int32{"al": 0}, c.UserMaxRunningApplications)
	require.Equal(t, []int64{500, 0}, []int64{c.NodeLocalityDelayMs, c.RackLocalityDelayMs})
	require.Equal(t, "9", c.Settings["root.p.weight"])
}

func TestSpellingsOfResources(t *testing.T) {
	for text, want := range map[string]string{
		"10000 mb,0vcores":                  "[memory-mb=10000,vcores=0]",
		"2 VCORES 1024MB":                   "[memory-mb=1024,vcores=2]",
		"\n1024.9 mb; 2 vcores\n":           "[memory-mb=1024,vcores=2]",
		"vcores=4, memory-mb=8192, gpu=1":   "[gpu=1,memory-mb=8192,vcores=4]",
		"memory-mb=4096":                    "[memory-mb=4096,vcores=0]",
		"12.5 %":                            "12.5%",
		"60% cpu, 40.5% memory":             "[memory-mb=40.5%,vcores=60%]",
		"memory-mb=40%":                     "[memory-mb=40%]",
		"10 gb, 2 vcores":                   "",
		"10,000 mb, 2 vcores":               "",
		"1024 mb":                           "",
		"-1 mb, 2 vcores":                   "",
		"1024 mb, 50% cpu":                  "",
		"150%":                              "",
		"vcores=60%, memory-mb=4096":        "",
		"vcores=4, memory-mb=8Gi":           "",
		"vcores=4, memory-mb=8192, fpga=1":  "",
		"1024 mb, 2 vcores, 2048 mb, 1 gpu": "",
	} {
		loaded, err := LoadFS(fairQueue("<maxResources>"+text+"</maxResources>", "yarn.resource-types=gpu"))
		if want == "" {
			require.ErrorContains(t, err, "fair-scheduler.xml:2: root.a.maxResources: ", text)
			continue
		}
		require.NoError(t, err, text)
		require.Equal(t, want, describeShare(queueAt(t, loaded.Cluster, "root.a").Capacity.Maximum))
	}
}

func TestAFairMaximumHoldsOnEveryLabel(t *testing.T) {
	c := loadClean(t, fairQueue("<minResources>1024mb,1vcores</minResources><maxResources>50%</maxResources>", "clew.node-labels=red"))
	requireProto(t, "maximum{all{kind:AMOUNT_KIND_CLUSTER_PERCENT value:50}}", queueAt(t, c, "root.a").LabelCapacities["red"])
	requireProto(t, "guarantee{all{kind:AMOUNT_KIND_PERCENT value:100}}", c.Root.LabelCapacities["red"])
}

func TestFairPlacement(t *testing.T) {
	for _, c := range []struct {
		files fstest.MapFS
		want  []string
	}{
		{fair(""), []string{"everyone %specified create parents PASS", "everyone root.%user create parents PASS", "everyone root.default create parents REJECT"}},
		{fair("", "allow-undeclared-pools=false", "user-as-default-queue=false"), []string{"everyone %specified PASS", "everyone root.default create parents REJECT"}},
		{
			placement(`<rule name="specified" create="false"/><rule name="nestedUserQueue"><rule name="primaryGroup" create="false"/></rule>
				<rule name="secondaryGroupExistingQueue" create="false"/><rule name="default" queue="a"/>`),
			[]string{"everyone %specified PASS", "everyone root.%primary_group.%user create PASS", "everyone root.%secondary_group PASS", "everyone root.a create parents REJECT"},
		},
		{
			placement(`<rule name="nestedUserQueue" create="false"><rule name="default" queue="root.p"/></rule><rule name="reject"/>`),
			[]string{"everyone root.p.%user PASS", "everyone reject"},
		},
		{placement(`<rule name="user"/>`), []string{"everyone root.%user create parents REJECT"}},
	} {
		require.Equal(t, c.want, rules(loadClean(t, c.files)))
	}
}

func TestAllocationFileMayHaveAnotherName(t *testing.T) {
	files := site(fairPrefix + "allocation.file=pools/a.xml")
	files["pools/a.xml"] = fairQueue("")[fairFile]
	queueAt(t, loadClean(t, files), "root.a")
}

func TestUnknownElementsAreListed(t *testing.T) {
	loaded := mustLoad(t, fair("<queue name=\"a\">\n<wieght>2</wieght></queue><reservation-agent>x</reservation-agent>"))
	require.EqualError(t, Problems(loaded.Ignored), "fair-scheduler.xml:3: root.a.wieght: clew does not read this element here\n"+
		"fair-scheduler.xml:3: reservation-agent: clew does not read this element here")
}

func TestBadFairSettings(t *testing.T) {
	requireRefused(t, map[string]fstest.MapFS{
		`fair-scheduler.xml:2: root.a.schedulingPolicy: "lifo" is not a known policy`: fairQueue("<schedulingPolicy>lifo</schedulingPolicy>"),
		"fair-scheduler.xml:2: malformed XML":                                         fair("<queue>"),
		"starts with <allocations>":                                                   {fairFile: properties("")},
		"is not a file on this machine":                                               fair("", "allocation.file=absent.xml"),
		"the element is empty":                                                        fairQueue("<aclSubmitApps/>"),
		"must be the only queue":                                                      fair(`<queue name="root"/><queue name="a"/>`),
		"1 to 255 bytes":                                                              fair("<queue/>"),
		"holds a dot":                                                                 fair(`<queue name="a.b"/>`),
		"the user has no name":                                                        fair("<user/>"),
		"cannot be the default":                                                       fair("<defaultQueueSchedulingPolicy>fifo</defaultQueueSchedulingPolicy>"),
		"orders only a leaf":                                                          fairQueue(`<schedulingPolicy>fifo</schedulingPolicy><queue name="x"/>`),
		"a parent queue has no masters":                                               fairQueue(`<maxAMShare>0.1</maxAMShare><queue name="x"/>`),
		"root cannot have this":                                                       fair(`<queue name="root"><maxContainerAllocation>1024mb,1vcores</maxContainerAllocation></queue>`),
		`"-1" is out of range`:                                                        fairQueue("<weight>-1</weight>"),
		`"1.5" is not a whole number`:                                                 fairQueue("<minSharePreemptionTimeout>1.5</minSharePreemptionTimeout>"),
		`"random" is not a rule`:                                                      placement(`<rule name="random"/>`),
		"can get past the last rule":                                                  placement(`<rule name="user" create="false"/>`),
		"never reached":                                                               placement(`<rule name="user"/><rule name="default"/>`),
		"must hold one rule":                                                          placement(`<rule name="nestedUserQueue"><rule name="reject"/></rule><rule name="reject"/>`),
		`"%user" holds %`:                                                             placement(`<rule name="default" queue="p.%user"/>`),
	})
}

func TestDoubtfulFairSettings(t *testing.T) {
	requireWarned(t, map[string]fstest.MapFS{
		"does not exist, so every queue is made on demand": site(rm + "scheduler.class=FairScheduler"),
		"allows no vcores at all":                          fairQueue("<maxResources>memory-mb=4096</maxResources>"),
		"allows no gpu at all":                             fairQueue("<maxResources>40% memory, 60% cpu</maxResources>", "yarn.resource-types=gpu"),
		"so the queue has no minimum":                      fairQueue("<minResources>10%</minResources>"),
		"above the queue's maximum":                        fairQueue("<minResources>2048mb,1vcores</minResources><maxResources>1024mb,1vcores</maxResources>"),
		"YARN would not create this queue":                 fairQueue("<schedulingPolicy>drf</schedulingPolicy>"),
		`"yes" is read as false`:                           fairQueue("<allowPreemptionFrom>yes</allowPreemptionFrom>"),
		"50 is read as 1":                                  fairQueue("<maxAMShare>50</maxAMShare>"),
		"replaces the value on line 2":                     fairQueue("<weight>1</weight>\n<weight>2</weight>"),
		"nothing is ever preempted":                        fair("", "preemption=true"),
		"root.a is a leaf":                                 placement(`<rule name="nestedUserQueue"><rule name="default" queue="a"/></rule><rule name="reject"/>`),
	})
}
