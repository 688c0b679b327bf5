package render

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
)

func TestOnlyANodeInTroubleHasANote(t *testing.T) {
	for report, note := range map[string]string{
		`node {state: NODE_STATE_RUNNING} last_heard_ms: 1 silent_ms: 5000 heartbeat_ms: 5000`: "",
		`node {state: NODE_STATE_RUNNING} last_heard_ms: 1 silent_ms: 5000 heartbeat_ms: 1000`: "\tlast heard 5 s ago",
		`node {state: NODE_STATE_UNHEALTHY health_report: "a\n\x1b[2J"}`:                       "\t" + `a\n\x1b[2J`,
		`node {state: NODE_STATE_LOST health_report: "old" diagnostics: "not heard"}`:          "\tnot heard",
	} {
		listed := NodeList([]*api.NodeReport{parse(t, &api.NodeReport{}, report)})
		require.True(t, strings.HasSuffix(listed, " 0"+note+"\n"), listed)
	}
}
