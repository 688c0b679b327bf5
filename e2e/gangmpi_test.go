package e2e

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/internal/testpeer"
)

func compileC(t *testing.T, compiler string, args ...string) {
	built, err := exec.Command(testpeer.Program(t, compiler), args...).CombinedOutput()
	require.NoError(t, err, "%s", built)
}

// startMPI runs four ranks, which talk through memory: the nodes share a machine.
func (c *testCluster) startMPI(args ...string) *process { return c.startMPIOver("sm", args...) }

func (c *testCluster) startMPIOver(transport string, args ...string) *process {
	return c.start(append([]string{"run", "--mpi", "-n", "4", "--env", "UCX_TLS=self," + transport, "--env", "UCX_NET_DEVICES=lo",
		"--file", c.path("allreduce"), "--", "./allreduce"}, args...)...)
}

func TestMPI(t *testing.T) {
	c := twoNodes(t)
	compileC(t, "mpicc.mpich", "-o", c.path("allreduce"), "testdata/allreduce.c")
	sums := []string{"rank 0 of 4, 2 on its node: 10", "rank 1 of 4, 2 on its node: 10", "rank 2 of 4, 2 on its node: 10", "rank 3 of 4, 2 on its node: 10"}

	t.Run("an all-reduce over four ranks on two nodes", func(t *testing.T) {
		r := c.startMPI().wait()
		require.Zero(t, r.status, r.stderr)
		require.Equal(t, sums, sortedLines(r.stdout))
	})
	t.Run("and over TCP", func(t *testing.T) {
		// Over TCP, MPICH 4.0.2 now and then hangs in MPI_Finalize, under its own mpiexec too. So this does not wait for the end.
		run := c.startMPIOver("tcp")
		eventually(t, "every rank has its sum", func() bool { return strings.Count(run.stdout.String(), "\n") == 4 })
		require.Equal(t, sums, sortedLines(run.stop().stdout))
	})
	t.Run("ranks outlive their master", func(t *testing.T) {
		run := c.startMPI("wait", c.path("sum"))
		eventually(t, "every rank is past MPI_Init", func() bool { return strings.Count(run.stdout.String(), "waits") == 4 })
		c.killGangMaster(strings.Fields(run.stderr.String())[1])
		c.write("sum", "")
		r := run.wait()
		require.Zero(t, r.status, r.stderr)
		require.Len(t, sortedLines(r.stdout), 8)
		require.Subset(t, sortedLines(r.stdout), sums)
	})
	for mode, says := range map[string]string{
		"abort":  "rank 2 called MPI_Abort with the code 7",
		"leave":  "rank 2 exited without calling MPI_Finalize",
		"absent": "without having come to MPI_Init or MPI_Finalize: it is rank 2",
	} {
		t.Run("one rank ends the job by "+mode, func(t *testing.T) {
			r := c.startMPI(mode).wait()
			require.Equal(t, 1, r.status)
			_, diagnostics, _ := strings.Cut(r.stderr, "clew: the gang failed: ")
			require.Contains(t, diagnostics, says, r.stderr)
		})
	}
	t.Run("a program of Open MPI is refused", func(t *testing.T) {
		source := c.write("other.c", "int main(void) { return 0; }\n")
		compileC(t, "gcc", "-shared", "-Wl,-soname,libmpi.so.40", "-o", c.path("libmpi.so.40"), source)
		compileC(t, "gcc", "-o", c.path("other"), source, "-Wl,--no-as-needed", c.path("libmpi.so.40"))
		r := c.clew("run", "--mpi", "-n", "2", "--", c.path("other"))
		require.Equal(t, 1, r.status)
		require.Contains(t, r.stderr, "is linked with Open MPI (libmpi.so.40)")
	})
	t.Run("ranks that never met are no success", func(t *testing.T) {
		r := c.clew("run", "--mpi", "-n", "2", "--", "sh", "-c", "echo $PMI_RANK/$PMI_SIZE")
		require.Equal(t, 1, r.status, r.stderr)
		require.Contains(t, r.stdout, "0/2\n")
		_, diagnostics, _ := strings.Cut(r.stderr, "clew: the gang failed: ")
		require.Contains(t, diagnostics, "sh ended without calling MPICH's MPI_Init")
		require.Equal(t, "0/1\n", c.must("run", "--mpi", "--", "sh", "-c", "echo $PMI_RANK/$PMI_SIZE"), "one rank has nobody to meet")
	})
}
