package scheduler

import (
	"slices"

	"github.com/clew/clew/internal/cluster"
)

// shapeBits is how many shapes can have a bit of their own. Tests lower it.
var shapeBits = 63

// shapeSet is a set of shapes. Nodes carry the set that they have room for, and queues the set
// that is asked for below them, so an ask that cannot be granted is never even looked at.
type shapeSet uint64

// loneShapes stands for all the asks about which their shape does not say enough.
const loneShapes shapeSet = 1 << 63

type shapeKey struct {
	need   resources // The part of a container's size that the policy counts.
	master bool
}

// shape is what like asks have in common.
type shape struct {
	shapeKey
	bit shapeSet // 0 if none was left.
	// A shape without a bit goes by that of a smaller one: where that does not fit, neither does it.
	// Elsewhere its asks are tried one by one.
	smaller *shape
	named   bool // It needs more than memory and vcores.
	asks    int
}

func (sh *shape) fits(room *resources) bool {
	if sh.named {
		return sh.need.FitsIn(*room)
	}
	return sh.need[cluster.Memory] <= max(0, room[cluster.Memory]) && sh.need[cluster.Vcores] <= max(0, room[cluster.Vcores])
}

// shapes hands out the bits. A new shape costs a pass over the nodes, so one that is no longer
// asked for keeps its bit until another needs it.
type shapes struct {
	byKey   map[shapeKey]*shape
	byBit   []*shape
	masters shapeSet
	grew    bool // The nodes do not know of some shape yet.
}

func (ss *shapes) acquire(key shapeKey) *shape {
	sh := ss.byKey[key]
	if sh == nil {
		plain := resources{cluster.Memory: key.need[cluster.Memory], cluster.Vcores: key.need[cluster.Vcores]}
		sh = &shape{shapeKey: key, named: key.need != plain}
		ss.byKey[key] = sh
		ss.giveBit(sh)
	}
	sh.asks++
	return sh
}

func (ss *shapes) giveBit(sh *shape) {
	number := len(ss.byBit)
	if number < shapeBits {
		ss.byBit = append(ss.byBit, sh)
	} else {
		for number = 0; number < shapeBits && ss.byBit[number].asks > 0; {
			number++
		}
		if number == shapeBits {
			ss.findSmaller(sh)
			return
		}
		delete(ss.byKey, ss.byBit[number].shapeKey)
		ss.byBit[number] = sh
	}
	sh.bit, ss.grew = 1<<number, true
	if ss.masters &^= sh.bit; sh.master {
		ss.masters |= sh.bit
	}
}

func (ss *shapes) findSmaller(sh *shape) {
	for _, other := range ss.byBit {
		if !other.master && other.need.FitsIn(sh.need) && (sh.smaller == nil || slices.Compare(other.need[:], sh.smaller.need[:]) > 0) {
			sh.smaller = other
		}
	}
	if sh.smaller != nil {
		sh.smaller.asks++
	}
}

// sieve returns the bit that a node or a queue must let through for the shape to have a chance, or 0.
func (sh *shape) sieve() shapeSet {
	if sh.smaller != nil {
		return sh.smaller.bit
	}
	return sh.bit
}

func (ss *shapes) release(sh *shape) {
	if sh.asks--; sh.asks == 0 && sh.bit == 0 {
		delete(ss.byKey, sh.shapeKey)
		if sh.smaller != nil {
			sh.smaller.asks--
		}
	}
}

func (ss *shapes) fitting(room *resources) (set shapeSet) {
	for _, sh := range ss.byBit {
		if sh.fits(room) {
			set |= sh.bit
		}
	}
	return set
}
