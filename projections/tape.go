package projections

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
)

// A tape is a run of frames in the order of time, which only grows. It is cut into segments, and has a list of
// where and when each begins. The frames and the list are each a strip of bytes, stored in parts.
type tapeID int

const (
	settingsTape tapeID = iota
	nodesTape
	queuesTape
	waitsTape
	auditTape
	tapes

	// The tapes before the audit trail's are timelines.
	timelines = auditTape
)

type stripID int

const (
	strips = 2 * tapes

	stripPartBytes = 32 << 10
	// segmentBytes is the least that a segment holds after its first frame.
	segmentBytes = 32 << 10
	startBytes   = 16
)

func (t tapeID) frames() stripID { return stripID(2 * t) }
func (t tapeID) starts() stripID { return stripID(2*t + 1) }

func (s stripID) part(number int64) key { return key{stripPart, int64(s), number} }

// start is the beginning of a segment.
type start struct{ timeMs, offset int64 }

func (m *model) tapeEnd(t tapeID) int64 {
	return m.cursor.strips[t.frames()] + int64(len(m.tails[t.frames()]))
}

func (m *model) startSegment(t tapeID, timeMs int64) {
	tail := &m.tails[t.starts()]
	*tail = binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(*tail, uint64(timeMs)), uint64(m.tapeEnd(t)))
}

// addFrame returns the frame as it is stored.
func (m *model) addFrame(t tapeID, timeMs int64, body []byte) []byte {
	tail := &m.tails[t.frames()]
	before := len(*tail)
	tail.int(timeMs)
	tail.bytes(body)
	return (*tail)[before:]
}

func (d *decoder) frame() (timeMs int64, body []byte) { return d.int(), d.bytes() }

// stripRows returns the parts that the unflushed ends of the strips make or lengthen, and notes them in the cursor.
func (m *model) stripRows(next *cursor) ([]row, error) {
	var rows []row
	reader := m.tapeReader()
	for at, tail := range m.tails {
		if len(tail) == 0 {
			continue
		}
		id, number := stripID(at), next.strips[at]/stripPartBytes
		next.strips[at] += int64(len(tail))
		data, err := reader.read(id, number*stripPartBytes, next.strips[at])
		if err != nil {
			return nil, err
		}
		for part := range slices.Chunk(data, stripPartBytes) {
			rows, number = append(rows, compressedRow(id.part(number), part)), number+1
		}
	}
	return rows, nil
}

// tapeReader is the tapes at one moment. It needs no lock, and belongs to one goroutine.
type tapeReader struct {
	store  *store
	stored [strips]int64
	tails  [strips]encoder
	listed map[key][]byte // The parts of lists of segments that it has read.
}

func (m *model) tapeReader() *tapeReader {
	return &tapeReader{store: m.store, stored: m.cursor.strips, tails: m.tails, listed: map[key][]byte{}}
}

func (r *tapeReader) length(id stripID) int64 { return r.stored[id] + int64(len(r.tails[id])) }

// part returns as much of a part as the cursor covers. The store may have more.
func (r *tapeReader) part(id stripID, number int64) ([]byte, error) {
	k, size := id.part(number), min(stripPartBytes, r.stored[id]-number*stripPartBytes)
	if data := r.listed[k]; data != nil {
		return data, nil
	}
	data, err := r.store.get(k)
	if err != nil {
		return nil, err
	} else if int64(len(data)) < size {
		return nil, fmt.Errorf("the end of %s %w", k, errMissing)
	}
	if id == tapeID(id/2).starts() {
		r.listed[k] = data[:size]
	}
	return data[:size], nil
}

func (r *tapeReader) read(id stripID, from, to int64) ([]byte, error) {
	if from < 0 || from > to || to > r.length(id) {
		return nil, errMalformed
	}
	data, stored := make([]byte, 0, to-from), r.stored[id]
	for from < min(to, stored) {
		part, err := r.part(id, from/stripPartBytes)
		if err != nil {
			return nil, err
		}
		part = part[from%stripPartBytes:]
		part = part[:min(int64(len(part)), to-from)]
		data, from = append(data, part...), from+int64(len(part))
	}
	if from < to {
		data = append(data, r.tails[id][from-stored:to-stored]...)
	}
	return data, nil
}

func (r *tapeReader) segments(t tapeID) int64 { return r.length(t.starts()) / startBytes }

// start returns the beginning of a segment. After the last comes the end of the tape.
func (r *tapeReader) start(t tapeID, segment int64) (start, error) {
	if segment == r.segments(t) {
		return start{offset: r.length(t.frames())}, nil
	}
	data, err := r.read(t.starts(), segment*startBytes, (segment+1)*startBytes)
	if err != nil {
		return start{}, err
	}
	return start{int64(binary.LittleEndian.Uint64(data)), int64(binary.LittleEndian.Uint64(data[8:]))}, nil
}

// lastSegment returns the last whose start passes a test that the earlier ones pass too, or -1.
func (r *tapeReader) lastSegment(t tapeID, passes func(start) bool) (int64, error) {
	low, high := int64(0), r.segments(t)
	for low < high {
		middle := low + (high-low)/2
		at, err := r.start(t, middle)
		if err != nil {
			return 0, err
		} else if passes(at) {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low - 1, nil
}

// segment returns a segment's frames, and where they begin. Segment -1 has none.
func (r *tapeReader) segment(t tapeID, number int64) (frames []byte, offset int64, _ error) {
	if number < 0 {
		return nil, 0, nil
	}
	from, err := r.start(t, number)
	if err != nil {
		return nil, 0, err
	}
	to, err := r.start(t, number+1)
	if err != nil {
		return nil, 0, err
	}
	frames, err = r.read(t.frames(), from.offset, to.offset)
	return frames, from.offset, err
}

// loadSegments reads the segments that are still being added to.
func (m *model) loadSegments() error {
	reader := m.tapeReader()
	for t := range tapes {
		frames, _, err := reader.segment(t, reader.segments(t)-1)
		if err != nil {
			return err
		}
		if m.open[t] = frames; t < timelines {
			// Damage is found now, when it means a rebuild, and not when the segment is closed.
			s := newSheet(t)
			s.frames.data = frames
			if err := s.play(math.MaxInt64); err != nil {
				return err
			}
		}
	}
	return nil
}
