package projections

import (
	"cmp"
	"errors"
	"slices"

	"github.com/clew/clew/internal/cluster"
)

// grouping is what a tally keeps apart. Usage by queue and by user both come from that by payer.
type grouping int

const (
	byPayer grouping = iota
	byTags
	byApp
)

// maxGroups bounds a query's memory, at about 200 bytes for each. Applications that have closed do not count.
const maxGroups = 1 << 20

// nearbyApps is about how many applications are expected to be live together.
const nearbyApps = 1024

// group is a queue and a user, or a set of tags.
type group struct{ name, user string }

// tally sums the ledger and the running containers over a period.
type tally struct {
	by         grouping
	period     period
	maxGroups  int
	overflowed bool

	span    period // Of the rows that were added.
	advice  []advice
	groups  map[group]*bill
	apps    map[int32]*bill // Those that may have more lines.
	ranking ranking         // The others.
	spare   []*bill
	nearby  [nearbyApps]struct { // In front of apps, by the low bits of the sequence number.
		app  int32
		bill *bill
	}

	// In a tally for a summary, applications up to lastOlderApp may have lines before it, so none of them is settled.
	lastOlderApp int32
	olderClosed  encoder
}

func newTally(by grouping, period period) *tally {
	return &tally{by: by, period: period, maxGroups: maxGroups, groups: map[group]*bill{}, apps: map[int32]*bill{}}
}

func (t *tally) groupBill(g group) *bill {
	b := t.groups[g]
	if b == nil {
		b = &bill{}
		if t.overflowed = t.overflowed || len(t.groups) == t.maxGroups; !t.overflowed {
			t.groups[g] = b
		}
	}
	return b
}

func (t *tally) appBill(app int32) *bill {
	near := &t.nearby[uint32(app)%nearbyApps]
	if near.bill != nil && near.app == app {
		return near.bill
	}
	b := t.apps[app]
	if b == nil {
		if last := len(t.spare) - 1; last >= 0 {
			b, t.spare = t.spare[last], t.spare[:last]
		} else {
			b = &bill{}
		}
		t.apps[app] = b
	}
	near.app, near.bill = app, b
	return b
}

// settle ranks an application that will have no more lines, so that memory does not grow with history.
func (t *tally) settle(app int32) {
	if b := t.apps[app]; b != nil {
		t.ranking.add(ranked{app: app, bill: *b})
		delete(t.apps, app)
		*b, t.spare = bill{}, append(t.spare, b)
	}
}

// addRunning counts the containers that have not ended up to a time.
func (t *tally) addRunning(state *cluster.State, nowMs int64) {
	for _, app := range state.Apps {
		var b *bill
		var queue string
		for _, container := range app.Containers {
			switch {
			case t.by == byPayer && (b == nil || queue != container.Record.GetQueue()):
				queue = container.Record.GetQueue()
				b = t.groupBill(group{queue, app.Record.GetUser()})
			case b == nil && t.by == byTags:
				b = t.groupBill(group{name: tagKey(app.Record)})
			case b == nil:
				b = t.appBill(app.ID.Sequence)
			}
			c := chargeOf(container.Record, nowMs)
			b.charge(&c, t.period)
		}
	}
}

// addLedger adds the first so many leaves, oldest first, through the highest summaries that are complete.
func (t *tally) addLedger(s *store, leaves int64) error {
	for done := int64(0); done < leaves; {
		level, width := 0, int64(1)
		for ; width*fanOut <= leaves-done; width *= fanOut {
			level++
		}
		if err := t.addRow(s, level, done/width); err != nil {
			return err
		}
		done += width
	}
	return nil
}

func (t *tally) addRow(s *store, level int, number int64) error {
	if t.overflowed {
		return nil
	}
	descend, appBills := false, false
	err := s.view(ledgerKey(level, number), func(data []byte) (err error) {
		d := decoder{data: data}
		span := d.period()
		switch t.span.cover(span); {
		case !t.period.meets(span):
		case level == 0:
			err = t.addLeaf(d.leaf())
		case !t.period.contains(span):
			descend = true
		case t.by == byApp:
			appBills, err = true, t.addAdvice(d.bytes())
		default:
			advice, groups := d.bytes(), d.bytes()
			if t.by == byTags {
				if descend = !d.more(); descend {
					break
				}
				groups = d.bytes()
			}
			err = errors.Join(t.addAdvice(advice), t.addGroups(groups))
		}
		return errors.Join(err, d.err)
	})
	if appBills && err == nil {
		return s.view(appBillsKey(level, number), t.addAppBills)
	}
	for child := number * fanOut; descend && err == nil && child < (number+1)*fanOut; child++ {
		err = t.addRow(s, level-1, child)
	}
	return err
}

func (t *tally) addLeaf(l *leaf) error {
	bills := map[uint64]*bill{} // By the leaf's own numbers, which are quicker to look up than names.
	lines := decoder{data: l.lines}
	for next := (line{}); lines.more(); {
		lines.line(&next)
		if max(next.queue, next.user, next.tags) >= uint64(len(l.names)) {
			return errMalformed
		}
		if !t.period.meets(period{next.grantedMs, next.endedMs + 1}) {
			continue
		}
		if t.by == byApp {
			t.appBill(next.app).charge(&next.charge, t.period)
			continue
		}
		number, g := next.queue<<32|next.user, group{l.names[next.queue], l.names[next.user]}
		if t.by == byTags {
			number, g = next.tags, group{name: l.names[next.tags]}
		}
		b := bills[number]
		if b == nil {
			b = t.groupBill(g)
			bills[number] = b
		}
		b.charge(&next.charge, t.period)
	}
	return errors.Join(lines.err, t.addClosed(l.closed), t.addAdvice(l.advice))
}

func (t *tally) addAdvice(data []byte) error {
	d := decoder{data: data}
	for d.more() {
		if a := d.advice(); t.period.holds(a.closedMs) {
			t.advice = keepBest(t.advice, a)
		}
	}
	return d.err
}

func (t *tally) encodeGroups() (e encoder) {
	for g, b := range t.groups {
		e.string(g.name)
		e.string(g.user)
		e.bill(b)
	}
	return e
}

func (t *tally) addGroups(data []byte) error {
	d := decoder{data: data}
	for d.more() {
		g, b := group{d.string(), d.string()}, d.bill()
		t.groupBill(g).add(&b)
	}
	return d.err
}

// ranked is a row of the answer: a name's, or an application's.
type ranked struct {
	name string
	app  int32
	bill bill
}

func (a *ranked) compare(b *ranked) int {
	if order := b.bill[grantedMb].compare(a.bill[grantedMb]); order != 0 {
		return order
	}
	return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.app, b.app))
}

// ranking keeps the largest rows, and the sum of the rest.
type ranking struct {
	rows   []ranked
	rest   bill
	folded int64
}

func (r *ranking) add(row ranked) {
	switch {
	case row.bill == bill{}:
	case r.folded > 0 && row.compare(&r.rows[maxUsageRows-1]) > 0: // The first maxUsageRows are in order.
		r.rest.add(&row.bill)
		r.folded++
	default:
		if r.rows = append(r.rows, row); len(r.rows) == 2*maxUsageRows {
			r.trim()
		}
	}
}

func (r *ranking) trim() {
	slices.SortFunc(r.rows, func(a, b ranked) int { return a.compare(&b) })
	for ; len(r.rows) > maxUsageRows; r.rows = r.rows[:len(r.rows)-1] {
		r.rest.add(&r.rows[len(r.rows)-1].bill)
		r.folded++
	}
}
