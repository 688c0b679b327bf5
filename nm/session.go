package nm

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/outbox"
	"github.com/clew/clew/internal/rpc"
	"github.com/clew/clew/nm/internal/store"
	"github.com/clew/clew/nm/internal/uptime"
)

const (
	// patience is how long Start and Shutdown go on trying to reach a manager.
	patience = 3 * time.Second
	// callTimeout is what a manager gets for one answer, beyond a heartbeat's own wait.
	callTimeout = 5 * time.Second
	// errorPause follows an answer that a retry at once would only repeat.
	errorPause = time.Second
	// One report stays inside the protocol's 2,000 transitions and 4 MiB.
	reportEntries = 2000
	reportBytes   = 3 << 20
)

// startSession registers, and leaves a goroutine talking to the manager.
func (n *Node) startSession(ctx context.Context) error {
	registeredBefore := n.store.Identity().ClusterTimestampMs != 0
	interval, err := n.register(ctx, patience)
	if err != nil && (!registeredBefore || !api.Retryable(err) || ctx.Err() != nil) {
		return registrationError(err)
	}
	if err != nil {
		n.options.Logger.Warn("no manager answers; the node goes on trying", "error", err)
	}
	sessionCtx, cancel := context.WithCancel(n.ctx)
	stopped := make(chan struct{})
	n.stopSession = func() {
		cancel()
		<-stopped
	}
	registered := err == nil
	n.tasks.Go(func() {
		defer close(stopped)
		if err := n.runSession(sessionCtx, registered, interval); sessionCtx.Err() == nil {
			go n.close(registrationError(err))
		}
	})
	return nil
}

func registrationError(err error) error {
	switch api.KindOf(err) {
	case api.ErrorKind_ERROR_KIND_NODE_EXCLUDED:
		return err
	case api.ErrorKind_ERROR_KIND_UNREACHABLE:
		return fmt.Errorf("no manager answers; start one, or correct --rm: %w", err)
	case api.ErrorKind_ERROR_KIND_UNAUTHENTICATED, api.ErrorKind_ERROR_KIND_DENIED:
		return fmt.Errorf("the manager refused the node's token (--token-file): %w", err)
	}
	return fmt.Errorf("registering the node: %w", err)
}

// runSession returns when ctx ends or the manager refuses the node.
func (n *Node) runSession(ctx context.Context, registered bool, interval time.Duration) (err error) {
	for ; ctx.Err() == nil; registered = false {
		if !registered {
			interval, err = n.register(ctx, rpc.Forever)
			if api.KindOf(err) == api.ErrorKind_ERROR_KIND_INTERNAL {
				pause(ctx, errorPause)
				continue
			} else if err != nil {
				return err
			}
		}
		began := time.Now()
		group, groupCtx := errgroup.WithContext(ctx)
		group.Go(func() error { return n.takeOrders(groupCtx, interval) })
		group.Go(func() error { return n.sendOutbox(groupCtx) })
		if err := group.Wait(); api.KindOf(err) == api.ErrorKind_ERROR_KIND_CONFLICT {
			return err // Two nodes with one id would displace each other for ever.
		} else if api.KindOf(err) == api.ErrorKind_ERROR_KIND_NODE_EXCLUDED {
			return err
		} else if ctx.Err() == nil {
			n.noteLink(err)
		}
		if !registered { // Do not spin on a manager that registers the node and then disowns it.
			pause(ctx, errorPause-time.Since(began))
		}
	}
	return ctx.Err()
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// noteLink records how the last call to the manager went, and logs a change.
func (n *Node) noteLink(err error) {
	if errors.Is(err, context.Canceled) || api.KindOf(err) == api.ErrorKind_ERROR_KIND_NODE_EXCLUDED {
		return
	}
	n.mu.Lock()
	wasUp := n.linkErr == nil
	n.linkErr = err
	n.mu.Unlock()
	if wasUp && err != nil {
		n.options.Logger.Warn("lost the manager; containers go on running", "error", err)
	} else if !wasUp && err == nil {
		n.options.Logger.Info("connected to the manager")
	}
}

func (n *Node) register(ctx context.Context, patience time.Duration) (heartbeat time.Duration, err error) {
	var response *api.RegisterNodeResponse
	lastMs := n.store.Identity().RegisteredMs
	err = rpc.Retry(ctx, patience, func() (err error) {
		for {
			response, err = rpc.Call(ctx, callTimeout, 0, n.tracker.RegisterNode, n.registration(lastMs))
			if !response.GetOutdated() {
				return err
			}
			lastMs = response.GetRegisteredMs()
		}
	})
	if err != nil {
		return 0, err
	}
	identity := n.store.Identity()
	identity.NodeKey, identity.Generation = response.GetNodeKey(), response.GetGeneration()
	identity.ClusterTimestampMs, identity.RegisteredMs = response.GetClusterTimestampMs(), response.GetRegisteredMs()
	if err := n.store.SetIdentity(identity); err != nil {
		n.options.Logger.Error("cannot save the registration; it holds until the node restarts", "error", err)
	}
	n.noteLink(nil)

	n.mu.Lock()
	defer n.mu.Unlock()
	givenUp := &api.Stop{
		Reason: api.ExitReason_EXIT_REASON_NODE_LOST, Requester: n.ID(), Diagnostics: "the manager had given it up while its node was away",
	}
	for _, c := range n.containers { // One that was launched during the call is in neither list.
		if c.generation != 0 && c.generation < identity.Generation {
			n.stop(c, givenUp)
		}
	}
	for _, text := range response.GetDisownedContainerIds() {
		if id, err := cluster.ParseContainerID(text); err == nil && n.containers[id] != nil {
			n.stop(n.containers[id], givenUp)
		}
	}
	for _, text := range response.GetClosedApplicationIds() {
		if id, err := cluster.ParseAppID(text); err == nil {
			n.closeApplication(id, false)
		}
	}
	return time.Duration(response.GetHeartbeatMs()) * time.Millisecond, nil
}

func (n *Node) registration(lastMs int64) *api.RegisterNodeRequest {
	identity := n.store.Identity()
	request := &api.RegisterNodeRequest{
		Spec: &api.NodeSpec{
			Id: n.ID(), Incarnation: identity.Incarnation, Url: n.url(), Version: n.options.Version,
			Capacity: n.options.Capacity, Rack: n.options.Rack, Label: n.options.Label,
		},
		ClusterTimestampMs: identity.ClusterTimestampMs, Unhealthy: n.unhealthy(), LastRegisteredMs: &lastMs,
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	for id, c := range n.containers {
		if c.phase != ended {
			request.ContainerIds = append(request.ContainerIds, id.String())
		}
	}
	for id := range n.apps {
		request.ApplicationIds = append(request.ApplicationIds, id.String())
	}
	return request
}

// takeOrders keeps one heartbeat waiting at the manager.
func (n *Node) takeOrders(ctx context.Context, interval time.Duration) error {
	request := &api.HeartbeatRequest{NodeId: n.ID(), Incarnation: n.store.Identity().Incarnation}
	for {
		var response *api.HeartbeatResponse
		err := rpc.Retry(ctx, rpc.Forever, func() (err error) {
			response, err = n.heartbeat(ctx, interval+callTimeout, request)
			n.noteLink(err)
			return err
		})
		if err != nil {
			return err
		}
		interval = time.Duration(response.GetHeartbeatMs()) * time.Millisecond
		for _, order := range response.GetOrders() {
			n.obey(order)
			request.AfterOrder = max(request.AfterOrder, order.GetNumber())
		}
		n.store.Flush()
	}
}

// sendOutbox reports transitions as they become durable.
func (n *Node) sendOutbox(ctx context.Context) error {
	for ctx.Err() == nil {
		entries, _ := n.store.Unsent(reportEntries, reportBytes)
		if len(entries) == 0 {
			select {
			case <-n.store.Grew():
			case <-ctx.Done():
			}
			continue
		}
		err := rpc.Retry(ctx, rpc.Forever, func() error { return n.report(ctx, entries) })
		if api.KindOf(err) == api.ErrorKind_ERROR_KIND_NOT_REGISTERED {
			return err
		} else if err != nil && ctx.Err() == nil {
			n.options.Logger.Error("the manager refused a report; it will be sent again", "error", err)
			pause(ctx, errorPause)
		}
	}
	return ctx.Err()
}

func (n *Node) report(ctx context.Context, entries []store.Entry) error {
	sentMs := uptime.Now().SinceBoot.Milliseconds() // First, so that a pause before the dating counts as a delay too.
	_, err := rpc.Call(ctx, 2*callTimeout, 0, n.tracker.ReportTransitions, &api.ReportTransitionsRequest{
		NodeId: n.ID(), Incarnation: n.store.Identity().Incarnation, Transitions: n.transitions(entries), SentMs: sentMs,
	})
	if err == nil {
		n.store.Acknowledge(entries)
	}
	return err
}

// transitions dates entries as of now, so each try calls it anew.
func (n *Node) transitions(entries []store.Entry) []*api.Transition {
	transitions, damage := outbox.Date(entries, uptime.Now())
	if damage != nil {
		n.options.Logger.Error("skipping damaged transitions", "error", damage)
	}
	return transitions
}

func (n *Node) unregister(ctx context.Context) error {
	err := rpc.Retry(ctx, patience, func() error {
		entries, more := n.store.Unsent(reportEntries, reportBytes)
		for ; more; entries, more = n.store.Unsent(reportEntries, reportBytes) {
			if err := n.report(ctx, entries); err != nil {
				return err
			}
		}
		_, err := rpc.Call(ctx, callTimeout, 0, n.tracker.UnregisterNode, &api.UnregisterNodeRequest{
			NodeId: n.ID(), Incarnation: n.store.Identity().Incarnation, Transitions: n.transitions(entries),
			RegisteredMs: n.store.Identity().RegisteredMs,
		})
		if err == nil {
			n.store.Acknowledge(entries)
		}
		return err
	})
	if err != nil && api.KindOf(err) != api.ErrorKind_ERROR_KIND_NOT_REGISTERED {
		return fmt.Errorf("node %s stopped its containers but could not tell the manager: %w", n.id, err)
	}
	return nil
}
