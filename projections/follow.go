package projections

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/clew/clew/eventlog"
)

const (
	// nearSlots is how close to the end of a growing log counts as having reached it.
	nearSlots = 256
	// unflushedFactor is how many flushes' worth of history waits in memory for room on the disk.
	// Past it the follower waits too.
	unflushedFactor = 16
	// catchUpFactor makes flushes larger during a rebuild, when nobody waits for them.
	catchUpFactor = 4
	// nodesPerFlushWeight makes them larger for a large cluster too, as each writes every busy node again.
	nodesPerFlushWeight = 3000
	retryPause          = 250 * time.Millisecond
)

// storeError is a fault of the folder, which a rebuild cures. Any other ends the follower.
type storeError struct{ error }

// load opens the store. If what it holds cannot be used, it says why, and gives an empty model.
func (p *Projections) load() (m *model, unusable, err error) {
	if err := p.checkRoom(0); err != nil {
		return nil, nil, err
	}
	store, unusable := openStore(p.folder.path, p.logger)
	if unusable == nil {
		if m, unusable = loadModel(store); unusable == nil {
			return m, nil, nil
		}
	}
	m, err = p.startAfresh(store)
	return m, unusable, err
}

// startAfresh replaces a store, if there is one, by an empty one.
func (p *Projections) startAfresh(old *store) (*model, error) {
	if err := p.discard(old); err != nil {
		return nil, err
	}
	if err := p.checkRoom(0); err != nil {
		return nil, err
	}
	store, err := openStore(p.folder.path, p.logger)
	if err != nil {
		return nil, fmt.Errorf("cannot create the projections in %s: %w", p.folder.path, err)
	}
	return newModel(store), nil
}

func (p *Projections) discard(old *store) error {
	// The folder comes first: Badger does not finish closing without one.
	if err := p.folder.regain(); err != nil {
		return err
	}
	if old != nil {
		_ = old.close() // Its files are about to go.
	}
	return p.folder.clear()
}

// run is the follower's goroutine.
func (p *Projections) run(ctx context.Context, m *model, unusable error) {
	defer close(p.done)
	m, err := p.start(ctx, m, unusable)
	rebuilding := err == nil && m.position.Slot == 0 && p.target > 0
	for again := false; err == nil; again, rebuilding = true, true {
		err = p.follow(ctx, rebuilding)
		fault, curable := errors.AsType[storeError](err)
		if !curable {
			break
		}
		if again && !p.current {
			err = fmt.Errorf("the projections in %s failed again while they were rebuilt: %w; check the disk", p.folder.path, fault.error)
			break
		}
		m, err = p.rebuild(m, fault)
	}
	if ctx.Err() != nil {
		err = nil
	} else {
		p.logger.Error("the projections have stopped following the log", "error", err)
	}
	p.change(func() {
		p.stopped, p.err = true, err
		p.model.wakeAll()
	})
	p.closeErr = errors.Join(p.finish(m), p.folder.unlock())
}

// start holds the stored cursor against the log, and shows queries the model that passes.
func (p *Projections) start(ctx context.Context, m *model, unusable error) (*model, error) {
	var head eventlog.Position
	var foreign error
	err := p.retry(ctx, func() (err error) {
		err = eventlog.Check(ctx, p.log, m.position)
		if errors.Is(err, eventlog.ErrOtherCluster) || errors.Is(err, eventlog.ErrAhead) || errors.Is(err, eventlog.ErrDiverged) {
			foreign, err = err, nil
		}
		if err == nil {
			head, err = eventlog.Head(ctx, p.log)
		}
		return err
	})
	switch {
	case err != nil:
		return m, err
	case foreign != nil:
		p.logger.Warn("rebuilding the projections: they were not made from this log", "dir", p.folder.path, "cause", foreign)
		if m, err = p.startAfresh(m.store); err != nil {
			return nil, err
		}
	case unusable != nil:
		p.logger.Warn("rebuilding the projections: they cannot be used", "dir", p.folder.path, "cause", unusable)
	case m.position.Slot == 0 && head.Slot > 0:
		p.logger.Info("rebuilding the projections: they are missing", "dir", p.folder.path)
	}
	p.change(func() { p.model, p.target = m, head.Slot })
	close(p.started)
	return m, nil
}

// rebuild starts again from the first commit, after damage was met on the way.
func (p *Projections) rebuild(old *model, cause error) (*model, error) {
	p.logger.Error("rebuilding the projections: they are damaged", "dir", p.folder.path, "cause", cause)
	p.change(func() {
		p.previous, p.current, p.since, p.target = old.state, false, time.Now(), max(p.target, old.position.Slot)
		p.model = newModel(nil)
		old.wakeAll()
	})
	m, err := p.startAfresh(old.store)
	if err == nil {
		p.change(func() { p.model = m })
	}
	return m, err
}

// finish writes what it can, and closes the store.
func (p *Projections) finish(m *model) error {
	if m == nil {
		return nil
	}
	var err error
	select {
	case report := <-p.damage:
		if report.store == m.store {
			err = storeError{report.cause}
		}
	default:
	}
	if err == nil && !m.torn {
		err = p.flush(m)
	}
	if fault, ok := errors.AsType[storeError](err); ok {
		p.logger.Warn("the projections are damaged, and will be rebuilt at the next start", "dir", p.folder.path, "cause", fault.error)
		return p.discard(m.store)
	}
	// Closing writes tables. With no room for them Badger is left as by a crash, which it recovers from.
	if free, freeErr := p.freeBytes(p.folder.path); freeErr == nil && free < closingBytes {
		return p.checkRoom(0)
	}
	return errors.Join(err, p.folder.regain(), m.store.close())
}

// follow applies commits until something fails.
func (p *Projections) follow(ctx context.Context, rebuilding bool) error {
	m := p.model
	reader := eventlog.NewReader(p.log, m.position)
	ahead := readAhead(ctx, reader, ^eventlog.Slot(0), p.retry)
	defer ahead.stop()

	progress := time.NewTicker(p.progressEvery)
	defer progress.Stop()
	from, began := m.position.Slot, time.Now()
	var rest <-chan time.Time // Armed anew by each flush, while Badger's compactors run.
	for restAfter := m.cursor; ; {
		if !p.current && p.arrived(ctx) {
			progress.Stop()
			if rebuilding {
				p.logger.Info("the projections have caught up with the log", "slot", m.position.Slot,
					"commits", m.position.Slot-from, "took", time.Since(began).Round(time.Millisecond))
			}
		}
		if err := p.flushIfDue(ctx); err != nil {
			return err
		}
		if m.store.compacting && (rest == nil || restAfter != m.cursor) {
			rest, restAfter = time.After(p.restDelay), m.cursor
		}
		select {
		case commits, open := <-ahead.commits:
			if !open {
				return ahead.err
			}
			p.foreign.Store(reader.Foreign())
			if err := p.apply(commits); err != nil {
				return err
			}
		case report := <-p.damage:
			if report.store == m.store {
				return storeError{report.cause}
			}
		case <-rest:
			rest = nil
			if err := p.rest(m.store); err != nil {
				return storeError{err}
			}
		case <-progress.C:
			rebuilding = true
			p.logger.Info("the projections are catching up with the log", "slot", m.position.Slot, "of", p.target,
				"percent", percent(m.position.Slot, p.target))
		}
	}
}

// arrived opens the projections to queries if the follower has reached the end of the log.
func (p *Projections) arrived(ctx context.Context) bool {
	reached := p.model.position.Slot
	if reached < p.target {
		return false
	}
	// A long rebuild leaves the log time to grow.
	if head, err := eventlog.Head(ctx, p.log); err == nil && head.Slot > reached+nearSlots {
		p.change(func() { p.target = head.Slot })
		return false
	}
	p.change(func() { p.current, p.previous = true, nil })
	return true
}

func (p *Projections) apply(commits []*commit) (err error) {
	if !p.current {
		p.restoring.Lock()
		defer p.restoring.Unlock()
	}
	p.change(func() {
		var watch Watcher
		if p.current {
			watch = p.watcher
		}
		for _, c := range commits {
			if err = p.model.apply(c, watch); err != nil {
				err = fmt.Errorf("%s cannot be replayed: %w", p.log, err)
				p.stopped, p.err = true, err // No query may see half a commit.
				return
			}
		}
		p.recent.add(commits)
	})
	return err
}

// flushIfDue flushes by volume alone, so an idle follower has no timer and a busy one writes large rows.
func (p *Projections) flushIfDue(ctx context.Context) error {
	due := p.flushWeight * min(1+len(p.model.state.Nodes)/nodesPerFlushWeight, catchUpFactor)
	if !p.current {
		due = p.flushWeight * catchUpFactor
	} else if p.model.cursor.position.Slot == 0 {
		due = 1 // The folder is bound to its log at once, so that a crash does not look like its loss.
	}
	for m := p.model; m.weight >= due; {
		err := p.flush(m)
		if !errors.Is(err, errNoRoom) {
			return err
		}
		if !m.cramped {
			m.cramped = true
			p.logger.Warn("the projections are keeping recent history in memory", "cause", err)
		}
		if m.weight < unflushedFactor*p.flushWeight {
			return nil
		}
		if err := pause(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (p *Projections) rest(store *store) error {
	if !p.folder.intact() {
		return errRemoved
	}
	if errors.Is(p.checkRoom(0), errNoRoom) {
		return nil
	}
	return store.rest()
}

// retry rides out an outage of the log.
func (p *Projections) retry(ctx context.Context, call func() error) error {
	for failed := false; ; failed = true {
		err := call()
		if err == nil && failed {
			p.logger.Info("the projections can read the log again")
		}
		if ctx.Err() != nil || !eventlog.Retryable(err) {
			return err
		}
		if !failed {
			p.logger.Warn("the projections cannot read the log, and will keep trying", "error", err)
		}
		if err := pause(ctx); err != nil {
			return err
		}
	}
}

func pause(ctx context.Context) error {
	select {
	case <-ctx.Done():
	case <-time.After(retryPause):
	}
	return ctx.Err()
}
