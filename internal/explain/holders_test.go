package explain_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/explain"
)

// unevenCluster has three nodes, each with one container of an application that is named after it.
// The memory of big and of small is taken. On card the memory is taken too, and the GPU is free.
func unevenCluster(t *testing.T) (*cluster.State, *cluster.App) {
	t.Helper()
	state := cluster.New()
	state.Cluster.ResourceNames = []string{"gpu"}
	add := func(name string) *cluster.App {
		text := fmt.Sprintf("application_1_%04d", len(state.Apps)+1)
		id, err := cluster.ParseAppID(text)
		require.NoError(t, err)
		state.Apps[id] = &cluster.App{ID: id, Record: &api.Application{Id: text, Submission: &api.Submission{Name: name}}}
		return state.Apps[id]
	}
	for name, capacity := range map[string]cluster.Resources{"big": {8192, 8}, "small": {2048, 8}, "card": {4096, 8, 1}} {
		size := cluster.Resources{capacity[cluster.Memory], 1}
		node := &cluster.Node{ID: cluster.NodeID(name + ":1"), Capacity: capacity, Allocated: size}
		add(name).Containers = []*cluster.Container{{Size: size, Node: node}}
	}
	return state, add("waiter")
}

func TestHoldersAreOnlyThoseOnNodesThatTheAskCouldUse(t *testing.T) {
	const full, locality = api.WaitReason_WAIT_REASON_NODES_FULL, api.WaitReason_WAIT_REASON_LOCALITY
	onSmall := map[string]*api.Demand_Place{"small": {Count: 1}}
	for name, c := range map[string]struct {
		reason    api.WaitReason
		resource  string
		size      cluster.Resources
		demand    *api.Demand
		blacklist []string
		want      []string
	}{
		"any node":        {full, "memory-mb", cluster.Resources{1024, 1}, &api.Demand{Count: 1, Places: onSmall}, nil, []string{"big", "card", "small"}},
		"one is so large": {full, "memory-mb", cluster.Resources{6144, 1}, &api.Demand{Count: 1}, nil, []string{"big"}},
		"a free GPU":      {full, "gpu", cluster.Resources{1024, 1, 1}, &api.Demand{Count: 1}, nil, []string{"card"}},
		"a blacklist":     {full, "", cluster.Resources{1024, 1}, &api.Demand{Count: 1}, []string{"big"}, []string{"card", "small"}},
		"a strict place":  {full, "", cluster.Resources{1024, 1}, &api.Demand{Count: 1, Places: onSmall, Strict: true}, nil, []string{"small"}},
		"a preference":    {locality, "", cluster.Resources{1024, 1}, &api.Demand{Count: 1, Places: onSmall}, nil, []string{"small"}},
	} {
		state, waiter := unevenCluster(t)
		waiter.Demands, waiter.Session = []*cluster.Demand{{Size: c.size, Record: c.demand}}, &api.Session{Blacklist: c.blacklist}
		var names []string
		for _, h := range explain.Holders(state, waiter.ID, &api.Wait{Reason: c.reason, Resource: c.resource, Ask: state.Names().Proto(c.size)}) {
			names = append(names, h.GetName())
		}
		require.Equal(t, c.want, names, name)
	}
}

func TestAResourceThatIsFreeIsNotSaidToBeLacking(t *testing.T) {
	wait := &api.Wait{
		Reason: api.WaitReason_WAIT_REASON_NODES_FULL, Queue: "root.a", Resource: "gpu", Need: 1, Used: 1, Limit: 2,
		Ask: &api.Resource{MemoryMb: 1024, Vcores: 1, Named: map[string]int64{"gpu": 1}}, Free: &api.Resource{MemoryMb: 8192, Vcores: 8},
		Setting: "yarn.scheduler.fair.preemption",
	}
	require.Equal(t, "A container (1024 MB, 1 vcore, 1 gpu) waits because no node has room for all of it at once: "+
		"the emptiest has 8192 MB, 8 vcores, and 1 of 2 gpu are in use; queue root.a is below its share, which "+
		"yarn.scheduler.fair.preemption=true, with a preemption time-out in the allocation file, would let it take back.", explain.Wait(wait))
	wait.Used = 2
	require.Contains(t, explain.Wait(wait), "no node has 1 gpu free")
}
