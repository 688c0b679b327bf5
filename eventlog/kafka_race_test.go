package eventlog

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/clew/clew/internal/testpeer"
)

// race is two managers that both want to lead: each, when deposed, finds the head and proposes again.
type race struct {
	group   errgroup.Group
	stop    atomic.Bool
	wins    [2]atomic.Int64
	won     [2][]Commit
	refused [2][]string
}

func startRace(t *testing.T, options KafkaOptions) *race {
	r := &race{}
	stores := []Store{kafkaWith(t, options), kafkaWith(t, options)}
	for i, store := range stores {
		r.group.Go(func() error { return r.compete(t.Context(), i, store) })
	}
	return r
}

func (r *race) compete(ctx context.Context, i int, store Store) error {
	w := NewWriter(store, Position{})
	for n := 0; !r.stop.Load(); n++ {
		payload := fmt.Sprintf("writer %d proposal %d", i, n)
		c, err := w.Append(ctx, time.Now().UnixMilli(), []byte(payload))
		if err == nil {
			r.won[i] = append(r.won[i], c)
			if r.wins[i].Add(1)%4 == 0 {
				_ = sleep(ctx, 20*time.Millisecond) // Or the other would seldom catch up.
			}
			continue
		} else if !errors.Is(err, ErrDeposed) {
			return err
		}
		r.refused[i] = append(r.refused[i], payload)
		head, err := Head(ctx, store)
		for Retryable(err) && ctx.Err() == nil {
			head, err = Head(ctx, store)
		}
		if err != nil {
			return err
		}
		w = NewWriter(store, head)
	}
	return nil
}

// await returns once each writer has won that many more slots.
func (r *race) await(t *testing.T, more int64) {
	first, second := r.wins[0].Load()+more, r.wins[1].Load()+more
	require.Eventually(t, func() bool { return r.wins[0].Load() >= first && r.wins[1].Load() >= second }, 2*time.Minute, 10*time.Millisecond)
}

// finish requires that the history is exactly what the writers were told had won.
func (r *race) finish(t *testing.T, store Store) []Commit {
	r.stop.Store(true)
	require.NoError(t, r.group.Wait())
	commits := history(t, store)
	told := make([]Commit, len(commits))
	for i := range r.won {
		require.NotEmpty(t, r.refused[i])
		for _, c := range r.won[i] {
			require.Zero(t, told[c.Slot-1], "two winners")
			told[c.Slot-1] = c
		}
	}
	require.Equal(t, told, commits)
	end, err := store.End(t.Context())
	require.NoError(t, err)
	t.Logf("%d slots in %d records; %d proposals deposed", len(commits), end, len(r.refused[0])+len(r.refused[1]))
	return commits
}

func TestTwoWritersRaceThroughAFaultyProxy(t *testing.T) {
	t.Parallel()
	broker := testpeer.SharedKafka(t)
	options := newTopicOptions(broker)
	direct, p := kafkaWith(t, options), newProxy(t, broker.Addr)
	options.dial = p.dial
	r := startRace(t, options)
	p.faulty.Store(true)
	r.await(t, 60)
	p.faulty.Store(false)
	r.await(t, 1)
	requireSearchesAgree(t, direct, r.finish(t, direct))
	for kind := range p.injected {
		require.Positive(t, p.injected[kind].Load(), "fault %d never happened", kind)
	}
}

func TestTwoWritersRaceWhileBrokersFail(t *testing.T) {
	testpeer.Long(t)
	brokers := testpeer.KafkaCluster(t, 3)
	options := newTopicOptions(brokers...)
	store := kafkaWith(t, options)
	partition := func() kafka.Partition {
		reply, err := store.(*kafkaStore).client.Metadata(t.Context(), &kafka.MetadataRequest{Topics: []string{options.Topic}})
		require.NoError(t, err)
		return reply.Topics[0].Partitions[0]
	}
	require.Len(t, partition().Replicas, 3)
	r := startRace(t, options)
	r.await(t, 20)

	paused := brokers[partition().Leader.ID]
	paused.Signal(t, syscall.SIGSTOP)
	r.await(t, 20)
	paused.Signal(t, syscall.SIGCONT)
	require.Eventually(t, func() bool { return len(partition().Isr) == 3 }, time.Minute, 100*time.Millisecond)

	brokers[partition().Leader.ID].Stop()
	r.await(t, 20)
	r.finish(t, store)
}
