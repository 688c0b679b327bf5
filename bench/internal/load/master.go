package load

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/clew/clew/api"
	"github.com/clew/clew/api/apiconnect"
)

// master asks as its plan says, launches what it is granted, and finishes when all of that has ended.
type master struct {
	cluster *Cluster
	plan    *plan
	service apiconnect.MasterServiceClient
	heard   atomic.Uint64
}

func (c *Cluster) runMaster(ctx context.Context, container, token string) error {
	plan, err := c.takePlan(container)
	if err != nil {
		return err
	}
	port, err := c.ports.Master(ctx, token)
	if err != nil {
		return err
	}
	defer port.Close()
	if _, err := call(port.Context, port.Service.RegisterMaster, &api.RegisterMasterRequest{}); err != nil {
		return err
	}
	m := &master{cluster: c, plan: plan, service: port.Service}
	group, talking := errgroup.WithContext(port.Context)
	group.Go(func() error { return m.ask(talking) })
	group.Go(func() error { return m.listen(talking) })
	if err := group.Wait(); err != nil {
		return err
	}
	if plan.absent {
		port.Close()
		<-ctx.Done()
		return nil
	}
	if _, err = call(port.Context, port.Service.FinishMaster, &api.FinishMasterRequest{FinalStatus: api.FinalStatus_FINAL_STATUS_SUCCEEDED}); err == nil {
		plan.tally.Finished.Add(1)
	}
	return err
}

// ask sends each wave when it is due, together with any others that have become due meanwhile.
func (m *master) ask(ctx context.Context) error {
	waves := m.plan.waves
	for next, number := 0, uint64(1); next < len(waves); number++ {
		if err := sleepUntil(ctx, waves[next].due); err != nil {
			return err
		}
		request := &api.AllocateRequest{Number: number, Acknowledged: m.heard.Load()}
		for ; next < len(waves) && time.Until(waves[next].due) <= 0; next++ {
			request.Asks = append(request.Asks, waves[next].asks(next)...)
		}
		if _, err := call(ctx, m.service.Allocate, request); err != nil {
			return err
		}
	}
	return nil
}

func (m *master) listen(ctx context.Context) error {
	launched, ungranted := make([]int, len(m.plan.waves)), m.plan.containers()
	for unended := ungranted; unended > 0 && (ungranted > 0 || !m.plan.absent); {
		response, err := call(ctx, m.service.AwaitNotices, &api.AwaitNoticesRequest{After: m.heard.Load()})
		if err != nil {
			return err
		}
		now := time.Now()
		for _, notice := range response.GetNotices() {
			if grant := notice.GetGranted(); grant != nil {
				number := grant.GetDemand().GetRequestId()
				wave := m.plan.waves[number]
				m.plan.tally.grant(wave.due, now)
				m.cluster.nodes[grant.GetNodeId()].launch(grant.GetContainerId(), wave.runs[launched[number]])
				launched[number]++
				ungranted--
			} else if ended := notice.GetEnded(); ended != nil {
				m.plan.tally.end(ended.GetExit())
				unended--
			}
			m.heard.Store(notice.GetNumber())
		}
		// As the SDK's would, a master that has nothing more to say acknowledges its grants.
		if m.plan.holds && ungranted == 0 && len(response.GetNotices()) > 0 {
			if _, err := call(ctx, m.service.Allocate, &api.AllocateRequest{Number: 2, Acknowledged: m.heard.Load()}); err != nil {
				return err
			}
		}
	}
	return nil
}

func sleepUntil(ctx context.Context, due time.Time) error {
	select {
	case <-time.After(time.Until(due)):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
