package main

import "github.com/grafana/grafana-foundation-sdk/go/dashboard"

// Matchers that several dashboards share.
const (
	memory       = `resource="memory_mb"`
	vcores       = `resource="vcores"`
	chosenQueues = `queue=~"$queue"`
	leaves       = `leaf="true"`
)

func queueGauge(name string, matchers ...string) string {
	return once("queue", metric(name, append(matchers, chosenQueues, leaves)...))
}

func longestWait() string {
	return once("queue", metric("clew_queue_longest_wait_seconds", chosenQueues))
}

func resources() variable {
	return oneOf("resource", "Resource", "label_values("+metric("clew_node_capacity")+", resource)").Current(option("memory_mb", "memory_mb"))
}

func queues() board {
	const chosen = `resource="$resource"`
	used, guaranteed := queueGauge("clew_queue_used", chosen), queueGauge("clew_queue_guaranteed", chosen)
	maximum, pending := queueGauge("clew_queue_maximum", chosen), queueGauge("clew_queue_pending", chosen)
	return board{
		name: "queues", title: "Queues", from: "now-1h",
		description: "Whether each leaf queue gets what it was promised, and why its applications wait.",
		variables:   []variable{leafQueues(), resources()},
		lines: [][]panel{{
			listing("Queues now, in $resource", "Under the Fair policy, the guarantee is the fair share.",
				column{"Used", unitExact, used},
				column{"Guaranteed", unitExact, guaranteed},
				column{"Maximum", unitExact, maximum},
				column{"Pending", unitExact, pending},
				column{"Waiting applications", unitPlain, queueGauge("clew_queue_waiting_applications")},
				column{"Longest wait", unitSeconds, longestWait()}),
		}, {
			stack("Used $resource", "What each queue's containers hold.", unitExact, plot("{{queue}}", used)),
			stack("Pending $resource", "What each queue has asked for and not been granted.", unitExact, plot("{{queue}}", pending)),
		}, {
			graph("Share of the guarantee", "Above 100% a queue borrows, and may be preempted. Below it, with something pending, it is starved.",
				unitShare, plot("{{queue}}", used+" / ("+guaranteed+" > 0)")),
			graph("Share of the maximum", "At 100% a queue gets no more, even if the cluster has room.",
				unitShare, plot("{{queue}}", used+" / ("+maximum+" > 0)")).Max(1),
		}, {
			graph("Longest wait", "The age of each queue's oldest unmet ask. `clew explain APP` names the setting that would end it.",
				unitSeconds, plot("{{queue}}", longestWait())).
				DataLinks(drillDown("Applications of this queue", "/d/clew-applications?var-queue=${__field.labels.queue:percentencode}")),
			listing("Time waited, by reason", "Applications' waits that ended in this range, added up.",
				column{"Waited", unitSeconds, "sum by (queue, reason) (increase(" + metric("clew_wait_seconds_total", chosenQueues) + "[$__range])) > 0"}),
			stack("Preemptions", "Containers taken from each queue. Each one's span links to the application that got its room.",
				unitPerMinute, plot("{{queue}}", perMinute("queue", metric("clew_preemptions_total", chosenQueues)))),
		}},
	}
}

func drillDown(title, url string) []link {
	return []link{dashboard.NewDashboardLinkBuilder(title).Type(dashboard.DashboardLinkTypeLink).
		Url(url + "&${metrics:queryparam}&${job:queryparam}&${__url_time_range}")}
}
