package load

import (
	"context"
	"log/slog"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/internal/adapter"
	"github.com/clew/clew/rm"
)

func TestSimulatedNodesAndMastersGetWhatTheyAskForOnBothPorts(t *testing.T) {
	for _, way := range []string{"network", "in process"} {
		t.Run(way, func(t *testing.T) {
			shape, dir := Shape{Nodes: 12, Queues: 10, Contested: 2}, t.TempDir()
			require.NoError(t, shape.WriteConfig(dir))
			var direct InProcess
			manager, err := rm.Start(t.Context(), rm.Options{
				DataDir: filepath.Join(dir, "rm"), Listen: "127.0.0.1:0", ConfDir: dir, Logger: slog.New(slog.DiscardHandler),
				Adapters: []adapter.OnManager{func(m *adapter.Manager) error { direct.Manager = m; return nil }},
			})
			require.NoError(t, err)
			defer func() { require.NoError(t, manager.Close()) }()
			var ports Ports = direct
			if way == "network" {
				ports = &Network{Address: manager.URL(), Key: direct.Manager.Guard.Current()}
			}
			cluster, err := Start(context.Background(), shape, ports)
			require.NoError(t, err)
			defer cluster.Close()

			tally := &Tally{}
			require.NoError(t, cluster.Hold(6, 5, 3, tally))
			require.Eventually(t, func() bool { return tally.Granted.Load() == 6*4 || cluster.Err() != nil }, time.Minute, 10*time.Millisecond)
			require.NoError(t, cluster.Err())
		})
	}
}

func TestAnAskThatStillWaitsCountsAsTheLongest(t *testing.T) {
	due := time.Unix(1_700_000_000, 0)
	tally := &Tally{From: due, Until: due.Add(time.Second)}
	tally.accept(&plan{waves: []wave{{due: due, runs: make([]time.Duration, 100)}}})
	for i := range 98 {
		tally.grant(due, due.Add(time.Duration(i+1)*time.Millisecond))
	}
	require.InEpsilon(t, 50*time.Millisecond, tally.Wait(0.5), 0.021)
	require.Greater(t, tally.Wait(0.99), time.Hour)
}
