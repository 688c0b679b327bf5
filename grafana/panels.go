package main

import (
	"fmt"
	"strings"

	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/cog/variants"
	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/prometheus"
	"github.com/grafana/grafana-foundation-sdk/go/stat"
	"github.com/grafana/grafana-foundation-sdk/go/table"
	"github.com/grafana/grafana-foundation-sdk/go/timeseries"
)

// unit is Grafana's name for how a number is shown.
type unit string

const (
	unitPlain     unit = "none"
	unitCount     unit = "short"
	unitExact     unit = "locale"
	unitMB        unit = "mbytes"
	unitBytes     unit = "bytes"
	unitSeconds   unit = "s"
	unitShare     unit = "percentunit"
	unitPerSecond unit = "cps"
	unitPerMinute unit = "cpm"
)

// metric selects the chosen cluster's series of a metric.
func metric(name string, matchers ...string) string {
	return name + "{" + strings.Join(append([]string{`job="$job"`}, matchers...), ", ") + "}"
}

// once drops the label of the manager, so that two that both lead for a moment are not added up.
func once(labels, selector string) string { return fmt.Sprintf("max by (%s) (%s)", labels, selector) }

func perSecond(labels, selector string) string {
	return fmt.Sprintf("sum by (%s) (rate(%s[$__rate_interval]))", labels, selector)
}

func perMinute(labels, selector string) string { return "60 * " + perSecond(labels, selector) }

// curve is one query of a graph.
type curve struct {
	legend, expr string
	exemplars    bool
}

func plot(legend, expr string) curve { return curve{legend: legend, expr: expr} }

func percentile(percent int, histogram string, matchers ...string) curve {
	return plot(fmt.Sprint("p", percent),
		fmt.Sprintf("histogram_quantile(%g, %s)", float64(percent)/100, perSecond("le", metric(histogram+"_bucket", matchers...))))
}

func refID(index int) string { return string(rune('A' + index)) }

func graph(title, description string, u unit, curves ...curve) *timeseries.PanelBuilder {
	p := timeseries.NewPanelBuilder().Title(title).Description(description).Datasource(metricsSource).Height(8).
		Unit(string(u)).Min(0).LineWidth(1).FillOpacity(10).
		Legend(common.NewVizLegendOptionsBuilder().ShowLegend(true)).
		Tooltip(common.NewVizTooltipOptionsBuilder().Mode(common.TooltipDisplayModeMulti).Sort(common.SortOrderDescending))
	for i, c := range curves {
		p.WithTarget(prometheus.NewDataqueryBuilder().RefId(refID(i)).Expr(c.expr).LegendFormat(c.legend).Range().Exemplar(c.exemplars))
	}
	return p
}

// stack is a graph whose series are the parts of a whole.
func stack(title, description string, u unit, curves ...curve) *timeseries.PanelBuilder {
	return graph(title, description, u, curves...).FillOpacity(40).Stacking(common.NewStackingConfigBuilder().Mode(common.StackingModeNormal))
}

func figure(title, description string, u unit, expr string) *stat.PanelBuilder {
	return stat.NewPanelBuilder().Title(title).Description(description).Datasource(metricsSource).Height(4).Unit(string(u)).
		GraphMode(common.BigValueGraphModeNone).Orientation(common.VizOrientationAuto).Thresholds(colors("text")).
		ReduceOptions(common.NewReduceDataOptionsBuilder().Calcs([]string{"lastNotNull"})).
		WithTarget(prometheus.NewDataqueryBuilder().RefId(refID(0)).Expr(expr).Instant())
}

// colors gives a figure one color, and another from each step up.
func colors(base string, steps ...dashboard.Threshold) *dashboard.ThresholdsConfigBuilder {
	return dashboard.NewThresholdsConfigBuilder().Mode(dashboard.ThresholdsModeAbsolute).Steps(append([]dashboard.Threshold{{Color: base}}, steps...))
}

func from(value float64, color string) dashboard.Threshold {
	return dashboard.Threshold{Value: &value, Color: color}
}

// words shows 0 and 1 as text.
func words(zero, one string) []dashboard.ValueMapping {
	return []dashboard.ValueMapping{{ValueMap: &dashboard.ValueMap{Type: dashboard.MappingTypeValueToText,
		Options: map[string]dashboard.ValueMappingResult{"0": {Text: &zero}, "1": {Text: &one}}}}}
}

type column struct {
	title string
	unit  unit
	expr  string
}

// listing is a table with a row for each series. Its columns' queries must all give the same labels.
func listing(title, description string, columns ...column) *table.PanelBuilder {
	p := table.NewPanelBuilder().Title(title).Description(description).Datasource(metricsSource).Height(8).
		SortBy([]cog.Builder[common.TableSortByFieldState]{common.NewTableSortByFieldStateBuilder().DisplayName(columns[0].title).Desc(true)})
	for i, c := range columns {
		p.WithTarget(prometheus.NewDataqueryBuilder().RefId(refID(i)).Expr(c.expr).LegendFormat(c.title).Instant().Format(prometheus.PromQueryFormatTable))
		field := "Value"
		if len(columns) > 1 {
			field += " #" + refID(i)
		}
		p.OverrideByName(field, []dashboard.DynamicConfigValue{{Id: "displayName", Value: c.title}, {Id: "unit", Value: c.unit}})
	}
	return p.WithTransformation(dashboard.DataTransformerConfig{Id: "merge", Options: struct{}{}}).
		WithTransformation(dashboard.DataTransformerConfig{Id: "organize", Options: map[string]map[string]bool{"excludeByName": {"Time": true}}})
}

// traceSearch is a query of Grafana's Jaeger data source, for which the SDK has no builder.
type traceSearch struct{ operation, tags string }

func (s traceSearch) Build() (variants.Dataquery, error) {
	return variants.UnknownDataquery{"refId": refID(0), "queryType": "search", "service": "$service",
		"operation": s.operation, "tags": s.tags, "limit": 20}, nil
}

// traceList is a table of traces, whose ids Grafana links to their waterfalls.
func traceList(title, description string, search traceSearch) panel {
	return table.NewPanelBuilder().Title(title).Description(description).Datasource(tracesSource).Height(10).WithTarget(search)
}
