// Package outbox holds the rules by which a node tells the manager what became of its containers:
// number each transition, send it only once it is durable, date it anew for each try, and keep it until
// it is acknowledged. It does no I/O and reads no clock, so a node manager and the simulation share it.
package outbox

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
)

// Instant is a moment on a node's own clock.
type Instant[I any] interface {
	Since(earlier I) time.Duration
}

// Entry is a transition in the outbox. It is stored, so fields are only ever added.
type Entry[I Instant[I]] struct {
	Sequence uint64 `json:"-"`
	At       I
	Body     []byte // An encoded api.Transition.
}

// Outbox is not safe for concurrent use.
type Outbox[I Instant[I]] struct {
	numbered     uint64
	acknowledged uint64
	entries      []Entry[I] // Durable and not acknowledged.
}

// Restore returns the outbox of a disk that holds these entries, and has ever held those up to a number.
func Restore[I Instant[I]](highest uint64, entries []Entry[I]) *Outbox[I] {
	return &Outbox[I]{numbered: highest, entries: slices.Clone(entries)}
}

// Number makes the next entry. Store entries in this order, with no gap, and then call Stored.
func (o *Outbox[I]) Number(at I, body []byte) Entry[I] {
	o.numbered++
	return Entry[I]{Sequence: o.numbered, At: at, Body: body}
}

// Stored lets entries be sent. Before they are durable, a crash could give their numbers to others.
func (o *Outbox[I]) Stored(entries ...Entry[I]) { o.entries = append(o.entries, entries...) }

// Unsent returns the oldest entries that are not acknowledged, within the limits but at least one,
// and whether more follow.
func (o *Outbox[I]) Unsent(maxEntries, maxBytes int) (entries []Entry[I], more bool) {
	for i, entry := range o.entries {
		if maxBytes -= len(entry.Body); i == maxEntries || i > 0 && maxBytes < 0 {
			return slices.Clone(o.entries[:i]), true
		}
	}
	return slices.Clone(o.entries), false
}

// Acknowledge drops entries, which came from Unsent.
func (o *Outbox[I]) Acknowledge(entries []Entry[I]) {
	if len(entries) == 0 {
		return
	}
	o.acknowledged = max(o.acknowledged, entries[len(entries)-1].Sequence)
	for len(o.entries) > 0 && o.entries[0].Sequence <= o.acknowledged {
		o.entries[0] = Entry[I]{}
		o.entries = o.entries[1:]
	}
}

// Acknowledged is the number through which the disk may forget entries. It need not hurry: a
// transition sent twice does no harm.
func (o *Outbox[I]) Acknowledged() uint64 { return o.acknowledged }

// Date returns entries as they are to be sent now, so each try calls it anew. It leaves out those that
// are damaged, and names them in its error.
func Date[I Instant[I]](entries []Entry[I], now I) (transitions []*api.Transition, damage error) {
	transitions = make([]*api.Transition, 0, len(entries))
	for _, entry := range entries {
		transition := &api.Transition{}
		if err := proto.Unmarshal(entry.Body, transition); err != nil {
			damage = errors.Join(damage, fmt.Errorf("transition %d: %w", entry.Sequence, err))
			continue
		}
		transition.Sequence, transition.AgoMs = entry.Sequence, now.Since(entry.At).Milliseconds()
		transitions = append(transitions, transition)
	}
	return transitions, damage
}
