package e2e

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"
	numbers "encoding/binary"
	"encoding/hex"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/testpeer"
)

// consumer is someone else's reader of the topic. It may use docs/log-format.md and the generated messages, and nothing else.
type consumer struct {
	t          *testing.T
	clusterKey []byte

	slot, named uint64
	hash        [32]byte

	configBuffer, snapshotBuffer []byte
	config                       *api.Config
	snapshots                    map[uint64]*api.State
	secrets                      map[string]*api.LaunchSpec
	grants                       map[string]*api.Event
	events, backDated            uint64
	mbMs                         int64
}

func (c *consumer) record(value []byte) {
	if !bytes.HasPrefix(value, []byte{0x89, 0x43, 0x4c, 0x57}) {
		return
	}
	hash := sha256.Sum256(value[36:])
	require.Equal(c.t, hash[:], value[4:36])
	slot := numbers.BigEndian.Uint64(value[38:])
	if slot <= c.slot {
		return
	}
	require.EqualValues(c.t, 1, numbers.BigEndian.Uint16(value[36:]))
	require.Equal(c.t, c.slot+1, slot)
	require.Equal(c.t, c.hash[:], value[62:94])
	c.slot, c.hash, c.named = slot, hash, numbers.BigEndian.Uint64(value[118:])
	var batch api.EventBatch
	require.NoError(c.t, proto.Unmarshal(value[126:], &batch))
	for _, event := range batch.GetEvents() {
		if event.GetTimeMs() < int64(numbers.BigEndian.Uint64(value[110:])) {
			c.backDated++
		}
		c.event(event)
	}
}

func (c *consumer) event(event *api.Event) {
	c.events++
	collect := func(buffer *[]byte, offset int64, data []byte) {
		if offset == 0 {
			*buffer = nil
		}
		*buffer = append(*buffer, data...)
	}
	switch body := event.GetBody().(type) {
	case *api.Event_ClusterCreated:
		require.Equal(c.t, hex.EncodeToString(c.derive("id")[:8]), body.ClusterCreated.GetKeyId())
	case *api.Event_ConfigChunk:
		collect(&c.configBuffer, body.ConfigChunk.GetOffset(), body.ConfigChunk.GetData())
	case *api.Event_ConfigChanged:
		if c.config = body.ConfigChanged.GetConfig(); c.config == nil {
			c.config = &api.Config{}
			require.NoError(c.t, proto.Unmarshal(c.configBuffer, c.config))
		}
	case *api.Event_SnapshotChunk:
		collect(&c.snapshotBuffer, body.SnapshotChunk.GetOffset(), body.SnapshotChunk.GetData())
	case *api.Event_SnapshotWritten:
		state := &api.State{}
		require.NoError(c.t, proto.Unmarshal(c.snapshotBuffer, state))
		c.snapshots[body.SnapshotWritten.GetFirstSlot()] = state
	case *api.Event_ApplicationSubmitted:
		if id, sealed := body.ApplicationSubmitted.GetSubmission().GetApplicationId(), body.ApplicationSubmitted.GetLaunch().GetSecrets(); len(sealed) > 0 {
			c.secrets[id] = c.unseal(sealed, id)
		}
	case *api.Event_ContainerGranted:
		c.grants[body.ContainerGranted.GetContainerId()] = event
	case *api.Event_ContainerEnded:
		grant := c.grants[body.ContainerEnded.GetContainerId()]
		c.mbMs += grant.GetContainerGranted().GetResource().GetMemoryMb() * (event.GetTimeMs() - grant.GetTimeMs())
	}
}

func (c *consumer) derive(purpose string) []byte {
	mac := hmac.New(sha256.New, c.clusterKey)
	mac.Write([]byte(purpose))
	return mac.Sum(nil)
}

func (c *consumer) unseal(sealed []byte, applicationID string) *api.LaunchSpec {
	block, err := aes.NewCipher(c.derive("seal"))
	require.NoError(c.t, err)
	gcm, err := cipher.NewGCM(block)
	require.NoError(c.t, err)
	plain, err := gcm.Open(nil, sealed[:12], sealed[12:], []byte(applicationID))
	require.NoError(c.t, err)
	spec := &api.LaunchSpec{}
	require.NoError(c.t, proto.Unmarshal(plain, spec))
	return spec
}

// plainTopic is partition 0 of a topic, as any other program reaches it.
func plainTopic(t *testing.T, broker, topic string) *kafka.Conn {
	conn, err := kafka.DialLeader(t.Context(), "tcp", broker, topic, 0)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func produce(t *testing.T, broker, topic string, value []byte) {
	_, err := plainTopic(t, broker, topic).WriteMessages(kafka.Message{Value: value})
	require.NoError(t, err)
}

func consume(t *testing.T, broker, topic string) (values [][]byte) {
	end, err := plainTopic(t, broker, topic).ReadLastOffset()
	require.NoError(t, err)
	reader := kafka.NewReader(kafka.ReaderConfig{Brokers: []string{broker}, Topic: topic, MaxBytes: 4 << 20, MaxWait: 100 * time.Millisecond})
	defer func() { _ = reader.Close() }()
	for range end {
		message, err := reader.ReadMessage(t.Context())
		require.NoError(t, err)
		values = append(values, message.Value)
	}
	return values
}

func TestTheDocumentedFormatIsEnoughForAnotherConsumer(t *testing.T) {
	broker, s := testpeer.SharedKafka(t).Addr, newSandbox(t)
	// An access list this long makes a configuration that goes in chunks.
	var administrators []string
	for i := range 30_000 {
		administrators = append(administrators, fmt.Sprintf("administrator-%06d", i))
	}
	s.write("conf/yarn-site.xml", hadoopXML("yarn.admin.acl", strings.Join(administrators, ",")))
	topic := []string{"--kafka", broker, "--topic", "documented"}
	c := s.up(append([]string{"--conf", s.path("conf")}, topic...)...)
	c.awaitClosed(c.detach("-n", "2", "--", "true"))
	produce(t, broker, "documented", []byte("not a commit"))
	produce(t, broker, "documented", consume(t, broker, "documented")[0])
	// The manager writes a snapshot after 16 MiB of log.
	var last string
	for range 36 {
		last = c.submitMaster(&api.LaunchSpec{Arguments: []string{"true"}, Environment: map[string]string{"PASSWORD": "hunter2"}, Credentials: make([]byte, 480<<10)})
	}
	c.awaitClosed(last)
	require.Zero(t, c.manager.stop().status)

	key, err := os.ReadFile(s.path("data", "cluster.key"))
	require.NoError(t, err)
	reader := &consumer{t: t, snapshots: map[uint64]*api.State{}, secrets: map[string]*api.LaunchSpec{}, grants: map[string]*api.Event{}}
	reader.clusterKey, err = hex.DecodeString(strings.TrimSpace(string(key)))
	require.NoError(t, err)
	for _, value := range consume(t, broker, "documented") {
		require.False(t, bytes.Contains(value, []byte("hunter2")))
		reader.record(value)
	}

	verdict := s.verified(topic...)
	require.Equal(t, verdict.HeadHash, hex.EncodeToString(reader.hash[:]))
	require.Equal(t, verdict.Events, reader.events)
	require.Equal(t, verdict.MbSeconds, fmt.Sprintf("%d.%03d", reader.mbMs/1000, reader.mbMs%1000))
	require.Equal(t, "hunter2", reader.secrets[last].GetEnvironment()["PASSWORD"])
	require.NotZero(t, reader.backDated)
	require.NotEmpty(t, reader.configBuffer)
	require.NotZero(t, reader.named)
	want := s.stateAt(reader.named-1, topic...)
	require.True(t, proto.Equal(want, reader.snapshots[reader.named]), "the snapshot is the state after the commit before it")
	require.True(t, proto.Equal(want.GetConfig(), reader.config))
}
