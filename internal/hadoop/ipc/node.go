package ipc

import (
	"context"
	"maps"
	"slices"

	"connectrpc.com/connect"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/adapter"
	"github.com/clew/clew/internal/auth"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/hadoop/credentials"
	"github.com/clew/clew/internal/hadoop/ipc/hrpc"
	"github.com/clew/clew/internal/hadoop/yarnpb"
)

type node struct{ adapter.Node }

type nodeTokenKey struct{}

// OnNode serves container management on a node's own port, since Java dials the node's id.
func OnNode(seam adapter.Node) error {
	n, listener := node{seam}, seam.HadoopListener()
	server := &hrpc.Server{
		Protocols: map[string]hrpc.Protocol{nodeProtocol: {
			"startContainers":      hrpc.Handle(n.start),
			"stopContainers":       hrpc.Handle(n.stop),
			"getContainerStatuses": hrpc.Handle(n.statuses),
			"signalToContainer":    hrpc.Handle(n.signal),
		}},
		Redeem: n.redeem,
		Admit: func(caller hrpc.Caller) error {
			if caller.Token == "" {
				return throw(classDenied, "a node takes calls only with the %s that comes with a grant", credentials.KindMasterAtNode)
			}
			return nil
		},
		Around: func(ctx context.Context, caller hrpc.Caller, call func(context.Context) error) error {
			return patiently(context.WithValue(ctx, nodeTokenKey{}, caller.Token), call, classNodeNotReady)
		},
		OnUnknown: newUnknownCalls(seam.Logger(), func(unknownName) {}).count, // A node has no metrics, so its log has the count.
		Logger:    seam.Logger(),
	}
	seam.Go(func(ctx context.Context) { server.Serve(ctx, listener) })
	return nil
}

func (n node) redeem(identifier []byte, knows func([]byte) bool) (string, error) {
	key := n.Key()
	if len(key) == 0 {
		return "", throw(classNodeNotReady, "the node has not registered yet")
	}
	token, ok := credentials.Redeem(identifier, auth.Keys{key}, knows)
	if !ok {
		return "", throw(hrpc.ClassInvalidToken, "the token was not made for this node")
	}
	// A call about no container checks only the token, which may have expired or be of another kind.
	ctx := context.WithValue(context.Background(), nodeTokenKey{}, token)
	if _, err := callNode(ctx, n.Containers().GetContainerStatuses, &api.GetContainerStatusesRequest{}); err != nil {
		return "", exception(err)
	}
	return token, nil
}

// callNode is adapter.Call with the token of the connection.
func callNode[Request, Response any](ctx context.Context,
	method func(context.Context, *connect.Request[Request]) (*connect.Response[Response], error), request *Request,
) (*Response, error) {
	return adapter.Call(ctx, func(ctx context.Context, r *connect.Request[Request]) (*connect.Response[Response], error) {
		r.Header().Set("Authorization", "Bearer "+ctx.Value(nodeTokenKey{}).(string))
		return method(ctx, r)
	}, request)
}

// failure has one of the few classes that Java's NMClient expects.
func failure(failed *api.ContainerFailure) *yarnpb.Failure {
	class := classYarn
	if failed.GetError().GetKind() == api.ErrorKind_ERROR_KIND_UNAUTHENTICATED {
		class = hrpc.ClassInvalidToken
	}
	return &yarnpb.Failure{Id: containerID(failed.GetContainerId()), Exception: &yarnpb.Failure_Exception{Class: &class, Message: new(failed.GetError().GetMessage())}}
}

// outcomes parts the containers of a call into those that it worked on and those that it did not.
func outcomes(ids []string, failures []*api.ContainerFailure) (done []*yarnpb.ContainerID, failed []*yarnpb.Failure) {
	for _, id := range ids {
		if !slices.ContainsFunc(failures, func(f *api.ContainerFailure) bool { return f.GetContainerId() == id }) {
			done = append(done, containerID(id))
		}
	}
	return done, each(failures, failure)
}

func (n node) start(ctx context.Context, r *yarnpb.StartRequest) (*yarnpb.StartResponse, error) {
	request, ids := &api.StartContainersRequest{}, []string{}
	for _, start := range r.GetStarts() {
		// Only the grant names the container. The node checks its signature.
		grant := credentials.Unwrap(credentials.FromProto(start.GetToken()), n.Key())
		claims, _ := auth.ClaimsOf(grant)
		id, err := cluster.ParseContainerID(claims.GetSubject())
		if err != nil {
			return nil, throw(classYarn, "a launch has no grant of this cluster's, as when its container has ended meanwhile; ask for another")
		}
		ids = append(ids, id.String())
		request.Starts = append(request.Starts, &api.StartContainersRequest_Start{ContainerId: id.String(), Token: grant, Spec: launchSpec(start.GetLaunch())})
	}
	started, err := callNode(ctx, n.Containers().StartContainers, request)
	if err != nil {
		return nil, err
	}
	response, services := &yarnpb.StartResponse{}, started.GetServiceMetaData()
	response.Started, response.Failures = outcomes(ids, started.GetFailures())
	for i, failed := range started.GetFailures() {
		for name := range request.Starts[slices.Index(ids, failed.GetContainerId())].GetSpec().GetServiceData() {
			if _, runs := services[name]; !runs {
				response.Failures[i].Exception.Class = new(classNoService)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(services)) {
		response.Services = append(response.Services, &yarnpb.NamedBytes{Key: &name, Value: services[name]})
	}
	return response, nil
}

func (n node) stop(ctx context.Context, r *yarnpb.ContainersRequest) (*yarnpb.StopResponse, error) {
	ids := containerIDs(r.GetIds())
	stopped, err := callNode(ctx, n.Containers().StopContainers, &api.StopContainersRequest{ContainerIds: ids})
	if err != nil {
		return nil, err
	}
	// Masters stop all that they ever launched as they end, and the node may have forgotten some.
	failures := slices.DeleteFunc(slices.Clone(stopped.GetFailures()), func(f *api.ContainerFailure) bool {
		return f.GetError().GetKind() == api.ErrorKind_ERROR_KIND_NOT_FOUND
	})
	response := &yarnpb.StopResponse{}
	response.Stopped, response.Failures = outcomes(ids, failures)
	return response, nil
}

func (n node) statuses(ctx context.Context, r *yarnpb.ContainersRequest) (*yarnpb.StatusesResponse, error) {
	known, err := callNode(ctx, n.Containers().GetContainerStatuses, &api.GetContainerStatusesRequest{ContainerIds: containerIDs(r.GetIds())})
	response := &yarnpb.StatusesResponse{}
	for _, status := range known.GetStatuses() {
		response.Statuses = append(response.Statuses, containerStatus(status.GetContainerId(), status.GetExit()))
	}
	_, response.Failures = outcomes(nil, known.GetFailures())
	return response, err
}

func (n node) signal(ctx context.Context, r *yarnpb.SignalRequest) (*yarnpb.Empty, error) {
	_, err := callNode(ctx, n.Containers().SignalContainer, signalRequest(r))
	return nil, err
}
