package core

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
)

func TestAReportThatWasHeldUpIsSentAgain(t *testing.T) {
	b, _ := runningApp(t)
	for i, report := range []struct {
		arrives, sentMs int64 // The first is in seconds. The node's clock starts 500 s ahead.
		taken           bool
		why             string
	}{
		{1, 501_000, false, "a leader has nothing to compare the first with"},
		{1, 501_000, true, "the second agrees"},
		{3, 502_000, true, "1 s late"},
		{4, 504_000, true, "on time"},
		{6, 504_999, false, "over 1 s late"},
		{7, 507_000, true, "sent again"},
		{22, 508_000, false, "held for 14 s"},
		{22, 518_000, false, "its copy was held for 4 s"},
		{22, 522_000, true, "sent again"},
		{25, 1_000, false, "the node's clock has started again"},
		{25, 1_000, true, "the next agrees"},
		{26, 900_000, true, "the manager's clock has fallen behind"},
	} {
		b.until(report.arrives)
		_, err := b.ReportTransitions(&api.ReportTransitionsRequest{NodeId: "n1:1", Incarnation: "first", SentMs: report.sentMs})
		require.Equal(t, report.taken, err == nil, "report %d: %s", i, report.why)
		require.Equal(t, !report.taken, api.Retryable(err))
	}
}
