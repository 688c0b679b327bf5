package sim

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/clew/clew/api"
	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/internal/cluster"
)

// term names one period of leadership. Rivals may claim one epoch, so it takes the process's URL too.
type term struct {
	url   string
	epoch int64
}

// mark is a number of events into a term.
type mark struct {
	term   term
	events uint64
}

// audit reads each record as it lands, and holds the log against what the world really did.
type audit struct {
	w         *world
	reader    *eventlog.Reader
	state     *cluster.State
	processes map[string]*process // By URL.

	firstFor  map[eventlog.Slot]eventlog.Record
	writer    eventlog.WriterID
	at        mark
	termBegan time.Duration
	durable   map[term]uint64
	expected  map[mark]*api.State

	apps       map[string]*appFacts
	containers map[string]*containerFacts
	held       map[string]*api.Resource // By node.
	// slowestReport is the longest that a report took to reach a manager. A bill may be that much too long.
	slowestReport time.Duration
}

func newAudit(w *world) *audit {
	return &audit{
		w: w, reader: eventlog.NewReader(w.broker.topic, eventlog.Position{}), state: cluster.New(), processes: map[string]*process{},
		firstFor: map[eventlog.Slot]eventlog.Record{}, durable: map[term]uint64{}, expected: map[mark]*api.State{},
		apps: map[string]*appFacts{}, containers: map[string]*containerFacts{}, held: map[string]*api.Resource{},
	}
}

// slotOf reads a record as docs/log-format.md describes it, so that the rule is checked by other code than its own.
func slotOf(record []byte) (eventlog.Slot, bool) {
	if string(record[:4]) != "\x89CLW" {
		return 0, false
	}
	return eventlog.Slot(binary.BigEndian.Uint64(record[38:])), true
}

func (a *audit) read(record eventlog.Record) {
	w := a.w
	slot, ours := slotOf(record.Value)
	first, taken := a.firstFor[slot]
	switch {
	case !ours:
		w.note("log", "offset %d is foreign", record.Offset)
	case !taken:
		a.firstFor[slot] = record
	case string(first.Value) == string(record.Value):
		w.saw(repeatedCommit)
		w.note("log", "offset %d repeats slot %d", record.Offset, slot)
	default:
		w.saw(lostRace)
		w.note("log", "offset %d loses the race for slot %d", record.Offset, slot)
	}
	commit, err := a.reader.Next(context.Background())
	switch wins := ours && !taken; {
	case err != nil && !errors.Is(err, io.EOF):
		w.fail(durability, "%v", err)
	case wins != (err == nil):
		w.fail(durability, "offset %d is the first for its slot: %t; a reader takes it: %t", record.Offset, wins, err == nil)
	case wins:
		a.apply(commit)
	}
}

func (a *audit) apply(commit eventlog.Commit) {
	w := a.w
	var batch api.EventBatch
	if err := proto.Unmarshal(commit.Payload, &batch); err != nil {
		w.fail(oneState, "slot %d: %v", commit.Slot, err)
	}
	if commit.Writer != a.writer {
		a.beginTerm(commit, batch.GetEvents())
	}
	for _, event := range batch.GetEvents() {
		if w.tracing {
			w.note("log", "slot %d: %s", commit.Slot, describe(event))
		}
		w.saw(sight(cluster.KindOf(event)))
		a.judge(event)
		if err := a.state.Apply(event); err != nil {
			w.fail(oneState, "slot %d: %v", commit.Slot, err)
			return
		}
		a.at.events++
		if live := a.expected[a.at]; live != nil {
			a.compare("the leader had", live)
		}
	}
	a.durable[a.at.term] = a.at.events
	a.state.Advance(uint64(commit.Slot), commit.TimeMs)
}

func (a *audit) beginTerm(commit eventlog.Commit, events []*api.Event) {
	for _, event := range events {
		if elected := event.GetLeaderElected(); elected != nil {
			if last := a.state.Cluster.GetLeader(); last != nil && last.GetManagerId() != elected.GetLeader().GetManagerId() {
				a.w.saw(takeover)
			}
			a.writer, a.termBegan = commit.Writer, a.w.now()
			a.at = mark{term: term{elected.GetLeader().GetUrl(), int64(elected.GetEpoch())}}
			return
		}
	}
	a.w.fail(durability, "slot %d is by a writer that does not lead", commit.Slot)
}

// expect takes a leader's live state, to compare when the log has got as far.
func (a *audit) expect(at mark, live *api.State) {
	if at == a.at {
		a.compare("the leader had", live)
	} else {
		a.expected[at] = live
	}
}

// compare leaves out the slot and its time, which a leader knows before the log does.
func (a *audit) compare(who string, other *api.State) {
	a.w.saw(comparison)
	replayed := a.state.Export()
	other.Cluster = proto.CloneOf(other.GetCluster())
	other.Cluster.Slot, other.Cluster.TimeMs = replayed.GetCluster().GetSlot(), replayed.GetCluster().GetTimeMs()
	if !bytes.Equal(encode(replayed), encode(other)) { // Several times as fast as proto.Equal.
		a.w.fail(oneState, "%s a state that is not the log's:\n%s", who, cmp.Diff(replayed, other, protocmp.Transform()))
	}
}

func encode(message proto.Message) []byte {
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(message)
	if err != nil {
		panic(err)
	}
	return data
}
