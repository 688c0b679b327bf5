package leader

import (
	"context"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

// waitsPerRefresh bounds the work of keeping the numbers of waits fresh.
const waitsPerRefresh = 500

// FreshBoard waits until the board's queues include all that has been acknowledged. If that cannot
// be had, as while the log is stalled, the board stays as it is, which is still committed state.
func (t *Term) FreshBoard(ctx context.Context) {
	if t.stalled.Load() {
		return
	}
	posted := make(chan error, 1)
	select {
	case t.wantBoard <- posted:
	case <-t.ended:
	case <-ctx.Done():
	}
	select {
	case <-posted:
	case <-t.ended:
	case <-ctx.Done():
	}
}

// refreshBoard posts the queues, and new numbers for some waits, unless nothing has happened since it last did.
func (t *Term) refreshBoard() {
	if t.postedThrough != t.core.Emitted() {
		t.core.Settle()
		t.postedThrough = t.core.Emitted()
		t.Board.forgetGone(t.core.State())
		t.post(t.Board.someWaiting(waitsPerRefresh), true)
	}
}

func (t *Term) answerWithBoard(waiter chan error) {
	if t.stalled.Load() || t.resigned() {
		close(waiter)
		return
	}
	t.refreshBoard()
	t.park(parked{reply: waiter})
}

// post puts waits and, if asked, queues on the board, once the state that they describe is committed.
func (t *Term) post(apps []cluster.AppID, withQueues bool) {
	if len(apps) == 0 && !withQueues {
		return
	}
	waits := make(map[cluster.AppID]*api.Wait, len(apps))
	for _, id := range apps {
		waits[id] = t.core.Wait(id)
	}
	var queues []*api.QueueStatus
	config := t.core.State().Config
	if withQueues {
		queues, t.postedConfig = t.core.Queues(), config
	}
	t.park(parked{post: func() {
		t.Board.post(waits, queues)
		t.config.Store(config)
	}})
}

func (t *Term) postLevel() {
	if level := t.core.State().Cluster.GetFeatureLevel(); level != t.postedLevel {
		t.postedLevel = level
		t.park(parked{post: func() { t.candidate.level.Store(level) }})
	}
}

func (t *Term) postSilence() {
	was, now, logger := t.Silence(), t.core.Silence(), t.candidate.options.Logger
	t.silence.Store(&now)
	if now.PausesExpiry() && !was.PausesExpiry() {
		logger.Error("a third of the nodes are silent, so expiry is paused; check the network", "silent", now.Silent, "nodes", now.Present)
	} else if was.PausesExpiry() && !now.PausesExpiry() {
		logger.Info("nodes expire again", "silent", now.Silent, "nodes", now.Present)
	}
}
