package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/eventlog"
	model "github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/config"
	"github.com/clew/clew/internal/testlog"
)

const (
	webQueues, webUsers, nodesPerRack = 20, 200, 40
	// One application runs for every nodesPerApp nodes. Those that still run at the end are large, and the rest small.
	nodesPerApp, pastWorkers, liveWorkers = 5, 2, 49
	// A million applications arrive in a month.
	webGapMs = 30 * 24 * 3600 * 1000 / 1_000_000
)

// webHistory writes the log of a large cluster, which a real manager then takes over.
type webHistory struct {
	*testlog.Log
	random *rand.Rand
	nodes  []*model.Node
	// A snapshot is due when the log has grown as much as a manager lets it.
	untilSnapshot int
}

// writeWebConf gives the manager queues, and the patience to wait for nodes and masters that are only in its log.
func writeWebConf(dir string) (*api.Config, error) {
	property := func(name, value string) string {
		return "<property><name>" + name + "</name><value>" + value + "</value></property>"
	}
	var names []string
	var shares string
	for i := range webQueues {
		names = append(names, fmt.Sprint("q", i))
		shares += property("yarn.scheduler.capacity.root."+names[i]+".capacity", fmt.Sprint(100/webQueues))
	}
	const day = "86400000"
	for name, properties := range map[string]string{
		"capacity-scheduler.xml": property("yarn.scheduler.capacity.root.queues", strings.Join(names, ",")) + shares,
		"yarn-site.xml":          property("yarn.nm.liveness-monitor.expiry-interval-ms", day) + property("yarn.am.liveness-monitor.expiry-interval-ms", day),
	} {
		if err := errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(dir+"/"+name, []byte("<configuration>"+properties+"</configuration>"), 0o600)); err != nil {
			return nil, err
		}
	}
	loaded, err := config.Load(dir)
	if err != nil {
		return nil, err
	}
	return loaded.Cluster, nil
}

// writeWebHistory returns the state at the log's end.
func (l *lab) writeWebHistory(ctx context.Context, nodes, pastApps int) (_ *model.State, err error) {
	settings, confErr := writeWebConf(l.path("conf"))
	nowhere, addressErr := freeAddress()
	if err := errors.Join(confErr, addressErr); err != nil {
		return nil, err
	}
	store, err := eventlog.OpenEmbedded(l.path("data/log"))
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	live := make([]*model.App, max(1, nodes/nodesPerApp))
	out, apps := &fanOut{Store: store, stores: []eventlog.Store{store}}, pastApps+len(live)
	empty, err := testlog.NewBusy(ctx, out, time.Now().UnixMilli()-int64(apps+1)*webGapMs, l.key.ID(), 0, 0)
	if err != nil {
		return nil, err
	}
	h := &webHistory{Log: empty.Log, random: rand.New(rand.NewPCG(1, 2))}
	h.Emit(&api.ConfigChanged{Config: settings})
	for i := 0; i < nodes && err == nil; i++ {
		h.addNode(i, "http://"+nowhere)
		err = h.commit(ctx)
	}
	for i := 0; i < apps && err == nil; i++ {
		h.NowMs += webGapMs
		place, workers := i%len(live), pastWorkers
		if live[place] != nil {
			h.finish(live[place])
		}
		if i >= pastApps {
			workers = liveWorkers
		}
		if live[place] = h.start(i, workers); i%100_000 == 0 {
			progress("wrote %d of %d applications", i, apps)
		}
		err = h.commit(ctx)
	}
	for i := 0; i < nodes; i += 307 {
		h.Emit(&api.NodeHealthChanged{NodeId: string(h.nodes[i].ID), Report: "1 of 4 local folders is over 90% full"})
	}
	return h.State, errors.Join(err, h.commit(ctx), out.flush(ctx))
}

func (h *webHistory) addNode(number int, url string) {
	id := fmt.Sprintf("node%05d.test:8041", number)
	h.Emit(&api.NodeRegistered{Spec: &api.NodeSpec{
		Id: id, Incarnation: "first", Capacity: testlog.Size(32<<10, 32), Rack: fmt.Sprint("/rack", number/nodesPerRack), Url: url,
	}})
	h.nodes = append(h.nodes, h.State.Nodes[model.NodeID(id)])
}

func (h *webHistory) commit(ctx context.Context) error {
	commit, err := h.Commit(ctx)
	if h.untilSnapshot -= len(commit.Payload); err != nil || h.untilSnapshot > 0 {
		return err
	}
	bodies, first := h.Snapshot(eventlog.MaxPayloadBytes - 4096)
	for i, body := range bodies {
		if h.Emit(body); i == len(bodies)-1 {
			h.NameSnapshot(first)
			h.untilSnapshot = max(16<<20, 8*int(body.(*api.SnapshotWritten).GetSizeBytes()))
		}
		if _, err := h.Commit(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (h *webHistory) start(number, workers int) *model.App {
	size, kinds := testlog.Size(int64(1+h.random.IntN(2))<<10, 1), []string{"ingest", "rollup", "train", "report", "backfill"}
	app := h.Submit(h.Issue(fmt.Sprint("user", h.random.IntN(webUsers))), &api.Submission{
		Name: fmt.Sprintf("%s %d", kinds[number%len(kinds)], number), Tags: []string{kinds[h.random.IntN(len(kinds))]}, Type: "SPARK",
		Queue: fmt.Sprint("root.q", h.random.IntN(1+h.random.IntN(webQueues))), MasterResource: size,
	})
	for i := range 1 + workers {
		node := h.nodes[h.random.IntN(len(h.nodes))]
		for !app.Demands[0].Size.FitsIn(node.Free()) {
			node = h.nodes[h.random.IntN(len(h.nodes))]
		}
		if h.Run(h.Grant(app, node)); i == 0 {
			h.Register(app)
			h.Ask(app, size, int32(workers))
		}
	}
	if workers == liveWorkers && number%10 == 0 {
		h.Ask(app, testlog.Size(64<<10, 1), 1) // No node can hold it, so it waits.
	}
	h.Sync(app)
	return app
}

func (h *webHistory) finish(app *model.App) {
	containers, status, code := model.Sorted(app.Containers), api.FinalStatus_FINAL_STATUS_SUCCEEDED, int32(0)
	if h.random.IntN(50) == 0 {
		status, code = api.FinalStatus_FINAL_STATUS_FAILED, 1
	}
	for _, worker := range containers[1:] {
		h.End(worker, h.NowMs, testlog.Exited(code))
	}
	h.Unregister(app, status, "")
	h.End(containers[0], h.NowMs, testlog.Exited(0))
	h.EndAttempt(app, api.AttemptState_ATTEMPT_STATE_FINISHED)
	h.Close(app)
	for _, c := range containers {
		if id := app.Record.GetId(); c.Node.Record.GetCleanups()[id] != 0 {
			h.Emit(&api.NodeCleaned{NodeId: string(c.Node.ID), ApplicationId: id})
		}
	}
}
