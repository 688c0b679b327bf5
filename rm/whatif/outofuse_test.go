package whatif

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/rm/internal/core"
)

func TestANodeIsOutOfUseForAsLongAsItWasInTheRecord(t *testing.T) {
	r := withNodes(t, capacityConfig(t, 50, false), "n1:1", "n2:1")
	refresh := func(lists *api.NodeLists) func() {
		return func() { require.NoError(t, errOf(r.RefreshNodes(core.User{Name: "admin"}, lists))) }
	}
	r.at(500, refresh(&api.NodeLists{Include: []string{"n1"}, Graceful: true, TimeoutMs: -1}))
	r.submitAt(1000, "a", tasks(7, 10_000))
	r.at(6000, refresh(&api.NodeLists{}))
	log := r.run()

	// Three tasks start at 1.2 s, and four when the second node is back. An added node, which no list has, takes those at once.
	for _, sinceMs := range []int64{0, epochMs + 700} {
		report := mustRun(t, log, Options{Nodes: 3, SinceMs: sinceMs})
		require.EqualValues(t, 15_100, report.Total.Recorded.Finish.MaxMs)
		require.EqualValues(t, 10_300, report.Total.WhatIf.Finish.MaxMs)
	}
}
