package telemetry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/internal/cluster"
)

// One round of export ends after this many commits or ended things, which bounds its memory.
const (
	maxRoundCommits = 4096
	maxRoundDue     = 4096
	// unsavedTicks is how far the cursor may run ahead of its file over commits that had no spans.
	unsavedTicks = 10_000
)

// pace holds the exporter's times, which tests shorten.
type pace struct {
	// linger lets commits gather, so that a busy cluster uploads and saves its cursor a few times a second.
	linger time.Duration
	// sweep is how often live applications are searched for slices.
	sweep time.Duration
	// note is the least time between two notes in a shared log of how far export has come.
	note time.Duration
	// standby is how often a manager that does not lead asks whether it does.
	standby              time.Duration
	firstRetry, maxRetry time.Duration
	// unclearTries is how often a batch meets an internal error before it counts as refused.
	unclearTries int
}

var normalPace = pace{
	linger: 250 * time.Millisecond, sweep: 15 * time.Second, note: time.Minute, standby: 250 * time.Millisecond,
	firstRetry: 250 * time.Millisecond, maxRetry: 5 * time.Second,
	unclearTries: 120, // Ten minutes.
}

func (p pace) retryDelay(tries int) time.Duration {
	return min(p.firstRetry<<min(tries-1, 16), p.maxRetry)
}

// exporter follows the log on the leader, and delivers the spans that its commits finish.
type exporter struct {
	Options
	pace      pace
	collector *collector
	cursor    cursor
	// closing ends when the exporter is to send what is left, and return.
	closing context.Context

	// flushed says that the exporter had caught up when it returned.
	flushed bool
	// unnoted says that spans have been sent since the last note.
	unnoted   bool
	nextNote  time.Time
	sweptMs   int64
	nextSweep time.Time
	failures  throttle
}

var errNotLeading = errors.New("this manager does not lead")

func (e *exporter) isClosing() bool { return e.closing.Err() != nil }

func (e *exporter) run(ctx context.Context) {
	defer e.cursor.save()
	for {
		last := e.isClosing()
		err := e.follow(ctx)
		if last || ctx.Err() != nil || err == nil {
			e.flushed = err == nil
			return
		}
		// Projections that are being rebuilt say so themselves.
		expected := errors.Is(err, errNotLeading) || api.KindOf(err) == api.ErrorKind_ERROR_KIND_UNAVAILABLE
		if !expected && !e.isClosing() && e.failures.due() {
			e.Logger.Warn("spans cannot be exported now; they stay in the log", "error", err)
		}
		sleep(e.closing, e.pace.standby)
	}
}

// follow exports until the manager stops leading, something fails, or the exporter is closing and has caught up.
func (e *exporter) follow(ctx context.Context) error {
	if !e.Manager.Leading() {
		return errNotLeading
	}
	if err := e.cursor.load(ctx, e.Log); err != nil {
		return err
	}
	if err := e.adoptNote(ctx); err != nil {
		return err
	}
	// Nodes get this long to report what ended while nobody led.
	e.nextSweep = time.Now().Add(e.pace.sweep)
	reader := eventlog.NewReader(e.Log, e.cursor.position())
	for e.Manager.Leading() {
		last := e.isClosing()
		more, err := e.round(ctx, reader)
		if err != nil {
			return err
		}
		if e.note(ctx); more {
			continue
		} else if last {
			return nil
		}
		if err := e.sweep(ctx); err != nil {
			return err
		}
		if err := e.wait(reader); err != nil {
			return err
		}
	}
	return errNotLeading
}

// round exports the next commits, moves the cursor past them, and reports whether more are waiting.
func (e *exporter) round(ctx context.Context, reader *eventlog.Reader) (more bool, err error) {
	var found due
	more = true
	for commits := 0; commits < maxRoundCommits && found.size < maxRoundDue; commits++ {
		commit, err := reader.Next(ctx)
		if err == io.EOF { //nolint:errorlint // Wrapped, it is a broken connection and not the end of the log.
			more = false
			break
		} else if err != nil {
			return false, err
		}
		if err := found.addCommit(commit.Payload); err != nil {
			return false, fmt.Errorf("slot %d: %w", commit.Slot, err)
		}
	}
	reached, out := reader.Position(), e.newBatch()
	if found.size > 0 {
		if err := e.Projections.Await(ctx, reached.Slot); err != nil {
			return false, err
		}
		if err := found.send(ctx, e.Projections, out); err != nil {
			return false, err
		}
	}
	e.cursor.at.Store(&reached)
	e.unnoted = e.unnoted || out.sent > 0
	if out.sent > 0 || reached.Slot >= e.cursor.saved+unsavedTicks {
		e.cursor.save()
	}
	return more, nil
}

// note writes the cursor to a shared log now and then. Without it a standby, whose own cursor
// stands still, would export all of history when it took over.
func (e *exporter) note(ctx context.Context) {
	if now := time.Now(); e.unnoted && e.Log.Shared() && now.After(e.nextNote) && !e.isClosing() {
		e.nextNote = now.Add(e.pace.note)
		ctx, cancel := context.WithTimeout(ctx, lookupTime)
		defer cancel()
		e.unnoted = e.Manager.NoteExported(ctx, e.cursor.position().Slot) != nil
	}
}

// adoptNote moves the cursor up to where another leader has come.
func (e *exporter) adoptNote(ctx context.Context) error {
	if err := e.Projections.Await(ctx, e.Manager.Committed().Slot); err != nil {
		return err
	}
	var noted eventlog.Slot
	e.Projections.View(func(state *cluster.State) { noted = eventlog.Slot(state.Cluster.GetExportedSlot()) })
	if noted <= e.cursor.position().Slot {
		return nil
	}
	at, err := eventlog.FindSlot(ctx, e.Log, noted)
	if err == nil {
		e.cursor.at.Store(&at)
	}
	return err
}

// sweep sends the slices that have become complete. While the log is stalled, an open span may be long over.
func (e *exporter) sweep(ctx context.Context) error {
	now := time.Now()
	if now.Before(e.nextSweep) {
		return nil
	}
	e.nextSweep = now.Add(e.pace.sweep)
	if e.Manager.LogStalled() {
		return nil
	}
	if err := e.Projections.Await(ctx, e.cursor.position().Slot); err != nil {
		return err
	}
	var found due
	e.Projections.View(func(state *cluster.State) {
		found.findSlices(state, period{afterMs: e.sweptMs, throughMs: now.UnixMilli()})
	})
	if err := found.send(ctx, e.Projections, e.newBatch()); err != nil {
		return err
	}
	e.sweptMs = now.UnixMilli()
	return nil
}

// wait returns when there is work. With no application alive, only a commit brings any.
func (e *exporter) wait(reader *eventlog.Reader) error {
	ctx, idle := e.closing, false
	e.Projections.View(func(state *cluster.State) {
		idle = len(state.Apps) == 0 && eventlog.Slot(state.Cluster.GetSlot()) >= reader.Position().Slot
	})
	if !idle {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, e.nextSweep)
		defer cancel()
	}
	if err := reader.Wait(ctx); err != nil && ctx.Err() == nil {
		return err
	}
	sleep(ctx, e.pace.linger)
	return nil
}

func (e *exporter) newBatch() *batch { return &batch{to: e.collector, retry: e.retry} }

func (e *exporter) retry(_ context.Context, kind fault, tries int, cause error) error {
	switch {
	case e.isClosing():
		return cause
	case !e.Manager.Leading():
		return errNotLeading
	case kind == faultUnclear && tries >= e.pace.unclearTries:
		return errGiveUp
	}
	sleep(e.closing, e.pace.retryDelay(tries))
	return nil
}

func sleep(ctx context.Context, d time.Duration) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
	}
}
