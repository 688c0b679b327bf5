package eventlog

import (
	"bytes"
	"context"
	"errors"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

var errLost = errors.New("lost on the way")

// conformance holds what must be true of every Store. Each case is given an empty one.
var conformance = map[string]func(*testing.T, Store){
	"an empty log has no head": func(t *testing.T, store Store) {
		head, err := Head(t.Context(), store)
		require.NoError(t, err)
		require.Zero(t, head)
		require.Empty(t, history(t, store))
		require.NoError(t, Check(t.Context(), store, Position{}))
		_, err = store.Read(t.Context(), 1, 1)
		require.ErrorIs(t, err, ErrAhead)
	},

	"commits are read as they were written": func(t *testing.T, store Store) {
		w := NewWriter(store, Position{})
		var written []Commit
		var parent Hash
		for i, size := range []int{0, 1, largeBytes, MaxPayloadBytes, 7, MaxPayloadBytes, 100_000, 3} {
			payload := bytes.Repeat([]byte{byte(i)}, size)
			c, err := w.Append(t.Context(), int64(i), payload)
			require.NoError(t, err)
			require.Equal(t, Commit{
				Position: Position{Cluster: w.Position().Cluster, Slot: Slot(i + 1), Hash: c.Hash, Offset: Offset(i), TimeMs: int64(i)},
				Parent:   parent, Writer: w.ID(), Payload: payload,
			}, c)
			written, parent = append(written, c), c.Hash
		}
		require.NotZero(t, written[0].Cluster)
		require.Equal(t, written, history(t, store))
		rest, err := readAll(NewReader(store, written[4].Position))
		require.NoError(t, err)
		require.Equal(t, written[5:], rest)
		for _, c := range written {
			got, err := ReadAt(t.Context(), store, c.Offset)
			require.NoError(t, err)
			require.Equal(t, c, got)
		}
		_, err = ReadAt(t.Context(), store, Offset(len(written)))
		require.ErrorIs(t, err, ErrAhead)
	},

	"an oversized payload is refused and stops nothing": func(t *testing.T, store Store) {
		w := NewWriter(store, Position{})
		_, err := w.Append(t.Context(), 1, make([]byte, MaxPayloadBytes+1))
		require.ErrorIs(t, err, ErrTooLarge)
		require.Equal(t, write(t, w, 1), history(t, store))
	},

	"time and the snapshot outlast a writer": func(t *testing.T, store Store) {
		w := NewWriter(store, Position{})
		require.Zero(t, write(t, w, 3)[2].Snapshot)
		w.NameSnapshot(2)
		write(t, w, 1)
		c, err := NewWriter(store, w.Position()).Append(t.Context(), 5, nil)
		require.NoError(t, err)
		require.Equal(t, int64(40), c.TimeMs)
		require.Equal(t, Slot(2), c.Snapshot)
		require.Equal(t, c, history(t, store)[4])
	},

	"the loser of a race is deposed for good": func(t *testing.T, store Store) {
		first, second := NewWriter(store, Position{}), NewWriter(store, Position{})
		won := write(t, first, 1)
		_, err := second.Append(t.Context(), 10, won[0].Payload)
		require.ErrorIs(t, err, ErrDeposed)
		won = append(won, write(t, first, 2)...)
		won = append(won, write(t, NewWriter(store, first.Position()), 1)...)
		for range 2 {
			_, err = first.Append(t.Context(), 99, nil)
			require.ErrorIs(t, err, ErrDeposed)
		}
		require.ErrorIs(t, first.LastError(), ErrDeposed)
		require.Equal(t, won, history(t, store))
	},

	"a lost request is sent again and a lost reply is not": func(t *testing.T, store Store) {
		sends := 0
		w := NewWriter(&hooked{store, func(send func() (Offset, error)) (Offset, error) {
			if sends++; sends > 2 {
				_, err := send()
				require.NoError(t, err)
			}
			return 0, errLost
		}}, Position{})
		require.Equal(t, write(t, w, 1), history(t, store))
		require.Equal(t, 3, sends)
		require.NoError(t, w.LastError())
	},

	"a repeated request wins at its first offset": func(t *testing.T, store Store) {
		w := NewWriter(&hooked{store, func(send func() (Offset, error)) (Offset, error) {
			_, err := send()
			require.NoError(t, err)
			return send()
		}}, Position{})
		written := write(t, w, 3)
		require.Equal(t, Offset(4), written[2].Offset)
		require.Equal(t, written, history(t, store))
	},

	"a commit in doubt can be settled but not replaced": func(t *testing.T, store Store) {
		var delayed func() (Offset, error)
		flaky := &hooked{Store: store}
		w := NewWriter(flaky, Position{})
		abandon := func(payload string) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			flaky.onAppend = func(send func() (Offset, error)) (Offset, error) {
				if delayed = send; w.LastError() != nil {
					cancel()
				}
				return 0, errLost
			}
			_, err := w.Append(ctx, 1, []byte(payload))
			require.ErrorIs(t, err, context.Canceled)
			require.ErrorIs(t, err, errLost)
			require.ErrorIs(t, w.LastError(), errLost)
			flaky.onAppend = func(send func() (Offset, error)) (Offset, error) { return send() }
		}
		abandon("one")
		_, err := delayed()
		require.NoError(t, err)
		c, err := w.Append(t.Context(), 1, []byte("one"))
		require.NoError(t, err)
		abandon("two")
		_, err = w.Append(t.Context(), 1, []byte("three"))
		require.ErrorIs(t, err, ErrDeposed)
		require.Equal(t, []Commit{c}, history(t, store))
	},

	"searches are not misled by a late run of repeats": func(t *testing.T, store Store) {
		w := NewWriter(store, Position{})
		var written []Commit
		for range 3 {
			written = append(written, write(t, w, 15)...)
			late(t, store, recordOf(child(written[len(written)-2].Position, "a loser")))
			for _, c := range written[:12] {
				late(t, store, recordOf(c))
			}
		}
		requireSearchesAgree(t, store, written)
	},

	"a position from elsewhere is told apart": func(t *testing.T, store Store) {
		written := write(t, NewWriter(store, Position{}), 3)
		late(t, store, recordOf(written[1]))
		repeat := written[1].Position
		repeat.Offset = 3
		other := write(t, NewWriter(&memory{}, Position{}), 9)
		for _, wrong := range []struct {
			Position
			want error
		}{
			{other[1].Position, ErrOtherCluster},
			{other[8].Position, ErrOtherCluster},
			{child(written[2].Position, "next").Position, ErrAhead},
			{child(written[1].Position, "a loser").Position, ErrDiverged},
			{repeat, ErrDiverged},
		} {
			require.ErrorIs(t, Check(t.Context(), store, wrong.Position), wrong.want)
			_, err := NewWriter(store, wrong.Position).Append(t.Context(), 100, nil)
			require.ErrorIs(t, err, wrong.want)
		}
		require.Equal(t, written, history(t, store))
	},

	"a gap stops the reader for good": func(t *testing.T, store Store) {
		written := write(t, NewWriter(store, Position{}), 2)
		missing := child(written[1].Position, "missing")
		late(t, store, recordOf(child(missing.Position, "after the gap")), recordOf(missing))
		r := NewReader(store, Position{})
		got, err := readAll(r)
		require.Equal(t, written, got)
		requireDamage(t, err, 3, 2)
		_, err = r.Next(t.Context())
		requireDamage(t, err, 3, 2)
		found, err := FindSlot(t.Context(), store, 2)
		require.NoError(t, err)
		require.Equal(t, written[1].Position, found)
	},

	"waiting ends with a commit, the context or Close": func(t *testing.T, store Store) {
		r := NewReader(store, Position{})
		brief, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		require.ErrorIs(t, r.Wait(brief), context.DeadlineExceeded)

		woke := make(chan error)
		go func() { woke <- r.Wait(t.Context()) }()
		written := write(t, NewWriter(store, Position{}), 1)
		require.NoError(t, <-woke)
		got, err := readAll(r)
		require.NoError(t, err)
		require.Equal(t, written, got)

		go func() { woke <- r.Wait(t.Context()) }()
		require.NoError(t, store.Close())
		require.ErrorIs(t, <-woke, ErrClosed)
		_, err = r.Next(t.Context())
		require.ErrorIs(t, err, ErrClosed)
		_, err = NewWriter(store, Position{}).Append(t.Context(), 1, nil)
		require.ErrorIs(t, err, ErrClosed)
	},

	"many follow while one writes": func(t *testing.T, store Store) {
		const count = 100
		seen := make([][]Commit, 4)
		var followers errgroup.Group
		for i := range seen {
			followers.Go(func() error {
				for r := NewReader(store, Position{}); len(seen[i]) < count; {
					c, err := r.Next(t.Context())
					if err == nil {
						seen[i] = append(seen[i], c)
					} else if errors.Is(err, io.EOF) {
						err = r.Wait(t.Context())
					}
					if err != nil {
						return err
					}
				}
				return nil
			})
		}
		written := write(t, NewWriter(store, Position{}), count)
		require.NoError(t, followers.Wait())
		for _, got := range seen {
			require.Equal(t, written, got)
		}
	},

	"a copy there and back keeps every byte and can be written on": func(t *testing.T, store Store) {
		source, back := newEmbedded(t), newEmbedded(t)
		w := NewWriter(source, Position{})
		written := write(t, w, 20)
		late(t, source, recordOf(written[3]))
		for _, size := range []int{MaxPayloadBytes, 300_000, 300_000, 1} {
			c, err := w.Append(t.Context(), 1000, make([]byte, size))
			require.NoError(t, err)
			written = append(written, c)
		}
		for i := range written {
			written[i].Offset = Offset(i)
		}
		head, err := Copy(t.Context(), source, store, CopyOptions{Through: 7})
		require.NoError(t, err)
		require.Equal(t, written[6].Position, head)
		var progress Position
		head, err = Copy(t.Context(), source, store, CopyOptions{Progress: func(p Position) { progress = p }})
		require.NoError(t, err)
		require.Equal(t, head, progress)
		requireSearchesAgree(t, store, written)

		written = append(written, write(t, NewWriter(store, head), 1)...)
		_, err = Copy(t.Context(), store, back, CopyOptions{})
		require.NoError(t, err)
		require.Equal(t, written, history(t, back))
	},
}

func TestConformance(t *testing.T) {
	for kind, open := range map[string]func(testing.TB) Store{"embedded": newEmbedded, "kafka": newKafka} {
		t.Run(kind, func(t *testing.T) {
			for name, test := range conformance {
				t.Run(name, func(t *testing.T) {
					t.Parallel()
					test(t, open(t))
				})
			}
		})
	}
}

// requireSearchesAgree holds Head, FindSlot, FindTime and Check against the whole history.
func requireSearchesAgree(t require.TestingT, store Store, commits []Commit) {
	ctx := context.Background()
	var last Position
	for _, c := range commits {
		found, err := FindSlot(ctx, store, c.Slot)
		require.NoError(t, err)
		require.Equal(t, c.Position, found)
		require.NoError(t, Check(ctx, store, c.Position))
		if c.TimeMs > last.TimeMs {
			found, err = FindTime(ctx, store, c.TimeMs-1)
			require.NoError(t, err)
			require.Equal(t, last, found)
		}
		last = c.Position
	}
	found, err := FindTime(ctx, store, last.TimeMs)
	require.NoError(t, err)
	require.Equal(t, last, found)
	found, err = Head(ctx, store)
	require.NoError(t, err)
	require.Equal(t, last, found)
	_, err = FindSlot(ctx, store, last.Slot+1)
	require.ErrorIs(t, err, ErrAhead)
}
