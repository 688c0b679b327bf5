package localize

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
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
	require.NoError(t, os.MkdirAll(dir, 0o700))
	app := Open(filepath.Join(dir, "cache"), 0, Limits{Bytes: 1 << 20, Entries: 20}, remove).Application("a")
	defer app.Close()
	return app.Get(t.Context(), Request{Resource: Resource{URL: "upload:x", Name: name, Archive: true}, Remote: func(context.Context) (Stream, error) {
		return Stream{ReadCloser: io.NopCloser(bytes.NewReader(data))}, nil
	}})
}

func remove(dir string) { _ = os.RemoveAll(dir) }

func filesIn(t *testing.T, dir string) (names []string) {
	require.NoError(t, filepath.WalkDir(dir, func(_ string, d fs.DirEntry, err error) error {
		if err == nil && d.Type().IsRegular() {
			names = append(names, d.Name())
		}
		return err
	}))
	return names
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
	longName := tarOf(t, entry{name: strings.Repeat("é", 100)}) // Its first two blocks only announce the name.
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
		"headers.tgz":  {gzipOf(t, bytes.Repeat(longName[:1024], 2000)), "limit of 1048576 bytes"},
		"deep.tar":     {tarOf(t, entry{name: strings.Repeat("d/", 30) + "f"}), "limit of 20 files"},
		"cut.tgz":      {whole[:len(whole)-4], "unexpected EOF"},
		"text.zip":     {[]byte("hello"), "not a whole zip"},
		"plain.tar.gz": {longName, "not the gzip file"},
	} {
		_, err := unpack(t, dir, name, c.data)
		require.ErrorContains(t, err, c.want, name)
		require.Equal(t, "mine", read(t, outside), name)
		require.Empty(t, filesIn(t, filepath.Join(dir, "cache")), name)
	}
}

func TestAZipsListOfEntriesIsBounded(t *testing.T) {
	var out bytes.Buffer
	archive, comment := zip.NewWriter(&out), strings.Repeat("c", 60_000)
	for range maxZipListBytes/len(comment) + 1 {
		_, err := archive.CreateHeader(&zip.FileHeader{Name: "f", Comment: comment})
		require.NoError(t, err)
	}
	require.NoError(t, archive.Close())
	require.ErrorIs(t, new(writer).unzip(io.NewSectionReader(bytes.NewReader(out.Bytes()), 0, int64(out.Len())), nil), errZipList)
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
