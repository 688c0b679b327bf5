package shuffle

import (
	"bufio"
	"bytes"
	"encoding/hex"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

const appID = "application_1700000000000_0001"

// node holds one application's output.
type node struct {
	t       testing.TB
	dir     string
	key     Key
	handler *handler
	url     string
}

func (n *node) ServiceData(app cluster.AppID, _ string) []byte {
	if app.String() != appID {
		return nil
	}
	return n.key.ServiceData()
}

func (n *node) OpenLocal(_ cluster.AppID, name string) (*os.File, error) {
	return os.OpenInRoot(n.dir, name)
}

func startNode(t testing.TB) *node {
	n := &node{t: t, dir: t.TempDir(), key: NewKey()}
	n.handler = newHandler(n, slog.New(slog.DiscardHandler))
	server := httptest.NewServer(n.handler)
	t.Cleanup(server.Close)
	n.url = server.URL
	return n
}

func (n *node) write(id string, parts ...string) (dir string) {
	var segments []Segment
	var offset int64
	for _, part := range parts {
		segments = append(segments, Segment{Offset: offset, RawBytes: 300, StoredBytes: int64(len(part))})
		offset += int64(len(part))
	}
	dir = OutputDir(n.dir, id)
	require.NoError(n.t, os.MkdirAll(dir, 0o700))
	require.NoError(n.t, os.WriteFile(filepath.Join(dir, DataName), []byte(strings.Join(parts, "")), 0o600))
	require.NoError(n.t, WriteIndex(dir, segments))
	return dir
}

func (n *node) fetchAs(app string, key Key, reducer int, ids ...string) (parts []string, err error) {
	client := NewClient(app, key)
	defer client.Close()
	err = client.Fetch(n.t.Context(), n.url, reducer, ids, func(id string, segment Segment, stored io.Reader) error {
		part, err := io.ReadAll(stored)
		require.Equal(n.t, ids[len(parts)], id)
		require.EqualValues(n.t, 300, segment.RawBytes)
		parts = append(parts, string(part))
		return err
	})
	return parts, err
}

// get signs any target, as a reducer that has the key could.
func (n *node) get(target string) (status int, header http.Header, body string) {
	request, err := http.NewRequestWithContext(n.t.Context(), http.MethodGet, n.url+target, nil)
	require.NoError(n.t, err)
	setProtocol(request.Header)
	request.Header.Set(urlHashHeader, n.key.hash(request.URL.Port()+target))
	response, err := http.DefaultClient.Do(request)
	require.NoError(n.t, err)
	defer func() { _ = response.Body.Close() }()
	content, err := io.ReadAll(response.Body)
	require.NoError(n.t, err)
	return response.StatusCode, response.Header, string(content)
}

func TestEachReducerGetsItsOwnPartOfEveryMap(t *testing.T) {
	n, random := startNode(t), rand.New(rand.NewPCG(1, 2))
	ids, want := make([]string, 2*mapsPerRequest+1), [3][]string{}
	for i := range ids {
		ids[i] = fmt.Sprintf("%0*d", 1+random.IntN(maxMapIDBytes), i)
		parts := []string{strings.Repeat(fmt.Sprint(i), random.IntN(400)), "", fmt.Sprint("last of ", i)}
		if i == 7 {
			parts[2] = strings.Repeat("0123456", pieceBytes/3)
		}
		n.write(ids[i], parts...)
		for reducer, part := range parts {
			want[reducer] = append(want[reducer], part)
		}
	}
	for reducer := range want {
		got, err := n.fetchAs(appID, n.key, reducer, ids...)
		require.NoError(t, err)
		require.True(t, strings.Join(want[reducer], "|") == strings.Join(got, "|"), "reducer %d", reducer)
	}
}

func TestTheBytesAreHadoops(t *testing.T) {
	n := startNode(t)
	index, err := os.ReadFile(filepath.Join(n.write("m1", "ab"), IndexName))
	require.NoError(t, err)
	require.Equal(t, "0000000000000000"+"000000000000012c"+"0000000000000002"+"00000000c6c8b185", hex.EncodeToString(index))

	n.write("m2", "", "xyz")
	status, header, body := n.get("/mapOutput?job=job_1700000000000_0001&dag=1&reduce=1&map=m2")
	require.Equal(t, http.StatusOK, status)
	require.Equal(t, "\x02m2"+"\x03"+"\x8e\x01\x2c"+"\x01"+"xyz", body)
	require.Equal(t, "11", header.Get("Content-Length"))
	// RFC 2202's second case.
	require.Equal(t, "7/zfauXrL6LSdBbV8YTfnCWafHk=", Key("Jefe").hash("what do ya want for nothing?"))
}

func TestLostOrDamagedOutputIsNamedBeforeAnyIsSent(t *testing.T) {
	n := startNode(t)
	n.write("good", "a", "b")
	require.NoError(t, os.Truncate(filepath.Join(n.write("short", "a", "b"), DataName), 1))
	require.NoError(t, os.Remove(filepath.Join(n.write("nodata", "a", "b"), DataName)))
	require.NoError(t, os.WriteFile(filepath.Join(n.write("flipped", "a", "b"), IndexName), bytes.Repeat([]byte{1}, 56), 0o600))
	require.NoError(t, os.Truncate(filepath.Join(n.write("huge", "a", "b"), IndexName), 1<<40))
	require.NoError(t, WriteIndex(n.write("negative", "a", "b"), []Segment{{}, {Offset: -1}}))
	n.write("narrow", "a")
	for id, cause := range map[string]string{
		"absent": "no such file", "nodata": "no such file", "short": "shorter than its index", "flipped": "damaged",
		"negative": "damaged", "huge": "limit of 1000000 reducers", "narrow": "no number 1",
	} {
		parts, err := n.fetchAs(appID, n.key, 1, "good", id)
		var missing *MissingError
		require.ErrorAs(t, err, &missing, id)
		require.Equal(t, id, missing.MapID)
		require.Contains(t, missing.Cause, cause)
		require.NotContains(t, missing.Cause, n.dir)
		require.Empty(t, parts)
	}
	_, err := n.fetchAs("application_1700000000000_0002", n.key, 0, "good")
	require.ErrorAs(t, err, new(*MissingError), "as on a node that was wiped")
}

func TestOnlyASignedAndWellFormedRequestIsServed(t *testing.T) {
	n := startNode(t)
	n.write("m", "secret")
	_, err := n.fetchAs(appID, NewKey(), 0, "m")
	require.ErrorContains(t, err, "401: the request is not signed")
	require.False(t, api.Retryable(err))

	const job = "job=job_1700000000000_0001"
	for _, query := range []string{
		job + "&reduce=0", job + "&map=m", "reduce=0&map=m", job + "&reduce=-1&map=m", job + "&reduce=0&map=m,",
		job + "&reduce=0&map=..", job + "&reduce=0&map=m/../m", job + "&reduce=0&map=m%2F.", job + "&reduce=0&map=m%00m",
		job + "&reduce=0&map=m" + strings.Repeat(",m", MaxMaps), "job=1700000000000_0001&reduce=0&map=m",
	} {
		status, _, body := n.get("/mapOutput?" + query)
		require.Equal(t, http.StatusBadRequest, status, "%.80s: %s", query, body)
	}
}

// stall takes all the transfers that an application can get.
func (n *node) stall(app string) {
	id, err := cluster.ParseAppID(app)
	require.NoError(n.t, err)
	for range maxTransfers {
		n.handler.transfers.begin(id)
	}
}

func TestStalledJobsLeaveRoomForAnother(t *testing.T) {
	n := startNode(t)
	n.write("m", "a")
	n.stall("application_1700000000000_0002")
	n.stall("application_1700000000000_0003")
	for range maxTransfers / 4 { // More than there is room for, if one were not given back.
		parts, err := n.fetchAs(appID, n.key, 0, "m")
		require.NoError(t, err)
		require.Equal(t, []string{"a"}, parts)
	}
}

func TestABusyOrAbsentNodeIsWorthAnotherTry(t *testing.T) {
	n := startNode(t)
	n.write("m", "a")
	n.stall(appID)
	status, header, _ := n.get("/mapOutput?job=job_1700000000000_0001&reduce=0&map=m")
	require.Equal(t, http.StatusTooManyRequests, status)
	require.Equal(t, "1000", header.Get("Retry-After"))
	_, err := n.fetchAs(appID, n.key, 0, "m")
	require.True(t, api.Retryable(err), err)

	for name, answer := range map[string]func(http.ResponseWriter, *http.Request){
		"without the key": func(w http.ResponseWriter, _ *http.Request) {
			_, _ = w.Write(append(preamble("m", Segment{RawBytes: 300, StoredBytes: 1}, 0), 'x'))
		},
		"cut short": func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set(replyHashHeader, n.key.hash(r.Header.Get(urlHashHeader)))
			_, _ = w.Write(preamble("m", Segment{RawBytes: 300, StoredBytes: 1}, 0))
		},
	} {
		other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			setProtocol(w.Header())
			answer(w, r)
		}))
		n.url = other.URL
		_, err = n.fetchAs(appID, n.key, 0, "m")
		other.Close()
		require.True(t, api.Retryable(err), "%s: %v", name, err)
	}
}

func FuzzIndexAndPreamble(f *testing.F) {
	f.Add(preamble("m", Segment{RawBytes: 300, StoredBytes: 2}, 0))
	f.Add(make([]byte, checksumBytes))
	f.Fuzz(func(t *testing.T, data []byte) {
		if segment, err := ReadSegment(bytes.NewReader(data), 0); err == nil {
			require.GreaterOrEqual(t, min(segment.Offset, segment.StoredBytes), int64(0))
		}
		if segment, err := readPreamble(bufio.NewReader(bytes.NewReader(data)), "m", 0); err == nil {
			require.True(t, bytes.HasPrefix(data, preamble("m", segment, 0)))
		}
	})
}

func BenchmarkFetch(b *testing.B) {
	n := startNode(b)
	const size = 16 << 20
	n.write("m", strings.Repeat("x", size))
	client := NewClient(appID, n.key)
	defer client.Close()
	b.SetBytes(size)
	for b.Loop() {
		require.NoError(b, client.Fetch(b.Context(), n.url, 0, []string{"m"}, func(string, Segment, io.Reader) error { return nil }))
	}
}
