package nm_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
)

func TestALogIsFollowedWhileItsContainerRuns(t *testing.T) {
	r := startRig(t)
	id := r.launch(sh(`echo first; ` + untilReleased + `echo second; echo own >"$LOG_DIRS/syslog"`))
	stream, err := r.client.ReadLog(t.Context(), connect.NewRequest(&api.ReadLogRequest{ContainerId: id, File: "stdout", Follow: true}))
	require.NoError(t, err)
	require.True(t, stream.Receive())
	require.Equal(t, "first\n", string(stream.Msg().GetData()))
	r.release(id)
	require.True(t, stream.Receive())
	require.Equal(t, "second\n", string(stream.Msg().GetData()))
	require.EqualValues(t, 13, stream.Msg().GetNextOffset())
	require.False(t, stream.Receive())
	require.NoError(t, stream.Err())

	for _, c := range []struct {
		file   string
		offset int64
		want   string
	}{{"stdout", 6, "second\n"}, {"stdout", -3, "nd\n"}, {"stdout", -99, "first\nsecond\n"}, {"stdout", 99, ""}, {"syslog", 0, "own\n"}} {
		out, err := r.readLog(&api.ReadLogRequest{ContainerId: id, File: c.file, Offset: c.offset})
		require.NoError(t, err)
		require.Equal(t, c.want, out)
	}
	for _, request := range []*api.ReadLogRequest{
		{ContainerId: id, File: "../../../node.db"}, {ContainerId: r.grant(nil).GetContainerId(), File: "stdout"},
	} {
		_, err := r.readLog(request)
		require.Equal(t, api.ErrorKind_ERROR_KIND_NOT_FOUND, api.KindOf(err))
	}
}

func TestALogPastTheCapKeepsItsTail(t *testing.T) {
	t.Parallel()
	const capBytes, written = 1 << 20, 20<<20 + 4
	r := newRig(t)
	r.options.LogCapBytes = capBytes
	r.startNode()
	loud := r.launch(sh(fmt.Sprintf("yes | head -c %d; %syes | head -c %[1]d; echo END", 10<<20, untilReleased)))
	quiet := r.launch(sh("yes | head -c 1024"))
	capped := func() bool {
		info, err := os.Stat(filepath.Join(r.logDir(loud), "stdout"))
		return err == nil && info.Size() >= 10<<20 && info.Sys().(*syscall.Stat_t).Blocks*512 <= capBytes+8192
	}
	eventually(t, capped)
	r.release(loud)
	require.Zero(t, r.exit(loud).GetStatus())
	require.True(t, capped())

	notice, kept, _ := strings.Cut(r.stdout(loud), "\n")
	require.Contains(t, notice, fmt.Sprintf("%d bytes were dropped", written-len(kept)))
	require.Greater(t, len(kept), capBytes/2)
	require.Equal(t, "END\n", strings.TrimLeft(kept, "y\n"))
	require.Equal(t, strings.Repeat("y\n", 512), r.stdout(quiet))
}

func TestLogsExpireOnlyAfterTheirApplication(t *testing.T) {
	r := startRig(t)
	id := r.launch(sh("echo kept"))
	r.exit(id)
	require.NoError(t, r.node.Close())
	// They are visited in the order of their names, so the last one's removal ends the pass.
	open := filepath.Dir(r.logDir(id))
	recent, old := strings.TrimSuffix(open, "1")+"2", strings.TrimSuffix(open, "1")+"3"
	for dir, days := range map[string]int{open: 8, recent: 6, old: 8} {
		then := time.Now().AddDate(0, 0, -days)
		require.NoError(t, os.MkdirAll(dir, 0o700))
		require.NoError(t, os.Chtimes(dir, then, then))
	}
	r.startNode()
	eventually(t, absent(old))
	require.DirExists(t, recent)
	require.Equal(t, "kept\n", r.stdout(id))
}
