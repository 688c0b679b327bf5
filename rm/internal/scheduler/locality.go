package scheduler

import (
	"maps"
	"slices"
	"strings"

	"github.com/clew/clew/api"
)

const elsewhere = api.Locality_LOCALITY_ELSEWHERE

// locality is the search of an ask that names hosts or racks.
type locality struct {
	listed       bool
	hosts, racks placeList
	passedUpMs   int64 // When it first passed up a node that it did not prefer, or 0.
	relax        timer
}

// placeList is searched from where the last search succeeded, which spreads containers over it.
type placeList struct {
	names []string
	next  int
}

func (a *ask) awaitsLocality() bool { return a.locality != nil && a.relax.isSet() }

// allows reports whether the ask may ever run on a node.
func (a *ask) allows(n *node) bool {
	if a.app.shuns(n) {
		return false
	}
	record := a.demand.Record
	if len(record.GetPlaces()) == 0 {
		return !record.GetStrict()
	}
	rack := record.GetPlaces()[n.rack]
	return record.GetPlaces()[n.host] != nil || !rack.GetStrict() && (rack != nil || !record.GetStrict())
}

func (a *ask) localityOf(n *node) api.Locality {
	places := a.demand.Record.GetPlaces()
	switch {
	case len(places) == 0:
		return api.Locality_LOCALITY_UNSPECIFIED
	case places[n.host] != nil:
		return api.Locality_LOCALITY_NODE
	case places[n.rack] != nil:
		return api.Locality_LOCALITY_RACK
	}
	return elsewhere
}

// findNode returns the node for an ask's next container, or nil.
func (s *Scheduler) findNode(a *ask) *node {
	part, record := a.pool().partition, a.demand.Record
	if len(record.GetPlaces()) == 0 {
		return a.roomAnywhere(offered)
	}
	a.listPlaces()
	n, anyHost := a.hosts.find(a, offered)
	if n != nil {
		return n
	}
	// It is no use waiting for places that have no node.
	var delayMs int64
	if anyHost {
		delayMs = s.config.GetNodeLocalityDelayMs()
	}
	n, anyRack := a.racks.find(a, offered)
	if n == nil && !record.GetStrict() {
		if n = part.all.find(a, offered); anyRack {
			delayMs += s.config.GetRackLocalityDelayMs()
		}
	}
	if n == nil {
		return nil
	}
	if a.passedUpMs < max(1, record.GetBatches()[0].GetAskedMs()) {
		a.passedUpMs = s.nowMs
	}
	if s.nowMs < a.passedUpMs+delayMs {
		s.timers.set(&a.relax, a.passedUpMs+delayMs, func() { s.wake(a) })
		return nil
	}
	return n
}

// roomAnywhere returns a node that has room and that the ask allows, whatever it prefers, or nil.
func (a *ask) roomAnywhere(v view) *node {
	if !a.demand.Record.GetStrict() {
		return a.pool().partition.all.find(a, v)
	}
	a.listPlaces()
	next := [2]int{a.hosts.next, a.racks.next}
	n, _ := a.hosts.find(a, v)
	if n == nil {
		n, _ = a.racks.find(a, v)
	}
	a.hosts.next, a.racks.next = next[0], next[1] // Asking why something waits must not change what happens.
	return n
}

func (a *ask) listPlaces() {
	if a.locality == nil {
		a.locality = &locality{}
	}
	if a.listed {
		return
	}
	a.listed, a.hosts, a.racks = true, placeList{}, placeList{}
	for _, name := range slices.Sorted(maps.Keys(a.demand.Record.GetPlaces())) {
		list := &a.hosts
		if strings.HasPrefix(name, "/") {
			list = &a.racks
		}
		list.names = append(list.names, name)
	}
}

// find returns a node with room at one of the places, and whether any of them has a node at all.
func (l *placeList) find(a *ask, v view) (n *node, exists bool) {
	wanted, sets := a.demand.Record.GetPlaces(), a.pool().partition.places
	for step := range l.names {
		at := (l.next + step) % len(l.names)
		place, set := wanted[l.names[at]], sets[l.names[at]]
		if place == nil || set == nil || set.kind == ofRack && place.GetStrict() {
			continue
		}
		if n = set.find(a, v); n != nil {
			l.next = at + 1
			return n, true
		}
		exists = true
	}
	return nil, exists
}

// anyNodeSuits reports whether some node that the ask allows would have room if it were empty.
func (a *ask) anyNodeSuits() bool {
	part := a.pool().partition
	suits := func(n *node) bool { return a.shape.fits(&n.capacity) && a.allows(n) }
	if !a.demand.Record.GetStrict() {
		return len(a.app.blacklist)+len(a.demand.Record.GetPlaces()) == 0 || slices.ContainsFunc(part.all.nodes, suits)
	}
	for name := range a.demand.Record.GetPlaces() {
		if set := part.places[name]; set != nil && slices.ContainsFunc(set.nodes, suits) {
			return true
		}
	}
	return false
}
