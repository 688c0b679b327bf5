package render

import (
	"fmt"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/text"
)

// lateMs is how long a heartbeat is overdue before the list says so.
const lateMs = 2000

// NodeList is the output of `node -list`. A node that is in trouble has a note after YARN's columns.
func NodeList(reports []*api.NodeReport) string {
	return nodeList(reports, func(*api.NodeReport) string { return "" })
}

// NodeDetails is the output of `node -list -showDetails`.
func NodeDetails(reports []*api.NodeReport) string {
	return nodeList(reports, func(report *api.NodeReport) string {
		return nodeDetails(report) + fmt.Sprintf("\tHealth-Report : %s\n\tLast-Heartbeat : %s\n", text.Line(report.GetNode().GetHealthReport()), heartbeatAge(report))
	})
}

func yarnResources(amount *api.Resource) string {
	return fmt.Sprintf("<memory:%d, vCores:%d>", amount.GetMemoryMb(), amount.GetVcores())
}

func nodeListHead(total int) string {
	return fmt.Sprintf("Total Nodes:%d\n"+nodeColumns, total, "Node-Id", "Node-State", "Node-Http-Address", "Number-of-Running-Containers")
}

func nodeRow(report *api.NodeReport) string {
	node := report.GetNode()
	return fmt.Sprintf(nodeColumns, text.Line(node.GetSpec().GetId()), Enum(node.GetState()), text.Line(nodeAddress(node)), fmt.Sprint(report.GetContainers()))
}

func nodeList(reports []*api.NodeReport, details func(*api.NodeReport) string) string {
	var out strings.Builder
	out.WriteString(nodeListHead(len(reports)))
	for _, report := range reports {
		row := nodeRow(report)
		if note := nodeNote(report); note != "" {
			row = strings.TrimSuffix(row, "\n") + "\t" + text.Line(note) + "\n"
		}
		out.WriteString(row + details(report))
	}
	return out.String()
}

func nodeNote(report *api.NodeReport) string {
	node := report.GetNode()
	if !(&cluster.Node{Record: node}).Present() {
		return node.GetDiagnostics()
	}
	var notes []string
	if health := node.GetHealthReport(); health != "" {
		notes = append(notes, health)
	}
	if deadline := node.GetDecommissionDeadlineMs(); deadline != 0 {
		notes = append(notes, "leaves by "+Time(deadline))
	}
	if report.GetSilentMs() > report.GetHeartbeatMs()+lateMs {
		notes = append(notes, "last heard "+heartbeatAge(report))
	}
	return strings.Join(notes, "; ")
}

func heartbeatAge(report *api.NodeReport) string {
	if report.GetLastHeardMs() == 0 {
		return "none since this manager began to lead"
	}
	return fmt.Sprintf("%d s ago", report.GetSilentMs()/1000)
}
