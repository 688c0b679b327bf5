package hdfs

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/hadoop/ipc/hrpc"
	"github.com/clew/clew/internal/hadoop/yarnpb"
	"github.com/clew/clew/internal/testpeer"
)

// siteOf writes keys and values as an editor on Windows would.
func siteOf(t *testing.T, pairs ...string) *Site {
	text := "\uFEFF<configuration>\r\n"
	for i := 0; i < len(pairs); i += 2 {
		text += fmt.Sprintf("<property><name>%s</name><value>\r\n\t%s\r\n</value></property>\r\n", pairs[i], pairs[i+1])
	}
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "hdfs-site.xml"), []byte(text+"</configuration>"), 0o600))
	site, err := LoadSite(dir)
	require.NoError(t, err)
	return site
}

func TestAURLTakesWhatItLacksFromTheDefaultFileSystem(t *testing.T) {
	for _, c := range []struct{ defaultFS, given, want string }{
		{"", "/a%20b", "file:///a%20b"},
		{"hdfs://prod/", "/a", "hdfs://prod/a"},
		{"hdfs://prod", "hdfs:/a", "hdfs://prod/a"},
		{"hdfs://prod", "//other:1/a", "hdfs://other:1/a"},
		{"hdfs://prod", "file:///a", "file:///a"},
		{"nn:9000", "hdfs:///a", "hdfs://nn:9000/a"},
		{"file:///", "hdfs:///a", "names no name node"},
		{"hdfs://${unset}/", "/a", "correct core-site.xml"},
	} {
		given, err := url.Parse(c.given)
		require.NoError(t, err)
		got, err := siteOf(t, "fs.defaultFS", c.defaultFS).Qualify(*given)
		if strings.Contains(c.want, "/") {
			require.NoError(t, err)
			require.Equal(t, c.want, got.String())
		} else {
			require.ErrorContains(t, err, c.want)
		}
	}
}

func TestNameNodesAreFoundAsJavaFindsThem(t *testing.T) {
	site := siteOf(t, "fs.defaultFS", "hdfs://prod", "dfs.ha.namenodes.prod", "a, b", "dfs.ha.namenodes.half", "a",
		"dfs.namenode.rpc-address.prod.a", "nn1:9000", "dfs.namenode.rpc-address.prod.b", "nn2", "dfs.namenode.rpc-address.cold", "nn3:1")
	for authority, want := range map[string][]string{
		"": {"nn1:9000", "nn2:8020"}, "prod:8020": {"nn1:9000", "nn2:8020"}, "cold": {"nn3:1"}, "nn4": {"nn4:8020"}, "[::1]:7": {"[::1]:7"},
	} {
		files, err := site.Open(authority, "ada")
		require.NoError(t, err)
		require.Equal(t, want, files.nameNodes, authority)
	}
	_, err := site.Open("half", "ada")
	require.ErrorContains(t, err, "set dfs.namenode.rpc-address.half.a")
	for key, cause := range map[string]string{"hadoop.security.authentication": "only under simple", "dfs.replication": "from 1 up", "dfs.blocksize": "128m"} {
		_, err = siteOf(t, key, "Kerberos").Open("nn", "ada")
		require.ErrorContains(t, err, cause)
	}
}

func TestAServerThatIsNoNameNodeGetsAClearError(t *testing.T) {
	pages := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "page") }))
	defer pages.Close()
	files, err := siteOf(t).Open(pages.Listener.Addr().String(), "ada")
	require.NoError(t, err)
	_, err = files.Stat(t.Context(), "/a")
	require.ErrorContains(t, err, "not that of its pages")

	files, err = siteOf(t).Open(fmt.Sprint("127.0.0.1:", testpeer.FreePort(t)), "ada")
	require.NoError(t, err)
	files.patience = 0
	_, err = files.Stat(t.Context(), "/a")
	require.ErrorContains(t, err, "/a is out of reach")
	require.True(t, api.Retryable(err))
}

// scripted is a name node that says its piece, whatever it is asked.
type scripted struct {
	net.Conn
	replies io.Reader
}

func (s scripted) Read(p []byte) (int, error)  { return s.replies.Read(p) }
func (s scripted) Write(p []byte) (int, error) { return len(p), nil }

func FuzzReplies(f *testing.F) {
	reply, err := hrpc.AppendFrame(nil, &yarnpb.ReplyHeader{}, &yarnpb.CompleteResponse{Done: new(true)})
	require.NoError(f, err)
	request, err := hrpc.AppendFrame(nil, header(0), &yarnpb.MethodHeader{Method: new("complete")})
	require.NoError(f, err)
	f.Add(reply)
	ended, cancel := context.WithCancel(f.Context())
	cancel()
	f.Fuzz(func(t *testing.T, replies []byte) {
		_ = readReply(bytes.NewReader(replies), &yarnpb.BlockLocationsResponse{})
		passed, _ := io.ReadAll(&nameNodeConn{Conn: scripted{replies: bytes.NewReader(replies)}, ctx: ended, request: request})
		require.True(t, bytes.HasPrefix(replies, passed), "the library gets whole frames, as they came")
	})
}
