package am

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

// maxAsks is the most that the manager takes in one call.
const maxAsks = 10_000

// AskError is the refusal of the asks for one kind of container, such as one that is too large.
// Their earlier counts stand, and so do all other asks.
type AskError struct {
	Asks []*api.Ask
	Err  error
}

func (e *AskError) Error() string { return e.Err.Error() }

// Unwrap returns the manager's error.
func (e *AskError) Unwrap() error { return e.Err }

// Ask sets how many containers of a kind the master wants beyond those that Next has returned. Each
// grant lowers the count by one, so ask again only when the need changes. Lowering a count can
// cross a grant: release what is spare. The asks of one call take effect together.
func (m *Master) Ask(asks ...*api.Ask) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, ask := range asks {
		if _, err := proto.Marshal(ask); err != nil {
			m.refuse([]*api.Ask{ask}, api.Errorf(api.ErrorKind_ERROR_KIND_INVALID_ASK, "an ask cannot be sent: %v", err))
			continue
		}
		if ask.GetGang() && !m.registration.GetGangs() { // An older manager would grant it piecemeal.
			m.refuse([]*api.Ask{ask}, api.Errorf(api.ErrorKind_ERROR_KIND_INVALID_ASK,
				"a gang needs feature level %d; upgrade every daemon, and run `clew rmadmin -raiseFeatureLevel %[1]d`", cluster.GangLevel))
			continue
		}
		kind := kindOf(ask.GetPriority(), ask.GetRequestId(), ask.GetResource())
		if m.outbox.asks[kind] == nil {
			m.outbox.asks[kind] = map[string]*api.Ask{}
		}
		m.outbox.asks[kind][ask.GetPlace()] = proto.CloneOf(ask)
		m.outbox.sendWithin(0)
	}
}

func (m *Master) refuse(asks []*api.Ask, err error) {
	m.inbox.refusals = append(m.inbox.refusals, &AskError{Asks: asks, Err: err})
	m.inbox.arrived.raise()
}

// askKind is the key of a demand, in a form that compares.
type askKind struct {
	priority  int32
	requestID int64
	size      string
}

func kindOf(priority int32, requestID int64, size *api.Resource) askKind {
	named := maps.Clone(size.GetNamed())
	maps.DeleteFunc(named, func(_ string, amount int64) bool { return amount == 0 })
	return askKind{priority, requestID, fmt.Sprint(size.GetMemoryMb(), size.GetVcores(), named)} // Sprint sorts a map.
}

func (k askKind) compare(other askKind) int {
	return cmp.Or(cmp.Compare(k.priority, other.priority), cmp.Compare(k.requestID, other.requestID), cmp.Compare(k.size, other.size))
}

// unsentAsks holds the newest ask for each kind and place.
type unsentAsks map[askKind]map[string]*api.Ask

// serve lowers the counts that were set before Next returned a grant, because the call that carries
// them will acknowledge it. A grant names no rack, so a rack's count stays; the total bounds it.
// "*" is Hadoop's word for the total.
func (u unsentAsks) serve(grant *api.Grant) {
	if len(u) == 0 {
		return
	}
	demand := grant.GetDemand()
	places := u[kindOf(demand.GetPriority(), demand.GetRequestId(), demand.GetRequested())]
	for _, place := range []string{"", "*", cluster.NodeID(grant.GetNodeId()).Host()} {
		if ask := places[place]; ask.GetCount() > 0 {
			ask.Count--
		}
	}
}

// take removes as many asks as fit in a call, grouped by kind. Only a kind that is too large for a
// call by itself is split, and its total then goes last, when its places are known.
func (u unsentAsks) take() (groups [][]*api.Ask) {
	room := maxAsks
	for _, kind := range slices.SortedFunc(maps.Keys(u), askKind.compare) {
		places := u[kind]
		if len(places) > room && len(groups) > 0 {
			break
		}
		var group []*api.Ask
		for _, place := range slices.Backward(slices.Sorted(maps.Keys(places))) {
			if len(group) < room {
				group = append(group, places[place])
				delete(places, place)
			}
		}
		if len(places) == 0 {
			delete(u, kind)
		}
		groups, room = append(groups, group), room-len(group)
	}
	return groups
}
