package scheduler

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

// Survey is the queues and the labels in full. It shares only the configuration with the scheduler.
type Survey struct {
	Config *api.Config
	// Queues has parents before their children. Each one's Config still has its children.
	Queues            []*api.QueueReport
	Labels            []*api.LabelReport
	MaximumAllocation *api.Resource
}

// load is api.Load while it is summed, with what masters hold.
type load struct {
	allocated, pending, reserved, masters             resources
	containers, pendingContainers, reservedContainers int64
}

func (l *load) add(other *load) {
	l.allocated, l.pending = l.allocated.Add(other.allocated), l.pending.Add(other.pending)
	l.reserved, l.masters = l.reserved.Add(other.reserved), l.masters.Add(other.masters)
	l.containers += other.containers
	l.pendingContainers += other.pendingContainers
	l.reservedContainers += other.reservedContainers
}

func (l *load) proto(names cluster.ResourceNames) *api.Load {
	return &api.Load{
		Allocated: names.Proto(l.allocated), Pending: names.Proto(l.pending), Reserved: names.Proto(l.reserved),
		Containers: int32(l.containers), PendingContainers: int32(min(l.pendingContainers, math.MaxInt32)), ReservedContainers: int32(l.reservedContainers),
	}
}

// census is the applications of a queue, or of one user in a leaf.
type census struct {
	byLabel                  map[string]*load
	active, pending, waiting int32
	users                    map[string]*census
}

// obtain returns a map's entry, which it makes if need be.
func obtain[K comparable, V any](entries *map[K]*V, key K) *V {
	if *entries == nil {
		*entries = map[K]*V{}
	}
	if (*entries)[key] == nil {
		(*entries)[key] = new(V)
	}
	return (*entries)[key]
}

func (c *census) on(label string) *load { return obtain(&c.byLabel, label) }

func (c *census) add(other *census) {
	for label, l := range other.byLabel {
		c.on(label).add(l)
	}
	c.active, c.pending, c.waiting = c.active+other.active, c.pending+other.pending, c.waiting+other.waiting
}

func (c *census) whole() (sum load) {
	for _, l := range c.byLabel {
		sum.add(l)
	}
	return sum
}

// Survey describes every queue. Its work grows with the applications and asks, and not with the nodes.
func (s *Scheduler) Survey() *Survey {
	var leaves map[*queue]*census
	for _, a := range s.apps {
		s.countApp(obtain(&obtain(&leaves, a.queue).users, a.source.Record.GetUser()), a)
	}
	for _, leaf := range leaves {
		for _, user := range leaf.users {
			leaf.add(user)
		}
	}
	for _, a := range s.waits.waiting {
		leaves[a.queue].waiting++
	}
	return s.survey(leaves)
}

func (s *Scheduler) countApp(into *census, a *app) {
	switch {
	case a.finished:
	case a.runnable && a.gatedAsk == nil:
		into.active++
	default:
		into.pending++
	}
	for _, st := range a.stakes {
		if st.used != (resources{}) {
			l := into.on(st.pool.partition.label)
			l.allocated = l.allocated.Add(st.used)
		}
	}
	if at := slices.IndexFunc(a.stakes, func(st *stake) bool { return st.used == a.source.Allocated }); at >= 0 && len(a.source.Containers) > 0 {
		into.on(a.stakes[at].pool.partition.label).containers += int64(len(a.source.Containers))
	} else {
		for _, c := range a.source.Containers {
			into.on(s.nodes[c.Node].partition.label).containers++
		}
	}
	if c := a.masterContainer; c != nil {
		l := into.on(s.nodes[c.Node].partition.label)
		l.masters = l.masters.Add(c.Size)
	}
	for k := range s.asksOf(a) {
		l := into.on(k.pool().partition.label)
		l.pending, l.pendingContainers = l.pending.Add(k.size.Times(int64(k.count))), l.pendingContainers+int64(k.count)
		rooms := k.keptRooms()
		l.reserved, l.reservedContainers = l.reserved.Add(k.size.Times(rooms)), l.reservedContainers+rooms
	}
}

// keptRooms counts the containers of an ask for which room is kept on nodes.
func (a *ask) keptRooms() (rooms int64) {
	if a.keeping != nil {
		rooms = int64(len(a.onNodes) + len(a.claims))
	}
	if a.holds() {
		for _, n := range a.pool().partition.hold.nodes {
			rooms += int64(n.gangSlots)
		}
	}
	return rooms
}

// Reserved returns the room that is kept for the applications that may have any.
func (s *Scheduler) Reserved() map[cluster.AppID]*api.Load {
	reserved := map[cluster.AppID]*api.Load{}
	for _, a := range s.waits.waiting {
		if slices.ContainsFunc(a.stakes, func(st *stake) bool { return st.kept != nil }) {
			var own census
			s.countApp(&own, a)
			reserved[a.source.ID] = new(own.whole()).proto(s.state.Names())
		}
	}
	return reserved
}

func (s *Scheduler) survey(counted map[*queue]*census) *Survey {
	s.resize()
	for _, q := range slices.Backward(slices.Collect(s.root.tree())) {
		if own := obtain(&counted, q); q.parent != nil {
			obtain(&counted, q.parent).add(own)
		}
	}
	names := s.state.Names()
	survey := &Survey{Config: s.config, MaximumAllocation: names.Proto(s.MaximumAllocation(""))}
	parts := slices.SortedFunc(maps.Values(s.partitions), func(a, b *partition) int { return cmp.Compare(a.label, b.label) })
	portions := make([]map[*quota]portion, len(parts))
	for i, part := range parts {
		portions[i] = s.portions(part.home)
		survey.Labels = append(survey.Labels, s.describeLabel(part, counted[s.root].on(part.label)))
	}
	statuses := s.Queues()
	for q := range s.root.tree() {
		report, best := s.describeQueue(q, statuses[len(survey.Queues)], counted[q]), 0.0
		for i, part := range parts {
			in, l := q.quotas[part.home.number], counted[q].byLabel[part.label]
			best = max(best, portions[i][in].absolute)
			if l != nil || part.label == "" || portions[i][in].absolute > 0 || slices.Contains(q.config.GetLabels(), part.label) {
				report.Partitions = append(report.Partitions, s.describePartition(in, portions[i][in], cmp.Or(l, &load{})))
			}
		}
		if most := q.config.MaxApplications; most != nil && q.config.GetScaleMaxApplications() {
			report.MaxApplications = new(int32(min(int64(*most), max(1, floor(float64(*most)*cmp.Or(best, 1))))))
		} else {
			report.MaxApplications = most
		}
		survey.Queues = append(survey.Queues, report)
	}
	return survey
}

func (s *Scheduler) describeLabel(part *partition, l *load) *api.LabelReport {
	var capacity resources
	for _, size := range part.sizes {
		capacity = capacity.Add(size.capacity.Times(int64(size.nodes)))
	}
	names := s.state.Names()
	return &api.LabelReport{
		Name: part.label, Exclusive: part.borrowed == nil, Capacity: names.Proto(capacity), Allocated: names.Proto(l.allocated),
		Declared: slices.ContainsFunc(s.config.GetLabels(), func(l *api.LabelConfig) bool { return l.GetName() == part.label }),
	}
}

// Headroom returns how much more an application could be granted now, on the nodes of its own label.
func (s *Scheduler) Headroom(source *cluster.App) (room cluster.Resources) {
	a, part := s.apps[source], s.partitions[source.Record.GetLabel()]
	if a == nil || part == nil {
		return room
	}
	s.resize()
	leaf := a.queue.quotas[part.home.number]
	room = leaf.reach().Sub(leaf.used)
	if t := leaf.tenants[source.Record.GetUser()]; t != nil {
		own := s.limitAsAmount(t).Sub(t.used)
		for r := range part.home.kinds {
			room[r] = min(room[r], own[r])
		}
	}
	room = room.Max(resources{})
	if part.label == "" {
		for _, lender := range s.lenders {
			borrower := a.queue.quotas[lender.number]
			room = room.Add(borrower.reach().Sub(borrower.used).Sub(lender.partition.home.root.used).Max(resources{}))
		}
	}
	return room
}

// limitAsAmount gives a user's limit in each resource that is counted.
func (s *Scheduler) limitAsAmount(t *tenant) (limit resources) {
	for r, scale := range t.leaf.pool.scale {
		if scale > 0 {
			limit[r] = floor(s.limitOf(t) / scale)
		}
	}
	return limit
}
