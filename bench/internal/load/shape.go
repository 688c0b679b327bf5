package load

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/clew/clew/api"
)

const (
	nodeVcores   = 20
	nodeMemoryMB = 80 << 10
	nodesPerRack = 40
	// departments are the parents of the queues.
	departments = 10
	// contestedLabel marks the nodes over which two queues fight.
	contestedLabel = "contested"
)

// Shape is the size of a cluster.
type Shape struct {
	Nodes int
	// Queues is a multiple of ten.
	Queues int
	// Contested of the nodes carry a label on which one queue preempts another all the time.
	Contested int
}

func (s Shape) queue(i int) string { return fmt.Sprintf("root.d%d.q%d", i%departments, i%s.Queues) }

func host(node int) string { return fmt.Sprintf("n%d.invalid", node) }

func rack(node int) string { return fmt.Sprintf("/r%d", node/nodesPerRack) }

func (s Shape) spec(node int) *api.NodeSpec {
	spec := &api.NodeSpec{
		Id: host(node) + ":8041", Incarnation: "simulated", Rack: rack(node), Capacity: &api.Resource{MemoryMb: nodeMemoryMB, Vcores: nodeVcores},
	}
	if node < s.Contested {
		spec.Label = contestedLabel
	}
	return spec
}

// WriteConfig writes the Capacity scheduler's configuration of the cluster into a folder.
func (s Shape) WriteConfig(dir string) error {
	const root = "yarn.scheduler.capacity.root."
	capacity := map[string]string{
		"yarn.scheduler.capacity.resource-calculator":         "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator",
		"yarn.scheduler.capacity.node-locality-delay":         "-1", // No ask is made to wait for the host that it prefers.
		"yarn.scheduler.capacity.user-limit-factor":           "-1",
		"yarn.scheduler.capacity.maximum-am-resource-percent": "1",
		"yarn.scheduler.capacity.maximum-applications":        "1000000",
		root + "queues":                                             "borrower,owner",
		root + "borrower.capacity":                                  "0.5",
		root + "owner.capacity":                                     "0.5",
		root + "accessible-node-labels.contested.capacity":          "100",
		root + "borrower.accessible-node-labels.contested.capacity": "10",
		root + "owner.accessible-node-labels.contested.capacity":    "90",
	}
	for d := range departments {
		name := fmt.Sprint("d", d)
		var leaves []string
		for q := d; q < s.Queues; q += departments {
			leaves = append(leaves, fmt.Sprint("q", q))
			capacity[fmt.Sprintf("%s%s.q%d.capacity", root, name, q)] = fmt.Sprint(100 * departments / float64(s.Queues))
		}
		capacity[root+"queues"] += "," + name
		capacity[root+name+".capacity"], capacity[root+name+".queues"] = "9.9", strings.Join(leaves, ",")
	}
	if err := writeProperties(filepath.Join(dir, "capacity-scheduler.xml"), capacity); err != nil {
		return err
	}
	const preemption = "yarn.resourcemanager.monitor.capacity.preemption."
	return writeProperties(filepath.Join(dir, "yarn-site.xml"), map[string]string{
		"yarn.resourcemanager.scheduler.class":          "org.apache.hadoop.yarn.server.resourcemanager.scheduler.capacity.CapacityScheduler",
		"yarn.scheduler.maximum-allocation-mb":          "16384",
		"clew.node-labels":                              contestedLabel,
		"yarn.resourcemanager.scheduler.monitor.enable": "true",
		preemption + "monitoring_interval":              "1000",
		preemption + "max_wait_before_kill":             "1000",
	})
}

func writeProperties(path string, properties map[string]string) error {
	text := []byte("<configuration>\n")
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		text = fmt.Appendf(text, "<property><name>%s</name><value>%s</value></property>\n", name, properties[name])
	}
	return os.WriteFile(path, append(text, "</configuration>\n"...), 0o600)
}
