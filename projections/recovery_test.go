package projections

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/testlog"
	"github.com/clew/clew/internal/testpeer"
)

const unavailable = api.ErrorKind_ERROR_KIND_UNAVAILABLE

// threeApps finishes three applications, and stops the projections.
func threeApps(t *testing.T, log eventlog.Store) (*rig, *testlog.Log, *cluster.Node) {
	r := newRig(t, log)
	r.open()
	l, node := r.script(testlog.Size(8192, 8))
	for i := range 3 {
		runApp(l, node, submission(fmt.Sprintf("number-%d", i)), 1000)
		r.commit(l)
	}
	r.catchUp()
	require.NoError(t, r.Close())
	require.Empty(t, r.said.String())
	return r, l, node
}

func rewrite(t *testing.T, name string, change func([]byte) []byte) {
	data, err := os.ReadFile(name)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(name, change(data), 0o600))
}

func (r *rig) tamper(rows ...row) {
	store, err := openStore(r.dir, r.logger)
	require.NoError(r.t, err)
	require.NoError(r.t, errors.Join(store.write(rows), store.close()))
}

func TestUnusableProjectionsAreReportedAndRebuilt(t *testing.T) {
	spoil := func(pattern string, change func([]byte) []byte) func(*testing.T, *rig) {
		return func(t *testing.T, r *rig) { rewrite(t, files(t, r.dir, pattern)[0], change) }
	}
	garbage := func(data []byte) []byte { return bytes.Repeat([]byte("garbage!"), len(data)/8) }
	for name, c := range map[string]struct {
		harm func(*testing.T, *rig)
		says string
	}{
		"deleted":            {func(t *testing.T, r *rig) { require.NoError(t, os.RemoveAll(r.dir)) }, "they are missing"},
		"a table removed":    {func(t *testing.T, r *rig) { require.NoError(t, os.Remove(files(t, r.dir, "*.sst")[0])) }, "no such file"},
		"a table emptied":    {spoil("*.sst", func([]byte) []byte { return nil }), "cannot be used"},
		"a table cut short":  {spoil("*.sst", func(data []byte) []byte { return data[:len(data)/2] }), "cannot be used"},
		"a table of garbage": {spoil("*.sst", garbage), "cannot be used"},
		"a table of zeros":   {spoil("*.sst", func(data []byte) []byte { return make([]byte, len(data)) }), "cannot be used"},
		"a garbled manifest": {spoil("MANIFEST", garbage), "cannot be used"},
		"a manifest cut":     {spoil("MANIFEST", func(data []byte) []byte { return data[:len(data)-3] }), "they are missing"},
		"a garbled registry": {spoil("KEYREGISTRY", garbage), "cannot be used"},
		"another schema":     {func(_ *testing.T, r *rig) { r.tamper(plainRow(key{kind: cursorRow}, []byte{99})) }, "schema version 99"},
		"no cursor":          {func(_ *testing.T, r *rig) { r.tamper(row{key: key{kind: cursorRow}}) }, "is missing"},
		"no live state":      {func(_ *testing.T, r *rig) { r.tamper(row{key: key{kind: livePart}}) }, "is missing"},
		"a tape cut short":   {func(_ *testing.T, r *rig) { r.tamper(plainRow(queuesTape.frames().part(0), []byte{0})) }, "is missing"},
		"of another cluster": {func(_ *testing.T, r *rig) {
			r.log, r.oracle = testlog.NewMemory(), newOracle()
			r.writeAll(testlog.Options{Applications: 3})
		}, "another cluster"},
		"ahead of their log": {func(t *testing.T, r *rig) {
			older := testlog.NewMemory()
			_, err := eventlog.Copy(t.Context(), r.log, older, eventlog.CopyOptions{Through: 1})
			require.NoError(t, err)
			first, err := eventlog.ReadAt(t.Context(), older, 0)
			require.NoError(t, err)
			r.log, r.oracle = older, newOracle()
			r.oracle.add(t, first)
		}, "past the end of the log"},
	} {
		t.Run(name, func(t *testing.T) {
			r, _, _ := threeApps(t, testlog.NewMemory())
			c.harm(t, r)
			r.open()
			require.Contains(t, r.said.String(), "rebuilding the projections")
			require.Contains(t, r.said.String(), c.says)
			r.awaitLine("have caught up with the log")
			r.requireEverything()
			r.reopen()
			require.Empty(t, r.said.String())
		})
	}
}

func TestACrashBeforeTheFirstFullFlushIsNotALoss(t *testing.T) {
	r := newRig(t, testlog.NewMemory())
	r.open()
	g := testlog.New(r.log, testlog.Options{})
	for range 2 {
		r.write(g, 1)
		r.catchUp()
	}
	r.crash()
	r.open()
	require.Empty(t, r.said.String())
	r.requireState()
}

func TestARebuildLeavesOtherFilesAlone(t *testing.T) {
	r, _, _ := threeApps(t, testlog.NewMemory())
	notes := filepath.Join(r.dir, "notes.txt")
	require.NoError(t, os.WriteFile(notes, nil, 0o600))
	r.tamper(row{key: key{kind: cursorRow}})
	r.open()
	require.FileExists(t, notes)
}

// askEverything puts every kind of query once, and returns the first error.
func (r *rig) askEverything() error {
	if ids, _, err := r.listAll(&api.ListApplicationsRequest{}); err != nil {
		return err
	} else {
		require.Equal(r.t, r.oracle.list(&api.ListApplicationsRequest{}), ids)
	}
	for _, id := range r.oracle.ids() {
		var containers []*api.Container
		if err := r.EachContainer(id, func(c *api.Container) error { containers = append(containers, c); return nil }); err != nil {
			return err
		}
		requireAllSame(r.t, r.oracle.containers[id], containers)
		if len(containers) > 100 {
			if _, err := r.events(&api.StreamEventsRequest{ApplicationId: id.String()}); err != nil {
				return err
			}
		}
	}
	for _, by := range []api.UsageGroup{byQueue, byApplication} {
		usage, err := r.Usage(&api.GetUsageRequest{By: by}, r.nowMs())
		if err != nil {
			return err
		}
		require.Equal(r.t, r.oracle.usage(&api.GetUsageRequest{By: by}, r.nowMs()), figures(usage))
	}
	if ids, _, err := r.listAll(&api.ListApplicationsRequest{Search: "job"}); err != nil {
		return err
	} else {
		require.Equal(r.t, r.oracle.list(&api.ListApplicationsRequest{}), ids)
	}
	first, err := r.MomentAt(startMs)
	if err == nil {
		require.NotEmpty(r.t, first.Nodes)
	}
	return err
}

// largeHistory has rows of every kind.
func largeHistory(t *testing.T) *rig {
	r := newRig(t, testlog.NewMemory())
	r.tuning.flushWeight = 2000
	r.open()
	g := testlog.New(r.log, testlog.Options{Seed: 3, Applications: 3, MaxWorkers: 200, CommitEvents: 1})
	for r.write(g, 10) {
		r.catchUp()
	}
	r.catchUp()
	require.NoError(t, r.Close())
	return r
}

func TestALostRowIsReportedAndRebuiltWhileRunning(t *testing.T) {
	r := largeHistory(t)
	largest := r.oracle.ids()[0]
	for id, containers := range r.oracle.containers {
		if len(containers) > len(r.oracle.containers[largest]) {
			largest = id
		}
	}
	sequence := int64(largest.Sequence)
	for _, lost := range []row{
		{key: ledgerKey(1, 0)}, {key: ledgerKey(0, 0)}, {key: key{kind: appRow, major: sequence}}, {key: key{markPage, sequence, 0}},
		{key: key{kind: indexPage}}, plainRow(key{kind: indexPage}, []byte{1, 0}), // As an older version of the page would be.
		{key: key{kind: textPage}}, {key: key{containerPage, sequence, 1}}, plainRow(key{containerPage, sequence, 1}, nil),
	} {
		r.tamper(lost)
		r.open()
		requireKind(t, unavailable, "is being rebuilt", r.askEverything())
		r.View(func(state *cluster.State) { require.NotEmpty(t, state.Nodes) })
		r.awaitLine("have caught up with the log")
		require.Contains(t, r.said.String(), "they are damaged")
		require.Contains(t, r.said.String(), lost.key.String())
		require.NoError(t, r.askEverything())
		require.NoError(t, r.Close())
	}
}

func TestAFlippedBitNeverGivesAWrongAnswer(t *testing.T) {
	r, random, noticed := largeHistory(t), rand.New(rand.NewPCG(1, 1)), 0
	for range 25 {
		tables := files(t, r.dir, "*.sst")
		rewrite(t, tables[random.IntN(len(tables))], func(data []byte) []byte {
			at := random.IntN(len(data))
			if random.IntN(3) == 0 {
				at = len(data) - 1 - random.IntN(100) // The index.
			}
			data[at] ^= 1 << random.IntN(8)
			return data
		})
		r.open()
		if err := r.askEverything(); err != nil {
			requireKind(t, unavailable, "is being rebuilt", err)
			r.awaitLine("have caught up with the log")
			require.NoError(t, r.askEverything())
		}
		if strings.Contains(r.said.String(), "rebuilding") {
			noticed++
		}
		require.NoError(t, r.Close())
	}
	require.Greater(t, noticed, 5)
}

func TestTheFolderMayBeDeletedWhileRunning(t *testing.T) {
	r := newRig(t, testlog.NewMemory())
	r.tuning.flushWeight = 5000
	r.open()
	g := testlog.New(r.log, testlog.Options{Applications: 30})
	r.write(g, 50)
	r.catchUp()
	require.NoError(t, os.RemoveAll(r.dir))
	r.write(g, 50)
	r.awaitLine("were removed")
	r.catchUp()
	r.requireEverything()

	r.write(g, 1)
	r.catchUp()
	require.NoError(t, os.RemoveAll(r.dir))
	r.reopen()
	r.requireEverything()
}

func TestADamagedCommitStopsARebuildButNotProjectionsThatArePastIt(t *testing.T) {
	logDir := t.TempDir()
	r, l, node := threeApps(t, embeddedLog(t, logDir))
	r.open()
	for range 20 { // The end of the log is then found without reading the damage.
		runApp(l, node, submission(), 10)
		r.commit(l)
	}
	r.catchUp()
	require.NoError(t, errors.Join(r.Close(), r.log.Close()))
	rewrite(t, files(t, logDir, "*")[0], func(data []byte) []byte { return bytes.ReplaceAll(data, []byte("number-1"), []byte("number-7")) })
	r.log = embeddedLog(t, logDir)

	r.open()
	state, _, err := r.Current(t.Context())
	require.NoError(t, err)
	requireSame(t, l.State.Export(), state.Export())
	for _, id := range r.oracle.ids() {
		r.requireApp(id)
	}
	_, err = r.events(&api.StreamEventsRequest{ApplicationId: cluster.AppID{Cluster: startMs, Sequence: 2}.String()})
	requireKind(t, api.ErrorKind_ERROR_KIND_INTERNAL, "damaged at slot 2", err)

	require.NoError(t, errors.Join(r.Close(), os.RemoveAll(r.dir)))
	r.begin()
	<-r.Done()
	damage, _ := errors.AsType[*eventlog.DamagedError](r.Err())
	require.Equal(t, eventlog.Slot(2), damage.Slot)
	requireKind(t, unavailable, "damaged at slot 2", r.Await(t.Context(), 1))
}

func TestALineOfTextInTheTopicIsSkippedAndCounted(t *testing.T) {
	broker := testpeer.SharedKafka(t)
	log, err := eventlog.OpenKafka(t.Context(), eventlog.KafkaOptions{Brokers: []string{broker.Addr}, Topic: "stray"})
	require.NoError(t, err)
	t.Cleanup(func() { _ = log.Close() })
	r, l, node := threeApps(t, log)

	transport := &kafka.Transport{}
	defer transport.CloseIdleConnections()
	reply, err := (&kafka.Client{Addr: kafka.TCP(broker.Addr), Transport: transport}).Produce(t.Context(), &kafka.ProduceRequest{
		Topic: "stray", RequiredAcks: kafka.RequireAll, Records: kafka.NewRecordReader(kafka.Record{Value: kafka.NewBytes([]byte("hello\n"))}),
	})
	require.NoError(t, err)
	require.NoError(t, reply.Error)

	r.open()
	runApp(l, node, submission(), 1000)
	r.commit(l)
	for _, step := range []func(){r.catchUp, r.rebuildFromNothing} {
		step()
		require.Len(t, r.oracle.apps, 4)
		r.requireEverything()
		require.EqualValues(t, 1, r.ForeignRecords())
	}
}

func TestAnEventThatDoesNotApplyIsFatalAndLeavesNothingBehind(t *testing.T) {
	r, l, _ := threeApps(t, testlog.NewMemory())
	r.open()
	payload, err := proto.Marshal(&api.EventBatch{Events: []*api.Event{
		testlog.NewEvent(l.NowMs, &api.ApplicationIdIssued{ApplicationId: l.State.NextAppID().String()}),
		testlog.NewEvent(l.NowMs, &api.NodeForgotten{NodeId: "nowhere:1"}),
	}})
	require.NoError(t, err)
	_, err = eventlog.NewWriter(r.log, l.Position()).Append(t.Context(), l.NowMs, payload)
	require.NoError(t, err)
	for range 2 {
		<-r.Done()
		require.ErrorContains(t, r.Err(), "slot 4: node_forgotten: node nowhere:1 is not known")
		_, err = r.Report(r.oracle.ids()[0], 0)
		requireKind(t, unavailable, "slot 4", err)
		require.NoError(t, r.Close())
		r.begin()
	}
}

func TestAnOutageOfTheLogIsRiddenOut(t *testing.T) {
	log := testlog.NewMemory()
	r, l, node := threeApps(t, log)
	outage := &eventlog.UnreachableError{Log: "the log", Err: errors.New("no answer")}
	log.Fail(outage)
	r.tuning.patience = 0
	r.begin()
	r.awaitLine("will keep trying")
	requireKind(t, unavailable, "waiting for the log in memory", r.Await(t.Context(), 0))
	log.Fail(nil)
	require.Eventually(t, func() bool { return r.Await(t.Context(), 0) == nil }, forever, time.Millisecond)

	r.said.reset()
	log.Fail(outage)
	r.awaitLine("will keep trying")
	r.requireApp(r.oracle.ids()[0])
	_, err := r.events(&api.StreamEventsRequest{})
	requireKind(t, unavailable, "cannot reach the log", err)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	requireKind(t, unavailable, "this needs slot 99", r.Await(ctx, 99))

	log.Fail(nil)
	runApp(l, node, submission(), 1000)
	r.commit(l)
	r.catchUp()
	r.requireEverything()
	require.NoError(t, r.Err())
}

func TestARestartReadsOnlyTheTail(t *testing.T) {
	for _, finished := range []int{100, 2000} {
		log := testlog.NewMemory()
		r := newRig(t, log)
		l, node := r.script(testlog.Size(16384, 16))
		for range 10 {
			startApp(l, node, submission())
		}
		for range finished {
			runApp(l, node, submission(), 10)
			r.commit(l)
		}
		r.open()
		require.NoError(t, r.Close())
		runApp(l, node, submission(), 10)
		r.commit(l)

		log.RecordsRead.Store(0)
		r.open()
		state, _, err := r.Current(t.Context())
		require.NoError(t, err)
		requireSame(t, l.State.Export(), state.Export())
		require.Len(t, state.Apps, 10)
		require.Less(t, log.RecordsRead.Load(), int64(20), "with %d finished", finished)
	}
}

// slowStart is a log whose early records cannot be read until it is released.
type slowStart struct {
	eventlog.Store
	from, to eventlog.Offset
	release  chan struct{}
}

func (s slowStart) Read(ctx context.Context, from eventlog.Offset, maxBytes int) ([]eventlog.Record, error) {
	if from >= s.from && from < s.to {
		select {
		case <-s.release:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return s.Store.Read(ctx, from, maxBytes)
}

func TestTheLiveStateIsReadyWhileHistoryFillsIn(t *testing.T) {
	r := newRig(t, testlog.NewMemory())
	g := testlog.New(r.log, testlog.Options{Applications: 300, SnapshotBytes: 100_000})
	r.write(g, 800)
	log := slowStart{Store: r.log, from: 100, to: 300, release: make(chan struct{})}
	r.log, r.tuning.patience, r.tuning.progressEvery = log, 0, time.Millisecond
	r.begin()

	state, at, err := r.Current(t.Context())
	require.NoError(t, err)
	require.Equal(t, g.Position(), at)
	require.NotEmpty(t, state.Containers)
	requireSame(t, g.State.Export(), state.Export())

	r.awaitLine("of=800 percent=1")
	requireKind(t, unavailable, " of 800 (1", r.Await(t.Context(), 1))
	_, err = r.Report(r.oracle.ids()[0], 0)
	requireKind(t, unavailable, "is being rebuilt", err)
	_, err = r.Totals(r.nowMs())
	requireKind(t, unavailable, "is being rebuilt", err)

	// The cluster's events come from the log itself.
	err = r.Events(t.Context(), &api.StreamEventsRequest{AfterSlot: 799, Follow: true}, func(response *api.StreamEventsResponse) error {
		if r.write(g, 1); response.GetSlot() == 801 {
			return os.ErrClosed
		}
		return nil
	})
	require.Same(t, os.ErrClosed, err)

	close(log.release)
	r.awaitLine("have caught up with the log")
	r.catchUp()
	r.requireState()
}

func TestAFullDiskIsReportedAndWaitedOut(t *testing.T) {
	var free atomic.Int64
	r := newRig(t, testlog.NewMemory())
	r.tuning.flushWeight, r.tuning.freeBytes = 5000, func(string) (int64, error) { return free.Load(), nil }
	free.Store(5 << 20)
	_, err := open(t.Context(), Options{Dir: r.dir, Log: r.log}, r.tuning)
	require.ErrorContains(t, err, "has 5 MiB free, and the projections need 128 MiB; free some space")

	free.Store(1 << 40)
	r.open()
	free.Store(5 << 20)
	g := testlog.New(r.log, testlog.Options{Applications: 40})
	r.write(g, 20)
	r.catchUp()
	r.awaitLine("keeping recent history in memory")
	r.requireEverything()
	require.ErrorIs(t, r.Close(), errNoRoom)

	free.Store(1 << 40)
	r.open()
	free.Store(5 << 20)
	for r.write(g, 100) {
	}
	r.awaitLine("keeping recent history in memory")
	free.Store(1 << 40)
	r.catchUp()
	r.reopen()
	r.requireEverything()
}

func TestAFolderInUseIsRefusedAndKept(t *testing.T) {
	r, _, _ := threeApps(t, testlog.NewMemory())
	r.open()
	_, err := Open(t.Context(), Options{Dir: r.dir, Log: r.log})
	require.ErrorContains(t, err, "another process is using it")
	r.reopen()
	require.Empty(t, r.said.String())
}

func TestCompactorsRunOnlyWhileTheyHaveWork(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	r, l, node := threeApps(t, testlog.NewMemory())
	r.tuning.restDelay = 50 * time.Millisecond
	r.open()
	require.True(t, r.resting())
	// Each restart leaves a table, and Badger stalls at fifteen.
	for range 18 {
		runApp(l, node, submission(), 10)
		r.commit(l)
		r.catchUp()
		r.reopen()
	}
	require.Eventually(t, r.resting, forever, time.Millisecond)
	require.Less(t, len(files(t, r.dir, "*.sst")), 2*compactAtTables)
	r.requireEverything()
	require.NoError(t, r.Close())
}
