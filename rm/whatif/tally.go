package whatif

import (
	"cmp"
	"maps"
	"slices"

	"github.com/clew/clew/internal/cluster"
)

type outcome int

const (
	open outcome = iota
	finished
	rejected
	neverFinishes
)

// fate is what became of one application.
type fate struct {
	queue   string
	outcome outcome
	// refusal says why the replay rejected it.
	refusal string
	// aborted is set once the replay has killed it for a reason of its own.
	aborted     bool
	preemptions int
	masterWait  []int64 // One at most.
	askWaits    []int64
	finishMs    int64
}

func (f *fate) finish() []int64 {
	if f.outcome != finished {
		return nil
	}
	return []int64{f.finishMs}
}

// tally measures the record and the replays alike, by watching their states.
type tally struct {
	cluster.Unobserved
	apps map[cluster.AppID]*fate
}

func newTally() tally { return tally{apps: map[cluster.AppID]*fate{}} }

func (t tally) add(id cluster.AppID, queue string) {
	t.apps[id] = &fate{queue: queue}
}

func (t tally) AppChanged(app *cluster.App) {
	f := t.apps[app.ID]
	if f == nil || f.outcome != open || f.aborted {
		return
	}
	if f.queue = app.Record.GetQueue(); app.Finished() {
		f.outcome, f.finishMs = finished, app.Record.GetFinishedMs()-app.Record.GetSubmittedMs()
	}
}

func (t tally) ContainerGranted(c *cluster.Container) {
	switch f := t.apps[c.App.ID]; {
	case f == nil:
	case !c.Master():
		f.askWaits = append(f.askWaits, c.Record.GetGrantedMs()-c.Record.GetAskedMs())
	case f.masterWait == nil:
		f.masterWait = []int64{c.Record.GetGrantedMs() - c.App.Record.GetSubmittedMs()}
	}
}

func (t tally) ContainerEnded(c *cluster.Container) {
	if f := t.apps[c.App.ID]; f != nil && cluster.Preempted(c.Record) && !f.aborted {
		f.preemptions++
	}
}

func rows(recorded, replayed tally) (queues []Row, total Row) {
	type sides struct{ recorded, replayed []*fate }
	byQueue := map[string]*sides{}
	of := func(queue string) *sides {
		if byQueue[queue] == nil {
			byQueue[queue] = &sides{}
		}
		return byQueue[queue]
	}
	for id, was := range recorded.apps {
		would := replayed.apps[id]
		of(was.queue).recorded = append(of(was.queue).recorded, was)
		of(would.queue).replayed = append(of(would.queue).replayed, would)
	}
	for _, queue := range slices.Sorted(maps.Keys(byQueue)) {
		queues = append(queues, Row{Queue: queue, Recorded: figures(byQueue[queue].recorded), WhatIf: figures(byQueue[queue].replayed)})
	}
	return queues, Row{Recorded: figures(slices.Collect(maps.Values(recorded.apps))), WhatIf: figures(slices.Collect(maps.Values(replayed.apps)))}
}

// maxRefusals keeps the report short when the reasons name users or sizes.
const maxRefusals = 5

func refusals(replayed tally) (list []Refusal) {
	counts := map[string]int{}
	for _, f := range replayed.apps {
		if f.refusal != "" {
			counts[f.refusal]++
		}
	}
	for reason, count := range counts {
		list = append(list, Refusal{Reason: reason, Applications: count})
	}
	slices.SortFunc(list, func(a, b Refusal) int {
		return cmp.Or(cmp.Compare(b.Applications, a.Applications), cmp.Compare(a.Reason, b.Reason))
	})
	return list[:min(len(list), maxRefusals)]
}

func figures(apps []*fate) Figures {
	var masters, asks, finishes []int64
	outcomes, preemptions := map[outcome]int{}, 0
	for _, f := range apps {
		outcomes[f.outcome]++
		preemptions += f.preemptions
		masters, asks, finishes = append(masters, f.masterWait...), append(asks, f.askWaits...), append(finishes, f.finish()...)
	}
	return Figures{
		Applications: len(apps), Rejected: outcomes[rejected], NeverFinish: outcomes[neverFinishes], Open: outcomes[open],
		Preemptions: preemptions, MasterWait: spread(masters), AskWait: spread(asks), Finish: spread(finishes),
	}
}

// spread sorts its argument. The percentile is by nearest rank, and the mean is rounded.
func spread(ms []int64) Spread {
	count := len(ms)
	if count == 0 {
		return Spread{}
	}
	slices.Sort(ms)
	var sum int64
	for _, one := range ms {
		sum += one
	}
	return Spread{Count: count, MeanMs: (sum + int64(count)/2) / int64(count), P95Ms: ms[(count*95+99)/100-1], MaxMs: ms[count-1]}
}

func deviation(recorded, replayed tally) (d Deviation) {
	var masters, asks, finishes []int64
	for id, was := range recorded.apps {
		would := replayed.apps[id]
		if was.outcome != would.outcome || was.queue != would.queue || was.preemptions != would.preemptions ||
			len(was.masterWait) != len(would.masterWait) || len(was.askWaits) != len(would.askWaits) {
			d.Applications++
		}
		masters = appendGaps(masters, was.masterWait, would.masterWait)
		asks = appendGaps(asks, was.askWaits, would.askWaits)
		finishes = appendGaps(finishes, was.finish(), would.finish())
	}
	d.MasterWait, d.AskWait, d.Finish = spread(masters), spread(asks), spread(finishes)
	d.Exact = d.Applications == 0 && max(d.MasterWait.MaxMs, d.AskWait.MaxMs, d.Finish.MaxMs) == 0
	return d
}

func appendGaps(gaps, a, b []int64) []int64 {
	for i := range min(len(a), len(b)) {
		gaps = append(gaps, max(a[i]-b[i], b[i]-a[i]))
	}
	return gaps
}
