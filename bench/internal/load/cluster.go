package load

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"connectrpc.com/connect"
	"golang.org/x/sync/errgroup"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

// registering is how many nodes register at once.
const registering = 256

var errClosed = errors.New("the load was stopped")

// Cluster is the simulated nodes, and the applications on them. Anything that a healthy manager would not do,
// such as taking a node for lost or starting a second attempt, stops it with an error.
type Cluster struct {
	shape Shape
	ports Ports
	nodes map[string]*node
	ctx   context.Context
	stop  context.CancelCauseFunc

	workers sync.WaitGroup
	mu      sync.Mutex
	// plans are those of the applications whose masters have yet to start.
	plans map[cluster.AppID]*plan
}

// Start returns once every node has registered.
func Start(ctx context.Context, shape Shape, ports Ports) (*Cluster, error) {
	c := &Cluster{shape: shape, ports: ports, nodes: map[string]*node{}, plans: map[cluster.AppID]*plan{}}
	c.ctx, c.stop = context.WithCancelCause(ctx)
	for i := range shape.Nodes {
		n := &node{cluster: c, spec: shape.spec(i), running: map[string]func() bool{}}
		c.nodes[n.spec.GetId()] = n
	}
	var group errgroup.Group
	group.SetLimit(registering)
	for _, n := range c.nodes {
		group.Go(func() (err error) {
			if n.port, err = ports.Node(c.own()); err == nil {
				err = n.register()
				c.spawn(n.takeOrders)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// own returns a context with a channel of its own, so that thousands of callers do not wait on one.
func (c *Cluster) own() context.Context {
	ctx, cancel := context.WithCancel(c.ctx)
	context.AfterFunc(c.ctx, cancel)
	return ctx
}

func (c *Cluster) spawn(work func() error) {
	c.workers.Go(func() {
		if err := work(); err != nil && !errors.Is(err, context.Canceled) {
			c.stop(err)
		}
	})
}

// Err returns why the cluster has stopped, or nil.
func (c *Cluster) Err() error { return context.Cause(c.ctx) }

// Close hangs up.
func (c *Cluster) Close() {
	c.stop(errClosed)
	for range 2 { // A container may be launched while the first round goes on.
		for _, n := range c.nodes {
			n.stopAll()
		}
		c.workers.Wait()
	}
}

// AllHeard reports whether the manager is known to have heard every node since a time, and when it heard the last.
func (c *Cluster) AllHeard(since time.Time) (last time.Time, all bool) {
	var lastMs int64
	for _, n := range c.nodes {
		heardMs := n.heardMs.Load()
		if heardMs <= since.UnixMilli() {
			return last, false
		}
		lastMs = max(lastMs, heardMs)
	}
	return time.UnixMilli(lastMs), true
}

// offer counts a refusal, and goes no further with that application.
func (c *Cluster) offer(p *plan) error {
	err := c.submit(p)
	if api.KindOf(err) == api.ErrorKind_ERROR_KIND_UNAVAILABLE {
		p.tally.Refused.Add(1)
		return nil
	}
	return err
}

func (c *Cluster) submit(p *plan) error {
	port, err := c.ports.User(c.ctx, p.user)
	if err != nil {
		return err
	}
	defer port.Close()
	issued, err := port.Service.NewApplication(port.Context, connect.NewRequest(&api.NewApplicationRequest{}))
	if err == nil {
		err = c.submitAs(port, issued.Msg.GetApplicationId(), p)
	}
	if err == nil {
		p.tally.accept(p)
	}
	return err
}

func (c *Cluster) submitAs(port Port[Submitter], idText string, p *plan) error {
	id, err := cluster.ParseAppID(idText)
	if err != nil {
		return err
	}
	c.mu.Lock()
	c.plans[id] = p
	c.mu.Unlock()
	_, err = port.Service.SubmitApplication(port.Context, connect.NewRequest(&api.SubmitApplicationRequest{
		Submission:   &api.Submission{ApplicationId: idText, Name: "simulated job", Type: "LOAD", Queue: p.queue, MasterResource: smallest},
		MasterLaunch: &api.LaunchSpec{Arguments: []string{"true"}},
	}))
	return err
}

func (c *Cluster) takePlan(masterContainer string) (*plan, error) {
	id, err := cluster.ParseContainerID(masterContainer)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.plans[id.Attempt.App]
	if p == nil {
		return nil, fmt.Errorf("%s is a second master of its application", masterContainer)
	}
	delete(c.plans, id.Attempt.App)
	return p, nil
}
