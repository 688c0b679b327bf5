package cluster

import (
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/prototext"

	"github.com/clew/clew/api"
)

func apply(t *testing.T, s *State, text string) error {
	event := &api.Event{}
	require.NoError(t, prototext.Unmarshal([]byte(text), event))
	return s.Apply(event)
}

const (
	grantMaster = `time_ms: 10 container_granted {container_id: "container_1_0001_01_000001" node_id: "n:1" demand {master: true} resource {memory_mb: 1536 vcores: 1}}`
	askWorker   = `ask_changed {attempt_id: "appattempt_1_0001_000001" ask {count: 2} granted {memory_mb: 1024 vcores: 1}}`
	grantWorker = `container_granted {container_id: "container_1_0001_01_000002" node_id: "n:1" demand {} resource {memory_mb: 1024 vcores: 1}}`
	endMaster   = `time_ms: 3009 container_ended {container_id: "container_1_0001_01_000001"}`
)

// submitted has one node of 2048 MB, and an application whose master of 1536 MB is not yet granted.
func submitted(t *testing.T) *State {
	s := New()
	for _, text := range []string{
		`cluster_created {timestamp_ms: 1 feature_level: 2}`,
		`node_registered {spec {id: "n:1" incarnation: "i" capacity {memory_mb: 2048 vcores: 4}}}`,
		`application_id_issued {application_id: "application_1_0001"}`,
		`application_submitted {submission {application_id: "application_1_0001"}}`,
		`attempt_started {attempt_id: "appattempt_1_0001_000001" master_resource {memory_mb: 1536 vcores: 1}}`,
	} {
		require.NoError(t, apply(t, s, text))
	}
	return s
}

func TestApplyRefusesWhatBreaksAnInvariant(t *testing.T) {
	const report = `actor {kind: ACTOR_KIND_NODE name: "n:1" sequence: 3} node_cleaned {node_id: "n:1"}`
	for refusal, events := range map[string][]string{
		"does not fit":               {grantMaster, askWorker, grantWorker},
		"NODE_STATE_LOST":            {`node_left {node_id: "n:1" state: NODE_STATE_LOST}`, grantMaster},
		"NODE_STATE_UNHEALTHY":       {`node_health_changed {node_id: "n:1" report: "r"}`, grantMaster},
		"NODE_STATE_DECOMMISSIONING": {`node_decommissioning {node_id: "n:1"}`, grantMaster},
		"cannot leave as":            {`node_left {node_id: "n:1" state: NODE_STATE_UNHEALTHY}`},
		"has left":                   {`node_left {node_id: "n:1" state: NODE_STATE_LOST}`, `node_recommissioned {node_id: "n:1"}`},
		"is not the next container":  {grantMaster, grantMaster},
		"was not asked for":          {grantMaster, grantWorker},
		"is not live":                {grantMaster, endMaster, endMaster},
		"ends before it began":       {grantMaster, `time_ms: 9 container_ended {container_id: "container_1_0001_01_000001"}`},
		"is used up":                 {`application_submitted {submission {application_id: "application_1_0001"}}`},
		"may not follow":             {`master_registered {attempt_id: "appattempt_1_0001_000001"}`},
		"is still at work":           {`application_closed {application_id: "application_1_0001"}`},
		"is preempted for nobody":    {grantMaster, `container_stop_requested {container_id: "container_1_0001_01_000001" stop {reason: EXIT_REASON_PREEMPTED}}`},
		"transition 3 follows 3":     {report, report},
		"run a clew as new":          {``},
	} {
		t.Run(refusal, func(t *testing.T) {
			s := submitted(t)
			last := len(events) - 1
			for _, text := range events[:last] {
				require.NoError(t, apply(t, s, text))
			}
			require.ErrorContains(t, apply(t, s, events[last]), refusal)
		})
	}
}

func TestUsageIsExactAndAlsoRoundedAsYARNRoundsIt(t *testing.T) {
	s := submitted(t)
	require.NoError(t, apply(t, s, grantMaster))
	app := s.Apps[AppID{1, 1}]
	require.EqualValues(t, 1536*1000, app.UsageAt(1010).GetMbMs())
	require.NoError(t, apply(t, s, endMaster))
	usage := app.UsageAt(99_999)
	require.Equal(t, []int64{1536 * 2999, 2999, 4606, 2},
		[]int64{usage.GetMbMs(), usage.GetVcoreMs(), usage.GetYarnMbSeconds(), usage.GetYarnVcoreSeconds()})
}
