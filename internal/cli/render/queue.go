package render

import (
	"fmt"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/text"
)

// QueueList is a table of queues, with what each has, may have and wants.
func QueueList(queues []*api.QueueStatus) string {
	rows := [][]string{{"QUEUE", "STATE", "APPS", "WAITING", "USED", "GUARANTEED", "MAXIMUM", "PENDING"}}
	for _, queue := range queues {
		rows = append(rows, []string{queue.GetPath(), queue.GetState(), fmt.Sprint(queue.GetApplications()), fmt.Sprint(queue.GetWaitingApplications()),
			cluster.Describe(queue.GetUsed()), cluster.Describe(queue.GetGuaranteed()), cluster.Describe(queue.GetMaximum()), cluster.Describe(queue.GetPending())})
	}
	return table("llrrllll", rows)
}

// QueueStatus is the report of `queue -status`. As in YARN, capacities are shares of the parent's
// memory. The root is its own parent.
func QueueStatus(queue, parent *api.QueueStatus) string {
	path := queue.GetPath()
	var out fields
	_, _ = fmt.Fprintf(&out, "Queue Information : \nQueue Name : %s\nQueue Path : %s\n", text.Line(path[strings.LastIndexByte(path, '.')+1:]), text.Line(path))
	out.add("State", queue.GetState())
	out.add("Capacity", percent(queue.GetGuaranteed(), parent.GetGuaranteed()))
	out.add("Current Capacity", percent(queue.GetUsed(), queue.GetGuaranteed()))
	out.add("Maximum Capacity", percent(queue.GetMaximum(), parent.GetMaximum()))
	out.add("Used Resources", cluster.Describe(queue.GetUsed()))
	out.add("Guaranteed Resources", cluster.Describe(queue.GetGuaranteed()))
	out.add("Maximum Resources", cluster.Describe(queue.GetMaximum()))
	out.add("Pending Resources", cluster.Describe(queue.GetPending()))
	out.add("Applications", queue.GetApplications())
	out.add("Waiting Applications", queue.GetWaitingApplications())
	return out.String()
}

// percent writes zero as YARN does: ".00%".
func percent(part, whole *api.Resource) string {
	share := 0.0
	if whole.GetMemoryMb() > 0 {
		share = float64(part.GetMemoryMb()) / float64(whole.GetMemoryMb())
	}
	return javaPercent(share)
}
