package core

import (
	"encoding/hex"
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/auth"
	"github.com/clew/clew/internal/config"
)

func TestWithNoNodeAnApplicationWaitsAndSaysWhy(t *testing.T) {
	b := newBench(t, config.Default().Cluster)
	prepared := b.prepare(u1, &api.Submission{})
	response, err := b.Submit(u1, prepared)
	require.NoError(t, err)
	require.Contains(t, response.GetDiagnostics(), "0 nodes are registered")
	b.until(5)
	b.addNode("n1:1", size(4096, 4))
	require.NotEmpty(t, b.master(prepared.ID))
	require.Nil(t, b.Wait(prepared.ID))
	require.EqualValues(t, 5000, b.history(prepared.ID).GetWaitTotals()[0].GetTotalMs())
}

func TestAnIDIsUsedOnceAndByItsOwner(t *testing.T) {
	b := newBench(t, config.Default().Cluster)
	prepared, unused := b.prepare(u1, &api.Submission{}), b.prepare(u1, &api.Submission{})
	_, err := b.Submit(u2, prepared)
	require.ErrorIs(t, err, ErrNotLive)
	for range 2 {
		_, err = b.Submit(u1, prepared)
		require.NoError(t, err)
		b.restart(0)
	}
	require.Len(t, b.history(prepared.ID).GetAttempts(), 1)

	kill := &api.KillApplicationRequest{ApplicationId: prepared.ID.String()}
	_, err = b.Kill(u2, kill)
	requireKind(t, api.ErrorKind_ERROR_KIND_DENIED, err)
	_, err = b.Kill(admin, kill)
	require.NoError(t, err)
	b.restart(24 * 60 * 60)
	b.Sweep()
	for _, again := range []*Prepared{prepared, unused} {
		_, err = b.Submit(u1, again)
		require.ErrorIs(t, err, ErrNotLive)
	}
}

func TestARejectedSubmissionIsRecordedAndAnOversizedOneIsNot(t *testing.T) {
	b := newBench(t, config.Default().Cluster)
	b.addNode("n1:1", size(4096, 4))
	lost := b.prepare(u1, &api.Submission{Queue: "nowhere"})
	_, err := b.Submit(u1, lost)
	requireKind(t, api.ErrorKind_ERROR_KIND_REJECTED, err, "nowhere")
	_, err = Resubmitted(b.history(lost.ID))
	requireKind(t, api.ErrorKind_ERROR_KIND_REJECTED, err, "nowhere")

	large := b.prepare(u1, &api.Submission{MasterResource: size(6144, 1)})
	_, err = b.Submit(u1, large)
	requireKind(t, api.ErrorKind_ERROR_KIND_INVALID_ASK, err, "6144", "4096")
	require.Nil(t, b.history(large.ID))
}

func TestMalformedSubmissionsAreRefused(t *testing.T) {
	run := &api.LaunchSpec{Arguments: []string{"true"}}
	for refusal, request := range map[string]*api.SubmitApplicationRequest{
		"the limit is 524288":    {Submission: &api.Submission{}, MasterLaunch: &api.LaunchSpec{Credentials: make([]byte, 2<<20)}},
		"arguments or shell":     {Submission: &api.Submission{}},
		"the name is 1025 bytes": {Submission: &api.Submission{Name: strings.Repeat("n", 1025)}, MasterLaunch: run},
		"33 tags":                {Submission: &api.Submission{Tags: make([]string, 33)}, MasterLaunch: run},
		"the lifetime is -1":     {Submission: &api.Submission{LifetimeMs: -1}, MasterLaunch: run},
		"leave out its launch":   {Submission: &api.Submission{Unmanaged: true}, MasterLaunch: run},
	} {
		request.Submission.ApplicationId = "application_1_0001"
		_, err := Prepare(auth.NewKey(), request)
		requireKind(t, api.ErrorKind_ERROR_KIND_INVALID, err, refusal)
	}
}

func TestContainersJoinTheSubmittersTrace(t *testing.T) {
	b := newBench(t, config.Default().Cluster)
	b.addNode("n1:1", size(4096, 4))
	app := b.submit(u1, &api.Submission{Traceparent: "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"})
	require.Equal(t, "b7ad6b7169203331", hex.EncodeToString(b.history(app).GetParentSpanId()))
	require.Regexp(t, "^00-0af7651916cd43dd8448eb211c80319c-[0-9a-f]{16}-01$", b.container(b.master(app)).Traceparent())
	own := b.history(b.submit(u1, &api.Submission{Traceparent: "nonsense"}))
	require.Len(t, own.GetTraceId(), 16)
	require.Empty(t, own.GetParentSpanId())
}

func TestAConfigurationLargerThanACommitTakesEffectWithItsLastEvent(t *testing.T) {
	b := newBench(t, config.Default().Cluster)
	b.commit()
	before, large := len(b.log), config.Default().Cluster
	large.Settings = map[string]string{}
	for i := range 2000 {
		large.Settings[fmt.Sprint("key", i)] = strings.Repeat("v", 1000)
	}
	_, err := b.RefreshConfig(admin, large)
	require.NoError(t, err)
	b.commit()
	require.Greater(t, len(b.log), before+2)
	require.True(t, proto.Equal(config.Default().Cluster, b.replay(len(b.log)-1).Config))
	require.True(t, proto.Equal(large, b.replay(len(b.log)).Config))
}

func TestABusyQueueMadeOnDemandCannotBeDeclaredAParent(t *testing.T) {
	fair := func(queues string) *api.Config {
		loaded, err := config.LoadFS(fstest.MapFS{"fair-scheduler.xml": {Data: []byte("<allocations>" + queues + "</allocations>")}})
		require.NoError(t, err)
		return loaded.Cluster
	}
	b := newBench(t, fair(""))
	b.submit(u1, &api.Submission{Queue: "c"})
	b.submit(u1, &api.Submission{Queue: "d.e"})
	for _, queues := range []string{`<queue name="c" type="parent"/>`, `<queue name="d"/>`} {
		_, err := b.RefreshConfig(admin, fair(queues))
		requireKind(t, api.ErrorKind_ERROR_KIND_INVALID, err, "while it has applications")
	}
	_, err := b.RefreshConfig(admin, fair(`<queue name="c"/><queue name="d" type="parent"/>`))
	require.NoError(t, err)
}
