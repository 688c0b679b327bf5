package sim

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing/fstest"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/config"
)

// settings differ from seed to seed. Each kind of fault is left out of many runs, because one kind can hide another.
type settings struct {
	config        *api.Config
	policy        string
	queues        []string
	logInFile     bool
	snapshotBytes int64
	reportEntries int

	latency, diskLatency time.Duration
	calls, appends       weather
	fickleness           float64       // How likely a master is to leave a grant unused, or to give it back as it launches.
	storm                time.Duration // How long the faults go on.
	faults               []fault
	skewed               bool
}

var policies = sync.OnceValue(func() map[string]*api.Config {
	xml := func(pairs ...string) *fstest.MapFile {
		text := "<configuration>"
		for pair := range slices.Chunk(pairs, 2) {
			text += fmt.Sprintf("<property><name>yarn.%s</name><value>%s</value></property>", pair[0], pair[1])
		}
		return &fstest.MapFile{Data: []byte(text + "</configuration>")}
	}
	configs := map[string]*api.Config{}
	for name, files := range map[string]fstest.MapFS{
		"default": {},
		"capacity": {
			"yarn-site.xml": xml("resourcemanager.scheduler.monitor.enable", "true", "scheduler.minimum-allocation-mb", "512",
				"resourcemanager.monitor.capacity.preemption.max_wait_before_kill", "1000",
				"resourcemanager.monitor.capacity.preemption.monitoring_interval", "500"),
			"capacity-scheduler.xml": xml("scheduler.capacity.root.queues", "a,b", "scheduler.capacity.maximum-am-resource-percent", "0.5",
				"scheduler.capacity.root.a.capacity", "30", "scheduler.capacity.root.a.user-limit-factor", "-1",
				"scheduler.capacity.root.b.capacity", "70", "scheduler.capacity.root.b.user-limit-factor", "-1"),
		},
		"fair": {
			"yarn-site.xml": xml("scheduler.fair.preemption", "true", "scheduler.fair.waitTimeBeforeKill", "1000"),
			"fair-scheduler.xml": {Data: []byte(`<allocations><defaultFairSharePreemptionTimeout>1</defaultFairSharePreemptionTimeout>
				<queue name="a"/><queue name="b"><weight>2</weight><maxRunningApps>2</maxRunningApps></queue></allocations>`)},
		},
	} {
		loaded, err := config.LoadFS(files)
		if err != nil {
			panic(err)
		}
		configs[name] = loaded.Cluster
	}
	return configs
})

// populate draws the settings, the machines, the work and the faults.
func (w *world) populate() {
	w.policy, w.queues = pick(w, slices.Sorted(maps.Keys(policies()))...), []string{"a", "b"}
	if w.policy == "default" {
		w.queues = []string{"default"}
	}
	w.config = proto.CloneOf(policies()[w.policy])
	w.config.NodeHeartbeatMs, w.config.NodeExpiryMs, w.config.MasterExpiryMs, w.config.GrantExpiryMs = 3000, 12_000, 30_000, 30_000
	w.config.DefaultMaxAttempts, w.config.GlobalMaxAttempts = 100, 100
	w.snapshotBytes, w.reportEntries = pick[int64](w, 0, 2000), pick(w, 1, 3, 2000)
	w.latency = pick(w, time.Millisecond, 10*time.Millisecond, 60*time.Millisecond)
	w.diskLatency = pick(w, time.Millisecond, 20*time.Millisecond, 300*time.Millisecond)
	w.storm = pick(w, 6*time.Second, 12*time.Second, 20*time.Second)
	sparesNodes := w.chance(0.2) // Every fault is then a manager's or the log's.

	managers := pick(w, 1, 2, 2, 2, 2, 3)
	if w.logInFile = managers == 1 && w.chance(0.5); !w.logInFile {
		w.appends = w.drawWeather()
	}
	if !sparesNodes {
		w.calls, w.fickleness = w.drawWeather(), pick(w, 0, 0, 0.2)
	}
	for _, f := range faults {
		if w.chance(0.5) && (!f.onNode || !sparesNodes) {
			w.faults = append(w.faults, f)
		}
	}
	w.skewed = w.chance(0.3)
	skew := func() time.Duration {
		if w.skewed {
			return w.between(-4*time.Second, 4*time.Second)
		}
		return 0
	}
	for i := range managers {
		m := &manager{w: w, host: newHost(fmt.Sprint("rm", i+1))}
		m.skew.Store(int64(skew()))
		w.managers = append(w.managers, m)
		w.after(w.between(0, 50*time.Millisecond), m.start)
	}
	for i := range 1 + w.random.IntN(3) {
		id := fmt.Sprintf("n%d:1", i+1)
		n := &node{w: w, id: id, host: newHost(id), skew: skew(), programs: map[string]*program{},
			capacity: &api.Resource{MemoryMb: pick[int64](w, 5120, 6144), Vcores: 4}}
		n.wipe()
		w.nodes = append(w.nodes, n)
		w.after(w.between(0, time.Second), n.start)
	}
	// Any one node has room for three masters and a task. Only the built-in policy undoes a deadlock of masters.
	for range 1 + w.random.IntN(3) {
		w.addJob()
	}
	for range min(len(w.faults), 1) * (1 + w.random.IntN(8)) {
		f := pick(w, w.faults...)
		w.after(w.between(0, w.storm), func() {
			if !w.calm {
				w.saw(f.sight)
				f.strike(w)
			}
		})
	}
	w.after(w.storm, w.calmDown)
	w.note("world", "%s policy, %d managers, log in a file %t, %d nodes, %d jobs, latency %s, calls %+v, appends %+v, skewed %t",
		w.policy, managers, w.logInFile, len(w.nodes), len(w.jobs), w.latency, w.calls, w.appends, w.skewed)
}

func (w *world) drawWeather() weather {
	return weather{lost: pick(w, 0, 0, 0.005, 0.03), late: pick(w, 0, 0, 0.005, 0.03), repeated: pick(w, 0, 0, 0.02, 0.2)}
}

func (w *world) node(id string) *node {
	return w.nodes[slices.IndexFunc(w.nodes, func(n *node) bool { return n.id == id })]
}
