package web

import (
	"cmp"
	"slices"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/adapter"
)

const (
	queuesPerPage = 200
	// maxQueueDetails bounds the waits and the users that one queue's page lists.
	maxQueueDetails = 50
)

type queuesPage struct {
	*visit
	Travel     travel
	Measure    measure
	Resources  []choice
	Policy     string
	Preemption bool
	// Top is the queue that the address names, or root. Above holds the paths that lead to it.
	Top   *api.QueueReport
	Above []string
	Rows  []queueRow
	// Enlarged is the result of enlargedLength.
	Enlarged int64
	Pager    pager
	Chart    *chart
	Waits    *api.ListWaitsResponse
	Users    []*api.QueueUser
}

type queueRow struct {
	*api.QueueReport
	Depth                                     int
	Guarantee, Used, Borrowed, Pending, Limit int64
	Bar                                       []segment
}

func showQueues(v *visit) error {
	v.Title, v.Section = "Queues", queuesPath
	then, control, err := v.travel()
	if err != nil {
		return err
	}
	p := &queuesPage{visit: v, Travel: control}
	if p.Measure, p.Resources, err = v.chooseMeasure(then.GetResourceTypes()); err != nil {
		return err
	}
	tree, err := adapter.Call(v.ctx, v.Operator.DescribeQueues, &api.DescribeQueuesRequest{Queue: v.Param("queue"), AtMs: v.AtMs})
	if err != nil {
		return err
	}
	queues := tree.GetQueues()
	if len(queues) == 0 {
		return api.Errorf(api.ErrorKind_ERROR_KIND_NOT_FOUND, "there is no such queue at that moment")
	}
	p.Policy, p.Preemption, p.Top = policy(tree.GetPolicy()), tree.GetPreemptionEnabled(), queues[0]
	for at, letter := range p.Top.GetPath() {
		if letter == '.' {
			p.Above = append(p.Above, p.Top.GetPath()[:at])
		}
	}
	shown, pager, err := pageOfList(v, queues, queuesPerPage)
	if err != nil {
		return err
	}
	p.Enlarged = enlargedLength(queues, p.Measure)
	p.Rows, p.Pager, p.Users = queueRows(p.Top, shown, p.Measure, p.Enlarged), pager, largestUsers(p.Top, p.Measure)
	if p.Chart, err = v.chart(queues, p.Measure, control.FromMs, control.UntilMs, v.moment); err != nil {
		return err
	}
	if p.Waits, err = adapter.Call(v.ctx, v.Operator.ListWaits, &api.ListWaitsRequest{AtMs: v.AtMs, Queue: p.Top.GetPath(), Limit: maxQueueDetails}); err != nil {
		return err
	}
	return v.show("queues", p)
}

func fullLength(queue *api.QueueReport, m measure) int64 {
	return max(m.of(queue.GetMaximum()), m.of(queue.GetLoad().GetAllocated()))
}

// enlargedLength is what the bars below the first queue stand for, if they would be too short to read at its scale. Otherwise it is 0.
func enlargedLength(queues []*api.QueueReport, m measure) (length int64) {
	for _, q := range queues[1:] {
		length = max(length, m.of(q.GetGuaranteed()), m.of(q.GetLoad().GetAllocated())+m.of(q.GetLoad().GetPending()))
	}
	if 3*length > fullLength(queues[0], m) {
		return 0
	}
	return length
}

func queueRows(top *api.QueueReport, queues []*api.QueueReport, m measure, enlarged int64) (rows []queueRow) {
	for _, q := range queues {
		whole := fullLength(top, m)
		if q != top {
			whole = cmp.Or(enlarged, whole)
		}
		row := queueRow{QueueReport: q, Depth: strings.Count(q.GetPath(), ".") - strings.Count(top.GetPath(), "."),
			Guarantee: m.of(q.GetGuaranteed()), Used: m.of(q.GetLoad().GetAllocated()), Pending: m.of(q.GetLoad().GetPending()), Limit: m.of(q.GetMaximum())}
		row.Borrowed = max(0, row.Used-row.Guarantee)
		row.Bar = slices.Concat(
			stretch("faint", 0, row.Guarantee, whole), stretch("beyond", row.Limit, whole, whole),
			stretch("pending", row.Used, row.Used+row.Pending, whole),
			stretch("used", 0, row.Used-row.Borrowed, whole), stretch("borrowed", row.Guarantee, row.Used, whole),
		)
		if row.Guarantee > 0 {
			row.Bar = append(row.Bar, stretch("mark", float64(row.Guarantee)-0.001, float64(row.Guarantee), float64(whole))...)
		}
		rows = append(rows, row)
	}
	return rows
}

func largestUsers(queue *api.QueueReport, m measure) []*api.QueueUser {
	users := slices.SortedStableFunc(slices.Values(queue.GetUsers()), func(a, b *api.QueueUser) int {
		return cmp.Compare(m.of(b.GetLoad().GetAllocated()), m.of(a.GetLoad().GetAllocated()))
	})
	return users[:min(len(users), maxQueueDetails)]
}
