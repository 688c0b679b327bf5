package whatif

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/rm/internal/core"
)

func TestAnAdministratorsLabelsAndResourcesAreReplayed(t *testing.T) {
	admin := core.User{Name: "admin"}
	r := withNodes(t, capacityConfig(t, 50, false), "n1:1", "n2:1")
	resize := func(to *api.Resource) func() {
		return func() {
			require.NoError(t, errOf(r.UpdateNodeResources(admin, &api.UpdateNodeResourcesRequest{Resources: map[string]*api.Resource{"n1:1": to}})))
		}
	}
	relabel := func(label string) func() {
		return func() {
			require.NoError(t, errOf(r.AddLabels(admin, &api.AddLabelsRequest{Labels: []*api.LabelConfig{{Name: "gpu", Exclusive: true}}})))
			require.NoError(t, errOf(r.ReplaceNodeLabels(admin, &api.ReplaceNodeLabelsRequest{Labels: map[string]string{"n2": label}})))
		}
	}
	r.at(400, resize(&api.Resource{MemoryMb: 2048, Vcores: 8}))
	r.at(500, relabel("gpu"))
	r.submitAt(1000, "a", tasks(7, 10_000))
	r.at(3000, resize(&api.Resource{}))
	r.at(6000, relabel(""))
	log := r.run()

	// One task starts at once, two when the first node has its size again, and four when the second loses its label.
	for _, sinceMs := range []int64{0, epochMs + 700} {
		report := mustRun(t, log, Options{Config: capacityConfig(t, 50, false), SinceMs: sinceMs})
		require.EqualValues(t, 15_100, report.Total.Recorded.Finish.MaxMs)
		require.EqualValues(t, 15_100, report.Total.WhatIf.Finish.MaxMs)
	}
}

func TestAnAttemptThatAUserFailedIsReplayedAsACrash(t *testing.T) {
	r := withNodes(t, capacityConfig(t, 50, false), "n1:1")
	p := r.submitAt(1000, "a", tasks(2, 10_000))
	r.at(5000, func() {
		require.NoError(t, errOf(r.FailAttempt(core.User{Name: "u"}, r.State().Apps[p.id].AttemptID())))
	})
	report, err := Run(t.Context(), r.run(), Options{Config: capacityConfig(t, 50, false)})
	require.NoError(t, err)
	require.Greater(t, report.Total.Recorded.Finish.MaxMs, int64(14_000))
	require.Equal(t, report.Total.Recorded.Finish.MaxMs, report.Total.WhatIf.Finish.MaxMs)
}
