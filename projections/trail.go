package projections

import (
	"fmt"
	"slices"

	"github.com/clew/clew/eventlog"
)

const (
	marksPerPage      = 256
	containersPerPage = 32
)

// mark is a commit that holds events of an application.
type mark struct {
	slot   eventlog.Slot
	offset eventlog.Offset
}

// trail is what an application leaves behind. A small one fits in the application's own row, so most
// applications cost one key. A large one has spilled its older part into pages.
type trail struct {
	sequence  int32
	record    []byte  // The encoded api.Application, once it is closed.
	markPages int64   // Full pages, which come before marks.
	marks     []mark  // Never empty.
	ended     []entry // Encoded containers that are in no page, by ordinal.
	launched  int64   // Ended containers that a node had accepted, and so has logs of.
	stored    bool    // The live state on disk includes it.
}

func (e *encoder) marks(marks []mark) {
	e.uint(uint64(len(marks)))
	var last mark
	for _, next := range marks {
		e.uint(uint64(next.slot - last.slot))
		e.uint(uint64(next.offset - last.offset))
		last = next
	}
}

func (d *decoder) marks() (marks []mark) {
	var last mark
	for count := d.uint(); count > 0 && d.err == nil; count-- {
		last = mark{last.slot + eventlog.Slot(d.uint()), last.offset + eventlog.Offset(d.uint())}
		marks = append(marks, last)
	}
	return marks
}

func (t *trail) encode(e encoder) encoder {
	e.bytes(t.record)
	e.uint(uint64(t.launched))
	e.uint(uint64(t.markPages))
	e.marks(t.marks)
	e.entries(t.ended)
	return e
}

func decodeTrail(sequence int32, data []byte) (trail, error) {
	d := decoder{data: data}
	t := trail{sequence: sequence, record: d.bytes(), launched: int64(d.uint()), markPages: int64(d.uint()), marks: d.marks(), ended: d.entries()}
	return t, d.err
}

// spill returns the pages to write, and the trail that is left once they are written.
func (t trail) spill(s *store, keepContainers int) (trail, []row, error) {
	var rows []row
	for ; len(t.marks) > marksPerPage; t.markPages++ {
		var page encoder
		page.marks(t.marks[:marksPerPage])
		rows = append(rows, plainRow(key{markPage, int64(t.sequence), t.markPages}, page))
		t.marks = t.marks[marksPerPage:]
	}
	if len(rows) > 0 {
		t.marks = slices.Clone(t.marks)
	}
	if len(t.ended) <= keepContainers {
		return t, rows, nil
	}
	pages := map[int64][]entry{}
	for _, container := range t.ended {
		page := container.number / containersPerPage
		pages[page] = append(pages[page], container)
	}
	for page, added := range pages {
		k := key{containerPage, int64(t.sequence), page}
		extended, err := s.extendPage(k, added)
		if err != nil {
			return t, nil, err
		}
		rows = append(rows, compressedRow(k, extended))
	}
	t.ended = nil
	return t, rows, nil
}

// marksAfter returns the first run of marks that lie after a slot, or none.
func (t trail) marksAfter(s *store, slot eventlog.Slot) ([]mark, error) {
	run := t.marks
	// The run is the first page that ends after the slot, and the unspilled marks if there is none.
	for low, high := int64(0), t.markPages; low < high && run[0].slot > slot; {
		middle := low + (high-low)/2
		var page []mark
		err := s.view(key{markPage, int64(t.sequence), middle}, func(data []byte) error {
			d := decoder{data: data}
			if page = d.marks(); len(page) != marksPerPage {
				return fmt.Errorf("%w: it has %d marks", errMalformed, len(page))
			}
			return d.err
		})
		if err != nil {
			return nil, err
		}
		if page[marksPerPage-1].slot > slot {
			run, high = page, middle
		} else {
			low = middle + 1
		}
	}
	for len(run) > 0 && run[0].slot <= slot {
		run = run[1:]
	}
	return run, nil
}
