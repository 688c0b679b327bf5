// Package supervisor forks a node's containers and records how each ended.
//
// The supervisor is one process for the whole node: a subreaper in its own
// session, reached through a socket in its folder. It outlives the node manager,
// and ends when it has neither a node manager nor a container. It reports an
// exit once the container's whole process tree is gone, and repeats it to every
// node manager that attaches until one calls Forget.
//
// A journal lets the next supervisor take over from one that ended or was
// killed. It is not synced: it has to outlast processes, and no container
// outlasts the machine.
package supervisor

import (
	"encoding/gob"
	"sync"
	"syscall"
	"time"

	"github.com/clew/clew/nm/internal/account"
	"github.com/clew/clew/nm/internal/cgroup"
	"github.com/clew/clew/nm/internal/uptime"
)

// formatVersion numbers the socket protocol and the journal. Both are gob, so
// adding a field needs no new version. A node manager must go on speaking the
// version of the release before it, whose supervisor may still be running.
const formatVersion = 1

// Files in the supervisor's folder.
const (
	socketName  = "socket"
	lockName    = "lock"
	journalName = "journal"
	logName     = "supervisor.log"
)

// Command is a container's first process.
type Command struct {
	ID          string
	Path        string
	Args, Env   []string // Args includes the program's name.
	Dir         string
	LogDir      string // Must exist. Receives stdout and stderr.
	LogCapBytes int64  // 0 is no cap.
	// Account is who it runs as. The supervisor gives it LogDir.
	Account *account.Account
	Limits  Limits
	GPUs    []int // Only remembered, for the next node manager.
}

// Limits say what a container may use.
type Limits struct {
	// Parent is the node's cgroup. Without one, the supervisor watches the container, and only Own's memory and cores hold.
	Parent cgroup.Group
	// All holds for the node's containers together.
	All, Own    cgroup.Limits
	SampleEvery time.Duration
}

// Status is what the supervisor knows of a container.
type Status struct {
	ID      string
	Pid     int // 0 if it is not known to have run.
	Started uptime.Instant
	GPUs    []int
	Exit    *Exit // Nil while any of its processes lives.
	Use     *Use  // Only in the answer to a ping, and not from an earlier release.
}

// Use is what all running containers take.
type Use struct {
	ResidentBytes, VirtualBytes int64
	Cores                       float64 // Since the last ping.
}

// Exit is how a container ended.
type Exit struct {
	At     uptime.Instant
	Code   int            // Meaningful when there is no Signal, Lost or StartError.
	Signal syscall.Signal // The signal that ended the first process.
	// Stopped is set when Stop reached the container before it ended by itself.
	Stopped bool
	// Lost is set when the supervisor that forked the container was gone by its end.
	Lost       bool
	StartError string
	StartErrno syscall.Errno // Set when the fork or exec itself failed.
	// ExceededBytes is the limit on memory, if the container was killed for passing it.
	ExceededBytes int64
	// PeakMemoryBytes is the most that its processes held together, as far as is known.
	PeakMemoryBytes int64
	CPU             time.Duration
}

// hello is the supervisor's first message. Each later one is a Status.
type hello struct {
	Version    int
	Pid        int
	Containers []Status
	Isolates   bool // An earlier release's supervisor drops a command's account and limits.
	Signals    bool // An earlier release's supervisor drops a request for a signal.
}

// request carries one of its fields.
type request struct {
	Start  *Command
	Stop   *stopRequest
	Signal *signalRequest
	Forget string
	Ping   bool // Answered by a Status with no ID.
}

type stopRequest struct {
	ID    string
	Grace time.Duration
}

type signalRequest struct {
	ID     string
	Signal syscall.Signal
}

// sender writes messages in order without making its caller wait for the peer,
// which may be paused. The queue holds a few messages for each container.
type sender[T any] struct {
	mu     sync.Mutex
	queue  []T
	closed bool
	wake   chan struct{}
	done   chan struct{}
}

func newSender[T any]() *sender[T] {
	return &sender[T]{wake: make(chan struct{}, 1), done: make(chan struct{})}
}

func (s *sender[T]) send(message T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return
	}
	s.queue = append(s.queue, message)
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// close lets run finish once the queue is written.
func (s *sender[T]) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed {
		s.closed = true
		close(s.wake)
	}
}

// run writes until close or an error. It leaves the connection open, since the
// last words of a peer that has gone may still be unread.
func (s *sender[T]) run(encoder *gob.Encoder) {
	defer close(s.done)
	defer s.close()
	for range s.wake {
		s.mu.Lock()
		batch := s.queue
		s.queue = nil
		s.mu.Unlock()
		for _, message := range batch {
			if encoder.Encode(message) != nil {
				return
			}
		}
	}
}
