package localize

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

type entry struct {
	name, content, link string
	hard                bool
}

func tarOf(t testing.TB, entries ...entry) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, e := range entries {
		h := &tar.Header{Name: e.name, Size: int64(len(e.content)), Linkname: e.link}
		if e.hard {
			h.Typeflag = tar.TypeLink
		} else if e.link != "" {
			h.Typeflag = tar.TypeSymlink
		}
		require.NoError(t, w.WriteHeader(h))
		_, err := w.Write([]byte(e.content))
		require.NoError(t, err)
	}
	require.NoError(t, w.Close())
	return out.Bytes()
}

func zipOf(t testing.TB, entries ...entry) []byte {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for _, e := range entries {
		h := &zip.FileHeader{Name: e.name, Method: zip.Deflate}
		if e.link != "" {
			h.SetMode(fs.ModeSymlink)
		}
		f, err := w.CreateHeader(h)
		require.NoError(t, err)
		_, err = f.Write([]byte(e.content + e.link))
		require.NoError(t, err)
	}
	require.NoError(t, w.Close())
	return out.Bytes()
}

func gzipOf(t testing.TB, data []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, err := w.Write(data)
	require.NoError(t, errors.Join(err, w.Close()))
	return out.Bytes()
}

// unpack localizes data as an archive, into dir/cache.
func unpack(t testing.TB, dir, name string, data []byte) (string, error) {
	cache := NewCache(filepath.Join(dir, "cache"), func(_ context.Context, _ string, to *os.File, _ int64) error {
		_, err := to.Write(data)
		return err
	}, Limits{Bytes: 1 << 20, Entries: 20})
	defer cache.Close()
	return cache.Get(t.Context(), Resource{URL: "upload:x", Name: name, Archive: true})
}

func read(t *testing.T, path ...string) string {
	data, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(data)
}

func TestEveryFormatUnpacksAlike(t *testing.T) {
	entries := []entry{{name: "./"}, {name: "./d/a.txt", content: "old"}, {name: "d/a.txt", content: "A"}, {name: "l", link: "d/a.txt"}}
	for name, data := range map[string][]byte{
		"x.zip": zipOf(t, entries...), "x.JAR": zipOf(t, entries...), "x.tar": tarOf(t, entries...),
		"x.tar.gz": gzipOf(t, tarOf(t, entries...)), "x.tgz": gzipOf(t, tarOf(t, entries...)),
		"windows.zip": zipOf(t, entry{name: `d\`}, entry{name: `d\a.txt`, content: "A"}, entries[3]),
	} {
		path, err := unpack(t, t.TempDir(), name, data)
		require.NoError(t, err, name)
		require.Equal(t, "AA", read(t, path, "d/a.txt")+read(t, path, "l"), name)
	}
	path, err := unpack(t, t.TempDir(), "x.bin", []byte("as it is"))
	require.NoError(t, err)
	require.Equal(t, "as it is", read(t, path))
}

func TestBadArchivesWriteNothing(t *testing.T) {
	dir := t.TempDir()
	outside := filepath.Join(dir, "outside")
	require.NoError(t, os.WriteFile(outside, []byte("mine"), 0o600))
	big := entry{name: "big", content: strings.Repeat("0", 2<<20)}
	whole := gzipOf(t, tarOf(t, entry{name: "a", content: "A"}))
	for name, c := range map[string]struct {
		data []byte
		want string
	}{
		"up.tar":       {tarOf(t, entry{name: "../../../outside", content: "x"}), "outside the archive's folder"},
		"up.zip":       {zipOf(t, entry{name: `..\..\..\outside`, content: "x"}), "outside the archive's folder"},
		"absolute.tar": {tarOf(t, entry{name: outside, content: "x"}), "outside the archive's folder"},
		"link.tar":     {tarOf(t, entry{name: "l", link: dir}, entry{name: "l/outside", content: "x"}), "escapes"},
		"link.zip":     {zipOf(t, entry{name: "l", link: "../../.."}, entry{name: "l/outside", content: "x"}), "escapes"},
		"hard.tar":     {tarOf(t, entry{name: "l", link: "../../../outside", hard: true}), "escapes"},
		"big.zip":      {zipOf(t, big), "limit of 1048576 bytes"},
		"big.tgz":      {gzipOf(t, tarOf(t, big)), "limit of 1048576 bytes"},
		"deep.tar":     {tarOf(t, entry{name: strings.Repeat("d/", 30) + "f"}), "limit of 20 files"},
		"cut.tgz":      {whole[:len(whole)-4], "unexpected EOF"},
		"text.zip":     {[]byte("hello"), "not a whole zip"},
		"plain.tar.gz": {tarOf(t, big), "not the gzip file"},
	} {
		_, err := unpack(t, dir, name, c.data)
		require.ErrorContains(t, err, c.want, name)
		require.Equal(t, "mine", read(t, outside), name)
		left, err := os.ReadDir(filepath.Join(dir, "cache"))
		require.NoError(t, err)
		require.Empty(t, left, name)
	}
}

func TestOneDownloadServesEveryContainer(t *testing.T) {
	var downloads atomic.Int32
	download := func(_ context.Context, _ string, to *os.File, _ int64) error {
		if downloads.Add(1) == 1 {
			return errors.New("first try fails")
		}
		_, err := to.WriteString("data")
		return err
	}
	dir, r := t.TempDir(), Resource{URL: "upload:x", Name: "f", Size: 4}
	cache := NewCache(dir, download, DefaultLimits)
	_, err := cache.Get(t.Context(), r)
	require.ErrorContains(t, err, "first try")
	var group errgroup.Group
	for range 20 {
		group.Go(func() error {
			_, err := cache.Get(t.Context(), r)
			return err
		})
	}
	require.NoError(t, group.Wait())

	path, err := NewCache(dir, download, DefaultLimits).Get(t.Context(), r)
	require.NoError(t, err)
	require.Equal(t, "data", read(t, path))
	require.EqualValues(t, 2, downloads.Load())
}

func TestLocalFilesAndFoldersAreCopied(t *testing.T) {
	source := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(source, "a b"), []byte("A"), 0o600))
	cache := NewCache(t.TempDir(), nil, DefaultLimits)
	path, err := cache.Get(t.Context(), Resource{URL: "file://" + source, Name: "tree"})
	require.NoError(t, err)
	require.Equal(t, "A", read(t, path, "a b"))
	path, err = cache.Get(t.Context(), Resource{URL: "file:" + source + "/a%20b", Name: "f"})
	require.NoError(t, err)
	require.Equal(t, "A", read(t, path))

	_, err = cache.Get(t.Context(), Resource{URL: "file:" + source + "/a%20b", Name: "f", Size: 2})
	require.ErrorContains(t, err, "it has 1 bytes, and had 2")
	_, err = cache.Get(t.Context(), Resource{URL: "file://" + source + "/none", Name: "f"})
	require.ErrorContains(t, err, "none does not exist on this node")
}

func FuzzUnpackStaysInItsFolder(f *testing.F) {
	f.Add("l", "../../..", "l/x", false)
	f.Add("a/b", "../..", "a/b/../x", true)
	f.Fuzz(func(t *testing.T, link, target, file string, hard bool) {
		if strings.HasPrefix(target, "/") || strings.Count(link+target+file, "..") > 4 {
			t.Skip("a failure could write outside the test's own folder")
		}
		if strings.HasPrefix(link, "/") || strings.HasPrefix(file, "/") || strings.HasSuffix(link, "/") ||
			strings.HasSuffix(file, "/") || strings.Contains(link+target+file, "\x00") {
			t.Skip("not a relative file name")
		}
		top := t.TempDir()
		dir := filepath.Join(top, "1", "2")
		path, err := unpack(t, dir, "x.tar", tarOf(t, entry{name: link, link: target, hard: hard}, entry{name: file}))
		require.NoError(t, filepath.WalkDir(top, func(name string, d fs.DirEntry, _ error) error {
			require.True(t, d.IsDir() || err == nil && strings.HasPrefix(name, path+"/"), name)
			return nil
		}))
	})
}
