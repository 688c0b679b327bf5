package service

import (
	"context"
	"slices"
	"time"

	"connectrpc.com/connect"

	"github.com/clew/clew/am"
	"github.com/clew/clew/am/service/internal/core"
	"github.com/clew/clew/api"
)

// handler is the ServiceMasterService.
type handler struct{ *runner }

var errTakingOver = api.Errorf(api.ErrorKind_ERROR_KIND_UNAVAILABLE, "the service's master has just started, and is taking over the instances; try again")

// await waits until something holds, for as long as a call may be held. It tests under the lock, and
// only once the core is there.
func (h handler) await(ctx context.Context, holds func() bool) (last *view, held bool) {
	ctx, cancel := context.WithTimeout(ctx, core.HoldTime)
	defer cancel()
	for {
		h.with(func(c *core.Core) { last, held = h.view, c != nil && holds() })
		if held {
			return last, true
		}
		select {
		case <-last.outdated:
		case <-ctx.Done():
			return last, false
		}
	}
}

// change makes a user's change, and returns once that is durable and shows in the status.
func change[Response any](ctx context.Context, h handler, act func(c *core.Core, user string) (*Response, error)) (*connect.Response[Response], error) {
	caller := am.CallerOf(ctx)
	if caller.Role != am.RoleModifier {
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_DENIED, "only a user who may modify the application may change its service; ask its owner or an administrator")
	}
	var response *Response
	var mine uint64
	err := error(errTakingOver)
	h.await(ctx, func() bool {
		if response, err = act(h.core, caller.User); err == nil {
			h.changes++
			mine = h.changes
			h.wake()
		}
		return true
	})
	if err != nil {
		return nil, err
	}
	if _, saved := h.await(ctx, func() bool { return h.durable >= mine }); !saved {
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_UNAVAILABLE, "the change waits for the manager's log, and takes effect when that answers")
	}
	return connect.NewResponse(response), nil
}

func (h handler) ScaleService(ctx context.Context, r *connect.Request[api.ScaleServiceRequest]) (*connect.Response[api.ScaleServiceResponse], error) {
	return change(ctx, h, func(c *core.Core, user string) (*api.ScaleServiceResponse, error) {
		return &api.ScaleServiceResponse{}, c.Scale(r.Msg.GetCounts(), user)
	})
}

func (h handler) UpgradeService(ctx context.Context, r *connect.Request[api.UpgradeServiceRequest]) (*connect.Response[api.UpgradeServiceResponse], error) {
	return change(ctx, h, func(c *core.Core, user string) (*api.UpgradeServiceResponse, error) {
		if user != h.owner { // The right to modify is not the right to run one's own program under another's account.
			return nil, api.Errorf(api.ErrorKind_ERROR_KIND_DENIED, "a new version runs as %s, so only %[1]s may upgrade the service; others may scale, roll back and stop it", h.owner)
		}
		return c.Upgrade(r.Msg.GetSpec(), user)
	})
}

func (h handler) RollBackService(ctx context.Context, r *connect.Request[api.RollBackServiceRequest]) (*connect.Response[api.RollBackServiceResponse], error) {
	return change(ctx, h, func(c *core.Core, user string) (*api.RollBackServiceResponse, error) {
		version, err := c.RollBack(r.Msg.GetFromVersion(), user)
		return &api.RollBackServiceResponse{Version: version}, err
	})
}

func (h handler) StopService(ctx context.Context, _ *connect.Request[api.StopServiceRequest]) (*connect.Response[api.StopServiceResponse], error) {
	return change(ctx, h, func(c *core.Core, user string) (*api.StopServiceResponse, error) {
		c.Stop(user)
		return &api.StopServiceResponse{}, nil
	})
}

func (h handler) DescribeService(ctx context.Context, r *connect.Request[api.DescribeServiceRequest]) (*connect.Response[api.DescribeServiceResponse], error) {
	v, _ := h.await(ctx, func() bool { return h.view.status != nil && digest(h.view.status) != r.Msg.GetUnlessDigest() })
	if v.status == nil {
		return nil, errTakingOver
	}
	return connect.NewResponse(&api.DescribeServiceResponse{Status: v.status, Digest: digest(v.status)}), nil
}

func (h handler) ListEndpoints(ctx context.Context, r *connect.Request[api.ListEndpointsRequest]) (*connect.Response[api.ListEndpointsResponse], error) {
	component, port := r.Msg.GetComponent(), r.Msg.GetPort()
	var list *api.ListEndpointsResponse
	err := error(errTakingOver)
	h.await(ctx, func() bool {
		if h.view.endpoints == nil {
			return false
		}
		list = listing(slices.DeleteFunc(slices.Clone(h.view.endpoints.GetEndpoints()), func(e *api.ServiceEndpoint) bool {
			return component != "" && e.GetComponent() != component || port != "" && e.GetPort() != port
		}))
		err = h.core.CheckLookup(component, port)
		return err != nil || list.GetDigest() != r.Msg.GetUnlessDigest()
	})
	if err != nil {
		return nil, err
	}
	return connect.NewResponse(list), nil
}

func (h handler) SyncInstance(ctx context.Context, r *connect.Request[api.SyncInstanceRequest]) (*connect.Response[api.SyncInstanceResponse], error) {
	if am.CallerOf(ctx).Role != am.RoleTask {
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_DENIED, "only an instance's agent reports on it")
	}
	id, heard, response := r.Msg.GetContainerId(), false, &api.SyncInstanceResponse{}
	h.await(ctx, func() bool {
		if !heard && h.core.Heard(time.Now(), id, r.Msg.GetReport()) {
			h.wake()
		}
		heard = true
		response.Stop = h.core.MustStop(id) && r.Msg.GetReport().GetPhase() != api.InstancePhase_INSTANCE_PHASE_STOPPING
		if h.view.endpoints.GetDigest() != r.Msg.GetDigest() {
			response.Endpoints = h.view.endpoints
		}
		return response.GetStop() || response.GetEndpoints() != nil
	})
	return connect.NewResponse(response), nil
}
