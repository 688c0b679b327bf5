package hdfs

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/clew/clew/internal/dfs"
	"github.com/clew/clew/internal/hadoop/ipc/hrpc"
	"github.com/clew/clew/internal/hadoop/yarnpb"
	"github.com/clew/clew/internal/testpeer"
)

const testBlock = 1 << 20

func write(t *testing.T, files *FileSystem, path string, content []byte) {
	w, err := files.Create(t.Context(), path)
	require.NoError(t, err)
	_, err = w.Write(content)
	require.NoError(t, err)
	require.NoError(t, w.Close())
}

func read(ctx context.Context, files *FileSystem, path string, offset int64) ([]byte, error) {
	r, err := files.Open(ctx, path, offset)
	if err != nil {
		return nil, err
	}
	defer func() { _ = r.Close() }()
	return io.ReadAll(r)
}

// standby answers every call as a name node that is not active does.
func standby(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	reply, err := hrpc.AppendFrame(nil, &yarnpb.ReplyHeader{
		CallId: new(uint32(1)), Status: yarnpb.ReplyStatus_REPLY_STATUS_ERROR.Enum(), Exception: new("org.apache.hadoop.ipc.StandbyException"),
	})
	require.NoError(t, err)
	var serving sync.WaitGroup
	serving.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			serving.Go(func() {
				_, _ = conn.Write(reply)
				_, _ = io.Copy(io.Discard, conn)
				_ = conn.Close()
			})
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		serving.Wait()
	})
	return listener.Addr().String()
}

func TestRealHDFS(t *testing.T) {
	site := testpeer.Hadoop(t)
	site.Files["hdfs-site.xml"]["dfs.blocksize"] = "1m"
	site.Files["hdfs-site.xml"]["dfs.ls.limit"] = "2"
	site.Files["hdfs-site.xml"]["dfs.blockreport.incremental.intervalMsec"] = "200" // A writer gets ahead of the reports.
	site.Files["hdfs-site.xml"]["dfs.heartbeat.interval"] = "1"
	require.NoError(t, site.StartHDFS(t.Context()))
	as := func(user string) *FileSystem {
		files, err := Open("", func(name string) string {
			return map[string]string{"HADOOP_CONF_DIR": site.ConfDir(), "HADOOP_USER_NAME": user}[name]
		})
		require.NoError(t, err)
		return files
	}
	ctx, files := t.Context(), as("")
	content := make([]byte, 2*testBlock+12345)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	require.NoError(t, files.MakeFolder(ctx, "/in/é x"))
	write(t, files, "/in/big", content)

	t.Run("files of any size come back, from any offset", func(t *testing.T) {
		for _, size := range []int{0, 1, testBlock, len(content)} {
			write(t, files, "/in/é x/f", content[:size])
			for _, offset := range []int{0, size / 2, max(0, size-1)} {
				got, err := read(ctx, files, "/in/é x/f", int64(offset))
				require.NoError(t, err)
				require.Equal(t, sha256.Sum256(content[offset:size]), sha256.Sum256(got), "%d from %d", size, offset)
			}
		}
		var readers errgroup.Group
		for i := range 8 {
			readers.Go(func() error {
				got, err := read(ctx, files, "/in/big", int64(i))
				if err == nil && len(got) != len(content)-i {
					err = fmt.Errorf("reader %d got %d bytes", i, len(got))
				}
				return err
			})
		}
		require.NoError(t, readers.Wait())
	})

	t.Run("blocks name their hosts", func(t *testing.T) {
		blocks, err := files.Blocks(ctx, "/in/big")
		require.NoError(t, err)
		hosts := []string{"localhost"}
		require.Equal(t, []dfs.Block{
			{Length: testBlock, Hosts: hosts}, {Offset: testBlock, Length: testBlock, Hosts: hosts}, {Offset: 2 * testBlock, Length: 12345, Hosts: hosts},
		}, blocks)
		_, err = files.Blocks(ctx, "/in/absent")
		require.ErrorIs(t, err, fs.ErrNotExist)
	})

	t.Run("a rename replaces nothing", func(t *testing.T) {
		require.NoError(t, files.MakeFolder(ctx, "/work/empty"))
		require.NoError(t, files.MakeFolder(ctx, "/work/try"))
		for _, name := range []string{"a", "b", "c"} {
			write(t, files, "/work/try/"+name, nil)
		}
		require.ErrorIs(t, files.Rename(ctx, "/work/try", "/work/empty"), fs.ErrExist)
		require.ErrorIs(t, files.Rename(ctx, "/work/try/a", "/work/try/b"), fs.ErrExist)
		require.ErrorIs(t, files.Rename(ctx, "/work/absent", "/work/out"), fs.ErrNotExist)
		require.NoError(t, files.Rename(ctx, "/work/try", "/work/out"))
		listed, err := files.List(ctx, "/work/out")
		require.NoError(t, err)
		require.Equal(t, []dfs.Info{{Name: "a", BlockSize: testBlock}, {Name: "b", BlockSize: testBlock}, {Name: "c", BlockSize: testBlock}}, listed)
		require.NoError(t, files.RemoveAll(ctx, "/work"))
		require.NoError(t, files.RemoveAll(ctx, "/work"))
		_, err = files.List(ctx, "/work")
		require.ErrorIs(t, err, fs.ErrNotExist)
	})

	t.Run("a user has their own rights", func(t *testing.T) {
		private := as("")
		private.Umask = 0o077
		write(t, private, "/in/private", []byte("x"))
		ada := as("ada")
		_, err := ada.Open(ctx, "/in/private", 0)
		require.ErrorIs(t, err, fs.ErrPermission)
		require.ErrorContains(t, err, site.HDFS()+"/in/private: permission denied for ada")
		require.ErrorIs(t, ada.Rename(ctx, "/in/big", "/in/mine"), fs.ErrPermission)
		_, err = ada.Create(ctx, "/in/mine")
		require.ErrorIs(t, err, fs.ErrPermission)
		_, err = ada.Open(ctx, "/in", 0)
		require.ErrorContains(t, err, "it is a folder")
	})

	t.Run("a name service finds its active name node", func(t *testing.T) {
		const address = "dfs.namenode.rpc-address.prod."
		service, err := siteOf(t, "dfs.ha.namenodes.prod", "down,standby,active", address+"down", fmt.Sprint("127.0.0.1:", testpeer.FreePort(t)),
			address+"standby", standby(t), address+"active", files.Authority()).Open("prod", "ada")
		require.NoError(t, err)
		blocks, err := service.Blocks(ctx, "/in/big")
		require.NoError(t, err)
		require.Len(t, blocks, 3)
		require.Equal(t, files.Authority(), service.nameNodes[0], "and asks it first from then on")
	})

	t.Run("an erasure-coded folder is refused", func(t *testing.T) {
		testpeer.Long(t)
		require.NoError(t, files.MakeFolder(ctx, "/striped"))
		output, err := site.Command(ctx, "org.apache.hadoop.hdfs.tools.ECAdmin", "-setPolicy", "-path", "/striped").CombinedOutput()
		require.NoError(t, err, "%s", output)
		_, err = files.Create(ctx, "/striped/f")
		require.ErrorContains(t, err, "erasure-coded")
	})

	t.Run("a transfer ends with its context", func(t *testing.T) {
		brief, cancel := context.WithCancel(ctx)
		w, err := files.Create(brief, "/in/unfinished")
		require.NoError(t, err)
		_, err = w.Write(content[:100_000])
		require.NoError(t, err)
		cancel()
		for err == nil {
			_, err = w.Write(content)
		}
		require.ErrorIs(t, err, context.Canceled)
		require.ErrorIs(t, w.Close(), context.Canceled)
		write(t, files, "/in/unfinished", []byte("again"))
	})
}
