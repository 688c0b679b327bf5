package e2e

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/am/shell"
	"github.com/clew/clew/api"
	"github.com/clew/clew/client"
	"github.com/clew/clew/internal/testpeer"
)

func zipped(t *testing.T, name, content string) string {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	entry, err := archive.Create(name)
	require.NoError(t, err)
	_, err = entry.Write([]byte(content))
	require.NoError(t, err)
	require.NoError(t, archive.Close())
	return out.String()
}

// requireUnrecorded looks for a secret in the event log's own bytes, and in what the manager has printed.
func (c *testCluster) requireUnrecorded(secret string) {
	c.t.Helper()
	paths, _ := filepath.Glob(c.path("data", "log", "*"))
	require.NotEmpty(c.t, paths)
	for _, path := range paths {
		content, err := os.ReadFile(path)
		require.NoError(c.t, err)
		require.False(c.t, bytes.Contains(content, []byte(secret)), "%s holds %s", path, secret)
	}
	require.NotContains(c.t, c.must("audit", "export"), secret)
	require.NotContains(c.t, c.manager.stderr.String(), secret)
}

func TestRunTakesFilesFromAFolderAndTheWeb(t *testing.T) {
	c, packed := up(t), zipped(t, "inner", "from the web")
	var downloads atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if downloads.Add(1); r.URL.RawQuery != "key=hunter2" {
			w.WriteHeader(http.StatusForbidden)
		}
		_, _ = w.Write([]byte(packed))
	}))
	defer server.Close()
	out := c.must("run", "-n", "5", "--archive", server.URL+"/web.zip?key=hunter2#web", "--file", "file://"+c.write("shared/words", "from a folder"),
		"--", "sh", "-c", `echo "$(cat web/inner), $(cat words)$(env | grep hunte[r]2)"`)
	require.Equal(t, strings.Repeat("from the web, from a folder\n", 5), out)
	require.EqualValues(t, 1, downloads.Load())

	r := c.clew("run", "--file", server.URL+"/web.zip?key=hunter2-expired", "--", "true")
	require.Equal(t, 1, r.status)
	require.Contains(t, r.stderr, server.URL+"/web.zip answered 403")
	require.NotContains(t, r.stderr, "hunter2")
	c.requireUnrecorded("hunter2")
}

func TestKnowingTheDigestOfAnothersUploadGivesNothing(t *testing.T) {
	c := up(t)
	path := c.write("private", "for its sender")
	run := []string{"run", "--visibility", "private", "--file", path, "--", "cat", "private"}
	require.Equal(t, "for its sender", c.must(run...))

	token := c.must("token", "--user", "bob", "--data", c.data)
	bob, err := client.New(client.Options{Managers: []string{c.url}, Token: strings.TrimSpace(token)})
	require.NoError(t, err)
	defer bob.Close()
	job := shell.Job{Command: []string{"cat", "private"}, Count: 1, Resource: &api.Resource{MemoryMb: 64, Vcores: 1}, Files: []*api.File{{
		Name: "private", Url: fmt.Sprintf("upload:%x", sha256.Sum256([]byte("for its sender"))), SizeBytes: 14, Visibility: api.Visibility_VISIBILITY_PRIVATE,
	}}}
	submission := &api.Submission{MasterResource: &api.Resource{MemoryMb: 256, Vcores: 1}}
	issued, err := bob.NewApplication(t.Context(), &api.NewApplicationRequest{})
	require.NoError(t, err)
	submission.ApplicationId = issued.GetApplicationId()
	master := job.MasterLaunch()
	_, err = bob.Submit(t.Context(), submission, master)
	require.ErrorContains(t, err, "has no upload")

	master.Files = nil // Only its tasks name the file.
	_, err = bob.Submit(t.Context(), submission, master)
	require.NoError(t, err)
	require.Contains(t, c.awaitClosed(issued.GetApplicationId()).GetFirstFailure().GetExit().GetDiagnostics(), "does not have this upload from the submitter")

	require.Equal(t, "for its sender", c.withEnv("CLEW_TOKEN_FILE="+c.write("bob.token", token)).must(run...))
}

func TestARootNodeOpensFilesAsTheirSubmitter(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can run containers as other users")
	}
	c := newSandbox(t).rm()
	c.startNode("--run-as", "")
	require.NoError(t, os.Chmod(filepath.Dir(c.dir), 0o711))
	as := func(name string) *sandbox {
		return c.withEnv("CLEW_TOKEN_FILE=" + c.write(name+".token", c.must("token", "--data", c.data, "--user", name)))
	}
	nobody, daemon := as("nobody"), as("daemon")
	run := func(visibility, path string) []string {
		return []string{"run", "--visibility", visibility, "--file", "file://" + path + "#f", "--", "sh", "-c", "cat f >/dev/null && realpath f"}
	}
	account, err := user.Lookup("nobody")
	require.NoError(t, err)
	uid, _ := strconv.Atoi(account.Uid)
	own, open := c.write("own", "nobody's"), c.write("open", "everybody's")
	require.NoError(t, errors.Join(os.Chown(own, uid, -1), os.Chmod(own, 0o600)))

	copied := strings.TrimSpace(nobody.must(run("private", own)...))
	require.Equal(t, copied+"\n", nobody.must(run("private", own)...))
	require.Equal(t, nobody.must(run("public", open)...), daemon.must(run("public", open)...))
	for _, path := range []string{own, copied, c.path("node1", "node.db")} {
		require.Contains(t, daemon.clew(run("private", path)...).stderr, "cannot be read on this node", path)
	}
	require.Contains(t, nobody.clew(run("public", own)...).stderr, "cannot be public")
}

func s3Variables(server testpeer.S3Server, user string) (variables []string) {
	for name, value := range server.Variables(user) {
		variables = append(variables, name+"="+value)
	}
	return variables
}

func TestS3HoldsTheStoreAndServesFilesWithTheSubmittersOwnKeys(t *testing.T) {
	t.Parallel()
	server, box := testpeer.S3(t), newSandbox(t)
	server.Put(t, "ada", "in put/a+b.zip", zipped(t, "inner", "from S3"))
	server.Put(t, "store", "guarded", "for the daemons")
	box.withEnv(s3Variables(server, "ada")...).refused("AccessDenied", "rm", "--data", box.path("refused"), "--listen", "127.0.0.1:0", "--store", "s3://store")

	c := box.withEnv(s3Variables(server, "admin")...).up("--store", "s3://store/clew")
	ada := c.withEnv(s3Variables(server, "ada")...)
	job := []string{"--archive", "s3://ada/in put/a+b.zip#s3", "--file", c.write("words", ", uploaded"), "--visibility", "private", "--", "cat", "s3/inner", "words"}
	withKeys := []string{"run", "--env", "AWS_ACCESS_KEY_ID", "--env", "AWS_SECRET_ACCESS_KEY", "--env", "AWS_ENDPOINT_URL"}
	require.Equal(t, "from S3, uploaded", ada.must(append([]string{"run"}, job...)...))
	server.Put(t, "ada", "in put/a+b.zip", zipped(t, "inner", "changed"))
	require.Equal(t, "changed, uploaded", ada.must(append(withKeys, job...)...))
	for _, run := range [][]string{{"run"}, {"run", "--visibility", "public"}, withKeys} {
		r := ada.clew(append(run, "--file", "s3://store/guarded", "--", "cat", "guarded")...)
		require.Equal(t, 1, r.status)
		require.Contains(t, r.stderr, "403 Forbidden (AccessDenied)")
	}
	id := ada.detach(job...)
	c.awaitClosed(id)
	c.requireUnrecorded("X-Amz-Signature")
	c.requireUnrecorded("ada-secret")

	backup := c.path("backup")
	require.Contains(t, c.must("backup", backup, "--data", c.data), "Uploads:    1\n")
	c.removeNodes()
	require.Contains(t, c.must("logs", id), "changed, uploaded")
	require.NoDirExists(t, c.path("data", "store"))

	c.stopManager()
	c.must("restore", backup, "--data", c.path("restored"), "--store", "s3://store/restored")
	require.Contains(t, c.must("backup", c.path("again"), "--data", c.path("restored"), "--store", "s3://store/restored"), "Uploads:    1\n")
}
