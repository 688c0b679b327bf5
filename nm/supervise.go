package nm

import (
	"context"
	"path/filepath"
	"time"

	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/nm/internal/supervisor"
)

const (
	attachTimeout = 10 * time.Second
	// reattachPause keeps a supervisor that dies at once from being restarted in a tight loop.
	reattachPause = 100 * time.Millisecond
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
			n.observe(status)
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
	n.supervisor = nil
	n.options.Logger.Error("the node has no supervisor; running containers go on", "error", err)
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
		n.options.Logger.Warn("the supervisor is of an earlier release, and limits nothing; restart the node manager when the node has no container")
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
		n.observe(status)
	}
	return client, nil
}

// observe takes the supervisor's word on a container, new or repeated.
func (n *Node) observe(status supervisor.Status) {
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
		n.supervisor.Forget(status.ID)
	case c == nil:
		n.options.Logger.Warn("stopping a container that the node has no record of", "container", status.ID)
		n.supervisor.Stop(status.ID, n.options.KillGrace)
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
