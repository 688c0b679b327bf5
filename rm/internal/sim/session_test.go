package sim

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/outbox"
)

// These are the node manager's own.
const (
	nodeTimeout = 5 * time.Second
	errorPause  = time.Second
)

var givenUp = &api.Stop{Reason: api.ExitReason_EXIT_REASON_NODE_LOST}

func (d *daemon) hangUp() {
	if d.session != nil {
		d.session.ended = true
	}
	d.session, d.sending, d.registered = d.life.child(), false, false
}

func (d *daemon) register() { d.registerAfter(d.disk.registeredMs) }

func (d *daemon) registerAfter(lastMs int64) {
	d.hangUp()
	call(d.caller, d.session, nodeTimeout, func() proto.Message { return d.registration(lastMs) }, func(response *api.RegisterNodeResponse, err error) {
		if err != nil {
			d.refused(err)
			return
		}
		if response.GetOutdated() {
			d.w.saw(outdatedRegistration)
			d.registerAfter(response.GetRegisteredMs())
			return
		}
		d.disk.registeredMs = response.GetRegisteredMs()
		d.disk.key, d.disk.generation, d.disk.clusterMs = response.GetNodeKey(), response.GetGeneration(), response.GetClusterTimestampMs()
		for _, r := range d.live() {
			if r.generation != 0 && r.generation < d.disk.generation || slices.Contains(response.GetDisownedContainerIds(), r.id) {
				d.w.saw(disowning)
				d.stop(r, givenUp)
			}
		}
		for _, app := range response.GetClosedApplicationIds() {
			d.closeApp(app, nil)
		}
		d.registered = true
		d.send()
		d.heartbeat(0, time.Duration(response.GetHeartbeatMs())*time.Millisecond)
	})
}

func (d *daemon) registration(lastMs int64) proto.Message {
	request := &api.RegisterNodeRequest{
		Spec: &api.NodeSpec{Id: d.id, Incarnation: d.disk.incarnation, Capacity: d.capacity}, ClusterTimestampMs: d.disk.clusterMs,
		Unhealthy: d.unhealthy, LastRegisteredMs: &lastMs,
	}
	for _, r := range d.records {
		if !r.ended {
			request.ContainerIds = append(request.ContainerIds, r.id)
		}
		if r.app != "" && !d.closedApps[r.app] && !slices.Contains(request.ApplicationIds, r.app) {
			request.ApplicationIds = append(request.ApplicationIds, r.app)
		}
	}
	slices.Sort(request.ContainerIds)
	slices.Sort(request.ApplicationIds)
	return request
}

// refused follows an answer that a retry would not change. No node here gives cause for any but two.
func (d *daemon) refused(err error) {
	if api.KindOf(err) == api.ErrorKind_ERROR_KIND_NODE_EXCLUDED {
		for _, r := range d.live() {
			d.stop(r, givenUp)
		}
		d.crash()
		d.w.after(d.w.outage(), func() {
			d.w.setLists(&api.NodeLists{})
			d.w.after(time.Second, d.start)
		})
		return
	}
	if api.KindOf(err) != api.ErrorKind_ERROR_KIND_NOT_REGISTERED {
		d.w.fail(harmlessness, "%s was refused: %v", d.id, err)
	}
	d.hangUp()
	d.session.after(d.w.between(0, errorPause), d.register)
}

func (d *daemon) heartbeat(after uint64, interval time.Duration) {
	request := &api.HeartbeatRequest{NodeId: d.id, Incarnation: d.disk.incarnation, AfterOrder: after, Unhealthy: d.unhealthy}
	call(d.caller, d.session, interval+nodeTimeout, always(request), func(response *api.HeartbeatResponse, err error) {
		if err != nil {
			d.refused(err)
			return
		}
		for _, order := range response.GetOrders() {
			d.obey(order)
			after = max(after, order.GetNumber())
		}
		d.heartbeat(after, interval)
	})
}

func (d *daemon) obey(order *api.Order) {
	switch launch, halt := order.GetLaunch(), order.GetHalt(); {
	case launch != nil:
		id := launch.GetContainerId()
		d.accept(id, launch.GetToken(), d.w.masterProgram(d.host, id), func(err error) {
			if err != nil {
				d.endUnlaunched(id, api.ExitReason_EXIT_REASON_LAUNCH_FAILED)
			}
		})
	case halt != nil && d.records[halt.GetContainerId()] != nil:
		d.stop(d.records[halt.GetContainerId()], halt.GetStop())
	case halt != nil:
		d.endUnlaunched(halt.GetContainerId(), halt.GetStop().GetReason())
	case order.GetClean() != nil:
		app := order.GetClean().GetApplicationId()
		d.closeApp(app, &api.Transition{Body: &api.Transition_Cleaned_{Cleaned: &api.Transition_Cleaned{ApplicationId: app}}})
	default:
		d.w.fail(progress, "the model of a node does not know the order %v", order)
	}
}

func (d *daemon) dated(entries []entry) []*api.Transition {
	transitions, _ := outbox.Date(entries, instant(d.w.now()))
	return transitions
}

func (d *daemon) send() {
	if d.sending || !d.registered {
		return
	}
	entries, _ := d.outbox.Unsent(d.w.reportEntries, 1<<20)
	if d.sending = len(entries) > 0; !d.sending {
		return
	}
	call(d.caller, d.session, 2*nodeTimeout, func() proto.Message {
		return &api.ReportTransitionsRequest{NodeId: d.id, Incarnation: d.disk.incarnation, Transitions: d.dated(entries)}
	}, func(_ *api.ReportTransitionsResponse, err error) {
		if err != nil {
			d.refused(err)
			return
		}
		d.outbox.Acknowledge(entries)
		d.sending = false
		d.send()
	})
}

// shutDown stops every container, unregisters if a manager answers soon, and exits.
func (d *daemon) shutDown(exited func()) {
	if d.draining || d.disk.registeredMs == 0 { // One that has never registered has not finished starting.
		return
	}
	d.hangUp()
	d.draining = true
	for _, r := range d.live() {
		d.stop(r, givenUp)
	}
	exit := func() {
		d.crash()
		exited()
	}
	var leave func()
	leave = func() {
		if len(d.live()) > 0 || len(d.pending) > 0 {
			d.life.after(100*time.Millisecond, leave)
			return
		}
		entries, _ := d.outbox.Unsent(2000, 1<<20)
		d.life.after(nodeTimeout, exit)
		call(d.caller, d.life, nodeTimeout, func() proto.Message {
			return &api.UnregisterNodeRequest{NodeId: d.id, Incarnation: d.disk.incarnation, RegisteredMs: d.disk.registeredMs, Transitions: d.dated(entries)}
		}, func(*api.UnregisterNodeResponse, error) { exit() })
	}
	leave()
}
