package am

import (
	"context"
	"errors"
	"slices"

	"connectrpc.com/connect"

	"github.com/clew/clew/api"
	"github.com/clew/clew/api/apiconnect"
	"github.com/clew/clew/internal/rpc"
)

const (
	maxOrders = 1000
	// maxOrderBytes leaves room for framing under the node's limit of 4 MiB.
	maxOrderBytes = 3 << 20
)

// order is a launch or, without start, a stop.
type order struct {
	container *container
	start     *api.StartContainersRequest_Start
	bytes     int
}

// node has one call in flight, and gathers orders meanwhile. A slow node holds up no other.
type node struct {
	peer    *rpc.Peer
	service apiconnect.ContainerManagerServiceClient
	orders  []order
	busy    bool
}

// order queues an order for its node. The caller holds the lock.
func (m *Master) order(o order) {
	if m.life.Err() != nil {
		return
	}
	url := o.container.grant.GetNodeUrl()
	n := m.nodes[url]
	if n == nil {
		peer, err := rpc.NewPeer([]string{url}, rpc.Credentials{})
		if err != nil {
			m.fail(o, api.Errorf(api.ErrorKind_ERROR_KIND_UNREACHABLE, "the address of node %s: %v", o.container.grant.GetNodeId(), err))
			return
		}
		n = &node{peer: peer, service: rpc.Dial(peer, apiconnect.NewContainerManagerServiceClient)}
		m.nodes[url] = n
	}
	if n.orders = append(n.orders, o); !n.busy {
		n.busy = true
		m.workers.Go(func() { m.serve(n) })
	}
}

// fail leaves to the manager what a node would not do.
func (m *Master) fail(o order, err error) {
	if o.start == nil {
		err = nil
	}
	m.release(o.container, err)
}

func (m *Master) serve(n *node) {
	for batch := m.nextBatch(n); len(batch) > 0; batch = m.nextBatch(n) {
		var failures []*api.ContainerFailure
		err := rpc.Retry(m.life, m.options.NodePatience, func() (err error) {
			if batch = m.stillWanted(batch); len(batch) > 0 {
				failures, err = n.send(m.life, batch)
			}
			return err
		})
		refused := map[string]error{}
		for _, failure := range failures {
			refused[failure.GetContainerId()] = &api.Error{Kind: failure.GetError().GetKind(), Message: failure.GetError().GetMessage()}
		}
		m.mu.Lock()
		for _, o := range batch {
			if err != nil {
				m.fail(o, err)
			} else if refusal := refused[o.container.id()]; refusal != nil {
				m.fail(o, refusal)
			}
		}
		m.mu.Unlock()
	}
}

// nextBatch takes the oldest orders that can share a call. With none left, the node is idle.
func (m *Master) nextBatch(n *node) []order {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(n.orders) == 0 || m.life.Err() != nil {
		n.orders, n.busy = nil, false
		return nil
	}
	count, bytes := 1, n.orders[0].bytes
	for _, o := range n.orders[1:min(len(n.orders), maxOrders)] {
		if bytes += o.bytes; bytes > maxOrderBytes || (o.start == nil) != (n.orders[0].start == nil) {
			break
		}
		count++
	}
	batch := n.orders[:count:count]
	n.orders = n.orders[count:]
	return batch
}

// stillWanted drops the orders that events have overtaken, and marks the rest as sent.
func (m *Master) stillWanted(batch []order) []order {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.DeleteFunc(batch, func(o order) bool {
		c := o.container
		if c.warned && !c.sent {
			m.release(c, nil)
		}
		c.sent = c.sent || !c.over
		return c.over
	})
}

func (n *node) send(ctx context.Context, batch []order) ([]*api.ContainerFailure, error) {
	newest := batch[len(batch)-1].container.grant
	starts, stops := &api.StartContainersRequest{}, &api.StopContainersRequest{}
	for _, o := range batch {
		if o.start != nil {
			starts.Starts = append(starts.Starts, o.start)
		} else {
			stops.ContainerIds = append(stops.ContainerIds, o.container.id())
		}
	}
	if len(starts.GetStarts()) > 0 {
		response, err := callNode(ctx, newest, n.service.StartContainers, starts)
		return response.GetFailures(), err
	}
	response, err := callNode(ctx, newest, n.service.StopContainers, stops)
	return response.GetFailures(), err
}

// callNode makes one try, with a grant's token for its node.
func callNode[Request, Response any](ctx context.Context, grant *api.Grant,
	method func(context.Context, *connect.Request[Request]) (*connect.Response[Response], error), message *Request,
) (*Response, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	request := connect.NewRequest(message)
	request.Header().Set("Authorization", "Bearer "+grant.GetNodeToken())
	response, err := method(ctx, request)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_UNREACHABLE, "node %s gave no answer in %s", grant.GetNodeId(), callTimeout)
	} else if err != nil {
		return nil, err
	}
	return response.Msg, nil
}
