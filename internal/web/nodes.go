package web

import (
	"cmp"
	"slices"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/adapter"
	"github.com/clew/clew/internal/text"
)

const nodesPerPage = 50

type nodesPage struct {
	*visit
	Travel            travel
	Measure           measure
	Resources, States []choice
	Matching          int
	Filtered          bool
	Map               nodeMap
	Rows              []nodeRow
	Pager             pager
}

type nodeRow struct {
	*api.NodeReport
	Gauges []gauge
}

func newNodeRow(report *api.NodeReport, named []string) nodeRow {
	row := nodeRow{NodeReport: report}
	for _, m := range measures(named) {
		row.Gauges = append(row.Gauges, m.value.gauge(report.GetAllocated(), nil, report.GetNode().GetSpec().GetCapacity()))
	}
	return row
}

func rackOf(spec *api.NodeSpec) string { return cmp.Or(spec.GetRack(), "/default-rack") }

// Rack is never empty.
func (r nodeRow) Rack() string { return rackOf(r.GetNode().GetSpec()) }

// nodeFilters offer the states that some node is in, and the one that the address names.
func nodeFilters(counts *api.NodeCounts, named string) []option[[]api.NodeState] {
	options := []option[[]api.NodeState]{{"", "All", nil}}
	for _, s := range []struct {
		state api.NodeState
		nodes int32
	}{
		{api.NodeState_NODE_STATE_RUNNING, counts.GetRunning()}, {api.NodeState_NODE_STATE_UNHEALTHY, counts.GetUnhealthy()},
		{api.NodeState_NODE_STATE_LOST, counts.GetLost()}, {api.NodeState_NODE_STATE_DECOMMISSIONING, counts.GetDecommissioning()},
		{api.NodeState_NODE_STATE_DECOMMISSIONED, counts.GetDecommissioned()}, {api.NodeState_NODE_STATE_SHUTDOWN, counts.GetShutdown()},
	} {
		if name := word(s.state); s.nodes > 0 || strings.EqualFold(name, named) {
			options = append(options, option[[]api.NodeState]{strings.ToLower(name), name + ": " + number(s.nodes), []api.NodeState{s.state}})
		}
	}
	return options
}

func showNodes(v *visit) error {
	v.Title, v.Section = "Nodes", nodesPath
	then, control, err := v.travel()
	if err != nil {
		return err
	}
	p := &nodesPage{visit: v, Travel: control, Filtered: v.Param("q")+v.Param("rack")+v.Param("first")+v.Param("state") != ""}
	if p.Measure, p.Resources, err = v.chooseMeasure(then.GetResourceTypes()); err != nil {
		return err
	}
	var states []api.NodeState
	if states, p.States, err = choose(v, "state", "", nodeFilters(then.GetNodes(), v.Param("state"))); err != nil {
		return err
	}
	listed, err := adapter.Call(v.ctx, v.Client.ListNodes, &api.ListNodesRequest{States: states, AtMs: v.AtMs})
	if err != nil {
		return err
	}
	matching := p.filter(listed.GetReports())
	p.Matching, p.Map = len(matching), p.drawMap(matching)
	shown, pager, err := pageOfList(v, worstFirst(matching), nodesPerPage)
	if err != nil {
		return err
	}
	for _, report := range shown {
		p.Rows = append(p.Rows, newNodeRow(report, nil))
	}
	p.Pager = pager
	return v.show("nodes", p)
}

// filter keeps the nodes with some text in their id, rack or label, and those of one block of the map.
func (p *nodesPage) filter(reports []*api.NodeReport) (kept []*api.NodeReport) {
	sought, rack, first, last := strings.ToLower(p.Param("q")), p.Param("rack"), p.Param("first"), p.Param("last")
	has := func(field string) bool { return strings.Contains(strings.ToLower(field), sought) }
	for _, report := range reports {
		spec := report.GetNode().GetSpec()
		if (sought == "" || has(spec.GetId()) || has(rackOf(spec)) || has(spec.GetLabel())) &&
			(rack == "" || rack == rackOf(spec)) && spec.GetId() >= first && (last == "" || spec.GetId() <= last) {
			kept = append(kept, report)
		}
	}
	return kept
}

// worstFirst puts the newest trouble at the top, and leaves the running nodes in their order.
func worstFirst(reports []*api.NodeReport) []*api.NodeReport {
	byTone := map[tone][]*api.NodeReport{}
	for _, report := range reports {
		t := nodeTone(report.GetNode())
		byTone[t] = append(byTone[t], report)
	}
	slices.SortStableFunc(byTone[bad], func(a, b *api.NodeReport) int {
		return cmp.Compare(b.GetNode().GetChangedMs(), a.GetNode().GetChangedMs())
	})
	return slices.Concat(byTone[bad], byTone[warn], byTone[good], byTone[idle])
}

// nodesInState serves YARN's addresses, such as /cluster/nodes/lost.
func nodesInState(v *visit) error {
	return v.redirect(link(nodesPath, "state", v.r.PathValue("state")))
}

type nodePage struct {
	*visit
	nodeRow
	Travel travel
	NowMs  int64
	Held   []*api.Container
	Pager  pager
}

func showNode(v *visit) error {
	v.Section = nodesPath
	then, control, err := v.travel()
	if err != nil {
		return err
	}
	found, err := adapter.Call(v.ctx, v.Operator.GetNode, &api.GetNodeRequest{NodeId: v.r.PathValue("id"), AtMs: v.AtMs})
	if err != nil {
		return err
	}
	v.Title = text.Line(found.GetReport().GetNode().GetSpec().GetId())
	p := nodePage{visit: v, nodeRow: newNodeRow(found.GetReport(), then.GetResourceTypes()), Travel: control, NowMs: then.GetTimeMs()}
	if p.Held, p.Pager, err = pageOfList(v, found.GetContainers(), nodesPerPage); err != nil {
		return err
	}
	return v.show("node", p)
}
