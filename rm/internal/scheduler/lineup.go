package scheduler

import "slices"

// maxSlots is how many slots lie side by side before they are split into groups. Tests lower it.
var maxSlots = 128

// slot is an entry as its parent sees it. A search reads nothing else
// of the entries that it passes over.
type slot struct {
	marks marks // An entry with none has no slot.
	rank  rank
	// Where a search goes on. One of the two is nil.
	only *ask // The entry, if it is an ask, or the only ask under it.
	next *entry
}

// lineup is the children of an entry, by rank. Many of them make a B-tree: each slot then stands
// for a group, with all its marks and a rank that none in it comes before.
type lineup struct {
	slots   []slot
	marks   marks // Of all the slots.
	grouped bool
}

// first returns the first slot that meets the query, or nil.
func (l *lineup) first(query marks) *slot {
	for at := range l.slots {
		if s := &l.slots[at]; s.marks.meets(query) {
			if l.grouped {
				return s.next.children.first(query)
			}
			return s
		}
	}
	return nil
}

// each visits the slots that meet the query, in order, and reports whether visit asked for them all.
func (l *lineup) each(query marks, visit func(*slot) bool) bool {
	for at := range l.slots {
		s := &l.slots[at]
		if s.marks.meets(query) && (l.grouped && !s.next.children.each(query, visit) || !l.grouped && !visit(s)) {
			return false
		}
	}
	return true
}

// front returns the first slot. There must be one.
func (l *lineup) front() *slot {
	for l.grouped {
		l = &l.slots[0].next.children
	}
	return &l.slots[0]
}

// after returns the place of the first slot that follows a rank.
func (l *lineup) after(r *rank) int {
	low, high := 0, len(l.slots)
	for low < high {
		if middle := (low + high) / 2; r.before(&l.slots[middle].rank) {
			high = middle
		} else {
			low = middle + 1
		}
	}
	return low
}

// replace exchanges one slot for another. Either may have no marks, and is then left out.
func (l *lineup) replace(old, with *slot) {
	if !l.grouped && old.marks.any() && with.marks.any() {
		l.shift(old, with)
		return
	}
	if old.marks.any() {
		l.remove(old)
	}
	for l.grouped && len(l.slots) == 1 {
		*l = l.slots[0].next.children
	}
	if !with.marks.any() {
		return
	}
	if l.insert(with); len(l.slots) > maxSlots {
		*l = lineup{slots: []slot{groupOf(l.slots, l.grouped)}, marks: l.marks, grouped: true}
		l.split(0)
	}
}

// shift is replace for the usual case, and moves only the slots between the two places.
func (l *lineup) shift(old, with *slot) {
	from, to := l.after(&old.rank)-1, l.after(&with.rank)
	if from < to {
		to--
		copy(l.slots[from:to], l.slots[from+1:])
	} else {
		copy(l.slots[to+1:], l.slots[to:from])
	}
	l.slots[to], l.marks = *with, l.marks.or(with.marks)
	l.recheck(old.marks.without(with.marks))
}

func (l *lineup) insert(s *slot) {
	at := l.after(&s.rank)
	if l.marks = l.marks.or(s.marks); !l.grouped {
		l.slots = slices.Insert(l.slots, at, *s)
		return
	}
	if at == 0 {
		l.slots[0].rank = s.rank
	} else {
		at--
	}
	group := &l.slots[at].next.children
	group.insert(s)
	if l.slots[at].marks = group.marks; len(group.slots) > maxSlots {
		l.split(at)
	}
}

func (l *lineup) split(at int) {
	group := &l.slots[at].next.children
	half := len(group.slots) / 2
	l.slots = slices.Replace(l.slots, at, at+1, groupOf(group.slots[:half], group.grouped), groupOf(group.slots[half:], group.grouped))
}

func groupOf(slots []slot, grouped bool) slot {
	group := lineup{slots: slices.Clone(slots), grouped: grouped}
	for at := range slots {
		group.marks = group.marks.or(slots[at].marks)
	}
	return slot{marks: group.marks, rank: slots[0].rank, next: &entry{children: group}}
}

// remove drops a group only when it is empty.
func (l *lineup) remove(s *slot) {
	at := l.after(&s.rank) - 1
	found := &l.slots[at]
	lost := found.marks
	if l.grouped {
		group := &found.next.children
		group.remove(s)
		found.marks, lost = group.marks, lost.without(group.marks)
	}
	if !l.grouped || !found.marks.any() {
		l.slots = slices.Delete(l.slots, at, at+1)
	}
	l.recheck(lost)
}

// recheck takes off those of some marks that no slot has any more.
func (l *lineup) recheck(lost marks) {
	for at := 0; lost.any() && at < len(l.slots); at++ {
		lost = lost.without(l.slots[at].marks)
	}
	l.marks = l.marks.without(lost)
}
