package core

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

func gangOf(members int32) *api.Ask {
	return &api.Ask{Resource: size(1024, 1), Count: members, Gang: true}
}

func TestAGangThatCrossesItsGrantsIsNotAskedForAgain(t *testing.T) {
	b, app := runningApp(t)
	require.Len(t, b.allocate(app, &api.AllocateRequest{Asks: []*api.Ask{gangOf(3)}}), 3)
	_, err := b.Allocate(b.attempt(app), &api.AllocateRequest{Number: 50, Asks: []*api.Ask{gangOf(3)}})
	require.NoError(t, err)
	b.commit()
	require.Len(t, b.state.Containers, 4)
}

func TestAGangMayBecomeAPlainAsk(t *testing.T) {
	b, app := runningApp(t)
	require.Empty(t, b.allocate(app, &api.AllocateRequest{Asks: []*api.Ask{gangOf(20)}}))
	require.NotEmpty(t, b.allocate(app, &api.AllocateRequest{Asks: []*api.Ask{{Resource: size(1024, 1), Count: 20}}}))
}

func TestGangsThatAreRefused(t *testing.T) {
	b, app := runningApp(t)
	place, strict := &api.Ask{Resource: size(1024, 1), Count: 1, Place: "n1"}, gangOf(2)
	strict.Strict = true
	refuses := func(mention string, asks ...*api.Ask) {
		t.Helper()
		before := b.Emitted()
		_, err := b.Allocate(b.attempt(app), &api.AllocateRequest{Number: 1000, Asks: asks})
		requireKind(t, api.ErrorKind_ERROR_KIND_INVALID_ASK, err, mention)
		require.Equal(t, before, b.Emitted())
	}
	refuses("the limit is 10000", gangOf(maxGang+1))
	refuses("names no hosts or racks", strict)
	refuses("names no hosts or racks", place, gangOf(2))
	refuses("names no hosts or racks", gangOf(2), place)
	b.allocate(app, &api.AllocateRequest{Asks: []*api.Ask{gangOf(20)}})
	refuses("names no hosts or racks", place)
	b.allocate(app, &api.AllocateRequest{Asks: []*api.Ask{gangOf(0)}})
	b.allocate(app, &api.AllocateRequest{Asks: []*api.Ask{place}})
	refuses("names no hosts or racks", gangOf(2))

	registered := func() bool {
		response, err := b.RegisterMaster(b.attempt(app), &api.RegisterMasterRequest{})
		require.NoError(t, err)
		return response.GetGangs()
	}
	require.True(t, registered())
	b.state.Cluster.FeatureLevel = cluster.GangLevel - 1
	require.False(t, registered())
	refuses("-raiseFeatureLevel 3", &api.Ask{Resource: size(2048, 1), Count: 2, Gang: true})
	require.ErrorContains(t, b.state.Apply(&api.Event{Body: &api.Event_AskChanged{AskChanged: &api.AskChanged{
		AttemptId: b.attempt(app).String(), Ask: &api.Ask{Count: 1, Gang: true},
	}}}), "needs feature level 3")
	b.state.Cluster.FeatureLevel = cluster.FeatureLevel
}
