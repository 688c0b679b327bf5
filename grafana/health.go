package main

func health() board {
	const (
		commits = "clew_log_commit_duration_seconds"
		manager = "{{instance}}"
	)
	each := func(name string) curve { return plot(manager, once("instance", metric(name))) }
	rate := func(legend, name string) curve { return plot(legend, perSecond("", metric(name))) }
	return board{
		name: "health", title: "Health", from: "now-1h",
		description: "clew itself: its managers, its log, and what follows the log.",
		lines: [][]panel{{
			figure("Leaders", "There should be one. With none, containers go on but nothing is scheduled.", unitPlain,
				"sum("+metric("clew_leader")+" or 0 * "+metric("up")+")").Thresholds(colors("red", from(1, "green"), from(2, "orange"))),
			figure("Managers up", "Those that answered their last scrape.", unitPlain, "sum("+metric("up")+")").Thresholds(colors("red", from(1, "green"))),
			figure("Log", "While it is stalled, nothing is granted or killed, and reads still answer.", unitPlain, "max("+metric("clew_log_stalled")+")").
				Mappings(words("takes commits", "stalled")).Thresholds(colors("green", from(1, "red"))),
			figure("Newest slot", "The number of commits in the log.", unitExact, "max("+metric("clew_log_slot")+")"),
			figure("Foreign records", "Records that another producer wrote to the topic. They were skipped.", unitCount,
				"max("+metric("clew_log_foreign_records_total")+")").Thresholds(colors("green", from(1, "orange"))),
			figure("Spans refused", "Spans that the collector refused for good in this range. The manager's output says why.", unitCount,
				"sum(increase("+metric("clew_trace_spans_refused_total")+"[$__range]))").Thresholds(colors("green", from(1, "orange"))),
		}, {
			graph("Commit latency", "Every reply, grant and launch waits for a commit.", unitSeconds, percentile(50, commits), percentile(99, commits)),
			graph("Commits and events", "Under load a commit carries more events.", unitPerSecond, rate("commits", commits+"_count"), rate("events", "clew_log_events_total")),
			graph("Leadership", "1 while a manager leads. A gap is a manager that was down.", unitPlain, each("clew_leader")).Decimals(0),
		}, {
			graph("Projections' lag", "The age of the oldest commit that queries do not see yet. Past a limit, submissions are refused.", unitSeconds, each("clew_projections_lag_seconds")),
			graph("Trace export's lag", "The age of the oldest commit whose spans the collector has yet to take. They wait in the log.", unitSeconds, each("clew_trace_export_lag_seconds")),
			graph("Exports", "Empty without --otlp. A failed upload of spans is tried again.", unitPerSecond, rate("spans taken", "clew_trace_spans_exported_total"),
				plot("failed uploads of {{signal}}", perSecond("signal", metric("clew_export_failures_total")))),
		}, {
			graph("Memory", "Each manager's resident size.", unitBytes, each("process_resident_memory_bytes")),
			graph("CPU", "100% is one core.", unitShare, plot(manager, perSecond("instance", metric("process_cpu_seconds_total")))),
			graph("Goroutines", "They grow with the nodes and masters that wait at the manager.", unitCount, each("go_goroutines")),
		}},
	}
}
