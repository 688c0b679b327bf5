package storage

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/clew/clew/internal/dfs"
)

func local(parts ...string) Location { return Location{Scheme: "file", Path: filepath.Join(parts...)} }

func TestParse(t *testing.T) {
	home := Location{"hdfs", "name:9000", "/user/ada"}
	for text, want := range map[string]string{
		"in/../a b%20": "hdfs://name:9000/user/ada/a b%20", "/data/": "hdfs://name:9000/data", "hdfs:///x": "hdfs://name:9000/x",
		"file:/x": "file:/x", "file:///x": "file:/x", "s3a://bucket": "s3a://bucket/", "log:2026": "hdfs://name:9000/user/ada/log:2026",
	} {
		got, err := Parse(text, home)
		require.NoError(t, err)
		require.Equal(t, want, got.URL())
	}
	_, err := Parse("s3://key:secret@bucket/x", home)
	require.Error(t, err)
	require.NotContains(t, err.Error(), "secret@")
}

func TestTheWorkingFoldersNameIsNoPattern(t *testing.T) {
	dir := local(t.TempDir(), `[a]{b,c}*\`)
	require.NoError(t, os.Mkdir(dir.Path, 0o700))
	require.NoError(t, os.WriteFile(dir.Join("in,1").Path, nil, 0o600))
	pattern, err := Parse(SplitList(`i?\,1,other`)[0], dir.Literal())
	require.NoError(t, err)
	files, err := new(Systems).Find(t.Context(), nil, pattern, RefuseSubfolders)
	require.NoError(t, err)
	require.Len(t, files, 1)
	require.Equal(t, dir.Join("in,1"), files[0].Location)
}

func TestSplitsTogetherHoldEachLineOnce(t *testing.T) {
	file, systems := local(t.TempDir(), "input"), &Systems{}
	rapid.Check(t, func(r *rapid.T) {
		content := strings.Join(rapid.SliceOf(rapid.SampledFrom([]string{"\n", "\r", "\r\n", "a", "bcdefg"})).Draw(r, "content"), "")
		require.NoError(r, os.WriteFile(file.Path, []byte(content), 0o600))
		how, ends := Splitting{Maps: 1, BlockBytes: rapid.Int64Range(1, 9).Draw(r, "size"), MaxBytes: 99, Lines: rapid.Int64Range(0, 3).Draw(r, "lines")}, "\r\n|\r|\n"
		if how.MaxLine = 1000; rapid.Bool().Draw(r, "delimited") {
			how.Delimiter, ends = "a", "a"
		}
		splits, err := systems.Split(t.Context(), []File{{file, dfs.Info{Size: int64(len(content))}}}, how)
		require.NoError(r, err)
		slices.SortFunc(splits, func(a, b Split) int { return int(a.Offset - b.Offset) })
		got := []string{}
		for _, split := range splits {
			input, err := systems.Open(t.Context(), split, how.Lining)
			require.NoError(r, err)
			for line, offset, err := input.Next(); !errors.Is(err, io.EOF); line, offset, err = input.Next() {
				require.NoError(r, err)
				require.True(r, strings.HasPrefix(content[offset:], string(line)))
				got = append(got, string(line))
			}
			input.Close()
		}
		want := regexp.MustCompile(ends).Split(content, -1)
		if want[len(want)-1] == "" {
			want = want[:len(want)-1]
		}
		require.Equal(r, want, got)
	})
}

func TestCompressedInputIsReadWholeOrNotAtAll(t *testing.T) {
	twoStreams, err := hex.DecodeString("425a68393141592653597813c082000001c10000100201a000219a68334d0cbc5dc914e14241e04f02" +
		"08425a6839314159265359cddc8d9a0000008180000084802000219819846177245385090cddc8d9a0")
	require.NoError(t, err)
	packed := map[string][]byte{".bz2": twoStreams}
	for _, ending := range []string{".gz", ".deflate", ".zst"} {
		var content bytes.Buffer
		writer, err := Compress(&content, ending)
		require.NoError(t, err)
		_, err = io.WriteString(writer, "one\ntwo")
		require.NoError(t, errors.Join(err, writer.Close()))
		packed[ending] = content.Bytes()
	}
	read := func(file Location, content []byte) (lines []string, err error) {
		require.NoError(t, os.WriteFile(file.Path, content, 0o600))
		input, err := new(Systems).Open(t.Context(), Split{File: file, Length: int64(len(content))}, Lining{MaxLine: 10})
		if err != nil {
			return nil, err
		}
		defer input.Close()
		for {
			line, _, err := input.Next()
			if err != nil {
				return lines, err
			}
			lines = append(lines, string(line))
		}
	}
	for ending, content := range packed {
		file := local(t.TempDir(), "input"+ending)
		lines, err := read(file, content)
		require.ErrorIs(t, err, io.EOF)
		require.Equal(t, []string{"one", "two"}, lines, ending)
		for _, size := range []int{1, 12, len(content) - 1} {
			_, err = read(file, content[:size])
			require.ErrorContains(t, err, "reading the input", "%s cut to %d bytes", ending, size)
		}
	}
}

func TestAnInputThatHasShrunkIsAnError(t *testing.T) {
	file := local(t.TempDir(), "input")
	require.NoError(t, os.WriteFile(file.Path, nil, 0o600))
	input, err := new(Systems).Open(t.Context(), Split{File: file, Length: 10}, Lining{MaxLine: 10})
	require.NoError(t, err)
	defer input.Close()
	_, _, err = input.Next()
	require.ErrorContains(t, err, "has become shorter")
}

func TestASplitWantsTheHostsThatHoldMostOfIt(t *testing.T) {
	blocks := []dfs.Block{{Offset: 0, Length: 10, Hosts: []string{"a", "b", "c"}}, {Offset: 10, Length: 10, Hosts: []string{"c", "d", "e"}}, {Offset: 20, Length: 10, Hosts: []string{"f"}}}
	require.Equal(t, []string{"c", "d", "e"}, hostsOf(blocks, 8, 20))
}

// crashing fails each change after a number of them, as a master that dies would.
type crashing struct {
	dfs.Local
	left *int
}

func (c crashing) Rename(ctx context.Context, from, to string) error {
	if *c.left--; *c.left < 0 {
		return fs.ErrClosed
	}
	err := c.Local.Rename(ctx, from, to)
	if *c.left--; *c.left < 0 {
		return fs.ErrClosed
	}
	return err
}

func TestOutputAppearsWholeWhereverItsPublishingIsCutShort(t *testing.T) {
	ctx := t.Context()
	for steps, cutShort := 0, true; cutShort; steps++ {
		dir, left := t.TempDir(), steps
		systems := &Systems{opened: map[Location]dfs.Source{{Scheme: "file"}: crashing{left: &left}}}
		output, err := systems.Output(local(dir, "out"), "app")
		require.NoError(t, errors.Join(err, output.Prepare(ctx)))
		for try, name := range map[string]string{"a": "part-0", "b": "part-1", "spare": "part-0"} {
			require.NoError(t, output.Begin(ctx, try))
			require.NoError(t, os.WriteFile(output.FolderOf(try).Join(name).Path, []byte(try), 0o600))
		}
		cutShort = output.Publish(ctx, []string{"a", "b"}) != nil
		seen, _ := filepath.Glob(filepath.Join(dir, "out", "*"))
		require.Contains(t, []int{0, 3}, len(seen))

		left = 100
		chosen, begun, err := output.Chosen(ctx)
		require.True(t, begun)
		require.NoError(t, errors.Join(err, output.Publish(ctx, chosen), output.Clean(ctx)))
		seen, _ = filepath.Glob(filepath.Join(dir, "*", "*"))
		require.Equal(t, []string{dir + "/out/_SUCCESS", dir + "/out/part-0", dir + "/out/part-1"}, seen)
		content, _ := os.ReadFile(seen[1])
		require.Equal(t, "a", string(content))
	}
}

// cutOff breaks the connection after some bytes of the body.
type cutOff struct {
	http.ResponseWriter
	bytes int
}

func (c cutOff) Write(data []byte) (int, error) {
	n, _ := c.ResponseWriter.Write(data[:min(len(data), c.bytes)])
	if _ = http.NewResponseController(c.ResponseWriter).Flush(); n < len(data) {
		panic(http.ErrAbortHandler)
	}
	return n, nil
}

func TestADownloadGoesOnWhereItBrokeOffUnlessTheObjectHasChanged(t *testing.T) {
	const content = "the whole of an object"
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if w.Header().Set("ETag", `"same"`); strings.HasSuffix(r.URL.Path, "changing") {
			w.Header().Set("ETag", fmt.Sprintf("%q", r.Header.Get("Range")))
		}
		http.ServeContent(cutOff{w, 5}, r, "", time.Time{}, strings.NewReader(content))
	}))
	defer server.Close()
	systems := &Systems{Variable: func(name string) string { return map[string]string{"AWS_ENDPOINT_URL": server.URL}[name] }}
	source, err := systems.source(Location{"s3", "bucket", "/"})
	require.NoError(t, err)
	got, err := readAll(t.Context(), source, "/steady")
	require.NoError(t, err)
	require.Equal(t, content, string(got))
	_, err = readAll(t.Context(), source, "/changing")
	require.ErrorContains(t, err, "changed while it was read")
}
