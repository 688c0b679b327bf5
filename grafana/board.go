package main

import (
	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
)

// Data sources are variables, so that the files import into any Grafana unchanged.
var (
	metricsSource = common.DataSourceRef{Type: new("prometheus"), Uid: new("${metrics}")}
	tracesSource  = common.DataSourceRef{Type: new("jaeger"), Uid: new("${traces}")}
)

const gridWidth = 24

type (
	panel    = cog.Builder[dashboard.Panel]
	variable = cog.Builder[dashboard.VariableModel]
	link     = cog.Builder[dashboard.DashboardLink]
)

// board is a dashboard. The panels of a line share its width equally.
type board struct {
	name, title, description string
	from                     string
	variables                []variable
	lines                    [][]panel
}

//nolint:staticcheck // The SDK prefers its second schema, which Grafana 12 does not provision from files by default.
func (b board) build() (dashboard.Dashboard, error) {
	builder := dashboard.NewDashboardBuilder("clew / "+b.title).Uid("clew-"+b.name).Description(b.description).
		Tags([]string{"clew"}).Readonly().Time(b.from, "now").Refresh("30s").Tooltip(dashboard.DashboardCursorSyncCrosshair).
		Link(dashboard.NewDashboardLinkBuilder("clew").Type(dashboard.DashboardLinkTypeDashboards).Tags([]string{"clew"}).KeepTime(true).IncludeVars(true)).
		WithVariable(dashboard.NewDatasourceVariableBuilder("metrics").Label("Metrics").Type("prometheus")).
		WithVariable(oneOf("job", "Cluster", "label_values(clew_leader, job)").Description("The Prometheus job that scrapes the cluster's managers."))
	for _, v := range b.variables {
		builder.WithVariable(v)
	}
	var id uint32
	for _, line := range b.lines {
		for _, p := range line {
			id++
			builder.WithPanel(placed{p, id, gridWidth / uint32(len(line))})
		}
	}
	built, err := builder.Build()
	for i := range built.Links {
		built.Links[i].Placement = nil // The SDK's default hides the links to the other dashboards in a menu.
	}
	return built, err
}

// placed gives a panel of any kind its id and its width.
type placed struct {
	panel     panel
	id, width uint32
}

func (p placed) Build() (dashboard.Panel, error) {
	built, err := p.panel.Build()
	if err == nil {
		built.Id, built.GridPos.W = &p.id, p.width
	}
	return built, err
}

func oneOf(name, label, query string) *dashboard.QueryVariableBuilder {
	return dashboard.NewQueryVariableBuilder(name).Label(label).Datasource(metricsSource).Query(dashboard.StringOrMap{String: &query}).
		Refresh(dashboard.VariableRefreshOnTimeRangeChanged).Sort(dashboard.VariableSortAlphabeticalAsc)
}

func someOf(name, label, query string) variable {
	return oneOf(name, label, query).Multi(true).IncludeAll(true).AllValue(".*").Current(option("All", "$__all"))
}

func textBox(name, label, description, value string) variable {
	return dashboard.NewTextBoxVariableBuilder(name).Label(label).Description(description).
		DefaultValue(dashboard.StringOrMap{String: &value}).Current(option(value, value))
}

func option(text, value string) dashboard.VariableOption {
	return dashboard.VariableOption{Text: dashboard.StringOrArrayOfString{String: &text}, Value: dashboard.StringOrArrayOfString{String: &value}}
}

func leafQueues() variable {
	return someOf("queue", "Queue", `label_values(clew_queue_used{job="$job", leaf="true"}, queue)`)
}
