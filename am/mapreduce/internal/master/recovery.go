package master

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/clew/clew/am/mapreduce/internal/job"
	"github.com/clew/clew/am/mapreduce/internal/storage"
	"github.com/clew/clew/internal/cluster"
)

// receiptBatch bounds the receipts that are in memory at once.
const receiptBatch = 512

func (r *runner) receipt(ctx context.Context, container string) (receipt job.Receipt, err error) {
	content, err := r.output.Receipt(ctx, container)
	if err != nil {
		return receipt, err
	}
	return receipt, json.Unmarshal(content, &receipt)
}

// recover learns what earlier masters did: the finished tasks from their receipts, and the rest from the log.
func (r *runner) recover(ctx context.Context) error {
	s := r.schedule
	if err := r.readReceipts(ctx); err != nil {
		return fmt.Errorf("reading what earlier masters did: %w", err)
	}
	named := func(name string) *task {
		if id, ok := job.ParseTaskID(name); ok && s.task(id) != nil {
			s.totals.bump("Launched " + string(id.Kind) + " tasks")
			return s.task(id)
		}
		return nil
	}
	for ended, err := range r.Earlier(ctx) {
		if err != nil {
			return fmt.Errorf("reading what earlier masters did: %w", err)
		}
		if t := named(ended.Task); t != nil && ended.Failed() {
			s.blame(t, ended.NodeID)
		}
	}
	for _, grant := range r.Registration().GetInherited() {
		if t := named(grant.GetTask()); t != nil && t.result == nil {
			s.adopt(t, grant)
		} else if t == nil || t.result.container != grant.GetContainerId() {
			r.Stop(grant.GetContainerId())
		}
	}
	r.note("A new master goes on: %d maps and %d reducers have finished, and %d tasks run", s.maps.succeeded, s.reduces.succeeded, len(s.tries))
	return nil
}

func (r *runner) readReceipts(ctx context.Context) error {
	containers, err := r.output.Receipts(ctx)
	if err != nil {
		return err
	}
	// The newest comes first and counts, since a map may have run again for output that was lost.
	slices.SortFunc(containers, func(a, b string) int {
		first, _ := cluster.ParseContainerID(a)
		second, _ := cluster.ParseContainerID(b)
		return second.Compare(first)
	})
	for batch := range slices.Chunk(containers, receiptBatch) {
		receipts := make([]*job.Receipt, len(batch))
		var reading errgroup.Group
		reading.SetLimit(storage.Parallel)
		for i, container := range batch {
			reading.Go(func() error {
				receipt, err := r.receipt(ctx, container)
				if _, torn := errors.AsType[*json.SyntaxError](err); torn {
					return nil
				}
				receipts[i] = &receipt
				return err
			})
		}
		if err := reading.Wait(); err != nil {
			return err
		}
		for _, receipt := range receipts {
			if receipt != nil {
				r.schedule.succeeded(*receipt)
			}
		}
	}
	return nil
}
