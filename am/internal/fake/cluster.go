// Package fake is a manager and a node for one attempt, on one loopback port. Tests of masters use it
// to bring about what a real cluster does rarely: lost replies, crossing messages and refusals.
package fake

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/api/apiconnect"
	"github.com/clew/clew/internal/rpc"
)

// The names and the limit that the cluster uses.
const (
	Token     = "clew1.master"
	Host      = "worker"
	NodeID    = Host + ":1"
	MaximumMB = 4096
	nodeToken = "node-token"
)

// Fault is what happens to one call.
type Fault int

// A call goes through, is lost on its way there, or takes effect and loses its reply.
const (
	None Fault = iota
	LoseRequest
	LoseReply
)

// Cluster is guarded by one lock, which hooks hold. Tests use its fields and methods inside Do or Await.
type Cluster struct {
	URL string
	// Slots is how many containers may be live at once.
	Slots     int
	Attempt   int
	Inherited []*api.Grant
	History   []*api.Container
	Ended     bool // The manager has ended the attempt.
	Gangs     bool // The manager takes asks for gangs. It grants them piecemeal all the same.
	Saved     []byte

	// Fault picks the fate of a call, given its method's name.
	Fault func(method string) Fault
	// Refuse may refuse a launch. Run says how one ends; nil leaves it running.
	Refuse func(*api.StartContainersRequest_Start) *api.Error
	Run    func(*api.StartContainersRequest_Start) *api.Exit

	// What the master has done. Allocates has each number once, and only those that were accepted.
	Calls       map[string]int
	Allocates   []*api.AllocateRequest
	Starts      []*api.StartContainersRequest_Start
	Transitions []*api.TaskTransition
	Finish      *api.FinishMasterRequest
	Blacklisted bool
	Granted     int
	Wanted      map[int64]*api.Ask // By request id.
	Live        map[string]string  // Tasks, by container id.

	mu      sync.Mutex
	changed chan struct{}
	notices []*api.Notice
	started map[string]bool
}

// Start serves a cluster until the test ends.
func Start(t testing.TB, configure func(*Cluster)) *Cluster {
	c := &Cluster{Attempt: 1, Calls: map[string]int{}, Wanted: map[int64]*api.Ask{}, Live: map[string]string{},
		changed: make(chan struct{}), started: map[string]bool{}}
	mux := http.NewServeMux()
	mux.Handle(apiconnect.NewMasterServiceHandler(services{Cluster: c}, rpc.HandlerOptions()))
	mux.Handle(apiconnect.NewClientServiceHandler(services{Cluster: c}, rpc.HandlerOptions()))
	mux.Handle(apiconnect.NewRecoveryServiceHandler(services{Cluster: c}, rpc.HandlerOptions()))
	mux.Handle(apiconnect.NewContainerManagerServiceHandler(node{Cluster: c}, rpc.HandlerOptions()))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fault, method := None, path.Base(r.URL.Path)
		c.Do(func() {
			if c.Calls[method]++; c.Fault != nil {
				fault = c.Fault(method)
			}
		})
		if fault == None {
			mux.ServeHTTP(w, r)
			return
		}
		if fault == LoseReply {
			mux.ServeHTTP(httptest.NewRecorder(), r)
		}
		panic(http.ErrAbortHandler)
	}))
	t.Cleanup(server.Close)
	c.URL = server.URL
	c.Do(func() { configure(c) })
	return c
}

// Do runs change under the lock, and then grants what it can.
func (c *Cluster) Do(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
	c.schedule()
}

// Await fails the test unless a condition comes to hold.
func (c *Cluster) Await(t testing.TB, condition func() bool) {
	t.Helper()
	require.Eventually(t, func() (holds bool) {
		c.Do(func() { holds = condition() })
		return holds
	}, 20*time.Second, time.Millisecond)
}

// ContainerID returns the id of an attempt's nth container.
func ContainerID(attempt, n int) string { return fmt.Sprintf("container_1_0001_%02d_%06d", attempt, n) }

// Inherit adds a container of the first attempt that is still live.
func (c *Cluster) Inherit(n int, task string) {
	id := ContainerID(1, n)
	c.Inherited = append(c.Inherited, &api.Grant{ContainerId: id, NodeId: NodeID, NodeUrl: c.URL, NodeToken: nodeToken, Task: task})
	c.Live[id], c.started[id] = task, task != ""
}

// End ends a live container.
func (c *Cluster) End(id string, exit *api.Exit) {
	if task, live := c.Live[id]; live {
		delete(c.Live, id)
		c.Tell(&api.Notice{Body: &api.Notice_Ended{Ended: &api.Completion{ContainerId: id, Task: task, Exit: exit}}})
	}
}

// Warn tells the master that a container is wanted back, or no longer is.
func (c *Cluster) Warn(id string, cancelled bool) {
	c.Tell(&api.Notice{Body: &api.Notice_Preemption{Preemption: &api.PreemptionNotice{ContainerId: id, DeadlineMs: 5000, Cancelled: cancelled}}})
}

// Tell numbers a notice and queues it.
func (c *Cluster) Tell(notice *api.Notice) {
	notice.Number = uint64(len(c.notices) + 1)
	c.notices = append(c.notices, notice)
	c.Wake()
}

// Wake makes a waiting AwaitNotices look again.
func (c *Cluster) Wake() {
	close(c.changed)
	c.changed = make(chan struct{})
}

func (c *Cluster) schedule() {
	for _, ask := range c.Wanted {
		for ; ask.GetCount() > 0 && len(c.Live) < c.Slots && !c.Blacklisted && c.Finish == nil; ask.Count-- {
			c.Granted++
			id := ContainerID(c.Attempt, c.Granted+1)
			c.Live[id] = ""
			c.Tell(&api.Notice{Body: &api.Notice_Granted{Granted: &api.Grant{
				ContainerId: id, NodeId: NodeID, NodeUrl: c.URL, Token: "grant " + id, NodeToken: nodeToken,
				Demand: &api.DemandKey{Priority: ask.GetPriority(), RequestId: ask.GetRequestId(), Requested: ask.GetResource()},
			}}})
		}
	}
}

// Exited is the exit of a process that ended by itself.
func Exited(code int32) *api.Exit {
	exit := &api.Exit{Reason: api.ExitReason_EXIT_REASON_EXITED, Code: code, Status: code}
	if code != 0 {
		exit.Diagnostics = fmt.Sprint("exited with code ", code)
	}
	return exit
}
