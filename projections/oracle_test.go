package projections

import (
	"cmp"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/internal/cluster"
)

// oracle answers every query in the plainest way, from all the events in memory.
type oracle struct {
	cluster.Unobserved
	state      *cluster.State
	commits    []*api.StreamEventsResponse
	apps       map[cluster.AppID]*api.Application
	containers map[cluster.AppID][]*api.Container
}

func newOracle() *oracle {
	o := &oracle{state: cluster.New(), apps: map[cluster.AppID]*api.Application{}, containers: map[cluster.AppID][]*api.Container{}}
	o.state.Observe(o)
	return o
}

func (o *oracle) AppChanged(app *cluster.App) { o.apps[app.ID] = app.Record }

func (o *oracle) ContainerGranted(c *cluster.Container) {
	o.containers[c.App.ID] = append(o.containers[c.App.ID], c.Record)
}

func (o *oracle) add(t require.TestingT, c eventlog.Commit) {
	events, err := o.state.ApplyCommit(uint64(c.Slot), c.TimeMs, c.Payload)
	require.NoError(t, err)
	o.commits = append(o.commits, &api.StreamEventsResponse{Slot: uint64(c.Slot), TimeMs: c.TimeMs, Events: events})
}

func (o *oracle) ids() []cluster.AppID {
	ids := slices.SortedFunc(maps.Keys(o.apps), cluster.AppID.Compare)
	slices.Reverse(ids)
	return ids
}

func (o *oracle) list(request *api.ListApplicationsRequest) (ids []string) {
	for _, id := range o.ids() {
		app := o.apps[id]
		tagged := len(request.Tags) == 0
		for _, tag := range app.Submission.Tags {
			tagged = tagged || slices.Contains(request.Tags, tag)
		}
		if tagged && allows(request.States, app.State) && allows(request.FinalStatuses, app.FinalStatus) && allows(request.Users, app.User) &&
			allows(request.Queues, app.Queue) && allows(request.Types, app.Submission.Type) &&
			app.SubmittedMs >= request.SinceMs && (request.UntilMs == 0 || app.SubmittedMs < request.UntilMs) {
			ids = append(ids, app.Id)
		}
	}
	return ids
}

func (o *oracle) events(request *api.StreamEventsRequest) (sent []*api.StreamEventsResponse) {
	over := false
	for _, c := range o.commits {
		out := &api.StreamEventsResponse{Slot: c.Slot, TimeMs: c.TimeMs}
		for _, event := range c.Events {
			app, _ := cluster.AppOf(event)
			node, _ := cluster.NodeOf(event)
			if request.ApplicationId != "" && (over || app.String() != request.ApplicationId) {
				continue
			}
			over = event.GetApplicationClosed() != nil
			if request.NodeId != "" && string(node) != request.NodeId || request.Actor != "" && event.Actor.GetName() != request.Actor ||
				!allows(request.Kinds, string(cluster.KindOf(event))) {
				continue
			}
			if event = proto.CloneOf(event); event.GetSnapshotChunk() != nil {
				event.GetSnapshotChunk().Data = nil
			}
			out.Events = append(out.Events, event)
		}
		if len(out.Events) > 0 && c.Slot > request.AfterSlot && c.TimeMs >= request.SinceMs && (request.UntilMs == 0 || c.TimeMs < request.UntilMs) {
			sent = append(sent, out)
		}
	}
	return sent
}

// life is what the events, without the state, say of a container.
type life struct {
	keys                    map[api.UsageGroup]string
	size                    *api.Resource
	granted, running, ended int64
	exit                    *api.Exit
}

func (o *oracle) lives(nowMs int64) map[string]*life {
	submitted, queues, lives := map[string]*api.ApplicationSubmitted{}, map[string]string{}, map[string]*life{}
	for _, c := range o.commits {
		for _, event := range c.Events {
			id, _ := cluster.AppOf(event)
			switch app := id.String(); body := cluster.BodyOf(event).(type) {
			case *api.ApplicationSubmitted:
				submitted[app], queues[app] = body, body.Queue
			case *api.ApplicationMoved:
				queues[app] = body.Queue
			case *api.ContainerGranted:
				tags := strings.Join(slices.Sorted(slices.Values(submitted[app].Submission.Tags)), ",")
				lives[body.ContainerId] = &life{size: body.Resource, granted: event.TimeMs, ended: nowMs, keys: map[api.UsageGroup]string{
					byQueue: queues[app], byUser: submitted[app].User, byTag: cmp.Or(tags, "(none)"), byApplication: app,
				}}
			case *api.ContainerRunning:
				lives[body.ContainerId].running = event.TimeMs
			case *api.ContainerEnded:
				lives[body.ContainerId].ended, lives[body.ContainerId].exit = event.TimeMs, body.Exit
			}
		}
	}
	return lives
}

// usage returns the six figures of each key, and their total under "total".
func (o *oracle) usage(request *api.GetUsageRequest, nowMs int64) map[string][6]string {
	since, until := request.SinceMs, cmp.Or(request.UntilMs, 1<<62)
	sums := map[string]*[6]big.Int{"total": {}}
	for _, l := range o.lives(nowMs) {
		within := func(from int64) int64 { return max(0, min(l.ended, until)-max(from, since)) }
		times := func(a, b int64) *big.Int { return new(big.Int).Mul(big.NewInt(a), big.NewInt(b)) }
		cpuBefore := func(ms int64) int64 {
			if ms <= l.running {
				return 0
			} else if ms >= l.ended {
				return l.exit.GetCpuMs()
			}
			return l.exit.GetCpuMs() * (ms - l.running) / (l.ended - l.running)
		}
		var preempted int64
		if l.exit.GetReason() == api.ExitReason_EXIT_REASON_PREEMPTED {
			preempted = within(l.granted)
		}
		for i, figure := range []*big.Int{
			times(l.size.MemoryMb, within(l.granted)), times(l.size.Vcores, within(l.granted)),
			times((l.exit.GetPeakMemoryBytes()+1<<20-1)>>20, within(l.running)), big.NewInt(cpuBefore(until) - cpuBefore(since)),
			times(l.size.MemoryMb, preempted), times(l.size.Vcores, preempted),
		} {
			for _, key := range []string{l.keys[request.By], "total"} {
				if figure.Sign() != 0 {
					sums[key] = cmp.Or(sums[key], &[6]big.Int{})
					sums[key][i].Add(&sums[key][i], figure)
				}
			}
		}
	}
	rows := map[string][6]string{}
	for key, sum := range sums {
		var row [6]string
		for i := range sum {
			row[i] = new(big.Rat).SetFrac(&sum[i], big.NewInt(1000)).FloatString(3)
		}
		rows[key] = row
	}
	return rows
}

// advice assumes testlog's minimum and step of 128 MB.
func (o *oracle) advice(request *api.GetUsageRequest) (all []*api.SizeAdvice) {
	ids := o.ids()
	wasted := func(id cluster.AppID) int64 { return o.apps[id].Usage.MbMs - o.apps[id].Usage.UsedMbMs }
	slices.SortFunc(ids, func(a, b cluster.AppID) int { return cmp.Or(cmp.Compare(wasted(b), wasted(a)), a.Compare(b)) })
	for _, id := range ids {
		app, suggested := o.apps[id], int64(128)
		for suggested*4 < app.Usage.PeakMemoryMb*5 {
			suggested += 128
		}
		if app.ClosedMs != 0 && app.ClosedMs >= request.SinceMs && (request.UntilMs == 0 || app.ClosedMs < request.UntilMs) &&
			suggested < app.Usage.PeakGrantedMb && len(all) < 10 {
			all = append(all, &api.SizeAdvice{
				ApplicationId: app.Id, Name: app.Submission.Name, User: app.User, GrantedMb: app.Usage.PeakGrantedMb, PeakMb: app.Usage.PeakMemoryMb,
				SuggestedMb: suggested, WastedMbSeconds: fmt.Sprintf("%d.%03d", wasted(id)/1000, wasted(id)%1000),
			})
		}
	}
	return all
}
