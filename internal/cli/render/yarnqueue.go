package render

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/hadoop/yarnview"
	"github.com/clew/clew/internal/text"
)

// javaDecimal writes a number as Java's "#.00" does, which leaves out a lone 0 before the point.
func javaDecimal(number float64) string { return strings.TrimPrefix(fmt.Sprintf("%.2f", number), "0") }

func javaPercent(fraction float64) string { return javaDecimal(100*fraction) + "%" }

// yarnQueue is what differs among the policies, beside the layout of -status.
type yarnQueue struct {
	name, weight string
	parallel     int32
}

func yarnQueueOf(policy api.Policy, queue *api.QueueReport) yarnQueue {
	config, unlimited := queue.GetConfig(), int32(-1)
	q := yarnQueue{name: queue.GetName(), weight: javaDecimal(-1)}
	switch policy {
	case api.Policy_POLICY_FAIR:
		q.name, q.weight = queue.GetPath(), javaDecimal(config.GetWeight())
	case api.Policy_POLICY_CAPACITY:
		unlimited = math.MaxInt32
		if share := config.GetCapacity().GetGuarantee().GetAll(); share.GetKind() == api.AmountKind_AMOUNT_KIND_WEIGHT {
			q.weight = javaDecimal(share.GetValue())
		}
	}
	if q.parallel = unlimited; config != nil && config.MaxRunningApplications != nil {
		q.parallel = config.GetMaxRunningApplications()
	}
	return q
}

// YarnQueueStatus is the report of `yarn queue -status`, whose lines depend on the policy.
func YarnQueueStatus(described *api.DescribeQueuesResponse) string {
	policy, queue := described.GetPolicy(), described.GetQueues()[0]
	config, part, q := queue.GetConfig(), yarnview.Unlabelled(queue), yarnQueueOf(policy, queue)
	enabled := map[bool]string{true: "enabled", false: "disabled"}
	preemptable := !config.GetPreemption().GetExempt()
	var out fields
	out.WriteString("Queue Information : \n")
	if policy == api.Policy_POLICY_FAIR {
		amount := func(r *api.Resource) string {
			return fmt.Sprintf("<memory : %d, vCores:%d>", r.GetMemoryMb(), r.GetVcores())
		}
		out.WriteString("Scheduler Name : FairScheduler\nQueue Name : " + text.Line(q.name) + "\n")
		out.add("Weight", q.weight)
		out.add("State", Enum(queue.GetState()))
		out.add("MinResource", amount(part.GetGuarantee()))
		out.add("MaxResource", amount(part.GetMaximum()))
		out.add("ReservedResource", amount(queue.GetLoad().GetReserved()))
		out.add("SteadyFairShare", amount(part.GetSteadyShare()))
		out.add("Queue Preemption", enabled[preemptable])
		return out.String()
	}
	labels := strings.Join(config.GetLabels(), ",")
	if policy == api.Policy_POLICY_CAPACITY {
		if out.WriteString("Scheduler Name : CapacityScheduler\n"); config.GetAllLabels() {
			labels = "*"
		}
	}
	_, _ = fmt.Fprintf(&out, "Queue Name : %s\nQueue Path : %s\n", text.Line(q.name), text.Line(queue.GetPath()))
	out.add("State", Enum(queue.GetState()))
	out.add("Capacity", javaPercent(part.GetCapacity()))
	out.add("Current Capacity", javaPercent(part.GetUsedCapacity()))
	out.add("Maximum Capacity", javaPercent(part.GetMaximumCapacity()))
	out.add("Weight", q.weight)
	out.add("Maximum Parallel Apps", q.parallel)
	out.add("Default Node Label expression", cmp.Or(config.GetDefaultLabel(), noLabel))
	out.add("Accessible Node Labels", labels)
	if policy == api.Policy_POLICY_CAPACITY {
		out.add("Preemption", enabled[preemptable && described.GetPreemptionEnabled()])
		out.add("Intra-queue Preemption", enabled[false])
	}
	return out.String()
}

// YarnQueueList is the table of `yarn queue -list`: the queues below the one that was asked for.
func YarnQueueList(described *api.DescribeQueuesResponse) string {
	below := described.GetQueues()[1:]
	rows := [][]string{{"Queue Name", "Queue Path", "State", "Capacity", "Current Capacity", "Maximum Capacity", "Weight", "Maximum Parallel Apps"}}
	for _, queue := range below {
		part, q := yarnview.Unlabelled(queue), yarnQueueOf(described.GetPolicy(), queue)
		rows = append(rows, []string{text.Line(q.name), text.Line(queue.GetPath()), Enum(queue.GetState()), javaPercent(part.GetCapacity()),
			javaPercent(part.GetUsedCapacity()), javaPercent(part.GetMaximumCapacity()), q.weight, fmt.Sprint(q.parallel)})
	}
	return boxedTable(fmt.Sprint(len(below), " queues were found"), rows)
}

// boxedTable centres each cell between bars, under a title. The first row is the heads.
func boxedTable(title string, rows [][]string) string {
	centre := func(cell string, width int) string {
		room := width - Width(cell)
		return strings.Repeat(" ", room/2) + cell + strings.Repeat(" ", room-room/2)
	}
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], Width(cell)+2)
		}
	}
	rule := "+"
	for _, width := range widths {
		rule += strings.Repeat("-", width) + "+"
	}
	var out strings.Builder
	fmt.Fprintf(&out, "+%s+\n|%s|\n%s\n", strings.Repeat("-", len(rule)-2), centre(title, len(rule)-2), rule)
	for number, row := range rows {
		for i, cell := range row {
			out.WriteString("|" + centre(cell, widths[i]))
		}
		if out.WriteString("|\n"); number == 0 || number == len(rows)-1 {
			out.WriteString(rule + "\n")
		}
	}
	return out.String()
}
