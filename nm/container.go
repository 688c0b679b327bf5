package nm

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/text"
	"github.com/clew/clew/nm/internal/account"
	"github.com/clew/clew/nm/internal/launch"
	"github.com/clew/clew/nm/internal/store"
	"github.com/clew/clew/nm/internal/supervisor"
	"github.com/clew/clew/nm/internal/uptime"
)

// statusMemory is the least time for which an ended container's status can be asked for.
const statusMemory = 10 * time.Minute

// phase only moves forward. Any phase may be followed by ended.
type phase int

const (
	preparing phase = iota // Its folders and files are being made.
	waiting                // For room, or for the supervisor.
	forked                 // The supervisor has been told to start it.
	ended
)

// container is guarded by Node.mu, which the callers of this file's methods hold.
type container struct {
	record
	id        cluster.ContainerID
	app       *application     // Nil if it is Unlaunched.
	account   *account.Account // Who it runs as; nil for the node's own user. Set before its files are localized.
	need      cluster.Resources
	capacity  cluster.Resources // Of the node, as of its grant.
	gpus      []int             // Held while it is forked.
	phase     phase
	accepted  *store.Commit // Nil if an earlier node manager accepted it.
	cancel    context.CancelFunc
	preparing sync.WaitGroup
	program   launch.Program
	gone      chan struct{} // Closed once its end is durable.

	generation uint64 // Of the node, in its grant. 0 if an earlier node manager accepted it.

	secrets *secrets // Nil if an earlier node manager accepted it.
}

func newContainer(id cluster.ContainerID, r record) *container {
	return &container{record: r, id: id, cancel: func() {}, gone: make(chan struct{})}
}

func (n *Node) add(c *container) {
	c.app = n.application(c.id.Attempt.App, c.User)
	c.app.containers++
	n.containers[c.id] = c
}

func (n *Node) markForked(c *container) {
	c.phase = forked
	n.forked, n.idlePings = n.forked+1, 0
	n.used = n.used.Add(c.need)
}

// dispatch forks the prepared containers for which there is room. A grant lacks
// room only while the node is still stopping something that the manager has written off.
func (n *Node) dispatch() {
	if n.closed || n.supervisor == nil {
		return
	}
	n.waiting = slices.DeleteFunc(n.waiting, func(c *container) bool {
		if c.phase == waiting && c.account != nil && !n.supervisor.Isolates {
			n.endNow(c, launchFailure("its node's supervisor is of an earlier release, which would run it as root; it is replaced when the node has no container"))
		}
		if c.phase == waiting && c.need.FitsIn(c.capacity.Sub(n.used)) && n.takeGPUs(c) {
			n.markForked(c)
			n.supervisor.Start(supervisor.Command{
				ID: c.id.String(), Path: c.program.Path, Args: c.program.Args, Env: c.program.Env,
				Dir: c.workDir(), LogDir: n.logDir(c.id), LogCapBytes: n.options.LogCapBytes,
				Account: c.account, Limits: n.limitsOf(c.size()), GPUs: c.gpus,
			})
		}
		return c.phase != waiting
	})
}

func (n *Node) markRunning(c *container, at uptime.Instant) {
	c.Running, c.program = true, launch.Program{}
	n.store.Write(store.Change{ID: c.id.String(), Record: c.encode(), At: at, Unhurried: true, Transition: encode(&api.Transition{
		Body: &api.Transition_Running_{Running: &api.Transition_Running{ContainerId: c.id.String()}},
	})})
}

// stop ends a container. The first reason given is the one reported.
func (n *Node) stop(c *container, stop *api.Stop) {
	if n.closed || c.phase == ended || c.Stop.value != nil {
		return
	}
	if c.phase != forked {
		n.endNow(c, stoppedExit(stop))
		return
	}
	c.Stop.value = stop
	n.store.Write(store.Change{ID: c.id.String(), Record: c.encode()})
	if n.supervisor != nil { // Otherwise the next one is told when it is attached.
		n.supervisor.Stop(c.id.String(), n.options.KillGrace)
	}
}

func (n *Node) endNow(c *container, exit *api.Exit) { n.end(c, exit, uptime.Now()) }

// end frees a container's room and reports it. It is forgotten once that is durable.
func (n *Node) end(c *container, exit *api.Exit, at uptime.Instant) {
	if n.closed || c.phase == ended {
		return
	}
	wasForked := c.phase == forked
	if wasForked {
		n.forked--
		n.used = n.used.Sub(c.need)
	}
	c.cancel()
	exit.Status, exit.Diagnostics = cluster.ExitStatus(exit), text.Cut(exit.GetDiagnostics(), text.MaxDiagnosticsBytes)
	c.phase, c.Exit.value, c.Stop.value = ended, exit, nil
	commit := n.store.Write(store.Change{
		ID: c.id.String(), Record: c.encode(), At: at,
		KeepUntil: time.UnixMilli(max(c.ExpiresMs+1, time.Now().Add(statusMemory).UnixMilli())),
		Transition: encode(&api.Transition{
			Body: &api.Transition_Ended_{Ended: &api.Transition_Ended{ContainerId: c.id.String(), Exit: exit}},
		}),
	})
	n.tasks.Go(func() {
		if commit.Wait(n.ctx) == nil {
			n.retire(c, wasForked)
		}
	})
	if c.app != nil { // At once, since what it left may be why the disk takes no commit.
		n.tasks.Go(func() { n.removeWorkDir(c) })
	}
}

// retire forgets a container whose end is durable. It takes n.mu itself.
func (n *Node) retire(c *container, wasForked bool) {
	n.mu.Lock()
	delete(n.containers, c.id)
	n.keepLogsOf(c)
	if wasForked && n.supervisor != nil {
		n.supervisor.Forget(c.id.String())
	}
	n.dismissInherited()
	n.mu.Unlock()
	close(c.gone)
}

// removeWorkDir takes n.mu itself.
func (n *Node) removeWorkDir(c *container) {
	c.preparing.Wait()
	n.remove(c.workDir())
	n.mu.Lock()
	defer n.mu.Unlock()
	c.app.containers--
	n.removeIfUnused(c.app)
}
