package projections

import (
	"slices"
	"strings"
	"sync"

	"github.com/clew/clew/api"
	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/internal/cluster"
)

// model is the live state, the history since the last flush, and the store that holds the rest.
// Its slices only grow, and are replaced by a flush, so a query may keep reading one after it lets go of the lock.
type model struct {
	store    *store
	cursor   cursor // As last written.
	state    *cluster.State
	position eventlog.Position
	torn     bool // A commit was applied in part, so nothing may be written.
	cramped  bool // The last flush found no room.

	trails map[int32]*trail // By sequence number: of issued ids and live applications.
	unflushed

	chronicle *chronicle
	open      [tapes][]byte // The last segment of each, flushed or not.

	applying mark
	latest   *trail // Most changes are to the same application as the one before.

	waking  sync.Mutex              // Queries add to wakeups under the read lock.
	wakeups map[int32]chan struct{} // Closed at an application's next event.
}

// unflushed is what has happened since the cursor.
type unflushed struct {
	weight  int
	changes changes
	closed  map[int32]*trail
	index   map[key][]entry   // Summaries and texts, by page.
	kept    map[int64][]entry // By page.
	tails   [strips]encoder
	ledger  ledgerBuilder
}

func newModel(store *store) *model {
	m := &model{store: store, trails: map[int32]*trail{}, wakeups: map[int32]chan struct{}{}}
	m.forget()
	m.adopt(cluster.New())
	return m
}

func (m *model) adopt(state *cluster.State) {
	m.state, m.chronicle = state, newChronicle(state)
	state.Observe(observer{model: m})
}

// forget drops what has been flushed.
func (m *model) forget() {
	m.unflushed = unflushed{changes: newChanges(), closed: map[int32]*trail{}, index: map[key][]entry{}, kept: map[int64][]entry{}}
}

func (m *model) apply(c *commit, watch Watcher) error {
	m.applying = mark{slot: c.Slot, offset: c.Offset}
	if err := c.applyTo(m.state, watch); err != nil {
		m.torn = true
		return err
	}
	for _, event := range c.events {
		// To an observer, an id that expires looks like one that is used.
		if expired := event.GetApplicationIdExpired(); expired != nil {
			id, _ := cluster.ParseAppID(expired.GetApplicationId()) // Apply has parsed it.
			m.close(m.touch(id), nil)
		} else if kept := event.GetLogsKept(); kept != nil {
			m.noteKept(c, kept)
		}
		m.audit(c, event)
	}
	for t, changes := range m.chronicle.take() {
		if err := m.extend(tapeID(t), c.TimeMs, changes); err != nil {
			m.torn = true
			return err
		}
	}
	m.position = c.Position
	m.weight += c.weight
	return nil
}

// touch notes that the commit being applied has an event of an application.
func (m *model) touch(id cluster.AppID) *trail {
	t := m.latest
	if t == nil || t.sequence != id.Sequence {
		if t = m.trails[id.Sequence]; t == nil {
			t = &trail{sequence: id.Sequence}
			m.trails[id.Sequence] = t
		}
		m.latest = t
	}
	if last := len(t.marks) - 1; last >= 0 && t.marks[last] == m.applying {
		return t
	}
	t.marks = append(t.marks, m.applying)
	m.changes.trails[t] = struct{}{}
	if wakeup := m.wakeups[t.sequence]; wakeup != nil {
		close(wakeup)
		delete(m.wakeups, t.sequence)
	}
	return t
}

// close moves an application, or with no record an expired id, from the live state to history.
func (m *model) close(t *trail, record *api.Application) {
	var summary, text []byte
	if record != nil {
		t.record, summary, text = marshal(nil, record), summarize(record), searchText(record)
	}
	m.closed[t.sequence], m.latest = t, nil
	delete(m.trails, t.sequence)
	m.changes.dropTrail(t)
	place := placeInPage(t.sequence)
	summaries, texts := key{kind: indexPage, major: indexPageOf(t.sequence)}, key{kind: textPage, major: indexPageOf(t.sequence)}
	m.index[summaries], m.index[texts] = append(m.index[summaries], entry{place, summary}), append(m.index[texts], entry{place, text})
}

// wakeup returns a channel that is closed at an application's next event, or when the model is given up.
func (m *model) wakeup(sequence int32) <-chan struct{} {
	m.waking.Lock()
	defer m.waking.Unlock()
	if m.wakeups[sequence] == nil {
		m.wakeups[sequence] = make(chan struct{})
	}
	return m.wakeups[sequence]
}

func (m *model) wakeAll() {
	for _, wakeup := range m.wakeups {
		close(wakeup)
	}
	clear(m.wakeups)
}

// observer keeps a model in step with its state.
type observer struct {
	cluster.Unobserved
	*model
}

func (o observer) ConfigChanged()                   { o.changes.config = true }
func (o observer) NodeChanged(node *cluster.Node)   { o.changes.nodes[node] = struct{}{} }
func (o observer) NodeForgotten(node *cluster.Node) { o.changes.dropNode(node) }
func (o observer) IssuedChanged(id cluster.AppID)   { o.touch(id) }
func (o observer) AppChanged(app *cluster.App)      { o.touch(app.ID) }

func (o observer) AppClosed(app *cluster.App) {
	o.close(o.touch(app.ID), app.Record)
	o.ledger.addClosed(app, o.state.Config)
}

func (o observer) ContainerGranted(c *cluster.Container) { o.changes.containers[c] = unstored }

func (o observer) ContainerChanged(c *cluster.Container) {
	o.touch(c.App.ID)
	if _, known := o.changes.containers[c]; !known {
		o.changes.containers[c] = stored
	}
}

func (o observer) ContainerEnded(c *cluster.Container) {
	t := o.touch(c.App.ID)
	t.ended = append(t.ended, entry{c.Record.GetOrdinal(), marshal(nil, c.Record)})
	if c.Record.GetLocalizingMs() != 0 {
		t.launched++
	}
	o.changes.dropContainer(c)
	o.ledger.addContainer(c)
}

// tagKey names an application's whole set of tags, so that each application is in one group.
func tagKey(app *api.Application) string {
	tags := app.GetSubmission().GetTags()
	switch len(tags) {
	case 0:
		return noTags
	case 1:
		return tags[0]
	}
	tags = slices.Clone(tags)
	slices.Sort(tags)
	return strings.Join(slices.Compact(tags), ",")
}
