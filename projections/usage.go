package projections

import (
	"cmp"
	"math/big"
	"slices"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

const (
	// maxUsageRows is how many rows have keys of their own. The rest are summed in one more.
	maxUsageRows = 1000

	noTags    = "(none)"
	otherRows = "(other)"
	totalRow  = "total"
)

var groupings = map[api.UsageGroup]grouping{
	api.UsageGroup_USAGE_GROUP_QUEUE:       byPayer,
	api.UsageGroup_USAGE_GROUP_USER:        byPayer,
	api.UsageGroup_USAGE_GROUP_TAG:         byTags,
	api.UsageGroup_USAGE_GROUP_APPLICATION: byApp,
}

// Usage sums what containers held and used in a period, with running ones counted up to nowMs.
// docs/usage.md defines each figure.
func (p *Projections) Usage(request *api.GetUsageRequest, nowMs int64) (*api.GetUsageResponse, error) {
	by, known := groupings[request.GetBy()]
	if !known {
		return nil, invalid("usage needs a grouping; give queue, user, tag or app, as in --by queue")
	}
	period, err := newPeriod(request.GetSinceMs(), request.GetUntilMs())
	if err != nil {
		return nil, err
	}
	t, timestamp, err := p.tally(by, period, nowMs)
	if err != nil {
		return nil, err
	}

	ranking := t.rank(request.GetBy())
	response, total := &api.GetUsageResponse{FoldedRows: ranking.folded}, ranking.rest
	for _, row := range ranking.rows {
		if by == byApp {
			row.name = cluster.AppID{Cluster: timestamp, Sequence: row.app}.String()
		}
		response.Rows = append(response.Rows, row.bill.row(row.name))
		total.add(&row.bill)
	}
	if ranking.folded > 0 {
		response.Rows = append(response.Rows, ranking.rest.row(otherRows))
	}
	response.Total = total.row(totalRow)

	for _, a := range t.advice {
		report, err := p.Report(cluster.AppID{Cluster: timestamp, Sequence: a.app}, nowMs)
		if err != nil {
			return nil, err
		}
		app := report.GetApplication()
		response.Advice = append(response.Advice, &api.SizeAdvice{
			ApplicationId: app.GetId(), Name: app.GetSubmission().GetName(), User: app.GetUser(), GrantedMb: a.grantedMb,
			PeakMb: a.peakMb, SuggestedMb: a.suggestedMb, WastedMbSeconds: amount{low: uint64(a.wastedMbMs)}.seconds(),
		})
	}
	return response, nil
}

// Total is all that one user's containers have held in one queue.
type Total struct {
	Queue, User   string
	MbMs, VcoreMs *big.Int
	// As the columns of [Projections.Usage] define them.
	UsedMbMs, UsedVcoreMs, PreemptedMbMs, PreemptedVcoreMs *big.Int
}

// Totals returns the usage from the first commit up to a time, running containers included, in the order of
// queues and then users. An exit that is reported late makes a total smaller than it was.
func (p *Projections) Totals(nowMs int64) ([]Total, error) {
	t, _, err := p.tally(byPayer, period{allTime.since, nowMs}, nowMs)
	if err != nil {
		return nil, err
	}
	totals := make([]Total, 0, len(t.groups))
	for g, b := range t.groups {
		totals = append(totals, Total{
			Queue: g.name, User: g.user, MbMs: b[grantedMb].big(), VcoreMs: b[grantedVcores].big(),
			UsedMbMs: b[usedMb].big(), UsedVcoreMs: b[usedVcores].big(), PreemptedMbMs: b[preemptedMb].big(), PreemptedVcoreMs: b[preemptedVcores].big(),
		})
	}
	slices.SortFunc(totals, func(a, b Total) int { return cmp.Or(cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.User, b.User)) })
	return totals, nil
}

// tally sums a period, and returns the cluster's timestamp too.
func (p *Projections) tally(by grouping, period period, nowMs int64) (*tally, int64, error) {
	t := newTally(by, period)
	var store *store
	var leaves, timestamp int64
	var unflushed leaf
	err := p.read(func(m *model) error {
		store, leaves, unflushed, timestamp = m.store, m.cursor.leaves, m.ledger.leaf, m.state.Cluster.GetTimestampMs()
		t.addRunning(m.state, nowMs)
		return nil
	})
	if err != nil {
		return nil, 0, err
	}
	if err = t.addLedger(store, leaves); err == nil {
		err = t.addLeaf(&unflushed)
	}
	if err != nil {
		return nil, 0, p.unreadable(store, err)
	}
	if t.overflowed {
		return nil, 0, invalid("the period has more than %d different keys; give a shorter one, or another grouping", maxGroups)
	}
	return t, timestamp, nil
}

// rank ends a tally.
func (t *tally) rank(by api.UsageGroup) *ranking {
	for app := range t.apps {
		t.settle(app)
	}
	groups := t.groups
	if t.by == byPayer {
		t.groups = map[group]*bill{}
		for payer, b := range groups {
			if by == api.UsageGroup_USAGE_GROUP_USER {
				payer.name = payer.user
			}
			t.groupBill(group{name: payer.name}).add(b)
		}
	}
	for g, b := range t.groups {
		t.ranking.add(ranked{name: g.name, bill: *b})
	}
	t.ranking.trim()
	return &t.ranking
}

func (b *bill) row(key string) *api.UsageRow {
	return &api.UsageRow{
		Key: key, MbSeconds: b[grantedMb].seconds(), VcoreSeconds: b[grantedVcores].seconds(),
		UsedMbSeconds: b[usedMb].seconds(), UsedVcoreSeconds: b[usedVcores].seconds(),
		PreemptedMbSeconds: b[preemptedMb].seconds(), PreemptedVcoreSeconds: b[preemptedVcores].seconds(),
	}
}
