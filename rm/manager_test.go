package rm

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/api/apiconnect"
	"github.com/clew/clew/client"
	"github.com/clew/clew/internal/rpc"
	"github.com/clew/clew/internal/text"
)

func start(t *testing.T, dir string) (*Manager, *client.Client) {
	manager, err := Start(t.Context(), Options{DataDir: dir, Listen: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	c, err := client.New(client.Options{Managers: []string{manager.URL()}, Token: manager.AdminToken(), Patience: time.Minute})
	require.NoError(t, err)
	t.Cleanup(func() {
		c.Close()
		require.NoError(t, manager.Close())
		require.NoError(t, manager.Err())
	})
	return manager, c
}

func TestOversizedMessagesAreCutOrRefusedAndTheLogGoesOn(t *testing.T) {
	dir, ctx := t.TempDir(), t.Context()
	manager, c := start(t, dir)
	for _, size := range []int{2 << 20, rpc.MaxRequestBytes + 1} {
		_, err := c.Submit(ctx, &api.Submission{}, &api.LaunchSpec{Arguments: []string{strings.Repeat("x", size)}})
		require.Equal(t, api.ErrorKind_ERROR_KIND_INVALID, api.KindOf(err), "%v", err)
		require.Regexp(t, "524288|16777216", err.Error())
	}

	submission := &api.Submission{Unmanaged: true}
	accepted, err := c.Submit(ctx, submission, nil)
	require.NoError(t, err)
	peer, err := rpc.NewPeer([]string{manager.URL()}, rpc.Credentials{Token: accepted.GetMasterToken()})
	require.NoError(t, err)
	defer peer.Close()
	master := rpc.Dial(peer, apiconnect.NewMasterServiceClient)
	_, err = master.RegisterMaster(ctx, connect.NewRequest(&api.RegisterMasterRequest{}))
	require.NoError(t, err)
	_, err = master.FinishMaster(ctx, connect.NewRequest(&api.FinishMasterRequest{
		FinalStatus: api.FinalStatus_FINAL_STATUS_FAILED, Diagnostics: strings.Repeat("é", 4<<20),
	}))
	require.NoError(t, err)
	before, err := c.GetApplication(ctx, &api.GetApplicationRequest{ApplicationId: submission.GetApplicationId()})
	require.NoError(t, err)
	require.InDelta(t, text.MaxDiagnosticsBytes-4, len(before.GetReport().GetDiagnostics()), 4)

	require.NoError(t, manager.Close())
	again, c := start(t, dir)
	require.Equal(t, manager.URL(), again.URL(), "port 0 is the port of the last run")
	after, err := c.GetApplication(ctx, &api.GetApplicationRequest{ApplicationId: submission.GetApplicationId()})
	require.NoError(t, err)
	require.Equal(t, before.GetReport().GetDiagnostics(), after.GetReport().GetDiagnostics())
}

func TestARepeatedSubmissionNeverRunsAgain(t *testing.T) {
	_, c := start(t, t.TempDir())
	ctx, submission := t.Context(), &api.Submission{Unmanaged: true}
	for _, alreadyFinished := range []bool{false, true} {
		_, err := c.Submit(ctx, submission, nil)
		require.NoError(t, err)
		killed, err := c.KillApplication(ctx, &api.KillApplicationRequest{ApplicationId: submission.GetApplicationId()})
		require.NoError(t, err)
		require.Equal(t, alreadyFinished, killed.GetAlreadyFinished())
	}
	_, err := c.Submit(ctx, &api.Submission{ApplicationId: "application_1_0001", Unmanaged: true}, nil)
	require.Equal(t, api.ErrorKind_ERROR_KIND_NOT_FOUND, api.KindOf(err))
}

func TestAFailedStartHoldsNothing(t *testing.T) {
	dir, other := t.TempDir(), t.TempDir()
	first, _ := start(t, dir)
	_, err := Start(t.Context(), Options{DataDir: dir, Listen: "127.0.0.1:0"})
	require.ErrorContains(t, err, "is in use by another manager")
	_, err = Start(t.Context(), Options{DataDir: other, Listen: strings.TrimPrefix(first.URL(), "http://")})
	require.ErrorContains(t, err, "choose another port")
	start(t, other)
}

func TestQueuesShowAllThatWasAcknowledged(t *testing.T) {
	_, c := start(t, t.TempDir())
	for count := range int32(5) {
		queues, err := c.ListQueues(t.Context(), &api.ListQueuesRequest{})
		require.NoError(t, err)
		require.Equal(t, count, queues.GetQueues()[0].GetApplications())
		_, err = c.Submit(t.Context(), &api.Submission{Unmanaged: true}, nil)
		require.NoError(t, err)
	}
}
