package web

import (
	"cmp"
	"strconv"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/adapter"
	"github.com/clew/clew/internal/cli/render"
)

const usageRowsPerPage = 25

var groupings = []option[api.UsageGroup]{
	{"queue", "Queue", api.UsageGroup_USAGE_GROUP_QUEUE}, {"user", "User", api.UsageGroup_USAGE_GROUP_USER},
	{"tag", "Tags", api.UsageGroup_USAGE_GROUP_TAG}, {"app", "Application", api.UsageGroup_USAGE_GROUP_APPLICATION},
}

// timeUnit is the time in GB-hours and its like.
type timeUnit struct {
	ms   float64
	name string
}

// unitFor keeps a small bill from reading as nothing.
func unitFor(vcoreMs float64) timeUnit {
	if vcoreMs < float64(hourMs) {
		return timeUnit{1000, "s"}
	}
	return timeUnit{float64(hourMs), "h"}
}

func (u timeUnit) words(m measure, amountMs float64) string {
	if m == memoryMeasure {
		return figure(amountMs/1024/u.ms) + " GB·" + u.name
	}
	return figure(amountMs/u.ms) + " vcore·" + u.name
}

type usagePage struct {
	*visit
	Spans, Groups, Resources []choice
	SinceMs, UntilMs         int64
	Chart                    *chart
	Totals                   []cost
	Rows                     []usageRow
	Pager                    pager
	Advice                   []*api.SizeAdvice
	CSV                      string
}

type usageRow struct {
	cost
	Key, Link, Share string
}

// usage reads the period and the grouping from the address. Since and until take the place of a span.
func (p *usagePage) usage() (_ *api.GetUsageResponse, by api.UsageGroup, err error) {
	spanMs, choices, spanErr := choose(p.visit, "span", "24h", spans)
	by, groups, groupErr := choose(p.visit, "by", "queue", groupings)
	p.SinceMs, p.UntilMs, err = p.period()
	if err = cmp.Or(spanErr, groupErr, err); err != nil {
		return nil, by, err
	}
	own := p.SinceMs != 0 || p.UntilMs != 0
	for i := range choices {
		choices[i].Link, choices[i].Current = p.With("span", spans[i].key, "since", "", "until", "", "page", ""), choices[i].Current && !own
	}
	if p.Spans, p.Groups = choices, groups; !own && spanMs != 0 {
		p.SinceMs = time.Now().UnixMilli() - spanMs
	}
	usage, err := adapter.Call(p.ctx, p.Client.GetUsage, &api.GetUsageRequest{By: by, SinceMs: p.SinceMs, UntilMs: p.UntilMs})
	return usage, by, err
}

func sendUsage(v *visit) error {
	usage, _, err := (&usagePage{visit: v}).usage()
	if err != nil {
		return err
	}
	v.download("text/csv", "usage.csv")
	return render.UsageCSV(v.w, usage.GetRows())
}

func showUsage(v *visit) error {
	v.Title, v.Section, v.RefreshMs = "Usage", usagePath, slowMs
	p := &usagePage{visit: v, CSV: link(usagePath+".csv", "by", v.Param("by"), "span", v.Param("span"), "since", v.Param("since"), "until", v.Param("until"))}
	m, resources, err := v.chooseMeasure(nil)
	if err != nil {
		return err
	}
	usage, by, err := p.usage()
	if err != nil {
		return err
	}
	shown, pager, err := pageOfList(v, usage.GetRows(), usageRowsPerPage)
	if err != nil {
		return err
	}
	p.Resources, p.Pager, p.Advice = resources, pager, usage.GetAdvice()
	total, unit, largest := usage.GetTotal(), unitFor(grantedMs(usage.GetTotal(), vcoresMeasure)), largestRow(usage, m)
	for _, row := range shown {
		p.Rows = append(p.Rows, usageRow{rowCost(row, m, largest, unit), row.GetKey(), usageLink(by, row.GetKey()), percent(grantedMs(row, m), grantedMs(total, m))})
	}
	for _, each := range measures(nil) {
		p.Totals = append(p.Totals, rowCost(total, each.value, grantedMs(total, each.value), unit))
	}
	if err := p.addChart(m); err != nil {
		return err
	}
	return v.show("usage", p)
}

func (p *usagePage) addChart(m measure) error {
	now, err := adapter.Call(p.ctx, p.Operator.GetCluster, &api.GetClusterRequest{})
	if err != nil {
		return err
	}
	queues, err := adapter.Call(p.ctx, p.Operator.DescribeQueues, &api.DescribeQueuesRequest{})
	if err != nil {
		return err
	}
	p.Chart, err = p.chart(queues.GetQueues(), m, max(p.SinceMs, now.GetTimestampMs()), min(cmp.Or(p.UntilMs, now.GetTimeMs()), now.GetTimeMs()),
		func(atMs int64) string { return p.Then(homePath, "at", instant(atMs)) })
	return err
}

// largestRow leaves out the last if it sums many, as it would flatten all the others' bars.
func largestRow(usage *api.GetUsageResponse, m measure) (largest float64) {
	rows := usage.GetRows()
	if usage.GetFoldedRows() > 0 {
		rows = rows[:len(rows)-1]
	}
	for _, row := range rows {
		largest = max(largest, grantedMs(row, m))
	}
	return largest
}

// milliseconds reads one of a row's exact amounts. Only the CSV needs every digit.
func milliseconds(seconds string) float64 {
	amount, _ := strconv.ParseFloat(seconds, 64) // An empty one is 0.
	return 1000 * amount
}

func grantedMs(row *api.UsageRow, m measure) float64 {
	if m == memoryMeasure {
		return milliseconds(row.GetMbSeconds())
	}
	return milliseconds(row.GetVcoreSeconds())
}

func rowCost(row *api.UsageRow, m measure, whole float64, unit timeUnit) cost {
	used, preempted := row.GetUsedVcoreSeconds(), row.GetPreemptedVcoreSeconds()
	if m == memoryMeasure {
		used, preempted = row.GetUsedMbSeconds(), row.GetPreemptedMbSeconds()
	}
	return newCost(m, grantedMs(row, m), milliseconds(used), milliseconds(preempted), whole, unit)
}

// usageLink leads to the applications behind a row, where one filter finds them.
func usageLink(by api.UsageGroup, key string) string {
	switch {
	case key == "(other)":
		return ""
	case by == api.UsageGroup_USAGE_GROUP_QUEUE:
		return link(appsPath, "queue", key)
	case by == api.UsageGroup_USAGE_GROUP_USER:
		return link(appsPath, "user", key)
	case by == api.UsageGroup_USAGE_GROUP_APPLICATION:
		return pageOf(key)
	}
	return ""
}
