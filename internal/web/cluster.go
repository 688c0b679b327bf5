package web

import (
	"cmp"
	"slices"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/adapter"
)

// listedAtAGlance is how many waits, nodes or failures a summary names. A link leads to the rest.
const listedAtAGlance = 5

type clusterPage struct {
	*visit
	Cluster   *api.GetClusterResponse
	Travel    travel
	Verdict   verdict
	Gauges    []gauge
	Resources []choice
	Chart     *chart
	Waits     *api.ListWaitsResponse
	Troubled  []*api.NodeReport
	// MoreTroubled counts those that are not listed.
	MoreTroubled int
	Failures     []*api.ApplicationReport
}

// verdict is the first thing that someone on call reads.
type verdict struct {
	Tone  tone
	Parts []fragment
}

func showCluster(v *visit) (err error) {
	p := &clusterPage{visit: v}
	v.Title, v.Section = "Cluster", homePath
	if p.Cluster, p.Travel, err = v.travel(); err != nil {
		return err
	}
	for _, m := range measures(p.Cluster.GetResourceTypes()) {
		p.Gauges = append(p.Gauges, m.value.gauge(p.Cluster.GetLoad().GetAllocated(), p.Cluster.GetLoad().GetPending(), p.Cluster.GetCapacity()))
	}
	p.Verdict = p.judge()
	for _, add := range []func() error{p.addChart, p.addWaits, p.addTroubled, p.addFailures} {
		if err := add(); err != nil {
			return err
		}
	}
	return v.show("cluster", p)
}

func (p *clusterPage) judge() verdict {
	found, nodes := verdict{}, p.Cluster.GetNodes()
	note := func(t tone, n int32, noun, state, link string) {
		if n > 0 {
			found.Tone, found.Parts = cmp.Or(found.Tone, t), append(found.Parts, fragment{count(n, noun) + " " + state, link})
		}
	}
	note(bad, nodes.GetLost(), "node", "lost", p.Then(nodesPath, "state", "lost"))
	note(bad, nodes.GetUnhealthy(), "node", "unhealthy", p.Then(nodesPath, "state", "unhealthy"))
	note(warn, p.Cluster.GetWaitingApplications(), "application", "waiting", "#waiting")
	switch {
	case nodes.GetRunning() == 0:
		found.Tone, found.Parts = cmp.Or(found.Tone, warn), slices.Insert(found.Parts, 0, fragment{"No usable node", p.Then(nodesPath)})
	case found.Tone == "":
		found = verdict{good, []fragment{{Text: "Nodes are healthy, and nothing waits"}}}
	}
	return found
}

func (p *clusterPage) addChart() (err error) {
	var m measure
	if m, p.Resources, err = p.chooseMeasure(nil); err != nil {
		return err
	}
	queues, err := adapter.Call(p.ctx, p.Operator.DescribeQueues, &api.DescribeQueuesRequest{AtMs: p.AtMs})
	if err == nil {
		p.Chart, err = p.chart(queues.GetQueues(), m, p.Travel.FromMs, p.Travel.UntilMs, p.moment)
	}
	return err
}

// moment links to the same page at another time.
func (v *visit) moment(atMs int64) string { return v.With("at", instant(atMs)) }

func (p *clusterPage) addWaits() (err error) {
	p.Waits, err = adapter.Call(p.ctx, p.Operator.ListWaits, &api.ListWaitsRequest{AtMs: p.AtMs, Limit: listedAtAGlance})
	return err
}

// MoreWaits counts those that are not listed.
func (p *clusterPage) MoreWaits() int {
	return max(0, int(p.Cluster.GetWaitingApplications())-len(p.Waits.GetApplications()))
}

func (p *clusterPage) addTroubled() error {
	nodes, err := adapter.Call(p.ctx, p.Client.ListNodes, &api.ListNodesRequest{AtMs: p.AtMs, States: []api.NodeState{
		api.NodeState_NODE_STATE_LOST, api.NodeState_NODE_STATE_UNHEALTHY, api.NodeState_NODE_STATE_DECOMMISSIONING,
	}})
	all := worstFirst(nodes.GetReports())
	p.Troubled, p.MoreTroubled = all[:min(len(all), listedAtAGlance)], max(0, len(all)-listedAtAGlance)
	return err
}

// addFailures finds those of the hour before the page's moment.
func (p *clusterPage) addFailures() error {
	failed, err := adapter.Call(p.ctx, p.Client.ListApplications, &api.ListApplicationsRequest{
		FinalStatuses:   []api.FinalStatus{api.FinalStatus_FINAL_STATUS_FAILED},
		FinishedSinceMs: p.Travel.ValueMs - hourMs, FinishedUntilMs: p.AtMs, PageSize: listedAtAGlance,
	})
	if p.Failures = failed.GetReports(); api.Retryable(err) { // History fills in behind a new manager, and the rest need not wait.
		return nil
	}
	return err
}

// Policy names the way in which the cluster is shared.
func (p *clusterPage) Policy() string { return policy(p.Cluster.GetPolicy()) }

func policy(p api.Policy) string { return strings.Replace(word(p), "Fifo", "FIFO", 1) }
