package blob

import (
	"errors"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/testpeer"
)

func TestAFolderIsAStore(t *testing.T) {
	dir := t.TempDir()
	store, err := Open("file://" + dir + "/new")
	require.NoError(t, err)
	checkStore(t, store)
	left, err := os.ReadDir(dir + "/new/a")
	require.NoError(t, err)
	require.Empty(t, left)
	_, err = Open("ftp://host/clew")
	require.ErrorContains(t, err, "--store takes a folder")
}

func bucketAt(t *testing.T, location string, variables map[string]string) Store {
	store, err := openBucket(location, func(name string) string { return variables[name] })
	require.NoError(t, err)
	store.(*bucket).pageKeys = 2
	return store
}

func TestABucketIsAStore(t *testing.T) {
	server := testpeer.S3(t)
	admin := server.Variables("admin")
	checkStore(t, bucketAt(t, "s3://store/our clew+é/", admin))
	require.ErrorContains(t, bucketAt(t, "s3://nonesuch", admin).Prepare(t.Context()), "create the bucket")
	require.ErrorContains(t, bucketAt(t, "s3://store", server.Variables("ada")).Prepare(t.Context()), "AccessDenied")
	admin["AWS_SECRET_ACCESS_KEY"] = "wrong"
	require.ErrorContains(t, bucketAt(t, "s3://store", admin).Prepare(t.Context()), "check AWS_SECRET_ACCESS_KEY")
}

func TestABusyBucketIsAskedAgain(t *testing.T) {
	var calls atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if calls.Add(1) == 1 || r.Method == http.MethodPut {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer server.Close()
	store := bucketAt(t, "s3://store", map[string]string{"AWS_ENDPOINT_URL": server.URL})
	require.NoError(t, store.Delete(t.Context(), "a"))
	require.EqualValues(t, 2, calls.Load())
	require.True(t, api.Retryable(store.Put(t.Context(), "a", 1, strings.NewReader("a"))))
	require.ErrorContains(t, store.Prepare(t.Context()), "sent no listing")
}

func checkStore(t *testing.T, store Store) {
	ctx := t.Context()
	require.NoError(t, store.Prepare(ctx))
	list := func(folder string) map[string]int64 {
		sizes := map[string]int64{}
		for info, err := range store.List(ctx, folder) {
			require.NoError(t, err)
			require.WithinDuration(t, time.Now(), info.Written, time.Hour)
			sizes[info.Key] = info.Size
		}
		return sizes
	}
	read := func(key string, offset, length int64) string {
		content, err := store.Get(ctx, key, offset, length)
		require.NoError(t, err)
		data, err := io.ReadAll(content)
		require.NoError(t, errors.Join(err, content.Close()))
		return string(data)
	}
	require.Empty(t, list("a"))
	for key, content := range map[string]string{"a/empty": "", "a/b/c/digits": "0123456789", "a/b/one": "1", "ab/other": "x"} {
		require.NoError(t, store.Put(ctx, key, int64(len(content)), strings.NewReader(content)))
	}
	broken := errors.New("the content broke off")
	require.ErrorIs(t, store.Put(ctx, "a/b/one", 1<<20, io.MultiReader(strings.NewReader(strings.Repeat("x", 1<<20-1)), iotest.ErrReader(broken))), broken)
	require.Error(t, store.Put(ctx, "a/short", 2, strings.NewReader("x")))

	require.Equal(t, "0123456789", read("a/b/c/digits", 0, ToEnd))
	require.Equal(t, "234", read("a/b/c/digits", 2, 3))
	require.Equal(t, "89", read("a/b/c/digits", 8, ToEnd))
	require.Equal(t, "1", read("a/b/one", 0, 1)+read("a/empty", 0, ToEnd))
	info, err := store.Stat(ctx, "a/b/c/digits")
	require.NoError(t, err)
	require.EqualValues(t, 10, info.Size)
	require.Equal(t, map[string]int64{"a/empty": 0, "a/b/c/digits": 10, "a/b/one": 1}, list("a"))

	for info := range store.List(ctx, "a") {
		require.NoError(t, errors.Join(store.Delete(ctx, info.Key), store.Delete(ctx, info.Key)))
	}
	require.Empty(t, list("a"))
	require.Len(t, list("ab"), 1)
	_, err = store.Stat(ctx, "a/empty")
	require.ErrorIs(t, err, fs.ErrNotExist)
	_, err = store.Get(ctx, "a/empty", 0, ToEnd)
	require.ErrorIs(t, err, fs.ErrNotExist)
}

func TestAMovedStoreStillHoldsWhatCameBefore(t *testing.T) {
	former, to := Folder(t.TempDir()), Folder(t.TempDir())
	store := Moved(former, to)
	checkStore(t, store)
	require.NoError(t, former.Put(t.Context(), "logs/old", 3, strings.NewReader("old")))
	require.NoError(t, store.Put(t.Context(), "logs/new", 3, strings.NewReader("new")))
	require.FileExists(t, to.path("logs/new"))
	var contents []string
	for info, err := range store.List(t.Context(), "logs") {
		require.NoError(t, err)
		content, err := store.Get(t.Context(), info.Key, 0, ToEnd)
		require.NoError(t, err)
		data, err := io.ReadAll(content)
		require.NoError(t, errors.Join(err, content.Close(), store.Delete(t.Context(), info.Key)))
		contents = append(contents, string(data))
	}
	require.Equal(t, []string{"old", "new"}, contents)
	require.NoFileExists(t, former.path("logs/old"))
}

func TestAFolderInHDFSIsAStore(t *testing.T) {
	testpeer.Long(t)
	site := testpeer.Hadoop(t)
	require.NoError(t, site.StartHDFS(t.Context()))
	store, err := OpenBelow("/our logs", "clew", site.ConfDir())
	require.NoError(t, err)
	checkStore(t, store)
	free, total, err := store.Room()
	require.NoError(t, err)
	require.True(t, 0 < free && free <= total, "%d of %d", free, total)
	left, err := store.(hdfsFolder).files.List(t.Context(), "/our logs/clew/a")
	require.NoError(t, err)
	require.Empty(t, left)
	above, err := store.(hdfsFolder).files.Status(t.Context(), "/our logs")
	require.NoError(t, err)
	require.Equal(t, fs.FileMode(0o755), above.Mode, "others may need the folders above the store")

	t.Setenv("HADOOP_USER_NAME", "mallory")
	other, err := Open(site.HDFS() + "/our%20logs/clew")
	require.NoError(t, err)
	require.ErrorIs(t, other.Prepare(t.Context()), fs.ErrPermission)
}
