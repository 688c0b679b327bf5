package eventlog

import (
	"bytes"
	"context"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/clew/clew/internal/testpeer"
)

// createTopic makes a topic as an administrator would: with safe settings, but for the changes.
func createTopic(t *testing.T, options KafkaOptions, partitions int, changes ...string) {
	topic := kafka.TopicConfig{Topic: options.Topic, NumPartitions: partitions, ReplicationFactor: 1, ConfigEntries: slices.Clone(neededSettings)}
	for _, change := range changes {
		name, value, _ := strings.Cut(change, "=")
		topic.ConfigEntries = slices.DeleteFunc(topic.ConfigEntries, func(e kafka.ConfigEntry) bool { return e.ConfigName == name })
		if value != "" {
			topic.ConfigEntries = append(topic.ConfigEntries, kafka.ConfigEntry{ConfigName: name, ConfigValue: value})
		}
	}
	transport := &kafka.Transport{}
	defer transport.CloseIdleConnections()
	client := kafka.Client{Addr: kafka.TCP(options.Brokers...), Transport: transport, Timeout: time.Minute}
	reply, err := client.CreateTopics(t.Context(), &kafka.CreateTopicsRequest{Topics: []kafka.TopicConfig{topic}})
	require.NoError(t, err)
	require.NoError(t, reply.Errors[options.Topic])
}

func TestTopicThatWouldLoseHistoryIsRefused(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		partitions int
		change     string
		problem    string
	}{
		{2, "retention.ms=-1", "it has 2 partitions, and must have 1"},
		{1, "retention.ms=", `retention.ms is "604800000", and must be -1`},
		{1, "retention.bytes=1000000000", `retention.bytes is "1000000000", and must be -1`},
		{1, "cleanup.policy=compact,delete", `cleanup.policy is "compact,delete", and must be delete`},
		{1, "unclean.leader.election.enable=true", `unclean.leader.election.enable is "true", and must be false`},
		{1, "max.message.bytes=500000", "max.message.bytes is 500000, and must be at least 922750"},
	} {
		options := newTopicOptions(testpeer.SharedKafka(t))
		createTopic(t, options, c.partitions, c.change)
		_, err := OpenKafka(t.Context(), options)
		var unsafe *UnsafeTopicError
		require.ErrorAs(t, err, &unsafe)
		require.Equal(t, []string{c.problem}, unsafe.Problems)
		options.ReadOnly = true
		require.Empty(t, history(t, kafkaWith(t, options)))
	}
}

func TestLeastAcceptedTopicHoldsTheLargestCommitButGetsAWarning(t *testing.T) {
	t.Parallel()
	var said bytes.Buffer
	options := newTopicOptions(testpeer.SharedKafka(t))
	options.Logger = slog.New(slog.NewTextHandler(&said, nil))
	createTopic(t, options, 1, "max.message.bytes=922750", "min.insync.replicas=2")
	store := kafkaWith(t, options)
	require.Contains(t, said.String(), "a power cut on one broker can lose commits")
	_, err := store.Append(t.Context(), 0, make([]byte, maxRecordBytes))
	require.NoError(t, err)
}

func TestManagersThatStartTogetherCreateOneDurableTopic(t *testing.T) {
	t.Parallel()
	var said bytes.Buffer
	options := newTopicOptions(testpeer.SharedKafka(t))
	options.Logger = slog.New(slog.NewTextHandler(&said, nil))
	options.ReadOnly = true
	_, err := OpenKafka(t.Context(), options)
	require.ErrorIs(t, err, ErrNoLog)

	options.ReadOnly = false
	var managers errgroup.Group
	for range 3 {
		managers.Go(func() error {
			store, err := OpenKafka(t.Context(), options)
			if err != nil {
				return err
			}
			return store.Close()
		})
	}
	require.NoError(t, managers.Wait())
	require.Equal(t, 1, strings.Count(said.String(), "\n"), said.String())
	require.Contains(t, said.String(), "created")

	options.ReadOnly = true
	_, err = NewWriter(kafkaWith(t, options), Position{}).Append(t.Context(), 1, nil)
	require.ErrorIs(t, err, ErrReadOnly)
}

func TestOtherProducersAreSkippedAndCounted(t *testing.T) {
	t.Parallel()
	options := newTopicOptions(testpeer.SharedKafka(t))
	store := kafkaWith(t, options)
	intrude := func() {
		reply, err := store.(*kafkaStore).client.Produce(t.Context(), &kafka.ProduceRequest{
			Topic: options.Topic, RequiredAcks: kafka.RequireAll, Compression: kafka.Gzip,
			Records: kafka.NewRecordReader(kafka.Record{Value: kafka.NewBytes([]byte("CLEW, are you there?"))}, kafka.Record{}),
		})
		require.NoError(t, err)
		require.NoError(t, reply.Error)
	}
	w := NewWriter(store, Position{})
	intrude()
	written := write(t, w, 2)
	intrude()
	written = append(written, write(t, w, 12)...)
	intrude()

	r := NewReader(store, Position{})
	got, err := readAll(r)
	require.NoError(t, err)
	require.Equal(t, written, got)
	require.Equal(t, uint64(6), r.Foreign())
	requireSearchesAgree(t, store, written)
}

func TestBadKafkaOptionsAreRefused(t *testing.T) {
	for want, options := range map[string]KafkaOptions{
		"no Kafka broker":          {Topic: "log"},
		`"127.0.0.1" is not the a`: {Brokers: []string{"127.0.0.1"}, Topic: "log"},
		"give HOST:PORT":           {Brokers: []string{"kafka://127.0.0.1:0"}, Topic: "log"},
		"not a Kafka topic name":   {Brokers: []string{"127.0.0.1:0"}, Topic: "my log"},
		"not a SASL mechanism":     {Brokers: []string{"127.0.0.1:0"}, Topic: "log", SASL: &SASL{Mechanism: "GSSAPI"}},
		"that SCRAM forbids":       {Brokers: []string{"127.0.0.1:0"}, Topic: "log", SASL: &SASL{"scram-sha-256", "clew", "secret\n"}},
	} {
		_, err := OpenKafka(t.Context(), options)
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "secret")
	}
}

func TestBrokerThatHangsUpOrIsSilentIsUnreachable(t *testing.T) {
	t.Parallel()
	var opens errgroup.Group
	errs := make([]error, 2)
	for i := range errs {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, listener.Close()) })
		go func() {
			for i == 0 {
				conn, err := listener.Accept()
				if err != nil {
					return
				}
				_ = conn.Close()
			}
		}()
		opens.Go(func() error {
			_, errs[i] = OpenKafka(t.Context(), KafkaOptions{Brokers: []string{listener.Addr().String()}, Topic: "log"})
			return nil
		})
	}
	require.NoError(t, opens.Wait())
	for _, err := range errs {
		require.True(t, is[*UnreachableError](err), err)
		require.True(t, Retryable(err))
		require.NotErrorIs(t, err, context.DeadlineExceeded)
	}
}

func TestWriterRidesOutABrokersCrash(t *testing.T) {
	testpeer.Long(t)
	broker := testpeer.Kafka(t)
	store := kafkaWith(t, newTopicOptions(broker))
	w := NewWriter(store, Position{})
	written := write(t, w, 3)
	broker.Stop()
	var appending errgroup.Group
	appending.Go(func() error {
		c, err := w.Append(t.Context(), 100, []byte("during the outage"))
		written = append(written, c)
		return err
	})
	require.Eventually(t, func() bool { return is[*UnreachableError](w.LastError()) }, time.Minute, 10*time.Millisecond)
	r := NewReader(store, Position{})
	_, err := r.Next(t.Context())
	require.True(t, is[*UnreachableError](err), err)

	broker.Start(t)
	require.NoError(t, appending.Wait())
	require.NoError(t, w.LastError())
	got, err := readAll(r)
	require.NoError(t, err)
	require.Equal(t, written, got)
}

func TestChangedByteOnTheBrokersDiskIsDamage(t *testing.T) {
	t.Parallel()
	broker := testpeer.SharedKafka(t)
	options := newTopicOptions(broker)
	store := kafkaWith(t, options)
	written := write(t, NewWriter(store, Position{}), 5)
	path := filepath.Join(broker.Dir, "data", options.Topic+"-0", "00000000000000000000.log")
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	segment, err := os.OpenFile(path, os.O_WRONLY, 0)
	require.NoError(t, err)
	_, err = segment.WriteAt([]byte("P"), int64(bytes.Index(data, written[2].Payload)))
	require.NoError(t, err)
	require.NoError(t, segment.Close())

	got, err := readAll(NewReader(store, Position{}))
	require.Equal(t, written[:2], got)
	requireDamage(t, err, 3, 2)
}

// kafkaTool runs one of Kafka's own command-line tools.
func kafkaTool(t *testing.T, class string, args ...string) {
	args = append([]string{"-XX:TieredStopAtLevel=1", "-cp", filepath.Join(testpeer.Dir(), "kafka", "libs", "*"), "org.apache.kafka.tools." + class}, args...)
	output, err := exec.CommandContext(t.Context(), "java", args...).CombinedOutput()
	require.NoError(t, err, "%s", output)
}

func TestKafkasOwnToolsAtTheTopic(t *testing.T) {
	testpeer.Long(t)
	broker := testpeer.KafkaWith(t, func(string, string) string {
		return "transaction.state.log.replication.factor=1\ntransaction.state.log.min.isr=1\ntransaction.state.log.num.partitions=1\n"
	})
	options := newTopicOptions(broker)
	store := kafkaWith(t, options)
	w := NewWriter(store, Position{})
	written := write(t, w, 3)

	// A transaction ends with a marker, which takes an offset and is no record.
	kafkaTool(t, "ProducerPerformance", "--bootstrap-server", broker.Addr, "--topic", options.Topic,
		"--num-records", "1", "--record-size", "10", "--throughput", "-1", "--transaction-duration-ms", "60000")
	r := NewReader(store, w.Position())
	for r.Foreign() < 2 {
		require.NoError(t, r.Wait(t.Context()))
		got, err := readAll(r)
		require.NoError(t, err)
		require.Empty(t, got)
	}
	require.Equal(t, append(written, write(t, w, 1)...), history(t, store))

	request := filepath.Join(t.TempDir(), "delete.json")
	require.NoError(t, os.WriteFile(request, []byte(`{"version":1,"partitions":[{"topic":"`+options.Topic+`","partition":0,"offset":2}]}`), 0o600))
	kafkaTool(t, "DeleteRecordsCommand", "--bootstrap-server", broker.Addr, "--offset-json-file", request)
	_, err := readAll(NewReader(store, Position{}))
	requireDamage(t, err, 1, 0)
	require.ErrorContains(t, err, "deleted the records before offset 2")
}
