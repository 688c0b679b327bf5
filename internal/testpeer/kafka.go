package testpeer

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/stretchr/testify/require"

	"github.com/clew/clew/internal/testpeer/tether"
)

// startPatience is generous because a JVM starts slowly on a machine that is busy with other tests.
const startPatience = 3 * time.Minute

// Broker is one real Apache Kafka process on loopback.
type Broker struct {
	Addr string // HOST:PORT, the same after a restart.
	Dir  string // Its settings, its output in broker.log, and its topics under data/.

	command []string
	process *os.Process
	exited  chan struct{}
}

// Kafka starts a broker for this test alone, which may stop it and start it again.
func Kafka(t testing.TB) *Broker {
	t.Helper()
	return KafkaCluster(t, 1)[0]
}

// KafkaWith is like Kafka. The broker's settings are followed by those that the function returns for its addresses.
func KafkaWith(t testing.TB, settings func(clients, controller string) string) *Broker {
	t.Helper()
	b := newBrokers(t, t.TempDir(), 1)[0]
	t.Cleanup(b.Stop)
	port, err := strconv.Atoi(b.Addr[strings.LastIndex(b.Addr, ":")+1:])
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(b.Dir, "extra.properties"), []byte(settings(b.Addr, loopback(port+1))), 0o600))
	b.Start(t)
	return b
}

// KafkaCluster starts brokers that replicate to each other, with any further settings, each KEY=VALUE. A test may
// Stop, Shutdown, Signal and Start each by itself. A killed broker keeps its partitions for broker.session.timeout.ms.
func KafkaCluster(t testing.TB, count int, settings ...string) []*Broker {
	t.Helper()
	brokers := newBrokers(t, t.TempDir(), count)
	for _, b := range brokers {
		require.NoError(t, os.WriteFile(filepath.Join(b.Dir, "extra.properties"), []byte(strings.Join(settings, "\n")+"\n"), 0o600))
		t.Cleanup(b.Stop)
		b.launch(t) // None is ready until most are running.
	}
	for _, b := range brokers {
		b.await(t, count)
	}
	return brokers
}

var shared struct {
	sync.Mutex
	inMain bool
	broker *Broker
}

// SharedKafka returns one broker for all the tests of a package, started when the first of them asks.
// They keep apart by their topics, and do not stop it. The package's TestMain must call [Main].
func SharedKafka(t testing.TB) *Broker {
	t.Helper()
	shared.Lock()
	defer shared.Unlock()
	require.True(t, shared.inMain, "SharedKafka needs: func TestMain(m *testing.M) { testpeer.Main(m) }")
	if shared.broker == nil {
		requireKafka(t)
		dir, err := os.MkdirTemp("", "clew-kafka-")
		require.NoError(t, err)
		shared.broker = newBrokers(t, dir, 1)[0]
		shared.broker.launch(t)
	}
	shared.broker.await(t, 1)
	return shared.broker
}

// Main runs a package's tests and then removes the shared broker, if they started it. It returns the exit code.
func Main(m *testing.M) int {
	shared.inMain = true
	code := m.Run()
	if b := shared.broker; b != nil {
		b.Stop()
		_ = os.RemoveAll(filepath.Dir(b.Dir))
	}
	return code
}

// Stop kills the broker, as a crash would, and waits until it is gone.
func (b *Broker) Stop() {
	if b.process != nil {
		_ = b.process.Kill() // It may have ended by itself.
		<-b.exited
		b.process = nil
	}
}

// Shutdown asks the broker to hand its partitions over and end, and waits until it is gone.
func (b *Broker) Shutdown(t testing.TB) {
	t.Helper()
	b.Signal(t, syscall.SIGTERM)
	b.Signal(t, syscall.SIGCONT)
	select {
	case <-b.exited:
		b.process = nil
	case <-time.After(startPatience):
		t.Fatalf("the Kafka broker at %s has not shut down after %s", b.Addr, startPatience)
	}
}

// Start runs a stopped broker again, with its data, and waits until it serves.
func (b *Broker) Start(t testing.TB) {
	t.Helper()
	StartAll(t, b)
}

// StartAll is Start for several brokers. None serves until most of its cluster runs, so they start together.
func StartAll(t testing.TB, brokers ...*Broker) {
	t.Helper()
	for _, b := range brokers {
		b.launch(t)
	}
	for _, b := range brokers {
		b.await(t, 1)
	}
}

// Addresses returns the brokers' HOST:PORT.
func Addresses(brokers []*Broker) (addresses []string) {
	for _, b := range brokers {
		addresses = append(addresses, b.Addr)
	}
	return addresses
}

// Replicas returns the index of the broker that leads a topic's first partition, or -1, and how many brokers are
// in sync with it. A test that must lose nothing waits for all of them before its next fault.
func (b *Broker) Replicas(topic string) (leader, inSync int) {
	reply := b.metadata(topic)
	if reply == nil || len(reply.Topics) == 0 || len(reply.Topics[0].Partitions) == 0 {
		return -1, 0
	}
	partition := reply.Topics[0].Partitions[0]
	if partition.Error != nil || partition.Leader.Host == "" {
		return -1, 0
	}
	return partition.Leader.ID, len(partition.Isr)
}

// Signal pauses the broker with SIGSTOP, or lets it go on with SIGCONT.
func (b *Broker) Signal(t testing.TB, signal syscall.Signal) {
	t.Helper()
	require.NotNil(t, b.process, "the broker is stopped")
	require.NoError(t, b.process.Signal(signal))
}

func requireKafka(t testing.TB) {
	t.Helper()
	Program(t, "java")
	if _, err := os.Stat(filepath.Join(Dir(), "kafka", "libs")); err != nil {
		Missing(t, "Kafka is not installed in "+Dir()+": run scripts/kafka install")
	}
}

func newBrokers(t testing.TB, dir string, count int) []*Broker {
	t.Helper()
	requireKafka(t)
	base := freePorts(t, 2*count)
	brokers := make([]*Broker, count)
	for id := range brokers {
		b := &Broker{Addr: loopback(base + 2*id), Dir: filepath.Join(dir, strconv.Itoa(id))}
		b.command = []string{script(t, "kafka"), "start", b.Dir, strconv.Itoa(base), strconv.Itoa(id), strconv.Itoa(count)}
		require.NoError(t, os.MkdirAll(b.Dir, 0o700))
		brokers[id] = b
	}
	return brokers
}

func (b *Broker) launch(t testing.TB) {
	t.Helper()
	require.Nil(t, b.process, "the broker is running")
	output, err := os.OpenFile(filepath.Join(b.Dir, "broker.log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	require.NoError(t, err)
	defer func() { _ = output.Close() }()
	cmd := exec.Command(b.command[0], b.command[1:]...)
	cmd.Stdout, cmd.Stderr = output, output
	exited, err := tether.Start(cmd)
	require.NoError(t, err)
	b.process, b.exited = cmd.Process, exited
}

// await returns once the broker knows of at least that many, itself included.
func (b *Broker) await(t testing.TB, brokers int) {
	t.Helper()
	deadline := time.After(startPatience)
	for {
		why := "ended"
		if b.knows() >= brokers {
			return
		}
		select {
		case <-time.After(100 * time.Millisecond):
			continue
		case <-b.exited:
		case <-deadline:
			why = "is not ready after " + startPatience.String()
		}
		output, _ := os.ReadFile(filepath.Join(b.Dir, "broker.log"))
		t.Fatalf("the Kafka broker at %s %s:\n%s", b.Addr, why, output[max(0, len(output)-4000):])
	}
}

func (b *Broker) knows() int {
	if reply := b.metadata(); reply != nil {
		return len(reply.Brokers)
	}
	return 0
}

// metadata returns nil if the broker does not answer.
func (b *Broker) metadata(topics ...string) *kafka.MetadataResponse {
	transport := &kafka.Transport{}
	defer transport.CloseIdleConnections()
	client := kafka.Client{Addr: kafka.TCP(b.Addr), Timeout: 2 * time.Second, Transport: transport}
	reply, err := client.Metadata(context.Background(), &kafka.MetadataRequest{Topics: topics})
	if err != nil {
		return nil
	}
	return reply
}

func loopback(port int) string { return fmt.Sprintf("127.0.0.1:%d", port) }
