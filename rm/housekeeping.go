package rm

import (
	"context"
	"log/slog"
	"time"

	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/projections"
	"github.com/clew/clew/rm/internal/leader"
	"github.com/clew/clew/rm/internal/uploads"
)

// sweepUploads removes old uploads each hour, while this manager leads and knows which are in use.
func sweepUploads(ctx context.Context, store *uploads.Store, candidate *leader.Candidate, views *projections.Projections, logger *slog.Logger) error {
	for ticks := time.Tick(time.Hour); ; {
		select {
		case <-ticks:
		case <-ctx.Done():
			return nil
		}
		term, err := candidate.Term()
		if err != nil || views.Await(ctx, term.Committed().Slot) != nil {
			continue
		}
		var inUse []uploads.Digest
		views.View(func(state *cluster.State) {
			for _, app := range state.Apps {
				digests, _ := uploads.DigestsOf(app.Launch.GetOpen()) // They were checked at submission.
				inUse = append(inUse, digests...)
			}
		})
		if err := store.Sweep(inUse, time.Now()); err != nil {
			logger.Warn("cannot remove old uploads", "error", err)
		}
	}
}
