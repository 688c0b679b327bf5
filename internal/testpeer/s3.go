package testpeer

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/internal/s3"
	"github.com/clew/clew/internal/testpeer/tether"
)

// s3Users are admin, who may do anything, and ada, who may only read the bucket of her name.
const s3Users = `{"identities": [
	{"name": "admin", "credentials": [{"accessKey": "admin", "secretKey": "admin-secret"}], "actions": ["Admin", "Read", "Write", "List"]},
	{"name": "ada", "credentials": [{"accessKey": "ada", "secretKey": "ada-secret"}], "actions": ["Read:ada"]}]}`

// S3Server is one real SeaweedFS process on loopback. It has the buckets "store" and "ada".
type S3Server struct{ URL string }

// S3 starts a server for this test alone.
func S3(t testing.TB) S3Server {
	t.Helper()
	program, dir, base := Program(t, filepath.Join(Dir(), "seaweedfs", "bin", "weed")), t.TempDir(), freePorts(t, 8)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "users.json"), []byte(s3Users), 0o600))
	output, err := os.Create(filepath.Join(dir, "weed.log"))
	require.NoError(t, err)
	cmd := exec.Command(program, "-logtostderr", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false",
		"-master.peers=none", "-master.volumeSizeLimitMB=64", "-volume.max=64", "-volume.minFreeSpace=0",
		"-s3", "-s3.config=users.json", "-s3.port.iceberg=0", "-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock")
	for i, part := range []string{"s3", "master", "volume", "filer"} {
		cmd.Args = append(cmd.Args, fmt.Sprintf("-%s.port=%d", part, base+2*i), fmt.Sprintf("-%s.port.grpc=%d", part, base+2*i+1))
	}
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = dir, []string{"HOME=" + dir, "TMPDIR=" + dir}, output, output
	exited, err := tether.Start(cmd)
	require.NoError(t, err)
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		<-exited
		_ = output.Close()
		if written, _ := os.ReadFile(output.Name()); t.Failed() {
			t.Logf("SeaweedFS wrote:\n%s", written[max(0, len(written)-2000):])
		}
		for port := base; port < base+8; port++ { // It puts these in /tmp, whatever it is told.
			sockets, _ := filepath.Glob(fmt.Sprintf("/tmp/seaweedfs-*-%d.sock", port))
			for _, socket := range sockets {
				_ = os.Remove(socket)
			}
		}
	})
	server := S3Server{URL: "http://" + loopback(base)}
	for _, object := range []s3.Object{{Bucket: "store"}, {Bucket: "ada"}, {Bucket: "store", Key: "ready"}} {
		require.Eventually(t, func() bool { return server.put(t, object, object.Key) == nil }, time.Minute, 50*time.Millisecond, "SeaweedFS takes no %s", object)
	}
	return server
}

// Variables are those with which a user, admin or ada, reaches the server.
func (s S3Server) Variables(user string) map[string]string {
	return map[string]string{"AWS_ENDPOINT_URL": s.URL, "AWS_ACCESS_KEY_ID": user, "AWS_SECRET_ACCESS_KEY": user + "-secret"}
}

// Put stores an object.
func (s S3Server) Put(t testing.TB, bucket, key, content string) {
	t.Helper()
	require.NoError(t, s.put(t, s3.Object{Bucket: bucket, Key: key}, content))
}

func (s S3Server) put(t testing.TB, object s3.Object, content string) error {
	settings := s3.FromVariables(func(name string) string { return s.Variables("admin")[name] })
	request, err := settings.Request(t.Context(), http.MethodPut, object, nil)
	if err != nil {
		return err
	}
	if request.Close = true; content != "" {
		request.Body, request.ContentLength = io.NopCloser(strings.NewReader(content)), int64(len(content))
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("the server answered %s", response.Status)
	}
	_ = response.Body.Close()
	return err
}
