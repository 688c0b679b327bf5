package am

import (
	"context"
	"iter"

	"github.com/clew/clew/api"
	"github.com/clew/clew/client"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/rpc"
)

// Earlier yields the ends of the earlier attempts' containers, in the order of their grants, so that
// a restarted master repeats no finished work. It leaves out the masters' own and those that
// Registration lists as inherited, whose ends come through Next: together the two tell of each
// container once. Exit is nil for one that is still being stopped. An error is the last item.
func (m *Master) Earlier(ctx context.Context) iter.Seq2[Ended, error] {
	return func(yield func(Ended, error) bool) {
		if err := m.walkEarlier(ctx, func(ended Ended) bool { return yield(ended, nil) }); err != nil {
			yield(Ended{}, err)
		}
	}
}

func (m *Master) walkEarlier(ctx context.Context, visit func(Ended) bool) error {
	attempt, err := cluster.ParseAttemptID(m.registration.GetAttemptId())
	if err != nil || attempt.Number == 1 {
		return err
	}
	inherited := map[string]bool{}
	for _, grant := range m.registration.GetInherited() {
		inherited[grant.GetContainerId()] = true
	}
	history, err := m.history()
	if err != nil {
		return err
	}
	defer history.Close()
	for record, err := range history.Containers(ctx, attempt.App.String()) {
		if err != nil {
			return err
		}
		id, err := cluster.ParseContainerID(record.GetId())
		if err != nil || id.Attempt == attempt {
			return err
		}
		if record.GetDemand().GetMaster() || inherited[record.GetId()] {
			continue
		}
		if !visit(endOf(record)) {
			break
		}
	}
	return nil
}

// EndOf returns the end of one container of an earlier attempt, without the walk of Earlier. Exit is nil
// if it has not ended.
func (m *Master) EndOf(ctx context.Context, containerID string) (Ended, error) {
	history, err := m.history()
	if err != nil {
		return Ended{}, err
	}
	defer history.Close()
	response, err := history.GetContainer(ctx, &api.GetContainerRequest{ContainerId: containerID})
	return endOf(response.GetContainer()), err
}

func (m *Master) history() (*client.Client, error) {
	return client.New(client.Options{Managers: m.options.Managers, Token: m.options.Token, Patience: rpc.Forever})
}

func endOf(record *api.Container) Ended {
	return Ended{ContainerID: record.GetId(), NodeID: record.GetNodeId(), Task: record.GetTask(), Exit: record.GetExit()}
}
