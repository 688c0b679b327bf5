package eventlog

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
)

// fading is a Store that can be read until it is gone.
type fading struct {
	Store
	gone bool
}

func (f *fading) Read(ctx context.Context, from Offset, maxBytes int) ([]Record, error) {
	if f.gone {
		return nil, errLost
	}
	return f.Store.Read(ctx, from, maxBytes)
}

func (f *fading) Wait(context.Context, Offset) error { return errLost }

func TestAReaderReachesEveryWonCommitAfterTheStoreHasGone(t *testing.T) {
	for name, onAppend := range map[string]func(Store, func() (Offset, error)) (Offset, error){
		"acknowledged": func(_ Store, send func() (Offset, error)) (Offset, error) { return send() },
		"acknowledgement lost": func(_ Store, send func() (Offset, error)) (Offset, error) {
			_, _ = send()
			return 0, errLost
		},
		"behind another producer's record": func(store Store, send func() (Offset, error)) (Offset, error) {
			late(t, store, []byte("foreign"))
			return send()
		},
	} {
		t.Run(name, func(t *testing.T) {
			broker := &fading{Store: &memory{shared: true}}
			before := write(t, NewWriter(broker, Position{}), 3)[2].Position
			writing, following := Echo(&hooked{broker, func(send func() (Offset, error)) (Offset, error) { return onAppend(broker, send) }})
			won := write(t, NewWriter(writing, before), 5)

			broker.gone = true
			reader := NewReader(following, before)
			require.NoError(t, reader.Wait(t.Context()))
			read, err := readAll(reader)
			require.Equal(t, won, read)
			require.ErrorIs(t, err, errLost, "only the store knows where the log ends")
			require.ErrorIs(t, Check(t.Context(), writing, won[4].Position), errLost, "a new Writer must find its parent in the store")
		})
	}
}

func TestAnEchoForgetsItsOldestRecords(t *testing.T) {
	broker := &fading{Store: &memory{}}
	writing, following := Echo(broker)
	w := NewWriter(writing, Position{})
	for range 10 {
		_, err := w.Append(t.Context(), 0, make([]byte, MaxPayloadBytes))
		require.NoError(t, err)
	}
	require.Len(t, history(t, following), 10)

	broker.gone = true
	_, err := ReadAt(t.Context(), following, 5)
	require.ErrorIs(t, err, errLost)
	_, err = ReadAt(t.Context(), following, 6)
	require.NoError(t, err)
}
