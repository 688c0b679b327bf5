package testlog

import (
	"context"
	"fmt"

	"github.com/clew/clew/api"
	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/internal/cluster"
)

const (
	busyPerNode = 20 // Containers.
	// A manager writes a snapshot once the log has grown by this much, and by so many times the last one.
	snapshotGrowthBytes, snapshotRatio = 16 << 20, 8
)

// Busy writes the history of a cluster that is always full: as one application ends, another takes its place.
// A real manager can take the log over.
type Busy struct {
	*Log
	Events, Bytes int64 // Committed so far.

	nodes          []*cluster.Node
	apps           []*cluster.App
	perApp, oldest int
}

// NewBusy fills a cluster with so many applications, of so many containers each.
func NewBusy(ctx context.Context, store eventlog.Store, startMs int64, keyID string, apps, perApp int) (*Busy, error) {
	b := &Busy{Log: newLog(store, startMs, Config("default"), keyID), apps: make([]*cluster.App, apps), perApp: perApp}
	for i := range (apps*perApp + busyPerNode - 1) / busyPerNode {
		b.nodes = append(b.nodes, b.AddNode(cluster.NodeID(fmt.Sprintf("node%d.test:8041", i)), Size(busyPerNode<<10, busyPerNode)))
		if b.events >= 100 {
			if err := b.commit(ctx); err != nil {
				return nil, err
			}
		}
	}
	for place := range b.apps {
		b.start(place)
		if err := b.commit(ctx); err != nil {
			return nil, err
		}
	}
	return b, nil
}

// Period writes a snapshot, and then as much history as a manager lets pass before the next. So a
// reader that starts from the snapshot has as far to go as it ever has.
func (b *Busy) Period(ctx context.Context) error {
	bodies, first := b.Snapshot(eventlog.MaxPayloadBytes - 4096)
	for i, body := range bodies {
		if b.Emit(body); i == len(bodies)-1 {
			b.NameSnapshot(first)
		}
		if err := b.commit(ctx); err != nil {
			return err
		}
	}
	size := bodies[len(bodies)-1].(*api.SnapshotWritten).GetSizeBytes()
	for until := b.Bytes + max(snapshotGrowthBytes, snapshotRatio*size); b.Bytes < until; {
		if err := b.Replace(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Replace finishes the oldest application and starts another, in one commit.
func (b *Busy) Replace(ctx context.Context) error {
	b.finish(b.apps[b.oldest])
	b.start(b.oldest)
	b.oldest = (b.oldest + 1) % len(b.apps)
	return b.commit(ctx)
}

func (b *Busy) commit(ctx context.Context) error {
	b.Events, b.Bytes = b.Events+int64(b.events), b.Bytes+int64(len(b.payload))
	_, err := b.Commit(ctx)
	b.NowMs += 100
	return err
}

func (b *Busy) start(place int) {
	size := Size(1024, 1)
	app := b.Submit(b.Issue(fmt.Sprint("user", place%50)), &api.Submission{Queue: "root.default", MasterResource: size})
	for i := range b.perApp {
		b.Run(b.Grant(app, b.nodes[(place*b.perApp+i)%len(b.nodes)]))
		if i == 0 {
			b.Register(app)
			b.Ask(app, size, int32(b.perApp-1))
		}
	}
	b.Sync(app)
	b.apps[place] = app
}

func (b *Busy) finish(app *cluster.App) {
	containers := cluster.Sorted(app.Containers)
	for _, worker := range containers[1:] {
		b.End(worker, b.NowMs, Exited(0))
	}
	b.Unregister(app, api.FinalStatus_FINAL_STATUS_SUCCEEDED, "")
	b.End(containers[0], b.NowMs, Exited(0))
	b.EndAttempt(app, api.AttemptState_ATTEMPT_STATE_FINISHED)
	b.Close(app)
	for _, c := range containers {
		if id := app.Record.GetId(); c.Node.Record.GetCleanups()[id] != 0 {
			b.byNode(c.Node, b.NowMs, &api.NodeCleaned{NodeId: string(c.Node.ID), ApplicationId: id})
		}
	}
}
