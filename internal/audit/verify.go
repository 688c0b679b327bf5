// Package audit reads a whole log as someone who trusts neither the manager nor its projections.
// It needs no key, changes nothing, and holds only what was live at one time.
package audit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/big"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/internal/cluster"
)

// Options adjust Verify.
type Options struct {
	// Noted is the hash of a commit that must be in the chain.
	Noted *eventlog.Hash
	// Through is the last slot to check, or 0 for all.
	Through eventlog.Slot
	// Progress hears of each commit that has passed.
	Progress func(eventlog.Position)
}

// Report is what Verify found. Its figures cover the commits up to Head.
type Report struct {
	// Head is the last commit that passed every check.
	Head eventlog.Position
	// State is the cluster as of Head, if Verify returned no error.
	State *cluster.State
	Counts
	// Foreign counts other producers' records, and Repeats the repeats and losers of races up to Head.
	Foreign, Repeats uint64
	// MbMs and VcoreMs are the bills of the containers that have ended. A large cluster's outgrow 64 bits in months.
	MbMs, VcoreMs *big.Int
	// NotedSlot is where Options.Noted was met, or 0.
	NotedSlot eventlog.Slot
}

func newReport() Report { return Report{MbMs: new(big.Int), VcoreMs: new(big.Int)} }

// Counts are totals over a history.
type Counts struct {
	Events, Applications, Containers, Snapshots uint64
}

// Fault names the first commit that is damaged, or that could not have happened.
type Fault struct {
	Slot   eventlog.Slot
	Offset eventlog.Offset
	Reason string
}

func (f *Fault) Error() string {
	return fmt.Sprintf("the first bad commit is in slot %d (offset %d): %s", f.Slot, f.Offset, f.Reason)
}

// ErrNotInChain means that the log is sound, but is not the one whose hash was noted.
var ErrNotInChain = errors.New("the noted hash is not in the chain")

// Verify checks the chain, the invariants and the snapshots. The error is a *Fault or ErrNotInChain if the
// log fails; any other means that it could not be judged. The report is filled in either way.
func Verify(ctx context.Context, store eventlog.Store, options Options) (Report, error) {
	v := &verifier{state: cluster.New(), ledger: newLedger(), report: newReport()}
	watched := &disguiseWatch{Store: store}
	reader := eventlog.NewReader(watched, eventlog.Position{})
	err := v.read(ctx, reader, options)
	report := v.report
	report.Foreign = reader.Foreign()
	switch {
	case err != nil:
	case options.Through == 0 && watched.newest.Slot > report.Head.Slot:
		report.Foreign--
		err = &Fault{Slot: report.Head.Slot + 1, Offset: watched.newest.Offset, Reason: "the commit's magic number was changed"}
	case options.Noted != nil && report.NotedSlot == 0:
		err = fmt.Errorf("%w, which ends at slot %d: the log was cut short or rewritten since %s was noted, or the hash is another cluster's",
			ErrNotInChain, report.Head.Slot, options.Noted)
	default:
		report.State = v.state
	}
	return report, err
}

type verifier struct {
	state     *cluster.State
	ledger    *ledger
	snapshots snapshots
	report    Report
}

func (v *verifier) read(ctx context.Context, reader *eventlog.Reader, options Options) error {
	for options.Through == 0 || v.report.Head.Slot < options.Through {
		commit, err := reader.Next(ctx)
		if damage, ok := errors.AsType[*eventlog.DamagedError](err); ok {
			return &Fault{Slot: damage.Slot, Offset: damage.Offset, Reason: damage.Reason}
		} else if err == io.EOF { //nolint:errorlint // Wrapped, it is a broken connection and not the end of the log.
			return nil
		} else if err != nil {
			return err
		}
		if err := v.check(commit); errors.Is(err, cluster.ErrUnknownEvent) {
			return fmt.Errorf("slot %d: %w", commit.Slot, err)
		} else if err != nil {
			return &Fault{Slot: commit.Slot, Offset: commit.Offset, Reason: err.Error()}
		}
		v.report.Repeats = uint64(commit.Offset+1) - uint64(commit.Slot) - reader.Foreign()
		if options.Noted != nil && commit.Hash == *options.Noted {
			v.report.NotedSlot = commit.Slot
		}
		if options.Progress != nil {
			options.Progress(commit.Position)
		}
	}
	return nil
}

// check replays one commit, and adds it to the report if it passes.
func (v *verifier) check(commit eventlog.Commit) error {
	var batch api.EventBatch
	if err := proto.Unmarshal(commit.Payload, &batch); err != nil {
		return fmt.Errorf("the payload is not a batch of events: %w", err)
	}
	for index, event := range batch.GetEvents() {
		if err := v.checkEvent(commit, index, event); err != nil {
			return err
		}
	}
	if err := v.snapshots.checkNamed(commit.Snapshot); err != nil {
		return err
	}
	v.state.Advance(uint64(commit.Slot), commit.TimeMs)

	r := &v.report
	r.Head = commit.Position
	r.Events += uint64(len(batch.GetEvents()))
	r.Applications, r.Containers, r.Snapshots = v.ledger.submitted, v.ledger.granted, v.snapshots.count
	r.MbMs.Set(&v.ledger.mbMs)
	r.VcoreMs.Set(&v.ledger.vcoreMs)
	return nil
}

func (v *verifier) checkEvent(commit eventlog.Commit, index int, event *api.Event) error {
	if late := event.GetTimeMs(); late > commit.TimeMs {
		return fmt.Errorf("%s is dated %d ms after its commit", cluster.KindOf(event), late-commit.TimeMs)
	}
	if v.state.Cluster.GetTimestampMs() == 0 && event.GetClusterCreated() == nil {
		return fmt.Errorf("%s comes before the cluster is created", cluster.KindOf(event))
	}
	if err := v.snapshots.add(v.state, commit.Slot, index, event); err != nil {
		return err
	}
	if err := v.ledger.add(event, v.state.Config.GetMemoryOnly()); err != nil {
		return err
	}
	if err := v.state.Apply(event); err != nil {
		return err
	}
	return v.ledger.compare(event, v.state)
}
