package main

func nodes() board {
	gauge := func(name, resource string) string { return once("node", metric(name, resource, `node=~"$node"`)) }
	capacity := func(resource string) string { return gauge("clew_node_capacity", resource) }
	allocated := func(resource string) string { return gauge("clew_node_allocated", resource) }
	share := func(resource string) string { return allocated(resource) + " / (" + capacity(resource) + " > 0)" }
	totals := func(resource string) []curve {
		return []curve{plot("offered", "sum("+capacity(resource)+")"), plot("granted", "sum("+allocated(resource)+")")}
	}
	inState := func(state string) string { return "max(" + metric("clew_nodes", `state="`+state+`"`) + ")" }
	const chosen = `resource="$resource"`
	return board{
		name: "nodes", title: "Nodes", from: "now-1h",
		description: "What the nodes offer, and how much of it is granted.",
		variables:   []variable{someOf("node", "Node", "label_values("+metric("clew_node_capacity")+", node)"), resources()},
		lines: [][]panel{{
			figure("Running nodes", "Nodes in touch with the manager.", unitCount, inState("running")),
			figure("Lost nodes", "Nodes that stayed silent past the expiry time. `clew node -list -all` names them.", unitCount, inState("lost")).
				Thresholds(colors("green", from(1, "red"))),
			figure("Unhealthy nodes", "They take no work. `clew node -list -all` gives their reports.", unitCount, inState("unhealthy")).
				Thresholds(colors("green", from(1, "orange"))),
			figure("Silent nodes", "Not heard for half of the expiry time. While a third of the nodes are, none expires.", unitCount,
				"max("+metric("clew_nodes_silent")+")").Thresholds(colors("green", from(1, "orange"))),
			figure("Memory granted", "Of what the chosen nodes offer.", unitShare, "sum("+allocated(memory)+") / sum("+capacity(memory)+")"),
			figure("Vcores granted", "Of what the chosen nodes offer.", unitShare, "sum("+allocated(vcores)+") / sum("+capacity(vcores)+")"),
		}, {
			graph("Memory", "Of the chosen nodes together.", unitMB, totals(memory)...),
			graph("Vcores", "Of the chosen nodes together.", unitCount, totals(vcores)...),
			stack("Nodes by state", "A node that is shut down left in good order.", unitCount, plot("{{state}}", once("state", metric("clew_nodes")))),
		}, {
			graph("Share of $resource granted", "On each node.", unitShare, plot("{{node}}", share(chosen))),
			graph("Most $resource free on one node", "A larger container fits nowhere, whatever is free in all.", unitExact,
				plot("free", "max("+gauge("clew_node_capacity", chosen+`, node!="other"`)+" - "+allocated(chosen)+")")),
		}, {
			listing("Nodes now", "Past 500 running nodes, the rest are added up as other.",
				column{"Memory granted", unitShare, share(memory)},
				column{"Vcores granted", unitShare, share(vcores)},
				column{"Memory", unitMB, capacity(memory)},
				column{"Vcores", unitPlain, capacity(vcores)}),
		}},
	}
}
