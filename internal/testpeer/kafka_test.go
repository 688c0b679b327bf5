package testpeer

import (
	"slices"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/stretchr/testify/require"
)

func TestBrokersOfAClusterStopAndStartOneByOne(t *testing.T) {
	Long(t)
	brokers := KafkaCluster(t, 3, "broker.session.timeout.ms=4000", "broker.heartbeat.interval.ms=500")
	transport := &kafka.Transport{}
	defer transport.CloseIdleConnections()
	admin := kafka.Client{Addr: kafka.TCP(Addresses(brokers)...), Transport: transport, Timeout: startPatience}
	created, err := admin.CreateTopics(t.Context(), &kafka.CreateTopicsRequest{Topics: []kafka.TopicConfig{{Topic: "t", NumPartitions: 1, ReplicationFactor: 3}}})
	require.NoError(t, err)
	require.NoError(t, created.Errors["t"])
	leaderWith := func(witness *Broker, replicas int) (leader int) {
		require.Eventually(t, func() bool {
			var inSync int
			leader, inSync = witness.Replicas("t")
			return inSync == replicas
		}, startPatience, 200*time.Millisecond)
		return leader
	}

	first := leaderWith(brokers[0], 3)
	witness := brokers[(first+1)%3]
	brokers[first].Stop()
	second := leaderWith(witness, 2)
	require.NotEqual(t, first, second)

	brokers[second].Stop() // Most are now down.
	StartAll(t, brokers[first], brokers[second])
	third := leaderWith(brokers[first], 3)

	brokers[third].Shutdown(t)
	rest := slices.Delete(slices.Clone(brokers), third, third+1)
	require.NotEqual(t, third, leaderWith(rest[0], 2))
}
