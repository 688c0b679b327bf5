package e2e

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/api/apiconnect"
)

// as returns the cluster's sandbox with another token, made with the arguments of `clew token`.
func (c *testCluster) as(args ...string) *sandbox {
	token := c.must(append([]string{"token", "--data", c.data}, args...)...)
	return c.withEnv("CLEW_TOKEN_FILE=" + c.write("token"+strings.Join(args, ""), token))
}

func (c *testCluster) postJSON(procedure string, header http.Header) result {
	request, err := http.NewRequestWithContext(c.t.Context(), http.MethodPost, c.url+procedure, strings.NewReader("{}"))
	require.NoError(c.t, err)
	request.Header, request.Host = header, header.Get("Host")
	request.Header.Set("Content-Type", "application/json")
	return c.send(request)
}

func requireRefused(t *testing.T, r result, words string) {
	t.Helper()
	require.NotZero(t, r.status)
	require.Contains(t, r.stderr, words)
}

// listeners returns the addresses on which a process listens for TCP.
func (p *process) listeners() (addresses []net.IP) {
	proc, err := procfs.NewProc(p.cmd.Process.Pid)
	require.NoError(p.t, err)
	open, err := proc.FileDescriptorTargets()
	require.NoError(p.t, err)
	all, err := procfs.NewDefaultFS()
	require.NoError(p.t, err)
	v4, err := all.NetTCP() //nolint:staticcheck // Its successor is a netlink library, too much for one test.
	require.NoError(p.t, err)
	v6, _ := all.NetTCP6() //nolint:staticcheck // The machine may have no IPv6.
	const listening = 0x0a
	for _, socket := range append(v4, v6...) {
		if socket.St == listening && slices.Contains(open, fmt.Sprintf("socket:[%d]", socket.Inode)) {
			addresses = append(addresses, socket.LocalAddr)
		}
	}
	return addresses
}

func TestNoDefaultIsOpenToUnauthenticatedSubmission(t *testing.T) {
	s := newSandbox(t)
	requireLoopback := func(daemon *process) {
		addresses := daemon.listeners()
		require.Len(t, addresses, 1)
		require.True(t, addresses[0].IsLoopback(), addresses)
	}
	unconfigured := s.start("rm", "--data", s.path("unconfigured"))
	eventually(t, "the manager is ready or has ended", func() bool { return !unconfigured.running() || readyURL.MatchString(unconfigured.stdout.String()) })
	if unconfigured.running() {
		requireLoopback(unconfigured)
		unconfigured.stop()
	} else { // Something else on this machine has the default port.
		requireRefused(t, unconfigured.wait(), "127.0.0.1:8088 is in use")
	}

	s.write("conf/yarn-site.xml", hadoopXML("yarn.resourcemanager.webapp.address", "192.0.2.1:8088"))
	requireRefused(t, s.clew("rm", "--auth", "simple", "--conf", s.path("conf"), "--data", s.path("refused")), "--allow-insecure")
	require.NoDirExists(t, s.path("refused"), "it is refused before anything is opened")

	c := s.rm()
	requireLoopback(c.startNode())
	issued, err := c.client.NewApplication(t.Context(), &api.NewApplicationRequest{})
	require.NoError(t, err)
	submit := func(token string) int {
		body := fmt.Sprintf(`{"submission": {"applicationId": %q, "unmanaged": true}}`, issued.GetApplicationId())
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, c.url+apiconnect.ClientServiceSubmitApplicationProcedure, strings.NewReader(body))
		require.NoError(t, err)
		request.Header = http.Header{"Content-Type": {"application/json"}, "Authorization": {"Bearer " + token}}
		return c.send(request).status
	}
	require.Equal(t, http.StatusUnauthorized, submit(""))
	require.NotContains(t, c.must("application", "-list", "-appStates", "ALL"), issued.GetApplicationId())
	require.Equal(t, http.StatusOK, submit(c.adminToken()))
	require.Contains(t, c.must("application", "-list", "-appStates", "ALL"), issued.GetApplicationId())
}

func TestWithoutATokenOnlyHealthAnswers(t *testing.T) {
	c := up(t)
	for _, procedure := range []string{apiconnect.ClientServiceNewApplicationProcedure, apiconnect.ClientServiceSubmitApplicationProcedure,
		apiconnect.NodeTrackerServiceRegisterNodeProcedure, apiconnect.MasterServiceAllocateProcedure, apiconnect.AdminServiceRefreshQueuesProcedure} {
		require.Equal(t, http.StatusUnauthorized, c.postJSON(procedure, http.Header{"Clew-User": {"root"}}).status, procedure)
	}
	for path, status := range map[string]int{"/healthz": 200, "/readyz": 200, "/metrics": 401, "/files/00": 401} {
		require.Equal(t, status, c.get(path, "").status, path)
	}
	for _, event := range c.events("") {
		require.Nil(t, event.GetApplicationIdIssued())
	}
	issued := c.postJSON(apiconnect.ClientServiceNewApplicationProcedure, http.Header{"Authorization": {"Bearer " + c.adminToken()}})
	require.Regexp(t, `"applicationId": ?"application_\d+_0001"`, issued.stdout)
	info, err := os.Stat(c.path("data", "admin.token"))
	require.NoError(t, err)
	require.Equal(t, fs.FileMode(0o600), info.Mode())
}

func TestUnderTokensOnlyNamedUsersAdminister(t *testing.T) {
	s := newSandbox(t)
	// These are the lists of Hadoop's stock files.
	s.write("conf/yarn-site.xml", hadoopXML("yarn.admin.acl", "*"))
	s.write("conf/capacity-scheduler.xml", hadoopXML(capacity+"root.queues", "default", capacity+"root.default.capacity", "100",
		capacity+"root.default.acl_administer_queue", "*", capacity+"root.acl_administer_queue", "keeper"))
	c := s.up("--conf", s.path("conf"))
	owner, other := c.as("--user", "u1"), c.as("--user", "u2")
	id := owner.detach(untilFile(c.path("never"))...)
	c.awaitRunning(id, 2)

	require.Contains(t, other.must("application", "-list"), id)
	for _, args := range [][]string{{"application", "-kill", id}, {"logs", id}, {"trace", id}, {"events", "--app", id},
		{"events"}, {"state"}, {"rmadmin", "-refreshQueues"}} {
		requireRefused(t, other.clew(args...), "u2 may not")
	}
	requireRefused(t, c.as("--node").clew("run", "--", "true"), "a user's token")
	requireRefused(t, other.clew("nm", "--rm", c.url, "--data", c.path("stray")), "a node's")
	c.as("--user", "keeper").must("application", "-kill", id)
	require.Equal(t, "Killed by keeper", c.awaitClosed(id).GetDiagnostics())
}

func TestSimpleAuthenticationBelievesNamesOnLoopbackAlone(t *testing.T) {
	s := newSandbox(t)
	requireRefused(t, s.clew("rm", "--auth", "simple", "--listen", "192.0.2.1:0", "--data", s.path("refused")), "--allow-insecure")
	require.NoDirExists(t, s.path("refused"))

	c := s.up("--auth", "simple")
	id := s.withEnv("CLEW_RM="+c.url, "HADOOP_USER_NAME=u7").detach("--", "true")
	require.Equal(t, "u7", c.awaitClosed(id).GetUser())
	rebound := c.postJSON(apiconnect.ClientServiceNewApplicationProcedure, http.Header{"Clew-User": {"u7"}, "Host": {"page.example"}})
	require.Equal(t, http.StatusForbidden, rebound.status)
}

func TestASecretReachesItsTaskAndNothingThatIsKept(t *testing.T) {
	const secret = "correct-horse-battery"
	c := up(t)
	id := c.detach("--env", "PASSWORD="+secret, "--", "sh", "-c", `echo ${#PASSWORD}`)
	c.awaitClosed(id)
	require.Contains(t, c.must("logs", id), "\n21\n")
	for _, args := range [][]string{{"events", "--json"}, {"trace", id, "--json"}, {"application", "-status", id}, {"logs", id}} {
		require.NotContains(t, c.must(args...), secret)
	}
	require.NotContains(t, c.manager.stop().stderr, secret)
	require.NoError(t, filepath.WalkDir(c.data, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(path)
		require.False(t, bytes.Contains(content, []byte(secret)), "%s holds the secret", path)
		return err
	}))

	require.NoError(t, os.Remove(c.path("data", "cluster.key")))
	requireRefused(t, c.clew(c.managerArgs...), "the log is sealed with key")
	require.NoFileExists(t, c.path("data", "cluster.key"))
}

func TestASecretThatAFailedTaskPrintsStaysOutOfTheLog(t *testing.T) {
	const secret = "correct-horse-battery"
	c := up(t)
	id := c.detach("--env", "PASSWORD="+secret, "--", "sh", "-c", `echo "cannot log in with $PASSWORD" >&2; exit 3`)
	c.awaitClosed(id)
	for _, args := range [][]string{{"audit", "export"}, {"trace", id}, {"explain", id}} {
		output := c.must(args...)
		require.Contains(t, output, "cannot log in with ${PASSWORD}")
		require.NotContains(t, output, secret)
		require.NotContains(t, output, "code 3: exited")
	}
}

func TestAJobRunsOverTLS(t *testing.T) {
	source := httptest.NewTLSServer(nil) // For its certificate, which names 127.0.0.1.
	source.Close()
	key, err := x509.MarshalPKCS8PrivateKey(source.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	s := newSandbox(t)
	certificate := s.write("cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: source.Certificate().Raw})))
	keyFile := s.write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))

	trusting := s.withEnv("SSL_CERT_FILE="+certificate, "CLEW_TOKEN_FILE="+s.path("data", "admin.token"))
	daemon := trusting.start("up", "--data", s.path("data"), "--listen", "127.0.0.1:0", "--tls-cert", certificate, "--tls-key", keyFile)
	url := daemon.awaitURL()
	require.Regexp(t, "^https://", url)
	require.Equal(t, "sealed\n", trusting.withEnv("CLEW_RM="+url).must("run", "--", "echo", "sealed"))
}
