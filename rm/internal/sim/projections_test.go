package sim

import (
	"context"
	"log/slog"
	"math/big"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/internal/testlog"
	"github.com/clew/clew/projections"
)

// checkProjections has real projections follow a finished run's records, with a restart on the way. It then
// deletes them, and asks the rebuilt ones the same questions. Badger needs real time, so this is outside the bubble.
func (w *world) checkProjections(t *testing.T) {
	dir, log := t.TempDir(), topic{testlog.NewMemory()}
	follow := func(records []eventlog.Record) []proto.Message {
		views, err := projections.Open(t.Context(), projections.Options{Dir: dir, Log: log, Logger: slog.New(slog.DiscardHandler)})
		require.NoError(t, err)
		defer func() { require.NoError(t, views.Close()) }()
		for _, record := range records {
			expect := eventlog.Offset(-1)
			if record.AsExpected {
				expect = record.Offset
			}
			_, err := log.Append(t.Context(), expect, record.Value)
			require.NoError(t, err)
		}
		head, err := eventlog.Head(t.Context(), log)
		require.NoError(t, err)
		awaitSlot(t, views, head.Slot)
		return w.question(t, views, head)
	}
	restartAt := w.random.IntN(len(w.broker.records))
	follow(w.broker.records[:restartAt])
	followed := follow(w.broker.records[restartAt:])
	require.NoError(t, os.RemoveAll(dir))
	for i, answer := range follow(nil) {
		if !proto.Equal(followed[i], answer) {
			w.fail(rebuilding, "projections that followed the log say\n%v\nand rebuilt ones say\n%v", followed[i], answer)
		}
	}
	w.saw(rebuild)
}

func awaitSlot(t *testing.T, views *projections.Projections, slot eventlog.Slot) {
	for changed := views.Changed(); views.Await(context.Background(), slot) != nil; changed = views.Changed() {
		require.NoError(t, views.Err())
		<-changed
	}
}

// question returns the answers to compare. At the end of the log, it also holds the bill against the audit's own.
func (w *world) question(t *testing.T, views *projections.Projections, head eventlog.Position) (answers []proto.Message) {
	keep := func(answer proto.Message, err error) {
		require.NoError(t, err)
		answers = append(answers, answer)
	}
	if head.Slot != w.audit.reader.Position().Slot {
		return nil
	}
	keep(views.ListApplications(&api.ListApplicationsRequest{}, head.TimeMs))
	keep(views.Usage(&api.GetUsageRequest{By: api.UsageGroup_USAGE_GROUP_QUEUE}, head.TimeMs))
	owed := new(big.Int)
	for _, j := range w.jobs {
		keep(views.ListContainers(&api.ListContainersRequest{ApplicationId: j.id}))
		owed.Add(owed, big.NewInt(w.audit.apps[j.id].mbMs))
	}
	totals, err := views.Totals(head.TimeMs)
	require.NoError(t, err)
	for _, total := range totals {
		owed.Sub(owed, total.MbMs)
	}
	if owed.Sign() != 0 {
		w.fail(rebuilding, "the projections bill %s MB-ms less than the containers held", owed)
	}
	return answers
}
