package config

import (
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
)

func TestDescribeShowsWhatHoldsAnApplicationBack(t *testing.T) {
	describe := func(files fstest.MapFS) string {
		var out strings.Builder
		require.NoError(t, Describe(&out, loadClean(t, files)))
		return out.String()
	}
	out := describe(capacity(halves("user.max-parallel-apps=5", "user.al.max-parallel-apps=1", "root.ordering-policy=priority-utilization",
		"root.a.priority=3", "root.a.default-application-lifetime=60", "root.a.accessible-node-labels=red",
		"root.a.default-node-label-expression=red", "root.b.accessible-node-labels= ")...))
	require.Regexp(t, `\nRunning: +5 for a user, 1 for al\n`, out)
	require.Regexp(t, `\n  a .*a user 1x; default lifetime 1m0s; priority 3; labels: red; default label: red\n`, out)
	require.Regexp(t, `\n  b .*a user 1x; labels: none\n`, out)

	out = describe(fair(`<defaultFairSharePreemptionTimeout>10</defaultFairSharePreemptionTimeout>
		<queue name="a"><minSharePreemptionTimeout>5</minSharePreemptionTimeout></queue>`))
	require.Regexp(t, `\nroot .* preempts after 10s below 50% of its share; submit`, out)
	require.Regexp(t, `\n  a .*masters 50%; preempts after 5s below its minimum\n`, out)
}
