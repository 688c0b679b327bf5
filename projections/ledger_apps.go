package projections

import "errors"

// Beside each summary of the ledger is a row of its bills by application. Of those whose lines are all under the
// summary, only the largest can be in an answer, so the rest are summed. The others are passed on one by one.

func appBillsKey(level int, number int64) key { return key{appBillsRow, int64(level), number} }

// summarizeApps makes that row.
func (s *store) summarizeApps(level int, number int64) (encoder, error) {
	t := newTally(byApp, allTime)
	firstLeaf := number
	for range level {
		firstLeaf *= fanOut
	}
	if firstLeaf > 0 {
		err := s.view(ledgerKey(0, firstLeaf-1), func(data []byte) error {
			d := decoder{data: data}
			d.period()
			t.lastOlderApp = d.leaf().lastApp
			return d.err
		})
		if err != nil {
			return nil, err
		}
	}
	for child := number * fanOut; child < (number+1)*fanOut; child++ {
		if err := t.addRow(s, level-1, child); err != nil {
			return nil, err
		}
	}
	var e, whole, partial encoder
	t.ranking.trim()
	for _, row := range t.ranking.rows {
		whole.uint(uint64(row.app))
		whole.bill(&row.bill)
	}
	for app, b := range t.apps {
		partial.uint(uint64(app))
		partial.bill(b)
	}
	e.bytes(whole)
	e.bill(&t.ranking.rest)
	e.int(t.ranking.folded)
	e.bytes(partial)
	e.bytes(t.olderClosed)
	return e, nil
}

// addAppBills adds a row that summarizeApps made.
func (t *tally) addAppBills(data []byte) error {
	d := decoder{data: data}
	whole := decoder{data: d.bytes()}
	for whole.more() {
		t.ranking.add(ranked{app: int32(whole.uint()), bill: whole.bill()})
	}
	if rest, folded := d.bill(), d.int(); folded > 0 {
		if len(t.ranking.rows) < maxUsageRows {
			return errMalformed
		}
		t.ranking.trim()
		t.ranking.rest.add(&rest)
		t.ranking.folded += folded
	}
	partial := decoder{data: d.bytes()}
	for partial.more() {
		app, b := int32(partial.uint()), partial.bill()
		t.appBill(app).add(&b)
	}
	return errors.Join(t.addClosed(d.bytes()), whole.err, partial.err, d.err)
}

func (t *tally) addClosed(data []byte) error {
	d := decoder{data: data}
	for t.by == byApp && d.more() {
		if app := int32(d.uint()); app > t.lastOlderApp {
			t.settle(app)
		} else {
			t.olderClosed.uint(uint64(app))
		}
	}
	return d.err
}
