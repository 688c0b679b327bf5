package render

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/text"
)

// YarnNodeList is the output of `yarn node -list`, which has no notes.
func YarnNodeList(reports []*api.NodeReport, details bool) string {
	var out strings.Builder
	out.WriteString(nodeListHead(len(reports)))
	for _, report := range reports {
		if out.WriteString(nodeRow(report)); details {
			out.WriteString(nodeDetails(report))
		}
	}
	return out.String()
}

func nodeDetails(report *api.NodeReport) string {
	spec := report.GetNode().GetSpec()
	var out fields
	out.WriteString("Detailed Node Information :\n")
	out.add("Configured Resources", yarnResources(spec.GetCapacity()))
	out.add("Allocated Resources", yarnResources(report.GetAllocated()))
	out.addUtilization(report.GetUtilization())
	out.add("Node-Labels", spec.GetLabel())
	return out.String()
}

func (f *fields) addUtilization(u *api.Utilization) {
	words := func(physical, virtual int64, vcores float64) string {
		if u == nil {
			return ""
		}
		busy := strconv.FormatFloat(vcores, 'f', -1, 32)
		if !strings.Contains(busy, ".") {
			busy += ".0"
		}
		return fmt.Sprintf("PMem:%d MB, VMem:%d MB, VCores:%s", physical, virtual, busy)
	}
	f.add("Resource Utilization by Node", words(u.GetNodeMemoryMb(), u.GetNodeVirtualMemoryMb(), u.GetNodeVcores()))
	f.add("Resource Utilization by Containers", words(u.GetContainersMemoryMb(), u.GetContainersVirtualMemoryMb(), u.GetContainersVcores()))
}

// NodeStatus is the report of `node -status`.
func NodeStatus(report *api.NodeReport) string {
	node, used := report.GetNode(), report.GetAllocated()
	spec, heard := node.GetSpec(), time.UnixMilli(cmp.Or(report.GetLastHeardMs(), node.GetChangedMs()))
	var out fields
	out.WriteString("Node Report : \n")
	out.add("Node-Id", spec.GetId())
	out.add("Rack", cmp.Or(spec.GetRack(), "/default-rack"))
	out.add("Node-State", Enum(node.GetState()))
	out.add("Node-Http-Address", nodeAddress(node))
	// YARN's clock here has twelve hours, and neither AM nor PM.
	out.add("Last-Health-Update", fmt.Sprintf("%s:%02d%s", heard.Format("Mon 02/Jan/06 03:04:05"), heard.Nanosecond()/1e6, heard.Format("MST")))
	out.add("Health-Report", node.GetHealthReport())
	out.add("Containers", report.GetContainers())
	out.add("Memory-Used", fmt.Sprint(used.GetMemoryMb(), "MB"))
	out.add("Memory-Capacity", fmt.Sprint(spec.GetCapacity().GetMemoryMb(), "MB"))
	out.add("CPU-Used", fmt.Sprint(used.GetVcores(), " vcores"))
	out.add("CPU-Capacity", fmt.Sprint(spec.GetCapacity().GetVcores(), " vcores"))
	out.add("Node-Labels", spec.GetLabel())
	out.add("Node Attributes", "")
	out.addUtilization(report.GetUtilization())
	return out.String() + "\n"
}

// NodeLabels is the output of `cluster --list-node-labels`.
func NodeLabels(labels []*api.LabelReport) string {
	var words []string
	for _, label := range labels {
		words = append(words, fmt.Sprintf("<%s:exclusivity=%t>", label.GetName(), label.GetExclusive()))
	}
	return "Node Labels: " + text.Line(strings.Join(words, ",")) + "\n"
}
