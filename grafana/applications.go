package main

import "github.com/grafana/grafana-foundation-sdk/go/dashboard"

// latency is a histogram's graph, with its exemplars as dots that open their traces.
func latency(title, description, histogram string) panel {
	tail := percentile(99, histogram, chosenQueues)
	tail.exemplars = true
	return graph(title, description+" Click a dot for its trace.", unitSeconds, percentile(50, histogram, chosenQueues), tail)
}

func applications() board {
	const finished = "clew_applications_finished_total"
	unfinished := func(matchers ...string) string {
		return once("queue, state", metric("clew_applications", append(matchers, chosenQueues)...))
	}
	count := func(outcome string) string {
		return "round(sum(increase(" + metric(finished, chosenQueues, `outcome="`+outcome+`"`) + "[$__range])))"
	}
	const estimate = " Estimated from scrapes; `clew application -list` is exact."
	return board{
		name: "applications", title: "Application lifecycles", from: "now-1h",
		description: "Applications from submission to their end, with links to their traces.",
		variables: []variable{
			leafQueues(),
			dashboard.NewDatasourceVariableBuilder("traces").Label("Traces").Type("jaeger"),
			textBox("service", "Service", "The managers' OTEL_SERVICE_NAME.", "clew"),
			textBox("tags", "Trace filter", "Narrows the lists of traces, as in clew.user=etl, clew.queue=root.prod or clew.application.id=application_1410901177871_0001.", ""),
		},
		lines: [][]panel{{
			figure("Running", "Applications whose master has registered.", unitCount, "sum("+unfinished(`state="running"`)+")"),
			figure("Accepted", "Applications whose master waits for room, or is starting.", unitCount, "sum("+unfinished(`state="accepted"`)+")"),
			figure("Succeeded", "In this range."+estimate, unitCount, count("succeeded")),
			figure("Failed", "In this range."+estimate, unitCount, count("failed")).Thresholds(colors("text", from(1, "red"))),
		}, {
			stack("Unfinished applications", "By state.", unitCount, plot("{{state}}", "sum by (state) ("+unfinished()+")")),
			stack("Why applications wait", "Applications with an unmet ask, in all queues.", unitCount,
				plot("{{reason}}", once("reason", metric("clew_applications_waiting"))+" > 0")),
			stack("Applications that finish", "Ended means that the master gave no verdict.", unitPerMinute,
				plot("{{outcome}}", perMinute("outcome", metric(finished, chosenQueues)))),
		}, {
			latency("Time to a grant", "From a container's ask to its grant.", "clew_container_allocation_duration_seconds"),
			latency("Time to launch", "From a container's grant until it runs, with the fetching of its files.", "clew_container_launch_duration_seconds"),
			latency("Time to finish", "From an application's submission to its final state.", "clew_application_duration_seconds"),
		}, {
			stack("Containers", "By state, in all queues.", unitCount, plot("{{state}}", once("state", metric("clew_containers")))),
			stack("Containers that end", "Lost ones went with their node, or were never launched.", unitPerMinute,
				plot("{{outcome}}", perMinute("outcome", metric("clew_containers_ended_total", chosenQueues)))),
		}, {
			traceList("Traces", "Applications, those that still run included. The trace filter applies here; the choice of queues does not.", traceSearch{tags: "$tags"}),
			traceList("Traces of failed applications", "The span in red says why.", traceSearch{operation: "application", tags: "clew.outcome=failed $tags"}),
			traceList("Traces with a preemption", "The preempted container's span links to the application that got its room.", traceSearch{tags: "clew.outcome=preempted $tags"}),
		}},
	}
}
