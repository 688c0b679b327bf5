package remotelog

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/eventlog"
)

// scripted gives its answers in turn, and then none. The tests in e2e read through a real manager.
type scripted chan *api.ReadRecordsResponse

func (scripted) DescribeLog(context.Context, *api.DescribeLogRequest) (*api.DescribeLogResponse, error) {
	return &api.DescribeLogResponse{Name: "topic", Shared: true}, nil
}

func (s scripted) ReadRecords(ctx context.Context, _ *api.ReadRecordsRequest) (*api.ReadRecordsResponse, error) {
	select {
	case response := <-s:
		return response, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func TestErrorsKeepTheTypesOfALocalStore(t *testing.T) {
	answers := make(scripted, 4)
	store, err := Open(t.Context(), answers)
	require.NoError(t, err)
	require.True(t, store.Shared())
	_, err = store.Append(t.Context(), 0, nil)
	require.ErrorIs(t, err, eventlog.ErrReadOnly)

	answers <- &api.ReadRecordsResponse{Ahead: true}
	_, err = store.Read(t.Context(), 9, 1)
	require.ErrorIs(t, err, eventlog.ErrAhead)
	answers <- &api.ReadRecordsResponse{Damage: "a bad page"}
	_, err = store.Read(t.Context(), 3, 1)
	require.Equal(t, &eventlog.DamagedError{Log: "the manager's topic", Offset: 3, Reason: "a bad page"}, err)

	answers <- &api.ReadRecordsResponse{}
	answers <- &api.ReadRecordsResponse{Records: []*api.Record{{}}}
	require.NoError(t, store.Wait(t.Context(), 0))
	require.Empty(t, answers, "an empty answer does not end a wait")

	waited := make(chan error)
	go func() { waited <- store.Wait(t.Context(), 0) }()
	require.NoError(t, store.Close())
	require.ErrorIs(t, <-waited, eventlog.ErrClosed)
}
