package e2e

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/am"
	"github.com/clew/clew/api"
)

// nodeConf writes a configuration of a node's keys, given without their prefix unless they are clew's own.
func (s *sandbox) nodeConf(settings ...string) string {
	for i := 0; i < len(settings); i += 2 {
		if !strings.HasPrefix(settings[i], "clew.") && !strings.HasPrefix(settings[i], "yarn.") {
			settings[i] = "yarn.nodemanager." + settings[i]
		}
	}
	return filepath.Dir(s.write("node-conf/yarn-site.xml", hadoopXML(settings...)))
}

// onlyTask returns the one container of an application that is not its master's.
func (c *testCluster) onlyTask(id string) *api.Container {
	c.awaitClosed(id)
	containers := c.containers(id)
	require.Len(c.t, containers, 2)
	return containers[1]
}

// hold is a command that touches some megabytes, and keeps them until its output is read.
func hold(touchedMB int) string {
	return fmt.Sprintf("dd if=/dev/zero bs=%dM count=1 iflag=fullblock 2>/dev/null", touchedMB)
}

func TestAMemoryKillSaysWhatToChange(t *testing.T) {
	for _, cgroups := range []string{"required", "off"} {
		t.Run("cgroups "+cgroups, func(t *testing.T) {
			s := newSandbox(t)
			if cgroups == "required" && !strings.Contains(s.must("run", "--local", "--", "cat", "/proc/self/cgroup"), "/clew-") {
				t.Skip("a node may use no cgroups here")
			}
			c := s.up("--conf", s.nodeConf("clew.container.cgroups", cgroups, "yarn.scheduler.minimum-allocation-mb", "128"))
			neighbour := c.detach(append([]string{"--memory", "256"}, untilFile(c.path("done"))...)...)
			c.awaitRunning(neighbour, 2)

			// dd maps its whole block, and touches only what the pipe brings.
			modest := c.detach("--memory", "256", "--", "sh", "-c", "head -c 50M /dev/zero | dd bs=4G iflag=fullblock 2>/dev/null | (sleep 1.2; wc -c)")
			exit := c.onlyTask(modest).GetExit()
			require.Zero(t, exit.GetStatus())
			require.Contains(t, c.must("logs", modest), "52428800")
			require.InDelta(t, 55, exit.GetPeakMemoryBytes()>>20, 6)

			greedy := c.clew("run", "--memory", "256", "--", "sh", "-c", hold(400)+" | sleep 600")
			require.NotZero(t, greedy.status)
			id := regexp.MustCompile(`application_\d+_\d+`).FindString(greedy.stderr)
			exit = c.onlyTask(id).GetExit()
			require.Equal(t, api.ExitReason_EXIT_REASON_EXCEEDED_MEMORY, exit.GetReason())
			require.EqualValues(t, -104, exit.GetStatus())
			reason := regexp.MustCompile(`killed for exceeding its memory: it was granted 256 MB and [a-z ]+ (\d+) MB; raise --memory`)
			for _, output := range []string{greedy.stderr, c.must("application", "-status", id), c.must("explain", id)} {
				require.Regexp(t, reason, output)
				used, _ := strconv.Atoi(reason.FindStringSubmatch(output)[1])
				require.True(t, used >= 256 && used <= 410, "used %d MB", used)
			}

			c.write("done", "")
			require.Equal(t, api.FinalStatus_FINAL_STATUS_SUCCEEDED, c.awaitClosed(neighbour).GetFinalStatus())
		})
	}
}

func TestARootNodeRunsContainersAsTheirSubmitters(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can run containers as other users")
	}
	c := newSandbox(t).rm()
	c.startNode("--run-as", "")
	as := func(name string) *sandbox {
		return c.withEnv("CLEW_TOKEN_FILE=" + c.write(name+".token", c.must("token", "--data", c.data, "--user", name)))
	}
	require.NoError(t, os.Chmod(filepath.Dir(c.dir), 0o700))
	requireRefused(t, as("nobody").clew("run", "--", "true"), "nobody may not pass through "+filepath.Dir(c.dir))
	require.NoError(t, os.Chmod(filepath.Dir(c.dir), 0o711))

	require.Equal(t, "nobody\n", as("nobody").must("run", "--", "id", "-un"))
	require.Equal(t, "daemon\nsent\n", as("daemon").must("run", "--file", c.write("input", "sent\n"), "--", "sh", "-c", "id -un; cat input"))
	requireRefused(t, as("no-such-user").clew("run", "--", "true"), `has no account "no-such-user"`)
	requireRefused(t, c.clew("run", "--", "true"), "--allow-root")

	other := newSandbox(t).rm()
	other.start("nm", "--data", other.path("node"), "--allow-root").awaitOutput("is ready")
	require.Equal(t, "0\n", other.must("run", "--", "id", "-u"))
}

// mockDiscovery stands in for nvidia-smi, and answers only the query that a node makes.
func (s *sandbox) mockDiscovery(answer string) *sandbox {
	path := s.write("bin/nvidia-smi", "#!/bin/sh\n"+`[ "$*" = "--query-gpu=index,uuid --format=csv,noheader" ] || exit 2`+"\n"+answer+"\n")
	require.NoError(s.t, os.Chmod(path, 0o755))
	return s.withEnv("PATH=" + filepath.Dir(path) + ":" + os.Getenv("PATH"))
}

func TestGPUsAreDiscoveredAndSharedOut(t *testing.T) {
	s := newSandbox(t).mockDiscovery(`for i in 0 1 2 3; do echo "$i, GPU-5f1c2d3e-0a4b-4c6d-8e9f-00000000000$i"; done`)
	c := s.up("--nodes", "2")
	// Each task waits for the others, so all four hold a GPU at once.
	output := c.must("run", "-n", "4", "--resource", "yarn.io/gpu=1", "--", "sh", "-c",
		`echo $CUDA_VISIBLE_DEVICES; touch "$0/met-$CLEW_TASK_INDEX"; until [ $(ls "$0" | grep -c met-) = 4 ]; do sleep 0.05; done`, c.dir)
	require.ElementsMatch(t, []string{"0", "1", "2", "3"}, strings.Fields(output))
	require.Equal(t, "[]\n", c.must("run", "--", "sh", "-c", `echo "[${CUDA_VISIBLE_DEVICES-unset}]"`))
	c.refused("5 of yarn.io/gpu are offered, and this machine has 4", "nm", "--data", c.path("more"), "--resource", "yarn.io/gpu=5")

	c.mockDiscovery(`echo "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver."; exit 9`).
		refused("communicate with the NVIDIA driver", "nm", "--data", c.path("broken"), "--conf", c.nodeConf("resource-plugins", "yarn.io/gpu"))
}

// nodeCertificate writes a certificate for loopback that signs itself, and its key.
func (s *sandbox) nodeCertificate() (certificate, key string) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(s.t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	require.NoError(s.t, err)
	encoded, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(s.t, err)
	return s.write("node.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}))),
		s.write("node.key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encoded})))
}

func TestANodeServesTLS(t *testing.T) {
	s := newSandbox(t)
	certificate, key := s.nodeCertificate()
	c := s.withEnv("SSL_CERT_FILE=" + certificate).rm()
	c.startNode("--tls-cert", certificate, "--tls-key", key)
	require.Equal(t, "sealed\n", c.must("run", "--", "echo", "sealed"), "the master launches, and the manager reads the log")

	node := c.onlyNode().GetNode().GetSpec()
	require.Equal(t, "https://"+node.GetId(), node.GetUrl())
	plain := *c
	plain.url = "http://" + node.GetId()
	require.Equal(t, 400, plain.get("/healthz", "").status)

	c.refused("give --host a name that is in it", "nm", "--data", c.path("other"), "--tls-cert", certificate, "--tls-key", key, "--host", "localhost")
	c.refused("a certificate and its key", "nm", "--data", c.path("other"), "--tls-cert", certificate)
}

func (c *testCluster) onlyNode() *api.NodeReport {
	nodes, err := c.client.ListNodes(c.t.Context(), &api.ListNodesRequest{})
	require.NoError(c.t, err)
	require.Len(c.t, nodes.GetReports(), 1)
	return nodes.GetReports()[0]
}

func TestANodeTakesItsLogCapFromTheConfiguration(t *testing.T) {
	s := newSandbox(t)
	c := s.up("--conf", s.nodeConf("clew.container.log-cap", "64k"))
	id := c.detach("--", "sh", "-c", "seq 200000; echo END")
	c.awaitClosed(id)
	require.Regexp(t, `(?s)bytes were dropped here.*200000\nEND\n`, c.must("logs", id))
}

func TestEachEndHasItsOwnReasonAndNoCodeHarmsTheNode(t *testing.T) {
	t.Parallel()
	const preemption = "yarn.resourcemanager.monitor.capacity.preemption."
	s := newSandbox(t)
	s.write("conf/yarn-site.xml", hadoopXML("yarn.resourcemanager.scheduler.monitor.enable", "true", preemption+"monitoring_interval", "100",
		preemption+"max_wait_before_kill", "200", preemption+"total_preemption_per_round", "1", "yarn.nm.liveness-monitor.expiry-interval-ms", "5000"))
	s.write("conf/capacity-scheduler.xml", hadoopXML(capacity+"root.queues", "a,b", capacity+"root.a.capacity", "0", capacity+"root.b.capacity", "100",
		capacity+"root.a.user-limit-factor", "-1", capacity+"root.a.maximum-applications", "1", capacity+"maximum-am-resource-percent", "1"))
	c := s.rm("--conf", s.path("conf"))
	node := c.startNode("--memory", "4096")
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	submission := &api.Submission{Unmanaged: true, Queue: "a"}
	submitted, err := c.client.Submit(ctx, submission, nil)
	require.NoError(t, err)
	master, err := am.Register(ctx, am.Options{Managers: []string{c.url}, Token: submitted.GetMasterToken()})
	require.NoError(t, err)
	defer master.Close()

	type ending struct {
		reason               api.ExitReason
		status, code, signal int32
		requester            string
	}
	// end takes the whole node, launches a script unless it is empty, and calls cause if there is one.
	end := func(script string, cause func(id string)) ending {
		master.Ask(&api.Ask{Resource: &api.Resource{MemoryMb: 4096, Vcores: 1}, Count: 1})
		for {
			event, err := master.Next(ctx)
			require.NoError(t, err)
			switch event := event.(type) {
			case am.Ended:
				exit := event.Exit
				return ending{exit.GetReason(), exit.GetStatus(), exit.GetCode(), exit.GetSignal(), exit.GetRequester()}
			case am.Granted:
				if script != "" {
					master.Launch(event.Grant.GetContainerId(), "", &api.LaunchSpec{Arguments: []string{"sh", "-c", script}})
				}
				if cause != nil && script != "" {
					c.awaitRunning(submission.GetApplicationId(), 1)
				}
				if cause != nil {
					cause(event.Grant.GetContainerId())
				}
			}
		}
	}
	attempt := master.Registration().GetAttemptId()
	require.Equal(t, ending{api.ExitReason_EXIT_REASON_EXITED, 137, 137, 0, ""}, end("exit 137", nil))
	require.Equal(t, ending{api.ExitReason_EXIT_REASON_SIGNALED, 137, 0, 9, ""}, end("kill -KILL $$", nil))
	require.Equal(t, ending{api.ExitReason_EXIT_REASON_STOPPED_BY_MASTER, -105, 0, 15, attempt}, end("sleep 600", master.Stop))
	require.Equal(t, ending{api.ExitReason_EXIT_REASON_RELEASED, -100, 0, 0, attempt}, end("", master.Release))
	var owed string
	preempted := end("sleep 600", func(string) { owed = c.detach("--queue", "b", "--", "true") })
	require.Equal(t, ending{api.ExitReason_EXIT_REASON_PREEMPTED, -102, 0, 15, owed}, preempted)
	c.awaitClosed(owed)
	for _, code := range []int32{22, 24} { // YARN takes these for its own executor's faults.
		require.Equal(t, ending{api.ExitReason_EXIT_REASON_EXITED, code, code, 0, ""}, end(fmt.Sprint("exit ", code), nil))
		require.Equal(t, api.NodeState_NODE_STATE_RUNNING, c.onlyNode().GetNode().GetState())
	}
	require.Equal(t, ending{api.ExitReason_EXIT_REASON_NODE_LOST, -100, 0, 0, ""}, end("sleep 600", func(string) { node.kill() }))
}
