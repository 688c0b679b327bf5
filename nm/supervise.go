package nm

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/nm/internal/supervisor"
)

const (
	attachTimeout = 10 * time.Second
	// reattachPause keeps a supervisor that dies at once from being restarted in a tight loop.
	reattachPause = 100 * time.Millisecond
	// Pings are counted and not timed, so that a pause of the node manager is not held against the supervisor.
	pingInterval  = 2 * time.Second
	maxUnanswered = 5
	// maxIdlePings with no container end the supervisor. Starting another costs a launch some milliseconds.
	maxIdlePings = 5
)

// startSupervising adopts what runs already. With nothing running, the supervisor
// waits for the first launch, so an idle node is one process.
func (n *Node) startSupervising(ctx context.Context) (err error) {
	var client *supervisor.Client
	if len(n.containers) > 0 || supervisor.Running(n.supervisorDir()) {
		if client, err = n.attach(ctx); err != nil {
			return err
		}
	}
	n.tasks.Go(func() { n.supervise(client) })
	return nil
}

func (n *Node) supervisorDir() string { return filepath.Join(n.options.DataDir, supervisorName) }

// needSupervisor asks for one. The caller holds n.mu.
func (n *Node) needSupervisor() {
	if n.supervisor == nil {
		select {
		case n.wantSupervisor <- struct{}{}:
		default:
		}
	}
}

// supervise follows the supervisor, and replaces one that dies.
func (n *Node) supervise(client *supervisor.Client) {
	for n.ctx.Err() == nil {
		if client == nil {
			select {
			case <-n.wantSupervisor:
			case <-n.ctx.Done():
				return
			}
			var err error
			if client, err = n.attach(n.ctx); err != nil {
				n.lostSupervisor(err, true)
				pause(n.ctx, errorPause)
				continue
			}
		}
		status, err := client.Next()
		if err == nil {
			n.observe(client, status)
			continue
		}
		client.Close()
		client = nil
		n.lostSupervisor(err, false)
		pause(n.ctx, reattachPause)
	}
}

func (n *Node) lostSupervisor(err error, cannotStart bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.closed {
		return
	}
	if dismissed := n.supervisor == nil && !cannotStart; !dismissed {
		n.options.Logger.Error("the node has no supervisor; running containers go on", "error", err)
	}
	n.supervisor = nil
	if cannotStart {
		for _, c := range n.waiting {
			n.endNow(c, launchFailure(err.Error()))
		}
		n.waiting = nil
	}
	if n.forked > 0 || len(n.waiting) > 0 {
		n.needSupervisor()
	}
}

// attach connects to the supervisor and settles every difference with it.
func (n *Node) attach(ctx context.Context) (*supervisor.Client, error) {
	ctx, cancel := context.WithTimeout(ctx, attachTimeout)
	defer cancel()
	client, statuses, err := supervisor.Attach(ctx, n.supervisorDir(), n.options.SupervisorCommand)
	if err != nil {
		return nil, err
	}
	gpus := make(map[string][]int, len(statuses))
	for _, status := range statuses {
		gpus[status.ID] = status.GPUs
	}
	if !client.Isolates {
		n.options.Logger.Warn("the supervisor is of an earlier release, and limits nothing; it is replaced when the node has no container")
	}
	n.mu.Lock()
	if n.closed {
		n.mu.Unlock()
		client.Close()
		client.AwaitExit()
		return nil, errClosed
	}
	n.supervisor = client
	for id, c := range n.containers {
		var known bool
		if c.gpus, known = gpus[id.String()]; c.phase == forked && !known {
			n.endUnknown(c)
		} else if c.Stop.value != nil {
			client.Stop(id.String(), n.options.KillGrace)
		}
	}
	n.dispatch()
	n.mu.Unlock()
	for _, status := range statuses {
		n.observe(client, status)
	}
	n.mu.Lock()
	n.dismissInherited()
	n.mu.Unlock()
	return client, nil
}

// dismissInherited lets an earlier node manager's supervisor exit once it has no container, so that
// an upgrade reaches the supervisor too. The caller holds n.mu.
func (n *Node) dismissInherited() {
	if n.supervisor != nil && n.supervisor.Inherited() {
		n.dismissUnused()
	}
}

// dismissUnused lets the supervisor exit, if it has no container. The caller holds n.mu.
func (n *Node) dismissUnused() {
	if client := n.supervisor; !n.closed && client != nil && len(n.containers) == 0 {
		n.supervisor = nil
		n.tasks.Go(client.Close)
	}
}

// checkSupervisor is a health check: a node whose supervisor hangs would take work and run none. It also
// ends an idle one, so that an idle node is one process again.
func (n *Node) checkSupervisor(context.Context) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.supervisor == nil {
		return ""
	}
	unanswered := n.supervisor.Ping()
	if n.idlePings++; len(n.containers) > 0 {
		n.idlePings = 0
	} else if n.idlePings >= maxIdlePings && unanswered == 0 { // One that hangs would not exit, and must be reported.
		n.dismissUnused()
	}
	if unanswered < maxUnanswered {
		return ""
	}
	return fmt.Sprintf("the supervisor, process %d, does not answer; send it CONT if it is stopped, or KILL to have it replaced", n.supervisor.Pid)
}

// observe takes the supervisor's word on a container, new or repeated.
func (n *Node) observe(client *supervisor.Client, status supervisor.Status) {
	id, _ := cluster.ParseContainerID(status.ID) // Only this package names containers.
	var output output
	if status.Exit != nil {
		output = readOutput(n.logDir(id), status.Exit)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	c := n.containers[id]
	switch {
	case n.closed:
	case c == nil && status.Exit != nil:
		client.Forget(status.ID)
	case c == nil:
		n.options.Logger.Warn("stopping a container that the node has no record of", "container", status.ID)
		client.Stop(status.ID, n.options.KillGrace)
	case c.phase == forked:
		if status.Pid != 0 && !c.Running {
			n.markRunning(c, status.Started)
		}
		if status.Exit != nil {
			n.end(c, c.exitOf(status, output), status.Exit.At)
			n.dispatch()
		}
	}
}
