package projections

import (
	"encoding/binary"
	"errors"

	"google.golang.org/protobuf/proto"
)

var errMalformed = errors.New("the row is malformed")

// encoder packs the fields of a row.
type encoder []byte

func (e *encoder) uint(n uint64) { *e = binary.AppendUvarint(*e, n) }
func (e *encoder) int(n int64)   { *e = binary.AppendVarint(*e, n) }

func (e *encoder) bytes(b []byte) {
	e.uint(uint64(len(b)))
	*e = append(*e, b...)
}

func (e *encoder) string(s string) {
	e.uint(uint64(len(s)))
	*e = append(*e, s...)
}

// marshal encodes part of the state. That cannot fail, as all its text came from decoded events.
func marshal(buffer []byte, message proto.Message) []byte {
	data, err := proto.MarshalOptions{}.MarshalAppend(buffer, message)
	if err != nil {
		panic(err)
	}
	return data
}

// decoder reads what an encoder wrote. After a fault it yields zeros, and remembers.
type decoder struct {
	data []byte
	at   int // An index, since moving a slice along would cost a write barrier at each number.
	err  error
}

func (d *decoder) more() bool { return d.at < len(d.data) }
func (d *decoder) fail()      { d.at, d.err = len(d.data), errMalformed }

func (d *decoder) uint() (n uint64) {
	for shift := 0; d.at < len(d.data) && shift < 64; shift += 7 {
		b := d.data[d.at]
		d.at++
		if n |= uint64(b&0x7f) << shift; b < 0x80 {
			return n
		}
	}
	d.fail()
	return 0
}

func (d *decoder) int() int64 {
	n := d.uint()
	return int64(n>>1) ^ -int64(n&1)
}

// bytes returns a part of the row, not a copy.
func (d *decoder) bytes() []byte {
	size := d.uint()
	if size > uint64(len(d.data)-d.at) {
		d.fail()
		return nil
	}
	d.at += int(size)
	return d.data[d.at-int(size) : d.at : d.at]
}

func (d *decoder) string() string { return string(d.bytes()) }

// entry is a numbered item of a page.
type entry struct {
	number int64
	data   []byte
}

func (e *encoder) entries(entries []entry) {
	for _, entry := range entries {
		e.uint(uint64(entry.number))
		e.bytes(entry.data)
	}
}

func (d *decoder) entry() entry { return entry{int64(d.uint()), d.bytes()} }

func (d *decoder) entries() (entries []entry) {
	for d.more() {
		entries = append(entries, d.entry())
	}
	return entries
}

// extendPage returns a stored page with more entries. They replace any with the same numbers, which
// a flush that never reached its cursor may have left.
func (s *store) extendPage(k key, added []entry) ([]byte, error) {
	var page encoder
	page.entries(added)
	err := s.view(k, func(stored []byte) error {
		replaced := make(map[int64]bool, len(added))
		for _, entry := range added {
			replaced[entry.number] = true
		}
		d := decoder{data: stored}
		for d.more() {
			if old := d.entry(); !replaced[old.number] {
				page.entries([]entry{old})
			}
		}
		return d.err
	})
	if errors.Is(err, errMissing) {
		return page, nil // If it should have been there, its readers will notice.
	}
	return page, err
}
