package scheduler_test

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/rm/internal/scheduler"
)

// oracle judges a scheduler from the state and the configuration, by scanning everything for each
// question. It shares no code with the scheduler.
type oracle struct {
	*sim
	causes map[cluster.AppID]api.WaitReason // As a caller who follows TakeChangedWaits knows them.
	toldBy *scheduler.Scheduler
}

// watch checks every grant before it is applied, and every ask after each Run.
func watch(m *sim) *oracle {
	o := &oracle{sim: m}
	m.beforeEmit, m.afterRun = o.checkEvent, o.checkAsks
	return o
}

func labelOf(n *cluster.Node) string { return n.Record.GetSpec().GetLabel() }

func within(path, queue string) bool { return path == queue || strings.HasPrefix(path, queue+".") }

func parentOf(path string) string { return path[:max(0, strings.LastIndex(path, "."))] }

func (o *oracle) kinds() int { return 2 + len(o.state.Names()) }

func (o *oracle) total(label string) (sum cluster.Resources) {
	for _, n := range o.state.Nodes {
		if n.Usable() && labelOf(n) == label {
			sum = sum.Add(n.Capacity)
		} else if n.Present() && labelOf(n) == label {
			sum = sum.Add(n.Allocated)
		}
	}
	return sum
}

// config returns a queue's settings, or nil if it has none any more.
func (o *oracle) config(path string) *api.QueueConfig {
	if path == "root" {
		return o.state.Config.GetRoot()
	}
	parent := o.config(parentOf(path))
	for _, child := range parent.GetChildren() {
		if child.GetPath() == path {
			return child
		}
	}
	if slices.ContainsFunc(o.state.SortedApps(), func(a *cluster.App) bool { return strings.HasPrefix(a.Record.GetQueue(), path+".") }) {
		return parent.GetParentTemplate()
	}
	return parent.GetLeafTemplate()
}

func (o *oracle) children(path string) (paths []string) {
	for _, child := range o.config(path).GetChildren() {
		paths = append(paths, child.GetPath())
	}
	for _, app := range o.state.SortedApps() {
		if rest, below := strings.CutPrefix(app.Record.GetQueue(), path+"."); below {
			if name, _, _ := strings.Cut(rest, "."); !slices.Contains(paths, path+"."+name) {
				paths = append(paths, path+"."+name)
			}
		}
	}
	return paths
}

func (o *oracle) amount(path, label string, r int, maximum bool) *api.Amount {
	capacity := o.config(path).GetCapacity()
	if label != "" {
		capacity = o.config(path).GetLabelCapacities()[label]
	}
	share := capacity.GetGuarantee()
	if maximum {
		share = capacity.GetMaximum()
	}
	if own, named := share.GetByResource()[o.state.Names().Name(r)]; named {
		return own
	}
	return share.GetAll()
}

func (o *oracle) maximum(path, label string) cluster.Resources {
	if path == "" {
		return o.total(label)
	}
	most := o.maximum(parentOf(path), label)
	for r := range o.kinds() {
		switch amount := o.amount(path, label, r, true); amount.GetKind() {
		case api.AmountKind_AMOUNT_KIND_PERCENT:
			most[r] = min(most[r], int64(float64(most[r])*amount.GetValue()/100+1e-6))
		case api.AmountKind_AMOUNT_KIND_CLUSTER_PERCENT:
			most[r] = min(most[r], int64(float64(o.total(label)[r])*amount.GetValue()/100+1e-6))
		case api.AmountKind_AMOUNT_KIND_ABSOLUTE:
			most[r] = min(most[r], int64(amount.GetValue()))
		}
	}
	return most
}

func (o *oracle) guarantee(path, label string) (owed cluster.Resources) {
	if path == "root" {
		return o.total(label)
	}
	above, most := o.guarantee(parentOf(path), label), o.maximum(path, label)
	for r := range o.kinds() {
		sums := map[api.AmountKind]float64{}
		for _, sibling := range o.children(parentOf(path)) {
			sums[o.amount(sibling, label, r, false).GetKind()] += o.amount(sibling, label, r, false).GetValue()
		}
		own, whole := o.amount(path, label, r, false), float64(above[r])
		rest := max(0, whole-sums[api.AmountKind_AMOUNT_KIND_ABSOLUTE])
		value := own.GetValue()
		switch {
		case value == 0 || o.state.Config.GetPolicy() == api.Policy_POLICY_FAIR:
		case own.GetKind() == api.AmountKind_AMOUNT_KIND_ABSOLUTE:
			value *= min(1, whole/sums[own.GetKind()])
		case own.GetKind() == api.AmountKind_AMOUNT_KIND_PERCENT:
			value *= rest / max(100, sums[own.GetKind()])
		default:
			value *= rest * (1 - sums[api.AmountKind_AMOUNT_KIND_PERCENT]/100) / sums[own.GetKind()]
		}
		owed[r] = min(int64(value+1e-6), most[r])
	}
	return owed
}

// used sums the containers in a queue on the nodes of a label: those that asked for it, or those that borrow it.
func (o *oracle) used(path, label string, borrowed bool, user string) (sum cluster.Resources) {
	for _, c := range o.state.Containers {
		if within(c.App.Record.GetQueue(), path) && labelOf(c.Node) == label && (user == "" || c.App.Record.GetUser() == user) &&
			borrowed == (o.shared(label) && c.Record.GetLabel() == "") {
			sum = sum.Add(c.Size)
		}
	}
	return sum
}

func (o *oracle) shared(label string) bool {
	return slices.ContainsFunc(o.state.Config.GetLabels(), func(l *api.LabelConfig) bool { return l.GetName() == label && !l.GetExclusive() })
}

// pastMaximum returns the queues whose maximum one more container on a label would pass.
func (o *oracle) pastMaximum(d *cluster.Demand, label string, kept []scheduler.Kept) (paths []string) {
	for path := d.App.Record.GetQueue(); path != ""; path = parentOf(path) {
		borrowed := label != d.Record.GetLabel()
		used, most, above := o.used(path, label, borrowed, ""), o.maximum(path, label), o.maximum(parentOf(path), label)
		for _, k := range kept {
			if !borrowed && k.Demand.Record.GetLabel() == label && (k.Queue == path && k.Demand != d || k.Claim && within(k.Demand.App.Record.GetQueue(), path)) {
				used = used.Add(k.Demand.Size)
			}
		}
		for r, need := range o.state.Counted(d.Size) {
			if need > 0 && most[r] < above[r] && used[r]+need > most[r] {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

// overUserLimit is the formula of YARN's Capacity scheduler, on dominant shares written as megabytes.
func (o *oracle) overUserLimit(d *cluster.Demand) bool {
	return o.passesUserLimit(d, o.used(d.App.Record.GetQueue(), d.Record.GetLabel(), false, d.App.Record.GetUser()), false)
}

// passesUserLimit judges a use by the present limit or by the ceiling, which is the highest that the limit gets.
func (o *oracle) passesUserLimit(d *cluster.Demand, used cluster.Resources, byCeiling bool) bool {
	path, label, user := d.App.Record.GetQueue(), d.Record.GetLabel(), d.App.Record.GetUser()
	rule := o.config(path).GetUserLimit()
	if rule == nil {
		return false
	}
	total := o.state.Counted(o.total(label))
	mb := func(amount cluster.Resources) float64 {
		most := float64(amount[cluster.Memory])
		for r := 1; r < len(total); r++ {
			if total[r] > 0 {
				most = max(most, float64(amount[r])*float64(total[cluster.Memory])/float64(total[r]))
			}
		}
		return most
	}
	weight := func(user string) float64 {
		if w, own := rule.GetWeights()[user]; own {
			return w
		}
		return 1
	}
	minimum, err := o.state.Names().Vector(o.state.Config.GetMinimumAllocation())
	require.NoError(o.t, err)
	m := mb(minimum)
	up := func(x float64) float64 { return math.Ceil(x/m-1e-9) * m }
	active, weights := cluster.Resources{}, map[string]float64{}
	for _, app := range o.state.Apps {
		if byCeiling {
			break
		}
		name := app.Record.GetUser()
		wants := slices.ContainsFunc(app.Demands, func(d *cluster.Demand) bool {
			return d.Record.GetCount() > 0 && d.Record.GetLabel() == label && !o.tooLarge(d)
		})
		if app.Record.GetQueue() == path && wants && o.letIn(app) && weights[name] == 0 {
			active, weights[name] = active.Add(o.used(path, label, false, name)), weight(name)
		}
	}
	var w float64
	for _, one := range weights {
		w += one
	}
	g, u := mb(o.guarantee(path, label)), up(mb(o.used(path, label, false, "")))
	c, ceiling := max(g, m), mb(o.maximum(path, label))
	if rule.Factor != nil && g > 0 {
		ceiling = c * rule.GetFactor()
	}
	if u >= c {
		c = u + m
	}
	limit := up(min(max((mb(active)+m)/w, c*rule.GetMinimumPercent()/100), ceiling))
	if byCeiling {
		limit = up(ceiling)
	}
	return mb(used) > math.Floor(limit*weight(user)/m+1e-6)*m+1e-6
}

var (
	countReasons  = []api.WaitReason{api.WaitReason_WAIT_REASON_QUEUE_APPLICATION_LIMIT, api.WaitReason_WAIT_REASON_USER_APPLICATION_LIMIT}
	masterReasons = []api.WaitReason{api.WaitReason_WAIT_REASON_QUEUE_MASTER_LIMIT, api.WaitReason_WAIT_REASON_USER_MASTER_LIMIT}
)

// runnable and letIn take an application's word for it, which checkReason verifies.
func (o *oracle) runnable(app *cluster.App) bool {
	return !app.Finished() && !slices.Contains(countReasons, o.sched.Wait(app).GetReason())
}

func (o *oracle) letIn(app *cluster.App) bool {
	return o.runnable(app) && !slices.Contains(masterReasons, o.sched.Wait(app).GetReason())
}

// suits reports whether a demand could run on a node if it were empty.
func (o *oracle) suits(d *cluster.Demand, n *cluster.Node) bool {
	record, blacklist := d.Record, d.App.Session.GetBlacklist()
	if !o.onItsLabel(d, n) || !o.state.Counted(d.Size).FitsIn(n.Capacity) || slices.Contains(blacklist, n.ID.Host()) || slices.Contains(blacklist, n.Rack()) {
		return false
	}
	if record.GetPlaces()[n.ID.Host()] != nil {
		return true
	}
	if rack := record.GetPlaces()[n.Rack()]; rack != nil {
		return !rack.GetStrict()
	}
	return !record.GetStrict()
}

func (o *oracle) onItsLabel(d *cluster.Demand, n *cluster.Node) bool {
	return n.Usable() && (labelOf(n) == d.Record.GetLabel() || d.Record.GetLabel() == "" && !d.Key.Master && !d.Record.GetGang() && o.shared(labelOf(n)))
}

func (o *oracle) hasRoom(d *cluster.Demand, n *cluster.Node, kept []scheduler.Kept) bool {
	room := n.Free()
	for _, k := range kept {
		if k.Node != n {
			continue
		}
		withoutMasters := n.Capacity
		for _, c := range n.Containers {
			if c.Master() {
				withoutMasters = withoutMasters.Sub(c.Size)
			}
		}
		if need := o.state.Counted(k.Demand.Size); k.Claim || k.Hold || need.FitsIn(withoutMasters) {
			room = room.Sub(need)
		} else if d.Key.Master {
			return false
		}
	}
	return o.suits(d, n) && o.state.Counted(d.Size).FitsIn(room)
}

func (o *oracle) anyNode(test func(*cluster.Node) bool) bool {
	for _, n := range o.state.Nodes {
		if test(n) {
			return true
		}
	}
	return false
}

func (o *oracle) checkEvent(event *api.Event) {
	if granted := event.GetContainerGranted(); granted != nil {
		id, err := cluster.ParseContainerID(granted.GetContainerId())
		require.NoError(o.t, err)
		key, err := o.state.DemandKey(granted.GetDemand())
		require.NoError(o.t, err)
		d, n := o.state.Apps[id.Attempt.App].Demand(key), o.state.Nodes[cluster.NodeID(granted.GetNodeId())]
		require.True(o.t, o.suits(d, n), "%s is on %s, which it does not allow", id, n.ID)
		require.Empty(o.t, o.pastMaximum(d, labelOf(n), nil), "%s passes a maximum", id)
	}
	if warned := event.GetPreemptionWarned(); warned != nil {
		id, err := cluster.ParseContainerID(warned.GetContainerId())
		require.NoError(o.t, err)
		victim := o.state.Containers[id]
		require.True(o.t, !o.config(victim.App.Record.GetQueue()).GetPreemption().GetExempt() || o.awaitsGang(victim), "%s is exempt", id)
	}
	if stop := event.GetContainerStopRequested(); stop != nil {
		id, err := cluster.ParseContainerID(stop.GetContainerId())
		require.NoError(o.t, err)
		if stop.GetStop().GetReason() == api.ExitReason_EXIT_REASON_EXPIRED {
			o.requireTorn(o.state.Containers[id])
			return
		}
		warning := o.state.Containers[id].Record.GetPreemption()
		require.GreaterOrEqual(o.t, o.nowMs, warning.GetDeadlineMs(), "%s is stopped before its time", id)
		require.Equal(o.t, warning.GetApplicationId(), stop.GetStop().GetRequester())
		if o.state.Containers[id].Master() && warning.GetDeadlineMs() == warning.GetWarnedMs() && o.isGang(warning) && o.stalls(o.state.Containers[id]) {
			return // It ends a deadlock, and the hold follows.
		}
		require.True(o.t, slices.ContainsFunc(o.sched.Kept(), func(k scheduler.Kept) bool {
			return k.Claim && k.Demand.App.Record.GetId() == warning.GetApplicationId()
		}), "the room of %s is kept for nobody", id)
	}
}

func (o *oracle) checkAsks() {
	kept := o.sched.Kept()
	perDemand := map[*cluster.Demand]int32{}
	for _, k := range kept {
		if k.Node != nil {
			perDemand[k.Demand]++
			require.True(o.t, o.suits(k.Demand, k.Node), "%s is kept for an ask that cannot use it", k.Node.ID)
			require.True(o.t, k.Claim || k.Hold || !o.state.Counted(k.Demand.Size).FitsIn(k.Node.Free()), "%s is kept for an ask that fits", k.Node.ID)
		}
		require.GreaterOrEqual(o.t, k.Demand.Record.GetCount(), max(1, perDemand[k.Demand]), "more is kept than is asked for")
	}
	o.checkGangs(kept)
	if o.toldBy != o.sched {
		o.toldBy, o.causes = o.sched, map[cluster.AppID]api.WaitReason{}
	}
	for _, id := range o.sched.TakeChangedWaits() {
		o.causes[id] = o.sched.Wait(o.state.Apps[id]).GetReason()
	}
	for _, app := range o.state.SortedApps() {
		wait := o.sched.Wait(app)
		pending := slices.DeleteFunc(slices.Clone(app.Demands), func(d *cluster.Demand) bool { return d.Record.GetCount() == 0 })
		if len(o.state.Apps) <= 32 {
			require.Equal(o.t, wait.GetReason(), o.causes[app.ID], "%s: a change of cause was not announced", app.ID)
		}
		if len(pending) == 0 {
			require.Nil(o.t, wait, "%s asks for nothing", app.ID)
			require.Nil(o.t, cluster.CurrentWait(app.Record), "%s asks for nothing", app.ID)
			continue
		}
		require.NotNil(o.t, wait, "%s waits for no reason", app.ID)
		require.True(o.t, o.isTrue(pending[0], wait, kept), "%s: this is not true: %v", app.ID, wait)
		if o.letIn(app) {
			for _, d := range pending {
				o.checkNotIdle(d, kept)
			}
		}
	}
}

func (o *oracle) checkNotIdle(d *cluster.Demand, kept []scheduler.Kept) {
	if o.mayBeBarred(d, kept) {
		return
	}
	if d.Record.GetGang() {
		require.False(o.t, o.gangFits(d, kept), "the gang of %s waits although it fits", d.App.ID)
		return
	}
	for _, n := range o.state.Nodes {
		places := d.Record.GetPlaces()
		if !o.hasRoom(d, n, kept) || len(o.pastMaximum(d, labelOf(n), kept)) > 0 || labelOf(n) == d.Record.GetLabel() && o.overUserLimit(d) {
			continue
		}
		awaitsLocality := len(places) > 0 && places[n.ID.Host()] == nil && o.wakeMs != 0 &&
			o.wakeMs <= o.nowMs+o.state.Config.GetNodeLocalityDelayMs()+o.state.Config.GetRackLocalityDelayMs()
		require.True(o.t, awaitsLocality, "%s stays idle although %s may have it for %v", n.ID, d.App.ID, d.Record)
	}
}

func (o *oracle) isTrue(d *cluster.Demand, w *api.Wait, kept []scheduler.Kept) bool {
	if isTrue, judged := o.isTrueOfGang(d, w, kept); judged {
		return isTrue
	}
	app, need := d.App, o.state.Counted(d.Size)
	// An ask that no node of its own label suits is explained by the nodes that it borrows.
	own := o.anyNode(func(n *cluster.Node) bool { return o.suits(d, n) && labelOf(n) == d.Record.GetLabel() })
	mine := func(n *cluster.Node) bool { return o.onItsLabel(d, n) && (!own || labelOf(n) == d.Record.GetLabel()) }
	roomy := o.anyNode(func(n *cluster.Node) bool { return labelOf(n) == w.GetLabel() && mine(n) && o.hasRoom(d, n, nil) })
	// Of an application that has never had a container and asks for none, it cannot be told whether it is runnable.
	counts := func(test func(*cluster.App) bool) bool {
		var least, most int64
		for _, other := range o.state.Apps {
			if o.runnable(other) && test(other) {
				if most++; other.Record.GetContainersGranted() > 0 || o.sched.Wait(other) != nil {
					least++
				}
			}
		}
		return least <= w.GetUsed() && w.GetUsed() <= most
	}
	switch w.GetReason() {
	case api.WaitReason_WAIT_REASON_NO_NODES:
		return !o.anyNode((*cluster.Node).Usable)
	case api.WaitReason_WAIT_REASON_NO_NODE_FITS:
		return !o.anyNode(func(n *cluster.Node) bool {
			room := n.Capacity
			for _, c := range app.Containers {
				if c.Master() && c.Node == n {
					room = room.Sub(c.Size)
				}
			}
			return n.Usable() && labelOf(n) == d.Record.GetLabel() && need.FitsIn(room)
		})
	case api.WaitReason_WAIT_REASON_NO_NODE_MATCHES:
		return !o.anyNode(func(n *cluster.Node) bool { return o.suits(d, n) })
	case api.WaitReason_WAIT_REASON_NODES_FULL:
		return !roomy && o.anyNode(func(n *cluster.Node) bool { return o.suits(d, n) })
	case api.WaitReason_WAIT_REASON_QUEUE_AT_MAXIMUM:
		return slices.Contains(o.pastMaximum(d, w.GetLabel(), nil), w.GetQueue()) && w.GetUsed()+w.GetNeed() > w.GetLimit()
	case api.WaitReason_WAIT_REASON_USER_AT_LIMIT:
		return o.overUserLimit(d) && w.GetUsed() >= w.GetLimit()
	case api.WaitReason_WAIT_REASON_QUEUE_APPLICATION_LIMIT:
		most := o.config(w.GetQueue()).MaxRunningApplications
		return within(app.Record.GetQueue(), w.GetQueue()) && most != nil && w.GetLimit() == int64(*most) && w.GetUsed() >= w.GetLimit() &&
			counts(func(other *cluster.App) bool { return within(other.Record.GetQueue(), w.GetQueue()) })
	case api.WaitReason_WAIT_REASON_USER_APPLICATION_LIMIT:
		most, named := o.state.Config.GetUserMaxRunningApplications()[app.Record.GetUser()]
		if !named {
			most = o.state.Config.GetDefaultUserMaxRunningApplications()
		}
		return w.GetLimit() == int64(most) && w.GetUsed() >= w.GetLimit() &&
			counts(func(other *cluster.App) bool { return other.Record.GetUser() == app.Record.GetUser() })
	case api.WaitReason_WAIT_REASON_QUEUE_MASTER_LIMIT, api.WaitReason_WAIT_REASON_USER_MASTER_LIMIT:
		return d.Key.Master && o.atMasterLimit(d, w)
	case api.WaitReason_WAIT_REASON_LOCALITY:
		return roomy && len(d.Record.GetPlaces()) > 0
	case api.WaitReason_WAIT_REASON_RESERVED:
		return roomy && slices.ContainsFunc(kept, func(k scheduler.Kept) bool { return k.Demand.App.Record.GetId() == w.GetOtherApplicationId() })
	case api.WaitReason_WAIT_REASON_PREEMPTING:
		return slices.ContainsFunc(kept, func(k scheduler.Kept) bool { return k.Claim && k.Demand == d }) &&
			slices.ContainsFunc(cluster.Sorted(o.state.Containers), func(c *cluster.Container) bool { return c.Record.GetPreemption() != nil })
	}
	return false
}

// atMasterLimit checks the sum of the masters that are in, and that the limit is no lower than the policy allows.
func (o *oracle) atMasterLimit(d *cluster.Demand, w *api.Wait) bool {
	path, label, r := d.App.Record.GetQueue(), d.Record.GetLabel(), 0
	for o.state.Names().Name(r) != w.GetResource() {
		r++
	}
	ofUser := w.GetReason() == api.WaitReason_WAIT_REASON_USER_MASTER_LIMIT
	var used, masters int64
	for _, j := range o.jobs {
		other, on := o.app(j), j.label
		for _, c := range other.Containers {
			if c.Master() {
				on = labelOf(c.Node)
			}
		}
		if other.Record.GetQueue() == path && j.master != nil && on == label && o.letIn(other) {
			size, err := o.state.Names().Vector(j.master)
			require.NoError(o.t, err)
			if masters++; !ofUser || other.Record.GetUser() == d.App.Record.GetUser() {
				used += size[r]
			}
		}
	}
	config := o.config(path)
	least := float64(o.guarantee(path, label)[r]) * config.GetMaxMasterShare()
	if rule := config.GetUserLimit(); ofUser && rule.Factor != nil {
		least *= min(1, min(1, cmp.Or(rule.GetWeights()[w.GetUser()], 1)*rule.GetMinimumPercent()/100)*rule.GetFactor())
	}
	return (masters > 0 || !config.GetAdmitFirstMaster()) && w.GetUsed() == used && used+d.Size[r] > w.GetLimit() && float64(w.GetLimit()) > least-1
}
