package nm_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/adapter"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/testpeer"
	"github.com/clew/clew/nm"
)

// echoHadoop sends each of Hadoop's connections its own bytes back.
func echoHadoop(node adapter.Node) error {
	listener := node.HadoopListener()
	node.Go(func(context.Context) {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_, _ = io.Copy(conn, conn)
			_ = conn.Close()
		}
	})
	return nil
}

func TestOnePortServesHadoopsRPCBesideTLS(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	certificate, key := testpeer.SelfSigned(t, "node")
	r.options.TLSCert = filepath.Join(t.TempDir(), "node.pem")
	require.NoError(t, os.WriteFile(r.options.TLSCert, []byte(certificate+key), 0o600))
	r.options.Adapters = []adapter.NodeAdapter{echoHadoop}
	r.startNode()
	dial := func(first string) *net.TCPConn {
		conn, err := net.Dial("tcp", r.id)
		require.NoError(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		_, err = io.WriteString(conn, first)
		require.NoError(t, err)
		return conn.(*net.TCPConn)
	}
	silent, slow := dial(""), dial("hr")

	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(certificate))
	client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}
	response, err := client.Get("https://" + r.id + "/healthz")
	require.NoError(t, err, "connections that have not shown their kind hold up no other")
	require.NoError(t, response.Body.Close())
	require.Equal(t, http.StatusOK, response.StatusCode)

	_, err = io.WriteString(slow, "pc\x09")
	require.NoError(t, err)
	require.NoError(t, slow.CloseWrite())
	echo, err := io.ReadAll(slow)
	require.NoError(t, err)
	require.Equal(t, "hrpc\x09", string(echo))

	require.NoError(t, r.node.Close())
	_, err = silent.Read(make([]byte, 1))
	require.ErrorIs(t, err, io.EOF)
}

func TestAnAdapterSeesTheNodesApplicationsAlsoAfterARestart(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var view adapter.NodeView
	r.options.Adapters = []adapter.NodeAdapter{func(node adapter.Node) error { view = node; return nil }}
	r.startNode()
	asUser := func(c *api.Claims) { c.User, c.MemoryOnly = "ada@EXAMPLE.COM", true }
	done, running := r.launch(sh(`echo abc >"$LOG_DIRS/syslog"; exit 3`), asUser), r.launch(sh(untilReleased), asUser)
	r.exit(done)
	r.reported(running, "running")
	require.NoError(t, r.node.Close())
	r.startNode()

	apps := view.Applications()
	require.Len(t, apps, 1)
	require.Equal(t, "ada@EXAMPLE.COM", apps[0].User)
	require.Len(t, apps[0].Containers, 1)
	require.Equal(t, running, apps[0].Containers[0].ID.String())
	require.EqualValues(t, 1, apps[0].Containers[0].Resource.GetVcores(), "as granted, though only memory counts")

	id, err := cluster.ParseContainerID(done)
	require.NoError(t, err)
	ended, err := view.Container(id)
	require.NoError(t, err)
	require.EqualValues(t, 3, ended.Exit.GetCode())
	files, err := view.ListLogs(id)
	require.NoError(t, err)
	sizes := map[string]int64{}
	for _, file := range files {
		sizes[file.GetName()] = file.GetSizeBytes()
	}
	require.Equal(t, map[string]int64{"stderr": 0, "stdout": 0, "syslog": 4}, sizes)
}

func TestHeartbeatsSayWhatContainersReallyUse(t *testing.T) {
	for name, cgroups := range map[string]nm.CgroupUse{"watched": nm.CgroupsNever, "in cgroups if possible": nm.CgroupsIfPossible} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.options.Limits.Cgroups = cgroups
			r.startNode()
			id := r.launch(sh(`held=$(head -c 30000000 /dev/zero | tr '\0' x); ` + untilReleased))
			r.await("the container's use", func() bool {
				u := r.utilization
				return u.GetContainersMemoryMb() >= 28 && u.GetContainersVcores() > 0 && u.GetContainersVirtualMemoryMb() >= u.GetContainersMemoryMb() &&
					u.GetNodeMemoryMb() > 0 && u.GetMachineMemoryMb() > u.GetNodeMemoryMb() && u.GetNodeVcores() > 0
			})
			r.release(id)
			r.await("an idle node", func() bool { return r.utilization.GetContainersMemoryMb() == 0 })
		})
	}
}

func TestAGrantCarriesTheSizeThatAnAdministratorSet(t *testing.T) {
	r := startRig(t)
	sized := func(containerMB, nodeMB int64) func(*api.Claims) {
		return func(c *api.Claims) {
			c.Resource.MemoryMb, c.NodeCapacity = containerMB, &api.Resource{MemoryMb: nodeMB, Vcores: 4}
		}
	}
	require.Equal(t, "ran\n", r.stdout(r.launch(sh("echo ran"), sized(6000, 8192))))
	require.ErrorContains(t, r.try(r.grant(sh("true"), sized(3000, 2048))), "2048")
}
