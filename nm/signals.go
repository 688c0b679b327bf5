package nm

import (
	"cmp"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/nm/internal/store"
)

var signals = map[api.Signal]syscall.Signal{
	api.Signal_SIGNAL_OUTPUT_THREAD_DUMP: syscall.SIGQUIT, api.Signal_SIGNAL_GRACEFUL_SHUTDOWN: syscall.SIGTERM, api.Signal_SIGNAL_FORCEFUL_SHUTDOWN: syscall.SIGKILL,
}

func signalName(signal syscall.Signal) string {
	return cmp.Or(unix.SignalName(signal), signal.String())
}

// signal is no stop: as in YARN, a container that dies of it has failed.
func (n *Node) signal(id cluster.ContainerID, which api.Signal, by caller) error {
	signal, known := signals[which]
	if !known {
		return api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, "the signal is not a thread dump, a graceful or a forceful one; choose one of those")
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	r, err := n.lookUp(id)
	switch {
	case err != nil:
		return err
	case r == nil:
		return n.errUnknown(id)
	case r.Exit.value != nil:
		return nil
	case n.containers[id].phase != forked:
		return api.Errorf(api.ErrorKind_ERROR_KIND_CONFLICT, "container %s has no process yet; signal it once it runs", id)
	case n.supervisor == nil:
		return api.Errorf(api.ErrorKind_ERROR_KIND_UNAVAILABLE, "node %s is replacing its supervisor", n.id)
	case !n.supervisor.Signals:
		return api.Errorf(api.ErrorKind_ERROR_KIND_CONFLICT,
			"the supervisor of node %s is of an earlier release, and sends no signals; it is replaced when the node has no container", n.id)
	}
	if r.Signaled = "its master sent it " + signalName(signal); by.manager {
		r.Signaled = "a user sent it " + signalName(signal)
	}
	n.store.Write(store.Change{ID: id.String(), Record: r.encode(), Unhurried: true})
	n.supervisor.Signal(id.String(), signal)
	return nil
}
