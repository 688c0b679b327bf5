package leader

import (
	"context"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/rm/internal/scheduler"
)

// waitsPerRefresh bounds the work of keeping the numbers of waits fresh.
const waitsPerRefresh = 500

// FreshBoard waits until the board's queues include all that has been acknowledged. If that cannot
// be had, as while the log is stalled, the board stays as it is, which is still committed state.
func (t *Term) FreshBoard(ctx context.Context) { t.ask(ctx, &boardRequest{}) }

// boardRequest is a query's wish that the loop should post again.
type boardRequest struct {
	wantsSurvey bool
	survey      *scheduler.Survey
	took        time.Duration
	posted      chan error
}

func (t *Term) ask(ctx context.Context, request *boardRequest) (posted bool) {
	if t.stalled.Load() {
		return false
	}
	request.posted = make(chan error, 1)
	select {
	case t.wantBoard <- request:
	case <-t.ended:
	case <-ctx.Done():
	}
	select {
	case err := <-request.posted:
		return err == nil
	case <-t.ended:
	case <-ctx.Done():
	}
	return false
}

// refreshBoard posts the queues, and new numbers for some waits, unless nothing has happened since it last did.
func (t *Term) refreshBoard() {
	if t.postedThrough != t.core.Emitted() {
		t.core.Settle()
		t.postedThrough, t.survey = t.core.Emitted(), nil
		t.Board.forgetGone(t.core.State())
		t.post(t.Board.someWaiting(waitsPerRefresh), true)
	}
}

func (t *Term) answerWithBoard(request *boardRequest) {
	if t.stalled.Load() || t.resigned() {
		close(request.posted)
		return
	}
	t.refreshBoard()
	if request.wantsSurvey && t.survey == nil {
		began := time.Now()
		t.survey = t.core.Survey()
		request.took = time.Since(began)
	}
	request.survey = t.survey
	t.park(parked{reply: request.posted})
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
	var queues *queuePosting
	config := t.core.State().Config
	if withQueues {
		queues, t.postedConfig = newQueuePosting(t.core.Queues(), t.core.Reserved()), config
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
