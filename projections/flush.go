package projections

import (
	"fmt"
	"maps"
	"slices"

	"github.com/clew/clew/eventlog"
)

const (
	// schemaVersion rises with any change to the rows or to what is computed for them.
	schemaVersion = 4
	// livePartBytes keeps a part of the live state out of Badger's value log.
	livePartBytes = 128 << 10
	// The live state is written whole again once its changes outweigh it and this much, which bounds a restart's work.
	minChangeBytes = 1 << 20
)

// cursor is the root of the store. It is written last, and no row counts until a cursor covers it: a
// flush too large for one transaction may be cut short anywhere, and is then simply done again.
type cursor struct {
	position            eventlog.Position
	firstPart, nextPart int64         // Of the live state.
	wholeBytes          int64         // Of the live state when it was last written whole.
	changeBytes         int64         // Written since.
	leaves              int64         // Of the ledger.
	strips              [strips]int64 // Their lengths.
}

func (c cursor) encode() ([]byte, error) {
	position, err := c.position.MarshalBinary()
	var e encoder
	e.uint(schemaVersion)
	e.bytes(position)
	for _, n := range append([]int64{c.firstPart, c.nextPart, c.wholeBytes, c.changeBytes, c.leaves}, c.strips[:]...) {
		e.int(n)
	}
	return e, err
}

func decodeCursor(data []byte) (cursor, error) {
	d := decoder{data: data}
	if version := d.uint(); version != schemaVersion {
		return cursor{}, fmt.Errorf("they have schema version %d, and this build uses version %d", version, schemaVersion)
	}
	position := d.bytes()
	c := cursor{firstPart: d.int(), nextPart: d.int(), wholeBytes: d.int(), changeBytes: d.int(), leaves: d.int()}
	for at := range c.strips {
		c.strips[at] = d.int()
	}
	if d.err != nil {
		return c, fmt.Errorf("the cursor: %w", d.err)
	}
	err := c.position.UnmarshalBinary(position)
	return c, err
}

// flush moves the cursor up to the model's position. Queries go on meanwhile.
func (p *Projections) flush(m *model) error {
	if m.position == m.cursor.position {
		return nil
	}
	if !p.folder.intact() {
		return storeError{errRemoved}
	}
	// Rows are smaller than the events that they come from, but the whole live state may be due.
	if err := p.checkRoom(int64(m.weight) + m.cursor.wholeBytes); err != nil {
		return err
	}
	next, spilled, err := m.write()
	if err != nil {
		return storeError{err}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for t, after := range spilled {
		*t = after
	}
	m.cursor, m.cramped = next, false
	m.forget()
	return nil
}

// write stores what is unflushed, and changes nothing in memory. It returns the new cursor, and the
// live trails as they are without what has gone into pages.
func (m *model) write() (cursor, map[*trail]trail, error) {
	next := m.cursor
	next.position = m.position
	rows, err := m.historyRows()
	if err != nil {
		return next, nil, err
	}
	spilled := make(map[*trail]trail, len(m.changes.trails))
	for t := range m.changes.trails {
		after, pages, err := t.spill(m.store, 0)
		if err != nil {
			return next, nil, err
		}
		after.stored = true
		spilled[t], rows = after, append(rows, pages...)
	}
	if filled := m.ledger.leaf; !filled.empty() {
		filled.lastApp = m.state.Cluster.GetLastApplication()
		leaf, err := m.store.addLeaf(next.leaves, filled)
		if err != nil {
			return next, nil, err
		}
		rows, next.leaves = append(rows, leaf...), next.leaves+1
	}
	parts, err := m.stripRows(&next)
	if err != nil {
		return next, nil, err
	}
	rows = slices.Concat(rows, parts, m.liveRows(&next, spilled))

	root, err := next.encode()
	if err != nil {
		return next, nil, err
	}
	rows = append(rows, plainRow(key{kind: cursorRow}, root))
	for part := m.cursor.firstPart; part < next.firstPart; part++ {
		rows = append(rows, row{key: key{kind: livePart, minor: part}})
	}
	return next, spilled, m.store.write(rows)
}

// historyRows returns the rows of the applications that have closed.
func (m *model) historyRows() ([]row, error) {
	var rows []row
	var scratch encoder
	for _, t := range m.closed {
		after, pages, err := t.spill(m.store, containersPerPage)
		if err != nil {
			return nil, err
		}
		scratch = after.encode(scratch[:0])
		rows = append(append(rows, pages...), compressedRow(key{kind: appRow, major: int64(t.sequence)}, scratch))
	}
	pages := maps.Clone(m.index)
	for page, added := range m.kept {
		pages[key{kind: keptPage, major: page}] = added
	}
	for k, added := range pages {
		extended, err := m.store.extendPage(k, added)
		if err != nil {
			return nil, err
		}
		rows = append(rows, plainRow(k, extended))
	}
	return rows, nil
}

// liveRows returns the next parts of the live state, and notes them in the cursor.
func (m *model) liveRows(next *cursor, spilled map[*trail]trail) (rows []row) {
	records, written := m.changes, &next.changeBytes
	if next.nextPart == 0 || next.changeBytes > max(2*next.wholeBytes, minChangeBytes) {
		records, written = m.everything(), &next.wholeBytes
		next.firstPart, next.wholeBytes, next.changeBytes = next.nextPart, 0, 0
	}
	m.encodeLive(records, spilled, func(part []byte) {
		rows = append(rows, compressedRow(key{kind: livePart, minor: next.nextPart}, part))
		next.nextPart++
		*written += int64(len(part))
	})
	return rows
}
