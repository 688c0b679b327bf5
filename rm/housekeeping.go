package rm

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/blob"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/projections"
	"github.com/clew/clew/rm/internal/keptlogs"
	"github.com/clew/clew/rm/internal/leader"
	"github.com/clew/clew/rm/internal/uploads"
)

const (
	// storePatience is how long a start waits to hear whether S3 accepts the settings.
	storePatience = 2 * time.Second
	// A sweep lists the whole store, so there are only ten in a retention time, within these bounds.
	minSweepPause = time.Second
	maxSweepPause = 6 * time.Hour
	// firstSweep is early, so that a manager that is restarted often sweeps too.
	firstSweep = 5 * time.Minute
)

// stores are what --store holds.
type stores struct {
	uploads *uploads.Store
	logs    *keptlogs.Store
}

// openStores refuses a store that refuses the manager. One that is away must not keep the cluster down.
func openStores(ctx context.Context, options Options) (stores, error) {
	objects, err := blob.OpenAt(cmp.Or(options.Store, dataDir(options.DataDir).path("store")), options.ConfDir)
	if err != nil {
		return stores{}, err
	}
	brief, cancel := context.WithTimeout(ctx, storePatience)
	defer cancel()
	if err := objects.Prepare(brief); api.Retryable(err) || err != nil && brief.Err() != nil {
		options.Logger.Warn("the store does not answer; until it does, uploads fail and logs stay on the nodes", "error", err)
	} else if err != nil {
		return stores{}, fmt.Errorf("opening the store: %w", err)
	}
	logs := objects
	if options.KeptLogDir != "" && options.Store == "" {
		logs = logsIn(brief, objects, options)
	}
	return stores{&uploads.Store{Objects: objects}, &keptlogs.Store{Objects: logs, Retention: cmp.Or(options.LogRetention, keptlogs.DefaultRetention)}}, nil
}

// logsIn returns the store in yarn.nodemanager.remote-app-log-dir, behind which the logs that were kept before still show.
func logsIn(ctx context.Context, former blob.Store, options Options) blob.Store {
	remote, err := blob.OpenBelow(options.KeptLogDir, "clew", options.ConfDir)
	if err == nil {
		remote = blob.Moved(former, remote)
		err = remote.Prepare(ctx)
	}
	if api.Retryable(err) || err != nil && ctx.Err() != nil && remote != nil {
		options.Logger.Warn("yarn.nodemanager.remote-app-log-dir does not answer; until it does, logs stay on the nodes", "error", err)
	} else if err != nil {
		options.Logger.Warn("yarn.nodemanager.remote-app-log-dir cannot be used, so logs are kept in --data", "error", err)
		return former
	}
	return remote
}

// sweep removes old uploads and logs, while this manager leads and knows which uploads are in use.
func (s stores) sweep(ctx context.Context, candidate *leader.Candidate, views *projections.Projections, logger *slog.Logger) error {
	pause := maxSweepPause
	if s.logs.Retention > 0 {
		pause = min(max(s.logs.Retention/10, minSweepPause), pause)
	}
	for wait := min(firstSweep, pause); ; {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return nil
		}
		term, err := candidate.Term()
		if err != nil || views.Await(ctx, term.Committed().Slot) != nil {
			continue
		}
		wait = pause
		var inUse []uploads.Digest
		views.View(func(state *cluster.State) {
			for _, app := range state.Apps {
				inUse = append(inUse, uploads.UsedBy(app)...)
			}
		})
		if err := cmp.Or(s.uploads.Sweep(ctx, inUse, time.Now()), s.logs.Sweep(ctx, time.Now())); err != nil && ctx.Err() == nil {
			logger.Warn("cannot remove old uploads and logs from the store", "error", err)
		}
	}
}
