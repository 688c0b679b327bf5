package main

import "fmt"

const (
	grantedMemory   = "clew_usage_memory_mb_seconds_total"
	grantedVcores   = "clew_usage_vcore_seconds_total"
	usedMemory      = "clew_usage_used_memory_mb_seconds_total"
	usedVcores      = "clew_usage_used_vcore_seconds_total"
	preemptedMemory = "clew_usage_preempted_memory_mb_seconds_total"
	preemptedVcores = "clew_usage_preempted_vcore_seconds_total"

	// longestGap is how long Prometheus may have gone without a scrape before a bill's start.
	longestGap = "[1d]"
)

// period tells a query where a bill ends and starts, as what follows a selector.
type period struct{ end, start string }

var (
	wholeRange = period{end: "[$__range]", start: longestGap + " offset $__range"}
	// soFar ends at each point of a graph.
	soFar = period{end: "[$__rate_interval]", start: longestGap + " @ start()"}
)

// bill is a usage counter's value at the end less that at the start. increase would extrapolate, miss a
// series' first sample, and take each manager for a counter of its own.
func (p period) bill(by, counter string) string {
	selector := metric(counter, `queue=~"$queue"`, `user=~"$user"`)
	at := func(window string) string { return once("queue, user", "max_over_time("+selector+window+")") }
	return fmt.Sprintf("sum by (%s) (clamp_min(%s - (%s or 0 * %s), 0))", by, at(p.end), at(p.start), at(p.end))
}

func (p period) price(by, memory, vcores string) string {
	return "(" + hourlyPrice(p.bill(by, memory), p.bill(by, vcores)) + ") / 3600"
}

func hourlyPrice(megabytes, vcores string) string {
	return megabytes + " / 1024 * $gb_hour + " + vcores + " * $vcore_hour"
}

func chargeback(title, by string) panel {
	return listing(title, "What `clew usage` gives for this range, priced. Used counts containers that have ended: peak memory times run time, and CPU time.",
		column{"Cost", unitPlain, wholeRange.price(by, grantedMemory, grantedVcores)},
		column{"MB-seconds", unitExact, wholeRange.bill(by, grantedMemory)},
		column{"vcore-seconds", unitExact, wholeRange.bill(by, grantedVcores)},
		column{"Used MB-seconds", unitExact, wholeRange.bill(by, usedMemory)},
		column{"Used vcore-seconds", unitExact, wholeRange.bill(by, usedVcores)},
		column{"Preempted MB-seconds", unitExact, wholeRange.bill(by, preemptedMemory)})
}

func cost() board {
	held := func(resource string) string { return queueGauge("clew_queue_used", resource) }
	return board{
		name: "cost", title: "Cost and chargeback", from: "now-24h",
		description: "What each queue and user was granted, and what that costs. A restart or a failover changes no figure.",
		variables: []variable{
			someOf("queue", "Queue", "label_values("+metric(grantedMemory)+", queue)"),
			someOf("user", "User", "label_values("+metric(grantedMemory)+", user)"),
			textBox("gb_hour", "Price of a GB-hour", "The price of 1024 MB for an hour, as a plain number in your currency.", "0.005"),
			textBox("vcore_hour", "Price of a vcore-hour", "The price of one vcore for an hour, as a plain number in your currency.", "0.04"),
		},
		lines: [][]panel{{
			figure("Cost", "Granted memory and vcores, at the prices above.", unitPlain, wholeRange.price("", grantedMemory, grantedVcores)),
			figure("MB-seconds", "Memory granted in this range.", unitCount, wholeRange.bill("", grantedMemory)),
			figure("vcore-seconds", "Vcores granted in this range.", unitCount, wholeRange.bill("", grantedVcores)),
			figure("Memory really used", "The share of granted memory that containers reached. One counts as unused until it ends. `clew usage` suggests better sizes.",
				unitShare, wholeRange.bill("", usedMemory)+" / "+wholeRange.bill("", grantedMemory)),
			figure("Cost of preempted work", "The part of the cost that preemption threw away.", unitPlain, wholeRange.price("", preemptedMemory, preemptedVcores)),
			figure("Counted from", "If Prometheus has no sample from the day before the range, the figures include all earlier usage. Choose a later start, or ask `clew usage`.",
				unitPlain, "group(last_over_time("+metric("clew_nodes")+wholeRange.start+")) or vector(0)").
				Mappings(words("the cluster's first day", "the range's start")).Thresholds(colors("orange", from(1, "green"))),
		}, {
			chargeback("Chargeback by queue", "queue"),
		}, {
			chargeback("Chargeback by user", "user"),
		}, {
			stack("MB-seconds so far, by queue", "Memory granted since the start of the graph.", unitCount, plot("{{queue}}", soFar.bill("queue", grantedMemory))),
			stack("MB-seconds so far, by user", "Memory granted since the start of the graph.", unitCount, plot("{{user}}", soFar.bill("user", grantedMemory))),
		}, {
			stack("Cost so far, by queue", "The cost since the start of the graph.", unitPlain, plot("{{queue}}", soFar.price("queue", grantedMemory, grantedVcores))),
			stack("Cost of an hour, by queue", "What an hour would cost with the containers of that moment, for all users.", unitPlain,
				plot("{{queue}}", hourlyPrice(held(memory), held(vcores)))),
		}},
	}
}
