package eventlog

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/segmentio/kafka-go"
)

// KafkaOptions names the topic that holds a log.
type KafkaOptions struct {
	Brokers []string // Each is HOST:PORT. One that answers is enough.
	Topic   string
	// ReadOnly never creates the topic, and opens it whatever its settings: so history can be saved from a bad one.
	ReadOnly bool
	Logger   *slog.Logger // Hears of a new topic, and of one that is not durable. Nil means slog.Default().
	TLS      *tls.Config  // Nil means plain text.
	SASL     *SASL        // Nil means no login.

	dial func(ctx context.Context, network, address string) (net.Conn, error) // Tests put a proxy in between.
}

const (
	// metadataTTL bounds the time to notice that the partition has a new leader.
	metadataTTL = time.Second
	// topicPatience is for a cluster that answers, but has yet to create the topic or to elect its leader.
	topicPatience = 20 * time.Second
	// minMessageBytes holds the largest commit with Kafka's framing.
	minMessageBytes = maxRecordBytes + 1024
)

// neededSettings keep history whole. With any other value Kafka deletes or forgets commits.
var neededSettings = []kafka.ConfigEntry{
	{ConfigName: "cleanup.policy", ConfigValue: "delete"},
	{ConfigName: "retention.ms", ConfigValue: "-1"},
	{ConfigName: "retention.bytes", ConfigValue: "-1"},
	{ConfigName: "unclean.leader.election.enable", ConfigValue: "false"},
}

// topicName is compiled on first use: its counted repeats would slow every start of the binary.
var topicName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`) })

// OpenKafka opens the log in a topic, and creates the topic if need be. It fails with [*UnreachableError] when no
// broker answers within about three seconds, with [*UnsafeTopicError], or, read-only, with [ErrNoLog].
func OpenKafka(ctx context.Context, options KafkaOptions) (Store, error) {
	if len(options.Brokers) == 0 {
		return nil, errors.New("no Kafka broker is named: give at least one HOST:PORT")
	}
	for _, broker := range options.Brokers {
		host, port, err := net.SplitHostPort(broker)
		if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil || host == "" || strings.ContainsAny(host, "/, ") {
			return nil, fmt.Errorf("%q is not the address of a Kafka broker: give HOST:PORT, such as kafka1:9092", broker)
		}
	}
	if !topicName().MatchString(options.Topic) || options.Topic == "." || options.Topic == ".." {
		return nil, fmt.Errorf("%q is not a Kafka topic name: use 1 to 249 letters, digits, dots, hyphens and underscores", options.Topic)
	}
	login, err := options.SASL.mechanism()
	if err != nil {
		return nil, err
	}
	s := &kafkaStore{
		name:     fmt.Sprintf("Kafka topic %s at %s", options.Topic, strings.Join(options.Brokers, ",")),
		topic:    options.Topic,
		readOnly: options.ReadOnly,
		transport: &kafka.Transport{
			ClientID: "clew", MetadataTTL: metadataTTL, MetadataTopics: []string{options.Topic},
			Dial: options.dial, DialTimeout: kafkaPatience, TLS: options.TLS, SASL: login,
		},
	}
	s.client = &kafka.Client{Addr: kafka.TCP(options.Brokers...), Timeout: kafkaPatience, Transport: s.transport}
	s.life, s.close = context.WithCancel(context.Background())
	if err := s.prepare(ctx, cmp.Or(options.Logger, slog.Default())); err != nil {
		_ = s.Close() // It cannot fail.
		return nil, err
	}
	return s, nil
}

func (s *kafkaStore) prepare(ctx context.Context, logger *slog.Logger) error {
	var topic kafka.Topic
	brokers := 0
	describe := func(ctx context.Context) error {
		reply, err := s.client.Metadata(ctx, &kafka.MetadataRequest{Topics: []string{s.topic}})
		if err != nil {
			return err
		}
		topic, brokers = reply.Topics[0], len(reply.Brokers)
		if errors.Is(topic.Error, kafka.TopicAuthorizationFailed) {
			return topic.Error
		}
		return nil
	}
	if err := s.call(ctx, kafkaPatience, describe); err != nil {
		return err
	}
	patience := kafkaPatience
	if errors.Is(topic.Error, kafka.UnknownTopicOrPartition) {
		if s.readOnly {
			return fmt.Errorf("%w: %s does not exist; check the topic's name", ErrNoLog, s)
		}
		if err := s.call(ctx, kafkaPatience, func(ctx context.Context) error { return s.create(ctx, brokers, logger) }); err != nil {
			return err
		}
		patience = topicPatience
	}
	// A new topic has no leader for a moment.
	var settings map[string]string
	err := s.call(ctx, patience, func(ctx context.Context) (err error) {
		if err := describe(ctx); err != nil || topic.Error != nil {
			return cmp.Or(err, topic.Error)
		}
		if _, err := s.edge(ctx, kafka.LastOffsetOf(0)); err != nil || s.readOnly {
			return err
		}
		settings, err = s.settings(ctx)
		return err
	})
	if err != nil || s.readOnly {
		return err
	}
	if problems := topicProblems(len(topic.Partitions), settings); len(problems) > 0 {
		return &UnsafeTopicError{Log: s.name, Problems: problems}
	}
	inSync, _ := strconv.Atoi(settings["min.insync.replicas"])
	if min(inSync, len(topic.Partitions[0].Replicas)) < 2 && settings["flush.messages"] != "1" {
		logger.Warn("a power cut on one broker can lose commits: give the topic three replicas and min.insync.replicas=2, or flush.messages=1",
			"topic", s.topic)
	}
	return nil
}

func (s *kafkaStore) create(ctx context.Context, brokers int, logger *slog.Logger) error {
	topic := newTopic(s.topic, brokers)
	patient := *s.client
	patient.Timeout = topicPatience
	reply, err := patient.CreateTopics(ctx, &kafka.CreateTopicsRequest{Topics: []kafka.TopicConfig{topic}})
	if err != nil {
		return err
	}
	if err := reply.Errors[s.topic]; errors.Is(err, kafka.TopicAlreadyExists) {
		return nil // Another manager was quicker.
	} else if err != nil {
		return err
	}
	logger.Info("created the log's topic", "topic", s.topic, "replicas", topic.ReplicationFactor)
	return nil
}

// newTopic makes an acknowledgement durable: Kafka's own means only that the replicas have the record in memory.
func newTopic(name string, brokers int) kafka.TopicConfig {
	topic := kafka.TopicConfig{Topic: name, NumPartitions: 1, ReplicationFactor: min(brokers, 3)}
	set := func(name, value string) {
		topic.ConfigEntries = append(topic.ConfigEntries, kafka.ConfigEntry{ConfigName: name, ConfigValue: value})
	}
	topic.ConfigEntries = append(topic.ConfigEntries, neededSettings...)
	set("max.message.bytes", strconv.Itoa(1<<20))
	if brokers >= 3 {
		set("min.insync.replicas", "2")
	} else {
		set("min.insync.replicas", "1")
		set("flush.messages", "1")
	}
	return topic
}

func (s *kafkaStore) settings(ctx context.Context) (map[string]string, error) {
	reply, err := s.client.DescribeConfigs(ctx, &kafka.DescribeConfigsRequest{
		Resources: []kafka.DescribeConfigRequestResource{{ResourceType: kafka.ResourceTypeTopic, ResourceName: s.topic}},
	})
	if err != nil {
		return nil, err
	}
	settings := map[string]string{}
	for _, resource := range reply.Resources {
		if resource.Error != nil {
			return nil, resource.Error
		}
		for _, entry := range resource.ConfigEntries {
			settings[entry.ConfigName] = entry.ConfigValue
		}
	}
	return settings, nil
}

func topicProblems(partitions int, settings map[string]string) (problems []string) {
	if partitions != 1 {
		problems = append(problems, fmt.Sprintf("it has %d partitions, and must have 1", partitions))
	}
	for _, needed := range neededSettings {
		if value := settings[needed.ConfigName]; value != needed.ConfigValue {
			problems = append(problems, fmt.Sprintf("%s is %q, and must be %s", needed.ConfigName, value, needed.ConfigValue))
		}
	}
	if limit, _ := strconv.Atoi(settings["max.message.bytes"]); limit < minMessageBytes {
		problems = append(problems, fmt.Sprintf("max.message.bytes is %d, and must be at least %d", limit, minMessageBytes))
	}
	return problems
}
