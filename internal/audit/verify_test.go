package audit

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/testlog"
)

func TestASoundHistoryPassesAndIsCounted(t *testing.T) {
	for seed := range uint64(10) {
		h := generate(t, seed, 60)
		var want Counts
		var mbMs int64
		grants := map[string]*api.Event{}
		for slot := range h {
			for _, event := range h.events(t, eventlog.Slot(slot+1)) {
				want.Events++
				switch cluster.KindOf(event) {
				case "application_submitted":
					want.Applications++
				case "snapshot_written":
					want.Snapshots++
				case "container_granted":
					want.Containers++
					grants[event.GetContainerGranted().GetContainerId()] = event
				case "container_ended":
					grant := grants[event.GetContainerEnded().GetContainerId()]
					mbMs += grant.GetContainerGranted().GetResource().GetMemoryMb() * (event.GetTimeMs() - grant.GetTimeMs())
				}
			}
		}
		noisy := slices.Concat(h[:5], history{[]byte("a line of text"), h[3], h[4]}, h[5:], history{nil})
		report, err := Verify(t.Context(), noisy.store(t, true), Options{})
		require.NoError(t, err, "seed %d", seed)
		require.Equal(t, want, report.Counts)
		require.NotZero(t, want.Snapshots)
		require.Equal(t, mbMs, report.MbMs.Int64())
		require.Equal(t, h.hash(eventlog.Slot(len(h))), report.Head.Hash)
		require.Equal(t, []uint64{2, 2}, []uint64{report.Foreign, report.Repeats})
	}
}

// Every byte of every commit, not a sample. On a shared log a changed magic number looks like another
// producer's record, so the first bytes are tried both ways.
func TestAnyChangedByteOfAnyCommitFailsAtItsSlot(t *testing.T) {
	h, random := generate(t, 1, 2), rand.New(rand.NewPCG(1, 1))
	for i, record := range h {
		for at := range record {
			changed := slices.Clone(h)
			changed[i] = slices.Clone(record)
			changed[i][at] ^= byte(1 + random.IntN(255))
			for _, shared := range []bool{false, true} {
				if shared && at >= versionAt {
					continue
				}
				_, err := Verify(t.Context(), changed.store(t, shared), Options{})
				if fault, ok := errors.AsType[*Fault](err); !ok || int(fault.Slot) != i+1 {
					t.Fatalf("byte %d of slot %d, shared %t: %v", at, i+1, shared, err)
				}
			}
		}
	}
}

func TestANotedHashExposesACutOrRewrittenLog(t *testing.T) {
	h := generate(t, 2, 10)
	slot := eventlog.Slot(len(h) - 3)
	options := Options{Noted: new(h.hash(slot))}
	report, err := Verify(t.Context(), h.store(t, false), options)
	require.NoError(t, err)
	require.Equal(t, slot, report.NotedSlot)

	rewritten := h.rewrite(2, func(record []byte) []byte { record[timeAt-1]++; return record })
	for _, other := range []history{h[:slot-1], rewritten} {
		_, err := Verify(t.Context(), other.store(t, false), Options{})
		require.NoError(t, err, "nothing else shows it")
		_, err = Verify(t.Context(), other.store(t, false), options)
		require.ErrorIs(t, err, ErrNotInChain)
	}
}

func TestARehashedLogWithABrokenInvariantFails(t *testing.T) {
	h := generate(t, 3, 30)
	twice := func(e *api.Event) []*api.Event { return []*api.Event{e, e} }
	edit := func(change func(*api.Event)) func(*api.Event) []*api.Event {
		return func(e *api.Event) []*api.Event { change(e); return []*api.Event{e} }
	}
	for _, c := range []struct {
		kind   cluster.EventKind
		change func(*api.Event) []*api.Event
		want   string
	}{
		{"container_granted", edit(func(e *api.Event) { e.GetContainerGranted().Resource.MemoryMb = 1 << 20 }), "over-grants node"},
		{"container_granted", edit(func(e *api.Event) { e.GetContainerGranted().Resource.Vcores = 17 }), "vcores of its 16"},
		{"container_granted", edit(func(e *api.Event) { e.GetContainerGranted().Resource.Named = map[string]int64{"gpu": 99} }), "99 gpu of its"},
		{"container_granted", func(e *api.Event) []*api.Event {
			shrunk := &api.NodeResourcesUpdated{NodeId: e.GetContainerGranted().GetNodeId(), Resource: &api.Resource{MemoryMb: 1, Vcores: 16}}
			return []*api.Event{{TimeMs: e.GetTimeMs(), Body: &api.Event_NodeResourcesUpdated{NodeResourcesUpdated: shrunk}}, e}
		}, "MB of its 1"},
		{"container_granted", twice, "is granted twice"},
		{"container_localizing", twice, "is launched twice"},
		{"container_running", twice, "is launched twice"},
		{"container_running", edit(func(e *api.Event) { e.GetContainerRunning().NodeId = "other:1" }), "was granted on"},
		{"container_ended", twice, "is billed after its end"},
		{"container_ended", edit(func(e *api.Event) { e.TimeMs = 1 }), "before its grant"},
		{"container_ended", edit(func(e *api.Event) { e.TimeMs += 1 << 30 }), "ms after its commit"},
		{"application_id_issued", twice, "is issued twice"},
		{"application_submitted", twice, "is submitted twice"},
		{"master_registered", twice, "may not follow"}, // Only Apply knows this one.
		{"cluster_created", func(*api.Event) []*api.Event { return nil }, "before the cluster is created"},
		{"snapshot_chunk", func(e *api.Event) []*api.Event { return []*api.Event{e, e} }, "and not at the first"},
		{"snapshot_written", edit(func(e *api.Event) { e.GetSnapshotWritten().FirstSlot-- }), "says that it began"},
		{"snapshot_written", twice, "belongs to no snapshot"},
	} {
		t.Run(fmt.Sprint(c.kind, " ", c.want), func(t *testing.T) {
			forged, slot := h.forge(t, func(e *api.Event) bool { return cluster.KindOf(e) == c.kind }, c.change)
			fault := faultOf(t, forged)
			require.Equal(t, slot, fault.Slot)
			require.Contains(t, fault.Reason, c.want)
		})
	}
}

func TestARehashedLogWithAFalseHeaderFails(t *testing.T) {
	h := generate(t, 3, 10)
	set := func(at int, value int64) history {
		return h.rewrite(4, func(record []byte) []byte { binary.BigEndian.PutUint64(record[at:], uint64(value)); return record })
	}
	for want, forged := range map[string]history{
		"older than its parent":    set(timeAt, h.timeMs(3)-1),
		"names a snapshot in slot": set(snapshotAt, 2),
		"not a batch of events":    h.rewrite(4, func(record []byte) []byte { return append(record, 0xff) }),
		"is missing":               slices.Delete(slices.Clone(h), 3, 4),
	} {
		fault := faultOf(t, forged)
		require.EqualValues(t, 4, fault.Slot)
		require.Contains(t, fault.Reason, want)
	}
}

func TestAForgedSnapshotFails(t *testing.T) {
	store := testlog.NewMemory()
	log := testlog.NewLog(store, 1000, testlog.Config("q"))
	node := log.AddNode("n:1", testlog.Size(4096, 4))
	_, err := log.Commit(t.Context())
	require.NoError(t, err)
	node.Record.Spec = proto.CloneOf(node.Record.GetSpec())
	node.Record.Spec.Capacity.MemoryMb *= 2
	bodies, _ := log.Snapshot(100)
	for _, body := range bodies {
		log.Emit(body)
		_, err = log.Commit(t.Context())
		require.NoError(t, err)
	}
	_, err = Verify(t.Context(), store, Options{})
	require.EqualError(t, err, fmt.Sprintf("the first bad commit is in slot %d (offset %d): the snapshot of slot 2 differs from the replayed state, in its nodes",
		len(bodies)+1, len(bodies)))
}

func TestUsageThatDoesNotAddUpFails(t *testing.T) {
	h := generate(t, 4, 5)
	v := &verifier{state: cluster.New(), ledger: newLedger()}
	for slot := range h {
		for index, event := range h.events(t, eventlog.Slot(slot+1)) {
			commit := eventlog.Commit{Position: eventlog.Position{Slot: eventlog.Slot(slot + 1), TimeMs: h.timeMs(eventlog.Slot(slot + 1))}}
			if event.GetContainerEnded() != nil {
				id, _ := cluster.AppOf(event)
				v.state.Apps[id].Record.Usage.MbMs++ // As a fault in Apply would.
				require.ErrorContains(t, v.checkEvent(commit, index, event), "does not add up")
				return
			}
			require.NoError(t, v.checkEvent(commit, index, event))
		}
		v.state.Advance(uint64(slot+1), h.timeMs(eventlog.Slot(slot+1)))
	}
	require.Fail(t, "no container ended")
}

func TestANewerReleasesEventIsNotCalledDamage(t *testing.T) {
	forged, _ := generate(t, 5, 5).forge(t, func(e *api.Event) bool { return e.GetAskChanged() != nil },
		func(*api.Event) []*api.Event { return []*api.Event{{}} })
	_, err := Verify(t.Context(), forged.store(t, false), Options{})
	require.ErrorIs(t, err, cluster.ErrUnknownEvent)
	require.NotErrorAs(t, err, new(*Fault))
}

func TestAnyRehashedPayloadIsJudgedWithoutAPanic(t *testing.T) {
	h, random := generate(t, 6, 6), rand.New(rand.NewPCG(6, 6))
	failed := 0
	const tries = 3000
	for range tries {
		slot := eventlog.Slot(1 + random.IntN(len(h)))
		forged := h.rewrite(slot, func(record []byte) []byte {
			if len(record) > payloadAt {
				record[payloadAt+random.IntN(len(record)-payloadAt)] ^= 1 << random.IntN(8)
			}
			return record
		})
		if report, err := Verify(t.Context(), forged.store(t, false), Options{}); err != nil {
			failed++
			require.GreaterOrEqual(t, report.Head.Slot+1, slot, "a sound commit was blamed: %v", err)
		}
	}
	require.Greater(t, failed, tries/2)
}

func TestTheBooksHoldOnlyWhatIsLive(t *testing.T) {
	v := &verifier{state: cluster.New(), ledger: newLedger(), report: newReport()}
	require.NoError(t, v.read(t.Context(), eventlog.NewReader(generate(t, 7, 300).store(t, false), eventlog.Position{}), Options{}))
	require.Empty(t, v.ledger.apps)
	require.Empty(t, v.ledger.containers)
	require.Len(t, v.ledger.issued, len(v.state.Issued))
	require.LessOrEqual(t, len(v.snapshots.whole), 1)
}

func TestASurveyReadsPastDamage(t *testing.T) {
	h := generate(t, 8, 20)
	whole, err := Verify(t.Context(), h.store(t, false), Options{})
	require.NoError(t, err)
	bad := len(h) / 2
	through, err := Verify(t.Context(), h.store(t, false), Options{Through: eventlog.Slot(bad)})
	require.NoError(t, err)
	h[bad-1][payloadAt-1]++

	loss, err := Survey(t.Context(), h.store(t, false), faultOf(t, h))
	require.NoError(t, err)
	require.Equal(t, whole.Head, loss.Last)
	require.Equal(t, []uint64{1, uint64(len(h) - bad), whole.Events - through.Events, whole.Applications - through.Applications},
		[]uint64{loss.Unreadable, loss.Commits, loss.Events, loss.Submitted})
}

// BenchmarkVerify's baseline is a bare replay. The heap must not grow with the history.
func BenchmarkVerify(b *testing.B) {
	for _, applications := range []int{2_000, 20_000} {
		store, err := eventlog.OpenEmbedded(b.TempDir())
		require.NoError(b, err)
		memory := testlog.NewMemory()
		generated, err := testlog.Write(b.Context(), memory, testlog.Options{Applications: applications})
		require.NoError(b, err)
		head, err := eventlog.Copy(b.Context(), memory, store, eventlog.CopyOptions{})
		require.NoError(b, err)
		events := float64(generated.Events)
		b.Run(fmt.Sprint(applications, "/replay"), func(b *testing.B) {
			for b.Loop() {
				state, reader := cluster.New(), eventlog.NewReader(store, eventlog.Position{})
				for range head.Slot {
					commit, err := reader.Next(b.Context())
					if err == nil {
						_, err = state.ApplyCommit(uint64(commit.Slot), commit.TimeMs, commit.Payload)
					}
					if err != nil {
						b.Fatal(err)
					}
				}
			}
			b.ReportMetric(events*float64(b.N)/b.Elapsed().Seconds(), "events/s")
		})
		b.Run(fmt.Sprint(applications, "/verify"), func(b *testing.B) {
			var heap runtime.MemStats
			for b.Loop() {
				_, err := Verify(b.Context(), store, Options{Progress: func(reached eventlog.Position) {
					if reached.Slot == head.Slot {
						runtime.GC()
						runtime.ReadMemStats(&heap)
					}
				}})
				require.NoError(b, err)
			}
			b.ReportMetric(events*float64(b.N)/b.Elapsed().Seconds(), "events/s")
			b.ReportMetric(float64(heap.HeapAlloc)/(1<<20), "heap-MiB")
		})
		require.NoError(b, store.Close())
	}
}
