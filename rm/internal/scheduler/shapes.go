package scheduler

import "github.com/clew/clew/internal/cluster"

// maxShapeBits is how many shapes can have a bit. Asks of further shapes are tried one by one.
const maxShapeBits = 127

// shapeSet is a set of shapes. Nodes carry the set that they have room for, and queues the set
// that is asked for below them, so an ask that cannot be granted is never even looked at.
type shapeSet struct{ low, high uint64 }

var (
	// loneShapes stands for all the asks about which their shape does not say enough.
	loneShapes = shapeBit(maxShapeBits)
	allShapes  = shapeSet{^uint64(0), ^uint64(0)}
)

func shapeBit(number int) shapeSet {
	if number < 64 {
		return shapeSet{low: 1 << number}
	}
	return shapeSet{high: 1 << (number - 64)}
}

func (a shapeSet) or(b shapeSet) shapeSet    { return shapeSet{a.low | b.low, a.high | b.high} }
func (a shapeSet) minus(b shapeSet) shapeSet { return shapeSet{a.low &^ b.low, a.high &^ b.high} }
func (a shapeSet) meets(b shapeSet) bool     { return a.low&b.low|a.high&b.high != 0 }
func (a shapeSet) empty() bool               { return a.low|a.high == 0 }

type shapeKey struct {
	need   resources // The part of a container's size that the policy counts.
	master bool
}

// shape is what like asks have in common.
type shape struct {
	shapeKey
	bit   shapeSet // Empty if none was left.
	named bool     // It needs more than memory and vcores.
	asks  int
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
	if number < maxShapeBits {
		ss.byBit = append(ss.byBit, sh)
	} else {
		for number = 0; number < maxShapeBits && ss.byBit[number].asks > 0; {
			number++
		}
		if number == maxShapeBits {
			return
		}
		delete(ss.byKey, ss.byBit[number].shapeKey)
		ss.byBit[number] = sh
	}
	sh.bit, ss.grew = shapeBit(number), true
	if ss.masters = ss.masters.minus(sh.bit); sh.master {
		ss.masters = ss.masters.or(sh.bit)
	}
}

func (ss *shapes) release(sh *shape) {
	if sh.asks--; sh.asks == 0 && sh.bit.empty() {
		delete(ss.byKey, sh.shapeKey)
	}
}

func (ss *shapes) fitting(room *resources) (set shapeSet) {
	for _, sh := range ss.byBit {
		if sh.fits(room) {
			set = set.or(sh.bit)
		}
	}
	return set
}
