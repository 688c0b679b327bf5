package projections

import (
	"math/bits"

	"github.com/clew/clew/internal/cluster"
)

// A timeline is a tape that gives a sheet of named rows as it was at any time. A row has a record, which a
// change replaces, and levels, to which it adds. Each commit that changes some rows writes one frame. A segment
// begins with the whole sheet and then grows to three times that, so a moment costs as much as the cluster was
// large, however long its history.

// The levels of a row. A node has the first two kinds, and a queue all.
const (
	containersLevel = 0
	allocatedLevel  = containersLevel + 1
	pendingLevel    = allocatedLevel + cluster.MaxResources
	mastersLevel    = pendingLevel + cluster.MaxResources
)

const (
	pendingContainersLevel = mastersLevel + cluster.MaxResources + iota
	activeLevel
	waitingLevel
	// These count applications, in the order of api.ApplicationState.
	acceptedLevel
	runningLevel
	finishedLevel
	failedLevel
	killedLevel
	allLevels
)

type levels [allLevels]int64

var widths = [timelines]int{nodesTape: pendingLevel, queuesTape: allLevels}

// averaged are the levels of a queue that are also summed over time.
var averaged = [...]int{
	allocatedLevel + cluster.Memory, allocatedLevel + cluster.Vcores, pendingLevel + cluster.Memory, pendingLevel + cluster.Vcores,
	containersLevel, acceptedLevel, runningLevel, waitingLevel,
}

// areas are level-milliseconds since the log began, in the order of averaged.
type areas [len(averaged)]amount

func (a *areas) add(other *areas) {
	for i := range a {
		a[i].add(other[i])
	}
}

func addLevels(sum, other []int64, times int64) {
	for i, level := range other {
		sum[i] += level * times
	}
}

func resourcesAt(levels []int64, first int) cluster.Resources {
	return cluster.Resources(levels[first : first+cluster.MaxResources])
}

// A change begins with the name of its row and a mask, whose higher bits say which levels follow.
const (
	hasRecord = 1 << iota
	hasAreas
	levelShift = iota
)

// change writes one. A record that is nil stays as it is, and one that is empty is removed.
func (e *encoder) change(name string, record []byte, added []int64) {
	var mask uint64
	if record != nil {
		mask = hasRecord
	}
	e.changeWith(name, mask, record, added)
}

func (e *encoder) changeWith(name string, mask uint64, record []byte, added []int64) {
	for i, level := range added {
		if level != 0 {
			mask |= 1 << (levelShift + i)
		}
	}
	if mask == 0 {
		return
	}
	e.string(name)
	if e.uint(mask); mask&hasRecord != 0 {
		e.bytes(record)
	}
	for _, level := range added {
		if level != 0 {
			e.int(level)
		}
	}
}

type sheetRow struct {
	record    []byte // Part of the segment.
	levels    []int64
	areas     *areas // Of a queue, up to changedMs.
	changedMs int64
}

// areasAt returns the areas up to a time since the last change.
func (r *sheetRow) areasAt(timeMs int64) areas {
	sum := *r.areas
	for i, level := range averaged {
		sum[i].add(product(r.levels[level], timeMs-r.changedMs))
	}
	return sum
}

// sheet plays a timeline.
type sheet struct {
	tape   tapeID
	rows   map[string]*sheetRow
	number int64 // Of the segment.
	frames decoder
}

func newSheet(tape tapeID) *sheet {
	return &sheet{tape: tape, rows: map[string]*sheetRow{}, number: -1}
}

// seek brings the sheet to a time, which is not before the last that it was brought to.
func (s *sheet) seek(r *tapeReader, timeMs int64) error {
	number, err := r.lastSegment(s.tape, func(at start) bool { return at.timeMs <= timeMs })
	if err == nil && number != s.number {
		for _, row := range s.rows { // They are used again, as a series reads the same rows in many segments.
			if row.record = nil; row.areas != nil {
				*row.areas = areas{}
			}
			clear(row.levels)
		}
		s.number, s.frames = number, decoder{}
		s.frames.data, _, err = r.segment(s.tape, number)
	}
	if err != nil {
		return err
	}
	return s.play(timeMs)
}

func (s *sheet) play(throughMs int64) error {
	for s.frames.more() {
		next := s.frames
		timeMs, body := next.frame()
		if timeMs > throughMs && next.err == nil {
			break
		}
		changes := decoder{data: body}
		for changes.more() {
			s.apply(&changes, timeMs)
		}
		if s.frames = next; changes.err != nil {
			return changes.err
		}
	}
	return s.frames.err
}

func (s *sheet) row(name []byte) *sheetRow {
	row := s.rows[string(name)]
	if row == nil {
		row = &sheetRow{levels: make([]int64, widths[s.tape])}
		if s.rows[string(name)] = row; s.tape == queuesTape {
			row.areas = &areas{}
		}
	}
	return row
}

func (s *sheet) apply(d *decoder, timeMs int64) {
	row, mask := s.row(d.bytes()), d.uint()
	if bits.Len64(mask) > levelShift+len(row.levels) || mask&hasAreas != 0 && row.areas == nil {
		d.fail()
		return
	}
	if row.areas != nil {
		*row.areas, row.changedMs = row.areasAt(timeMs), timeMs
	}
	if mask&hasRecord != 0 {
		row.record = d.bytes()
	}
	for present := mask >> levelShift; present != 0; present &= present - 1 {
		row.levels[bits.TrailingZeros64(present)] += d.int()
	}
	if mask&hasAreas != 0 {
		row.changedMs = d.int()
		for i := range row.areas {
			row.areas[i] = amount{d.uint(), d.uint()}
		}
	}
}

// whole returns the changes that make the sheet from nothing.
func (s *sheet) whole() (e encoder) {
	for name, row := range s.rows {
		var mask uint64
		if len(row.record) > 0 {
			mask |= hasRecord
		}
		if row.areas != nil {
			mask |= hasAreas
		}
		if e.changeWith(name, mask, row.record, row.levels); row.areas != nil {
			e.int(row.changedMs)
			for _, area := range row.areas {
				e.uint(area.high)
				e.uint(area.low)
			}
		}
	}
	return e
}

// extend adds a commit's changes to a timeline.
func (m *model) extend(t tapeID, timeMs int64, changes []byte) error {
	if len(changes) == 0 {
		return nil
	}
	if len(m.open[t]) == 0 {
		m.startSegment(t, timeMs)
	}
	m.open[t] = append(m.open[t], m.addFrame(t, timeMs, changes)...)

	first := decoder{data: m.open[t]}
	if first.frame(); len(first.data)-first.at < max(2*first.at, segmentBytes) {
		return nil
	}
	s := newSheet(t)
	s.frames.data = m.open[t]
	if err := s.play(timeMs); err != nil {
		return err
	}
	if t == queuesTape {
		s.foldIdleQueues(timeMs)
	}
	m.startSegment(t, timeMs)
	m.open[t] = append([]byte(nil), m.addFrame(t, timeMs, s.whole())...)
	return nil
}
