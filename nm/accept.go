package nm

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/auth"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/text"
	"github.com/clew/clew/nm/internal/launch"
	"github.com/clew/clew/nm/internal/store"
	"github.com/clew/clew/nm/internal/uptime"
)

const maxTaskBytes = 256

// launchRequest is a launch from a master or, for a master, from the manager.
type launchRequest struct {
	id          cluster.ContainerID
	token, task string
	spec        *api.LaunchSpec
	master      *api.Order_Launch
	grant       *api.Claims // Set by accept.
}

// verify checks a token that was made for this node.
func (n *Node) verify(token string) (*api.Claims, error) {
	key := auth.Key(n.store.Identity().NodeKey)
	if len(key) == 0 {
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_UNAVAILABLE, "node %s has not registered yet", n.id)
	}
	return key.Verify(token, time.Now())
}

// accept takes a launch, at most once. It is promised when the commit, if there is one, is durable.
// The caller flushes the store, so that a batch of launches shares one sync.
func (n *Node) accept(request launchRequest) (*store.Commit, error) {
	r, need, refusal := n.admit(&request)

	n.mu.Lock()
	defer n.mu.Unlock()
	known, err := n.lookUp(request.id)
	switch {
	case err != nil:
		return nil, err
	case known != nil && known.Unlaunched:
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_CONFLICT, "container %s ended before its launch; ask for another", request.id)
	case known != nil && n.containers[request.id] != nil:
		return n.containers[request.id].accepted, nil
	case known != nil:
		return nil, nil
	case refusal != nil:
		return nil, refusal
	case request.grant.GetGeneration() < n.store.Identity().Generation: // Under the lock, so that register sees what gets past.
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_CONFLICT, "container %s was granted before node %s was lost; ask for another", request.id, n.id)
	case n.draining:
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_CONFLICT, "node %s is shutting down; ask for another container", n.id)
	case n.applicationClosed(request.id.Attempt.App):
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_CONFLICT, "application %s has ended", request.id.Attempt.App)
	}

	c := newContainer(request.id, r)
	c.need, c.capacity, c.generation = need, n.capacityFor(request.grant), request.grant.GetGeneration()
	n.add(c)
	n.keepServiceData(c.app, request.spec.GetServiceData())
	c.accepted = n.store.Write(store.Change{ID: c.id.String(), Record: c.encode(), At: uptime.Now(), Unhurried: true, Transition: encode(&api.Transition{
		Body: &api.Transition_Localizing_{Localizing: &api.Transition_Localizing{ContainerId: c.id.String(), Task: text.Cut(request.task, maxTaskBytes)}},
	})})
	ctx, cancel := context.WithCancel(n.ctx)
	c.cancel = cancel
	c.preparing.Add(1)
	n.tasks.Go(func() {
		defer c.preparing.Done()
		defer cancel()
		n.prepare(ctx, c, request)
	})
	n.needSupervisor()
	return c.accepted, nil
}

// admit makes the checks that need no lock.
func (n *Node) admit(request *launchRequest) (r record, need cluster.Resources, err error) {
	grant, err := n.verify(request.token)
	switch {
	case err != nil:
		return r, need, fmt.Errorf("the grant for node %s: %w", n.id, err)
	case grant.GetKind() != api.TokenKind_TOKEN_KIND_GRANT || grant.GetSubject() != request.id.String() || grant.GetExpiresMs() == 0:
		return r, need, api.Errorf(api.ErrorKind_ERROR_KIND_DENIED, "the token is not the grant of container %s", request.id)
	}
	request.grant = grant
	r = record{User: grant.GetUser(), ExpiresMs: grant.GetExpiresMs(), Master: request.master != nil}
	if r.Counted.value = grant.GetResource(); grant.GetMemoryOnly() {
		r.Granted.value, r.Counted.value = grant.GetResource(), &api.Resource{MemoryMb: grant.GetResource().GetMemoryMb()}
	}
	gpus := int64(len(n.options.GPUs)) // They are handed out even under a policy that does not count them.
	if need, err = n.names.Vector(r.Counted.value); err != nil || !need.FitsIn(n.capacityFor(grant)) || gpus > 0 && grant.GetResource().GetNamed()[GPUResource] > gpus {
		return r, need, api.Errorf(api.ErrorKind_ERROR_KIND_CONFLICT, "container %s needs %s, and node %s has only %s",
			request.id, cluster.Describe(grant.GetResource()), n.id, cluster.Describe(cmp.Or(grant.GetNodeCapacity(), n.options.Capacity)))
	}
	if err := n.validate(request.spec); err != nil {
		return r, need, api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, "%v", err)
	}
	return r, need, nil
}

// capacityFor returns the node's size as the manager had it at a grant: an administrator may have set another.
func (n *Node) capacityFor(grant *api.Claims) cluster.Resources {
	set := grant.GetNodeCapacity()
	if set == nil {
		return n.capacity
	}
	known := &api.Resource{MemoryMb: set.GetMemoryMb(), Vcores: set.GetVcores(), Named: map[string]int64{}}
	for name := range n.options.Capacity.GetNamed() {
		known.Named[name] = set.GetNamed()[name]
	}
	capacity, _ := n.names.Vector(known) // What the node could not count holds nothing.
	return capacity
}

func (n *Node) validate(spec *api.LaunchSpec) error {
	if err := n.checkServiceData(spec.GetServiceData()); err != nil {
		return err
	}
	if err := n.launchSpec(spec).Validate(); err != nil {
		return err
	}
	return validateFiles(spec)
}

func (n *Node) launchSpec(spec *api.LaunchSpec) launch.Spec {
	arguments := spec.GetArguments()
	if spec.GetBuiltin() {
		arguments = append([]string{n.options.Executable}, arguments...)
	}
	return launch.Spec{Arguments: arguments, Shell: spec.GetShell(), Environment: spec.GetEnvironment(), Credentials: spec.GetCredentials()}
}
