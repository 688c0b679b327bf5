package core

import (
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/config"
)

func runningApp(t *testing.T) (*bench, cluster.AppID) {
	b := newBench(t, config.Default().Cluster)
	b.addNode("n1:1", size(8192, 8))
	app := b.submit(u1, &api.Submission{})
	b.startMaster(app)
	return b, app
}

func TestAnAskThatCrossesGrantsBringsNoSpareContainer(t *testing.T) {
	b, app := runningApp(t)
	require.Len(t, b.allocate(app, &api.AllocateRequest{Asks: []*api.Ask{{Resource: size(1024, 1), Count: 2}}}), 2)

	// The master wants a third, and has not heard of the two.
	request := &api.AllocateRequest{Number: 50, Asks: []*api.Ask{{Resource: size(1024, 1), Count: 3}}}
	first, err := b.Allocate(b.attempt(app), request)
	require.NoError(t, err)
	require.Len(t, first.GetNotices(), 2)
	b.restart(0)
	require.Len(t, b.state.Containers, 4)

	repeat, err := b.Allocate(b.attempt(app), request)
	require.NoError(t, err)
	require.True(t, proto.Equal(first, repeat), "a repeated number gets the same reply, under a new leader too")
	b.commit()
	require.Len(t, b.heard(app, 0), 3)
}

func TestARefusedAllocateChangesNothing(t *testing.T) {
	b, app := runningApp(t)
	worker, before := b.worker(app, size(1024, 1)), b.Emitted()
	good := &api.Ask{Resource: size(1024, 1), Count: 1}
	for kind, request := range map[api.ErrorKind]*api.AllocateRequest{
		api.ErrorKind_ERROR_KIND_INVALID_ASK: {Asks: []*api.Ask{good, {Resource: size(8193, 1), Count: 1}}, Release: []string{worker}},
		api.ErrorKind_ERROR_KIND_DENIED:      {Asks: []*api.Ask{good}, Release: []string{worker, b.master(app)}},
		api.ErrorKind_ERROR_KIND_INVALID:     {Asks: []*api.Ask{good}, Acknowledged: 99},
	} {
		request.Number = 50
		_, err := b.Allocate(b.attempt(app), request)
		requireKind(t, kind, err)
	}
	require.Equal(t, before, b.Emitted())
}

func TestAReleasedGrantStaysChargedUntilItsNodeAnswers(t *testing.T) {
	b, app := runningApp(t)
	id := b.allocate(app, &api.AllocateRequest{Asks: []*api.Ask{{Resource: size(1024, 1), Count: 1}}})[0].GetGranted().GetContainerId()
	require.Empty(t, b.allocate(app, &api.AllocateRequest{Release: []string{id}}))
	b.launch(id) // The launch had crossed the release.
	require.True(t, b.container(id).Stopping())
	b.until(1)
	exit := b.heard(app, 1)[0].GetEnded().GetExit()
	require.Equal(t, api.ExitReason_EXIT_REASON_RELEASED, exit.GetReason())
	require.Equal(t, b.attempt(app).String(), exit.GetRequester())
	require.EqualValues(t, 1024*1000, b.history(app).GetUsage().GetMbMs())
}
