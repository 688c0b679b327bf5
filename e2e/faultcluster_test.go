package e2e

import (
	"fmt"
	"net/http"
	"os/user"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/internal/testpeer"
)

const (
	faultTopic = "faults"
	// faultExpiry, of nodes and of masters, is shorter than the longest fault.
	faultExpiry = 8 * time.Second
)

// daemon is a manager or a node manager that is started again as it was.
type daemon struct {
	*process
	name, addr string
	args       []string
	links      []*link // A manager's to each broker, or a node's to each manager. Its masters use them too.
}

// faultCluster is three brokers, three managers and three nodes, with links between them that can be cut.
type faultCluster struct {
	*testCluster
	brokers         []*testpeer.Broker
	managers, nodes []*daemon
}

func newFaultCluster(t *testing.T) *faultCluster {
	brokers := testpeer.KafkaCluster(t, 3, "broker.session.timeout.ms=4000", "broker.heartbeat.interval.ms=500", "replica.lag.time.max.ms=5000")
	f := &faultCluster{testCluster: &testCluster{sandbox: newSandbox(t)}, brokers: brokers}
	expiryMs := fmt.Sprint(faultExpiry.Milliseconds())
	f.write("conf/yarn-site.xml", hadoopXML("yarn.nm.liveness-monitor.expiry-interval-ms", expiryMs,
		"yarn.am.liveness-monitor.expiry-interval-ms", expiryMs, "yarn.resourcemanager.am.max-attempts", "100"))
	self, err := user.Current()
	require.NoError(t, err)

	var urls []string
	for _, name := range []string{"data", "manager1", "manager2"} {
		links := kafkaLinks(t, testpeer.Addresses(brokers))
		manager := f.newDaemon(name, links, "rm", "--kafka", linkAddresses(links), "--topic", faultTopic,
			"--conf", f.path("conf"), "--key-file", f.path("cluster.key"), "--store", f.path("store"))
		f.managers, urls = append(f.managers, manager), append(urls, "http://"+manager.addr)
	}
	f.url = strings.Join(urls, ",")
	f.sandbox = f.withEnv("CLEW_RM="+f.url, "CLEW_TOKEN_FILE="+f.path("data", "admin.token"))
	f.client = f.clientWith(patience)
	for i := range 3 {
		var links []*link
		for _, manager := range f.managers {
			links = append(links, newLink(t, manager.addr, readSome))
		}
		f.nodes = append(f.nodes, f.newDaemon(fmt.Sprint("node", i), links, "nm", "--rm", linkAddresses(links),
			"--memory", "8192", "--vcores", "6", "--run-as", self.Username))
	}
	return f
}

func linkAddresses(links []*link) string {
	var addresses []string
	for _, l := range links {
		addresses = append(addresses, l.addr)
	}
	return strings.Join(addresses, ",")
}

func (f *faultCluster) newDaemon(name string, links []*link, args ...string) *daemon {
	d := &daemon{name: name, addr: fmt.Sprint("127.0.0.1:", testpeer.FreePort(f.t)), links: links}
	d.args = append(args, "--data", f.path(name), "--listen", d.addr)
	d.process = f.start(d.args...)
	f.awaitDaemon(d)
	return d
}

// awaitDaemon waits until a daemon is ready. One that does not start for want of a peer is started again, as
// systemd would. None may end for any other reason.
func (f *faultCluster) awaitDaemon(d *daemon) {
	f.t.Helper()
	eventually(f.t, d.name+" is ready", func() bool {
		if d.running() {
			return strings.Contains(d.stdout.String(), "is ready")
		}
		said := strings.TrimSpace(d.stderr.String())
		require.Empty(f.t, d.stdout.String(), "%s ended by itself: %s", d.name, said)
		require.Regexp(f.t, "cannot reach|no manager answers", said[strings.LastIndex(said, "\n")+1:], "%s did not start", d.name)
		d.process = f.start(d.args...)
		return false
	})
}

// leader returns the index of a manager that says that it leads, or -1.
func (f *faultCluster) leader() int {
	brief := http.Client{Timeout: time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	for i, manager := range f.managers {
		if response, err := brief.Get("http://" + manager.addr + "/readyz"); err == nil {
			_ = response.Body.Close()
			if response.StatusCode == http.StatusOK {
				return i
			}
		}
	}
	return -1
}

// awaitReplicas waits until every broker has the whole log, and returns the index of the one that leads it.
func (f *faultCluster) awaitReplicas() (leader int) {
	eventually(f.t, "every broker is in sync", func() bool {
		var inSync int
		leader, inSync = f.brokers[0].Replicas(faultTopic)
		return inSync == len(f.brokers)
	})
	return leader
}
