// Package projections follows the event log and answers questions about it: the live state, the
// history of every application and container, and usage over any period.
//
// What has happened lately is in memory, and the rest in Badger, behind a cursor. Queries read both,
// so they see every commit that has been applied and never cause a write. The folder may be deleted
// at any time: it is rebuilt from the log, and so is one that is damaged or belongs to another log.
//
// Any goroutine may call any method. Results share no memory with the state, and a query's error
// is an [*api.Error].
package projections

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/internal/cluster"
)

// Options says what to follow, and where to keep the result.
type Options struct {
	Dir    string
	Log    eventlog.Store // The caller closes it, after the Projections.
	Logger *slog.Logger   // Nil means slog.Default.
}

// tuning holds what tests change.
type tuning struct {
	// flushWeight is how much of the log, counted as by weigh, lies between two flushes. It bounds
	// both the history in memory and the tail that is read again after a crash.
	flushWeight int
	// patience is how long after a start queries wait for the follower, before they are told how far it is.
	patience time.Duration
	// progressEvery is the time between two progress lines.
	progressEvery time.Duration
	// restDelay is how long after the last flush Badger's compactors are stopped.
	restDelay time.Duration
	freeBytes func(dir string) (int64, error)
}

var defaults = tuning{
	flushWeight: 3 << 20, patience: 2 * time.Second, progressEvery: 3 * time.Second, restDelay: 10 * time.Second, freeBytes: freeBytes,
}

// Projections is a follower of one log.
type Projections struct {
	tuning
	log    eventlog.Store
	logger *slog.Logger
	folder *folder

	stop     context.CancelFunc
	started  chan struct{} // Closed once the stored cursor has been held against the log.
	done     chan struct{}
	closeErr error // Set before done is closed.
	damage   chan damageReport
	foreign  atomic.Uint64
	// restoring is held for reading while Current starts from a snapshot. A rebuild gives way to that,
	// because scheduling waits for the one and only queries for the other.
	restoring sync.RWMutex

	// The follower alone changes what is below, so it reads without the lock.
	mu       sync.RWMutex
	model    *model
	previous *cluster.State // What View shows while a running follower starts again from nothing.
	current  bool           // The follower has reached the end of the log since it last started.
	target   eventlog.Slot  // Where that end was last seen.
	since    time.Time      // When it last started.
	stopped  bool
	err      error
	changed  chan struct{}
	watcher  Watcher // Set by Watch, so the follower too reads it under the lock.

	recent recent
}

// Open starts to follow the log from where the folder left off. It does not wait for the log: see [Projections.Await].
func Open(ctx context.Context, options Options) (*Projections, error) {
	return open(ctx, options, defaults)
}

func open(ctx context.Context, options Options, tuning tuning) (*Projections, error) {
	if options.Dir == "" || options.Log == nil {
		return nil, errors.New("projections need a folder and a log")
	}
	p := &Projections{
		tuning: tuning, log: options.Log, logger: cmp.Or(options.Logger, slog.Default()),
		started: make(chan struct{}), done: make(chan struct{}), damage: make(chan damageReport, 1),
		model: newModel(nil), since: time.Now(), changed: make(chan struct{}),
	}
	var err error
	if p.folder, err = lockFolder(options.Dir); err != nil {
		return nil, err
	}
	stored, unusable, err := p.load()
	if err != nil {
		return nil, errors.Join(err, p.folder.unlock())
	}
	ctx, p.stop = context.WithCancel(context.WithoutCancel(ctx))
	go p.run(ctx, stored, unusable)
	return p, nil
}

// Close stops following, and writes what is in memory.
func (p *Projections) Close() error {
	p.stop()
	<-p.done
	return p.closeErr
}

// Done is closed when the follower has stopped: after Close, or for the reason that Err gives.
func (p *Projections) Done() <-chan struct{} { return p.done }

// Err says why the follower stopped by itself: the log is damaged, or holds an event that does not apply.
func (p *Projections) Err() error {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.err
}

// Position is that of the last commit applied. It goes back to zero when a rebuild begins.
func (p *Projections) Position() eventlog.Position {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.model.position
}

// Changed returns a channel that is closed at the next change. Take it before looking at what might change.
func (p *Projections) Changed() <-chan struct{} {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.changed
}

// ForeignRecords counts the records of other producers that the follower has skipped since it began to read.
func (p *Projections) ForeignRecords() uint64 { return p.foreign.Load() }

// View lends the live state to a function, which must be brief, keep none of it, and call no other
// method. Until Await has succeeded, the state may be an old one.
func (p *Projections) View(look func(*cluster.State)) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	look(cmp.Or(p.previous, p.model.state))
}

// Watcher is lent an event and the state just before it, on the terms of View.
type Watcher func(*cluster.State, *api.Event)

// Watch shows a watcher each new event, in place of any earlier watcher. What is read to catch up
// with the log, after a start or in a rebuild, is not new.
func (p *Projections) Watch(watcher Watcher) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.watcher = watcher
}

// Await returns once queries see a slot, and all that the log held at Open. During a long
// rebuild it does not wait, but says how far the rebuild is, in an UNAVAILABLE error.
func (p *Projections) Await(ctx context.Context, slot eventlog.Slot) error {
	for {
		p.mu.RLock()
		err, changed, reached := p.unavailable(), p.changed, p.model.position.Slot
		stopped, patience := p.stopped, p.patience-time.Since(p.since)
		p.mu.RUnlock()

		var impatient <-chan time.Time
		switch {
		case err == nil && reached >= slot:
			return nil
		case err != nil && (stopped || patience <= 0):
			return err
		case err != nil:
			impatient = time.After(patience)
		}
		select {
		case <-changed:
		case <-impatient:
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", api.Errorf(api.ErrorKind_ERROR_KIND_UNAVAILABLE,
				"the history has reached slot %d of %s, and this needs slot %d; try again", reached, p.log, slot), ctx.Err())
		}
	}
}

// Current returns a state of the caller's own, as of the end of the log. It does not wait for a rebuild.
func (p *Projections) Current(ctx context.Context) (*cluster.State, eventlog.Position, error) {
	select {
	case <-p.started:
	case <-p.done:
	case <-ctx.Done():
		return nil, eventlog.Position{}, fmt.Errorf("waiting for %s: %w", p.log, ctx.Err())
	}
	head, err := eventlog.Head(ctx, p.log)
	if err != nil {
		return nil, eventlog.Position{}, err
	}
	var state *cluster.State
	p.mu.RLock()
	from := p.model.position
	if p.err == nil && from.Slot >= head.Snapshot {
		state, err = p.model.state.Clone()
	}
	p.mu.RUnlock()

	switch {
	case err != nil:
	case state == nil:
		p.restoring.RLock()
		state, err = restore(ctx, p.log, head)
		p.restoring.RUnlock()
	case from.Slot >= head.Slot:
		head = from
	default:
		err = replay(ctx, p.log, state, from, head.Slot)
	}
	if err != nil {
		return nil, eventlog.Position{}, err
	}
	return state, head, nil
}

// unavailable says why queries cannot be answered now. The caller holds the lock.
func (p *Projections) unavailable() error {
	const kind = api.ErrorKind_ERROR_KIND_UNAVAILABLE
	switch reached := p.model.position.Slot; {
	case p.err != nil:
		return api.Errorf(kind, "the history cannot be read: %v", p.err)
	case p.stopped:
		return api.Errorf(kind, "the manager is stopping; try again")
	case p.current:
		return nil
	case p.target == 0:
		return api.Errorf(kind, "the history is waiting for %s to answer; try again", p.log)
	default:
		return api.Errorf(kind, "the history is being rebuilt from the log, and has reached slot %d of %d (%d%%); try again shortly",
			reached, max(p.target, reached), percent(reached, p.target))
	}
}

func percent(part, whole eventlog.Slot) int { return int(100 * part / max(whole, part, 1)) }

// read lends the model to a query. What the query takes from the store afterwards may be newer than
// what it saw, which is harmless: the store only gains facts.
func (p *Projections) read(look func(*model) error) error {
	if err := p.Await(context.Background(), 0); err != nil {
		return err
	}
	p.mu.RLock()
	defer p.mu.RUnlock()
	if err := p.unavailable(); err != nil {
		return err
	}
	return look(p.model)
}

// change is how the follower alters what queries see.
func (p *Projections) change(alter func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	alter()
	close(p.changed)
	p.changed = make(chan struct{})
}

// damageReport is a query's news that a store has lost something.
type damageReport struct {
	store *store
	cause error
}

// unreadable turns a failure to read the store into a rebuild, and into the query's answer.
func (p *Projections) unreadable(store *store, cause error) error {
	if errors.Is(cause, errStoreClosed) {
		return api.Errorf(api.ErrorKind_ERROR_KIND_UNAVAILABLE, "the history is being rebuilt, or the manager is stopping; try again")
	}
	select {
	case p.damage <- damageReport{store, cause}:
	default:
	}
	return api.Errorf(api.ErrorKind_ERROR_KIND_UNAVAILABLE,
		"the history on disk is damaged (%v), and is being rebuilt from the log; try again shortly", cause)
}

func invalid(format string, args ...any) error {
	return api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, format, args...)
}

func notFound(format string, args ...any) error {
	return api.Errorf(api.ErrorKind_ERROR_KIND_NOT_FOUND, format, args...)
}
