package render

import (
	"fmt"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/text"
)

// maxSummaryRows keeps the summary of a large cluster to a few screens.
const maxSummaryRows = 50

// State summarizes a cluster: its totals, its nodes and its live applications.
func State(from *api.State) (string, error) {
	if from.GetCluster().GetSlot() == 0 {
		return "The log is empty.\n", nil
	}
	state, err := cluster.Restore(from)
	if err != nil {
		return "", err
	}
	describe := func(amount cluster.Resources) string { return cluster.Describe(state.Names().Proto(amount)) }

	var capacity, allocated cluster.Resources
	usable := 0
	nodes := [][]string{{"NODE", "STATE", "RACK", "LABEL", "CONTAINERS", "ALLOCATED", "CAPACITY"}}
	for _, record := range from.GetNodes() {
		node := state.Nodes[cluster.NodeID(record.GetSpec().GetId())]
		if allocated = allocated.Add(node.Allocated); node.Usable() {
			capacity, usable = capacity.Add(node.Capacity), usable+1
		}
		nodes = append(nodes, []string{string(node.ID), Enum(record.GetState()), node.Rack(), record.GetSpec().GetLabel(),
			fmt.Sprint(len(node.Containers)), describe(node.Allocated), describe(node.Capacity)})
	}
	apps := [][]string{{"APPLICATION", "NAME", "USER", "QUEUE", "STATE", "CONTAINERS", "ALLOCATED", "PENDING", "WAIT"}}
	for _, app := range state.SortedApps() {
		_, pending := app.Pending()
		wait := ""
		if period := cluster.CurrentWait(app.Record); period != nil {
			wait = Enum(period.GetWait().GetReason())
		}
		apps = append(apps, []string{app.ID.String(), app.Record.GetSubmission().GetName(), app.Record.GetUser(), app.Record.GetQueue(),
			Enum(app.Record.GetState()), fmt.Sprint(len(app.Containers)), describe(app.Allocated), fmt.Sprint(pending), wait})
	}

	var out strings.Builder
	head := state.Cluster
	fmt.Fprintf(&out, "Slot %d, at %s\n", head.GetSlot(), Time(head.GetTimeMs()))
	fmt.Fprintf(&out, "Leader %s, epoch %d, %s policy\n", text.Line(head.GetLeader().GetUrl()), head.GetEpoch(), Enum(state.Config.GetPolicy()))
	fmt.Fprintf(&out, "%d of %s running, with %s\n", usable, Count(len(state.Nodes), "node"), text.Line(describe(capacity)))
	fmt.Fprintf(&out, "%s in %s, with %s\n", Count(len(state.Apps), "live application"), Count(len(state.Containers), "container"), text.Line(describe(allocated)))
	out.WriteString(section("llllrll", nodes) + section("lllllrlrl", apps))
	return out.String(), nil
}

func section(align string, rows [][]string) string {
	switch more := len(rows) - 1 - maxSummaryRows; {
	case len(rows) == 1:
		return ""
	case more > 0:
		return fmt.Sprintf("\n%s… and %d more, which --json shows\n", table(align, rows[:1+maxSummaryRows]), more)
	}
	return "\n" + table(align, rows)
}
