package nm_test

import (
	"archive/zip"
	"bytes"
	"io"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/hadoop/credentials"
	"github.com/clew/clew/internal/hadoop/hdfs"
	"github.com/clew/clew/internal/testpeer"
)

// listFiles prints each file that the working folder leads to, but for the node's own.
const listFiles = `find -L . -type f ! -name 'launch_*' ! -name container_tokens | LC_ALL=C sort`

func jarOf(t *testing.T, names ...string) []byte {
	var jar bytes.Buffer
	w := zip.NewWriter(&jar)
	for _, name := range names {
		entry, err := w.Create(name)
		require.NoError(t, err)
		_, err = io.WriteString(entry, name)
		require.NoError(t, err)
	}
	require.NoError(t, w.Close())
	return jar.Bytes()
}

func TestFilesAreLaidOutAsMapReduceExpects(t *testing.T) {
	r, dir := startRig(t), t.TempDir()
	for name, content := range map[string][]byte{
		"job.jar": jarOf(t, "Main.class", "lib/a.jar", "classes/B.class", "x/lib/c.jar"), "all.zip": jarOf(t, "one"),
		"libjars/d.jar": nil, "libjars/job.split": nil, "job.split": []byte("named"),
	} {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), content, 0o644))
	}
	file := func(name, source string, kind api.FileType) *api.File {
		info, err := os.Stat(filepath.Join(dir, source))
		require.NoError(t, err)
		return &api.File{
			Name: name, Url: filepath.Join(dir, source), SourceName: source, Type: kind, Pattern: "(?:classes/|lib/).*",
			SizeBytes: 7, ModifiedMs: info.ModTime().UnixMilli(),
		}
	}
	const plain, pattern = api.FileType_FILE_TYPE_FILE, api.FileType_FILE_TYPE_PATTERN
	id := r.launch(sh(listFiles+`; cat job.split`, file("libjars/*", "libjars", plain), file("job.jar", "job.jar", pattern),
		file("zip", "all.zip", pattern), file("jobSubmitDir/job.split", "job.split", plain), file("job.split", "job.split", plain)))
	require.Empty(t, r.exit(id).GetDiagnostics())
	require.Equal(t, []string{
		"./d.jar", "./job.jar/classes/B.class", "./job.jar/job.jar", "./job.jar/lib/a.jar", "./job.split", "./jobSubmitDir/job.split", "./zip/one", "named",
	}, strings.Fields(r.stdout(id)))

	stale := file("job.split", "job.split", plain)
	stale.ModifiedMs -= time.Hour.Milliseconds()
	require.Contains(t, r.exit(r.launch(sh("true", stale))).GetDiagnostics(), "job.split has changed: it was last modified at")
	bad := file("job.jar", "job.jar", pattern)
	bad.Pattern = "(?!lib/).*"
	require.ErrorContains(t, r.try(r.grant(sh("true", bad))), "no look-around")
}

func TestAShellLaunchHasWhatAJVMNeeds(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.options.DataDir, r.options.HadoopConfDir = t.TempDir(), "/etc/site"
	r.options.AdminEnv = map[string]string{"LIBS": "/opt/lib", "ALONE": "<CPS>a", "MALLOC_ARENA_MAX": "$MALLOC_ARENA_MAX", "USER": "root"}
	r.startNode()
	id := r.launch(&api.LaunchSpec{
		Shell:       []string{`cat $HADOOP_TOKEN_FILE_LOCATION; test -d tmp && echo $LIBS $ALONE $MALLOC_ARENA_MAX $USER $HADOOP_CONF_DIR;`, `ls absent 2><LOG_DIR>/AppMaster.stderr`},
		Environment: map[string]string{"LIBS": "own", "MALLOC_ARENA_MAX": "2"},
	})
	confDir, set := os.LookupEnv("HADOOP_CONF_DIR")
	if !set {
		confDir = "/etc/site"
	}
	require.Equal(t, string(credentials.Empty())+strings.TrimSpace("own:/opt/lib :a 2 ada "+confDir)+"\n", r.stdout(id))
	require.Regexp(t, "its standard error ends:\nls: .*absent", r.exit(id).GetDiagnostics())
}

func TestFilesComeFromHDFSWithTheirSubmittersRights(t *testing.T) {
	testpeer.Long(t)
	site := testpeer.Hadoop(t)
	require.NoError(t, site.StartHDFS(t.Context()))
	files, err := hdfs.Open(strings.TrimPrefix(site.HDFS(), "hdfs://"), func(string) string { return "" })
	require.NoError(t, err)
	put := func(path, content string, umask os.FileMode) *api.File {
		files.Umask = umask
		require.NoError(t, files.MakeFolder(t.Context(), filepath.Dir(path)))
		w, err := files.Create(t.Context(), path)
		require.NoError(t, err)
		_, err = io.WriteString(w, content)
		require.NoError(t, err)
		require.NoError(t, w.Close())
		status, err := files.Status(t.Context(), path)
		require.NoError(t, err)
		return &api.File{Name: "f", Url: path, SourceName: status.Name, ModifiedMs: status.Modified.UnixMilli(), Visibility: api.Visibility_VISIBILITY_PUBLIC}
	}
	r := newRig(t)
	r.options.HadoopConfDir = site.ConfDir()
	r.startNode()
	failure := func(file *api.File) string { return r.exit(r.launch(sh("true", file))).GetDiagnostics() }

	first := put("/open/f", "one", 0o022)
	const where = `cat f; readlink -f f`
	shared := r.runIn(2, "ada", sh(where, first))
	require.True(t, strings.HasPrefix(shared, "one/"), shared)
	require.Equal(t, shared, r.runIn(3, "bob", sh(where, first)), "a public copy serves everybody")
	require.Equal(t, "two", r.runIn(4, "ada", sh("cat f", put("/open/f", "two", 0o022))))
	require.Contains(t, failure(first), "/open/f has changed")

	jar := put("/open/tree/deep/a.jar", string(jarOf(t, "in")), 0o022)
	jar.Name, jar.Type, jar.Url = "jar", api.FileType_FILE_TYPE_ARCHIVE, site.HDFS()+jar.GetUrl()
	tree := &api.File{Name: "tree", Url: "hdfs:///open/tree", Visibility: api.Visibility_VISIBILITY_PUBLIC}
	require.Equal(t, "./jar/in\n./tree/deep/a.jar\n", r.runIn(5, "ada", sh(listFiles, jar, tree)))

	secret := put("/open/tree/secret", "x", 0o077)
	require.Contains(t, failure(tree), "/open/tree/secret is not open to everybody")
	secret.Visibility = api.Visibility_VISIBILITY_PRIVATE
	require.Contains(t, failure(secret), "/open/tree/secret: permission denied for ada")
	require.Contains(t, failure(&api.File{Name: "f", Url: "/absent"}), site.HDFS()+"/absent: file does not exist")

	put("/closed/first", "", 0o077)
	hidden := put("/closed/f", "x", 0o022)
	owner, err := user.Current()
	require.NoError(t, err)
	id := r.launch(sh("true", hidden), func(c *api.Claims) { c.User = owner.Username })
	require.Contains(t, r.exit(id).GetDiagnostics(), "/closed/f is not open to everybody", "although its submitter may read it")
}
