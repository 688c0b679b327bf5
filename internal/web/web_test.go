package web

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/adapter"
	"github.com/clew/clew/internal/config"
)

func visitOf(address string) *visit {
	r := httptest.NewRequest(http.MethodGet, address, nil)
	return &visit{Site: &Site{}, w: httptest.NewRecorder(), r: r, ctx: r.Context(), query: r.URL.Query()}
}

func TestSigningInLeadsOnlyToOurOwnPages(t *testing.T) {
	for next, want := range map[string]string{
		"/cluster/apps?q=a+b#x":                     "/cluster/apps?q=a+b",
		"/node/containerlogs/c/u":                   "/node/containerlogs/c/u",
		"/proxy/application_1_0002/jobs":            "/cluster/app/application_1_0002",
		"/cluster/%2e%2e/proxy/application_1_0002/": "/cluster/app/application_1_0002",
		`/cluster/..\proxy`:                         "/cluster/..%5Cproxy",
		"/cluster/%252e%252e/proxy":                 "/cluster/%252e%252e/proxy",
		"https://elsewhere.test/cluster/nodes":      "/cluster/nodes",
		"//elsewhere.test":                          "/cluster",
		`/\elsewhere.test`:                          "/cluster",
		"javascript:alert(1)":                       "/cluster",
		"/clusters":                                 "/cluster",
		"":                                          "/cluster",
	} {
		require.Equal(t, want, ownPage(next), next)
	}
}

func TestAChangeOfConfigurationReadsAsADiff(t *testing.T) {
	changes := config.Diff(
		&api.Config{Settings: map[string]string{"gone": "1", "odd": `a" to "b`, "yarn.http.policy": "x"}},
		&api.Config{Settings: map[string]string{"new": "", "odd": "c", "yarn.http.policy": "y"}, Root: &api.QueueConfig{Path: "root"}})
	require.Equal(t, []diffLine{
		{"", "added queue root"}, {"-", `gone = "1"`}, {"+", `new = ""`}, {"-", `odd = "a\" to \"b"`}, {"+", `odd = "c"`},
		{"-", `yarn.http.policy = "x"`}, {"+", `yarn.http.policy = "y" (a daemon reads this only when it starts)`},
	}, diff(changes))
}

func TestWords(t *testing.T) {
	require.Equal(t, []string{"-123", "1,234,567", "1,000 MB", "1.5 GB", "313 TB", "0 MB", "99%", "<1%", "–", "59 s", "1 h 1 min", "0 ms"}, []string{
		number(-123), number(1234567), memory(1000), memory(1536), memory(10_000 << 15), memory(0),
		percent[int64](999, 1000), percent[int64](1, 1000), percent[int64](0, 0), length(59_999), length(3_660_000), length(-5),
	})
}

func TestAQueuesBarTellsItsOwnFromWhatItBorrows(t *testing.T) {
	mb := func(amount int64) *api.Resource { return &api.Resource{MemoryMb: amount} }
	queue := &api.QueueReport{Path: "root.a", Guaranteed: mb(20), Maximum: mb(80), Load: &api.Load{Allocated: mb(50), Pending: mb(900)}}
	row := queueRows(&api.QueueReport{Path: "root", Maximum: mb(100)}, []*api.QueueReport{queue}, memoryMeasure, 0)[0]
	require.Equal(t, int64(30), row.Borrowed)
	require.Subset(t, row.Bar, []segment{{"used", "0.00%", "20.00%"}, {"borrowed", "20.00%", "30.00%"}, {"pending", "50.00%", "50.00%"}})
}

func TestEveryNodeIsOnTheMapOnceAndEachBlockLeadsToItsOwn(t *testing.T) {
	for _, racks := range []int{1, 250, 10_000} {
		var nodes []*api.NodeReport
		for i := range 10_000 {
			nodes = append(nodes, &api.NodeReport{Node: &api.Node{State: api.NodeState_NODE_STATE_RUNNING,
				Spec: &api.NodeSpec{Id: fmt.Sprintf("n%05d:1", i), Rack: strings.TrimPrefix(fmt.Sprint("/r", i%racks), "/r0")}}})
		}
		nodes[7777].Node.State = api.NodeState_NODE_STATE_LOST
		blocks, dots, broken := (&nodesPage{visit: visitOf(nodesPath)}).drawMap(nodes).Blocks, 0, 0
		require.LessOrEqual(t, len(blocks), 250)
		for _, b := range blocks {
			own := 0
			for _, path := range b.Paths {
				own += strings.Count(path, "M")
			}
			require.Len(t, (&nodesPage{visit: visitOf(b.Link)}).filter(nodes), own)
			dots, broken = dots+own, broken+strings.Count(b.Paths["broken"], "M")
		}
		require.Equal(t, []int{10_000, 1}, []int{dots, broken})
		require.Same(t, nodes[7777], worstFirst(nodes)[0])
	}
}

func TestAChartStaysInItsBox(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		points := rapid.IntRange(1, 5).Draw(t, "points")
		amounts := func() []float64 {
			return rapid.SliceOfN(rapid.SampledFrom([]float64{0, 0, 1e-6, 1, 1024, 3e9}), points, points).Draw(t, "amounts")
		}
		history := &api.GetSeriesResponse{StartMs: 1000, StepMs: 10, EndMs: 995 + 10*int64(points), CapacityMb: amounts()}
		for i := range rapid.IntRange(1, 12).Draw(t, "queues") {
			history.Series = append(history.Series, &api.Series{Queue: fmt.Sprint("q", i), AllocatedMb: amounts(), PendingMb: amounts()})
		}
		drawn := newChart(history, memoryMeasure, 0, instant)
		if drawn == nil {
			require.Zero(t, sum(history.Series[0].GetAllocatedMb()))
			return
		}
		for _, l := range drawn.Layers {
			for corner := range strings.FieldsSeq(strings.Trim(l.Path, "MZ")) {
				var x, y float64
				_, err := fmt.Sscanf(corner, "%f,%f", &x, &y)
				require.True(t, err == nil && x >= 0 && x <= chartWidth && y >= 0 && y <= chartHeight, corner)
			}
		}
	})
}

func TestTheSliderHoldsItsMomentAndNeverPrecedesTheCluster(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const bornMs = 1_700_000_000_123
		nowMs := bornMs + rapid.Int64Range(1000, 1000*dayMs).Draw(t, "age")
		atMs := rapid.Int64Range(bornMs, nowMs).Draw(t, "moment")
		control := newTravel(bornMs, atMs, nowMs, rapid.SampledFrom(spans).Draw(t, "span").value)
		require.True(t, control.FromMs <= atMs && atMs <= control.UntilMs && control.UntilMs <= nowMs, control)
		require.True(t, bornMs < control.MinMs && control.MinMs < control.UntilMs, control)
	})
}

func TestALogReadInPiecesLosesNoLetterAndSkipsAheadWhenFarBehind(t *testing.T) {
	var file []byte
	v := visitOf("/")
	v.Manager = &adapter.Manager{ReadLog: func(_ context.Context, r *api.ReadLogRequest, send func(*api.ReadLogResponse) error) error {
		from := r.GetOffset()
		if from < 0 {
			from = max(0, int64(len(file))+from)
		}
		return send(&api.ReadLogResponse{Data: file[from:], NextOffset: int64(len(file))})
	}}
	const written = "naïve 日本 🙂\n"
	shown, piece := "", logPiece{}
	for _, b := range []byte(written) {
		file = append(file, b)
		piece = v.readPiece(v.ctx, &api.Container{}, "stdout", piece.Next)
		shown += piece.Text
	}
	require.Equal(t, written, shown)

	file = append(file, strings.Repeat("x", maxPieceBytes)+"end"...)
	piece = v.readPiece(v.ctx, &api.Container{EndedMs: 1}, "stdout", piece.Next)
	require.True(t, piece.Restart && piece.Whole && strings.HasSuffix(piece.Text, "end"))
	require.Len(t, piece.Text, tailBytes)
}

func TestTheSumOfTheSmallRowsDoesNotSetTheScaleOfUsage(t *testing.T) {
	usage := &api.GetUsageResponse{Rows: []*api.UsageRow{{MbSeconds: "2.000"}, {MbSeconds: "900.000"}}}
	require.InDelta(t, 900_000, largestRow(usage, memoryMeasure), 0)
	usage.FoldedRows = 5000
	require.InDelta(t, 2000, largestRow(usage, memoryMeasure), 0)
}
