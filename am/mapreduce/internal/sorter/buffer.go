package sorter

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/bits"
	"unsafe"

	"golang.org/x/sys/unix"
)

// entry stands for a record while it is sorted, so that most steps never touch the record.
type entry struct {
	prefix            uint64
	offset, partition uint32
}

const (
	entryBytes = int(unsafe.Sizeof(entry{}))
	// windowBytes of a key make a prefix. Its last byte counts them, and is more if the key goes on.
	windowBytes = 7
	// smallSort is the size below which insertion beats a pass of the radix sort.
	smallSort = 40
	warmBatch = 64
)

// buffer holds records in one mapping, outside the heap so that its size is all that it ever takes.
// Records grow from the front and entries from the back. The gap is kept wide enough for a copy of the entries.
type buffer struct {
	memory      []byte
	slots       []entry // The same memory.
	used, count int
	touched     byte // It keeps the loads of warm from being optimized away.
}

func newBuffer(size int) (*buffer, error) {
	memory, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		return nil, fmt.Errorf("getting %d bytes to sort in: %w", size, err)
	}
	return &buffer{memory: memory, slots: unsafe.Slice((*entry)(unsafe.Pointer(&memory[0])), size/entryBytes)}, nil
}

func (b *buffer) free() {
	if b.memory != nil {
		_ = unix.Munmap(b.memory)
		b.memory, b.slots = nil, nil
	}
}

// add returns false if there is no room.
func (b *buffer) add(partition int, key, value []byte) bool {
	if b.used+maxHeaderBytes+len(key)+len(value) > (len(b.slots)-2*(b.count+1))*entryBytes {
		return false
	}
	b.count++
	b.slots[len(b.slots)-b.count] = entry{prefixOf(key), uint32(b.used), uint32(partition)}
	record := binary.AppendUvarint(binary.AppendUvarint(b.memory[:b.used], uint64(len(key))), uint64(len(value)))
	b.used = len(append(append(record, key...), value...))
	return true
}

func (b *buffer) record(e entry) (key, value []byte) {
	data := b.memory[e.offset:]
	keyBytes, valueBytes, header := readHeader(data)
	return data[header : header+keyBytes], data[header+keyBytes : header+keyBytes+valueBytes]
}

// warm brings the next records into the cache. In sorted order each is a miss, and here the misses overlap.
func (b *buffer) warm(entries []entry) {
	var touched byte
	for _, e := range entries[:min(len(entries), warmBatch)] {
		touched += b.memory[e.offset] + b.memory[e.offset+uint32(entryBytes)] // The entries lie beyond the last record.
	}
	b.touched = touched
}

func (b *buffer) key(e entry) []byte {
	key, _ := b.record(e)
	return key
}

func prefixOf(key []byte) uint64 {
	if len(key) > windowBytes {
		return binary.BigEndian.Uint64(key)&^0xFF | (windowBytes + 1)
	}
	prefix := uint64(len(key))
	for i, b := range key {
		prefix |= uint64(b) << (56 - 8*i)
	}
	return prefix
}

func goesOn(prefix uint64) bool { return byte(prefix) > windowBytes }

// drain visits each partition that has records, with its entries in order, and empties the buffer.
// Equal keys keep the order in which they were added.
func (b *buffer) drain(partitions int, visit func(partition int, entries []entry) error) error {
	end := len(b.slots)
	added, grouped := b.slots[end-b.count:], b.slots[end-2*b.count:end-b.count]
	b.used, b.count = 0, 0
	ends := make([]int, partitions+1)
	for _, e := range added {
		ends[e.partition+1]++
	}
	for p := range partitions {
		ends[p+1] += ends[p]
	}
	for i := len(added) - 1; i >= 0; i-- {
		grouped[ends[added[i].partition]] = added[i]
		ends[added[i].partition]++
	}
	for p, start := 0, 0; p < partitions; p, start = p+1, ends[p] {
		if entries := grouped[start:ends[p]]; len(entries) > 0 {
			b.sort(entries, added, 0)
			if err := visit(p, entries); err != nil {
				return err
			}
		}
	}
	return nil
}

// sort is a stable radix sort of entries whose keys agree before depth, where their prefixes begin.
func (b *buffer) sort(entries, scratch []entry, depth int) {
	if len(entries) < smallSort {
		b.insertionSort(entries, depth)
		return
	}
	differing := differingBits(entries)
	for ; differing == 0; differing = differingBits(entries) {
		if !goesOn(entries[0].prefix) {
			return
		}
		depth += windowBytes
		for i, e := range entries {
			if i%warmBatch == 0 {
				b.warm(entries[i:])
			}
			entries[i].prefix = prefixOf(b.key(e)[depth:])
		}
	}
	shift := uint(max(0, bits.Len64(differing)-8)) & 63
	var ends [256]uint32
	for _, e := range entries {
		ends[byte(e.prefix>>shift)]++
	}
	var start uint32
	for digit := range ends {
		start, ends[digit] = start+ends[digit], start
	}
	for _, e := range entries {
		digit := byte(e.prefix >> shift)
		scratch[ends[digit]] = e
		ends[digit]++
	}
	copy(entries, scratch)
	start = 0
	for _, end := range &ends {
		if end-start > 1 {
			b.sort(entries[start:end], scratch, depth)
		}
		start = end
	}
}

func differingBits(entries []entry) (differing uint64) {
	first := entries[0].prefix
	for _, e := range entries {
		differing |= e.prefix ^ first
	}
	return differing
}

func (b *buffer) insertionSort(entries []entry, depth int) {
	for i, e := range entries {
		for ; i > 0; i-- {
			before := entries[i-1]
			if before.prefix < e.prefix || before.prefix == e.prefix && (!goesOn(e.prefix) || bytes.Compare(b.key(before)[depth:], b.key(e)[depth:]) <= 0) {
				break
			}
			entries[i] = before
		}
		entries[i] = e
	}
}
