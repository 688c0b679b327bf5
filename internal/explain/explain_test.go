package explain_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/explain"
)

// The scheduler's scenario files show the sentence for each wait, and the holders, with real figures.

func TestEveryReasonHasItsOwnSentenceAndLabel(t *testing.T) {
	seen := map[string]bool{}
	for number := range api.WaitReason_name {
		reason := api.WaitReason(number)
		sentence, label := explain.Wait(&api.Wait{Reason: reason, Ask: &api.Resource{MemoryMb: 1024, Vcores: 1}}), explain.Reason(reason)
		require.Equal(t, number == 0, strings.Contains(sentence, "newer clew"), sentence)
		require.Regexp(t, `^[a-z_]+$`, label)
		require.False(t, seen[sentence] || seen[label], sentence)
		seen[sentence], seen[label] = true, true
	}
	require.Equal(t, "nodes_full", explain.Reason(api.WaitReason_WAIT_REASON_NODES_FULL))
	require.Equal(t, "unknown", explain.Reason(99))
	require.Empty(t, explain.Wait(nil))
}

func TestASettingIsNamedAsItsFileHasIt(t *testing.T) {
	for setting, want := range map[string]string{
		"yarn.scheduler.capacity.root.a.max-parallel-apps": "raise yarn.scheduler.capacity.root.a.max-parallel-apps.",
		"user.j.doe.maxRunningApps":                        "raise maxRunningApps of user j.doe in the allocation file.",
		"queueMaxAppsDefault":                              "raise queueMaxAppsDefault in the allocation file.",
	} {
		require.Contains(t, explain.Wait(&api.Wait{Reason: api.WaitReason_WAIT_REASON_QUEUE_APPLICATION_LIMIT, Setting: setting}), want)
	}
}

func TestExit(t *testing.T) {
	for want, exit := range map[string]*api.Exit{
		"":                                 nil,
		"exited with code 137":             {Reason: api.ExitReason_EXIT_REASON_EXITED, Code: 137},
		"was killed by signal 9 (SIGKILL)": {Reason: api.ExitReason_EXIT_REASON_SIGNALED, Signal: 9},
		"was stopped by its master, at the request of appattempt_1": {Reason: api.ExitReason_EXIT_REASON_STOPPED_BY_MASTER, Requester: "appattempt_1"},
		"was preempted for application_2: why":                      {Reason: api.ExitReason_EXIT_REASON_PREEMPTED, Requester: "application_2", Diagnostics: "preempted for application_2: why"},
		"could not be launched: no such file, twice":                {Reason: api.ExitReason_EXIT_REASON_LAUNCH_FAILED, Diagnostics: "no such file,\n  twice\n"},
		"exited with code 3; its standard error ends: no table":     {Reason: api.ExitReason_EXIT_REASON_EXITED, Code: 3, Diagnostics: "exited with code 3; its standard error ends:\nno table"},
		"ended with status -104":                                    {Reason: 99, Status: -104},
	} {
		require.Equal(t, want, explain.Exit(exit))
	}
	for number := range api.ExitReason_name {
		require.Equal(t, number == 0, strings.HasPrefix(explain.Exit(&api.Exit{Reason: api.ExitReason(number)}), "ended with status"), api.ExitReason(number))
	}
}

func TestFinishedApplication(t *testing.T) {
	limit := &api.Wait{Reason: api.WaitReason_WAIT_REASON_QUEUE_APPLICATION_LIMIT, Queue: "root.a", Used: 2, Limit: 2, Setting: "root.a.maxRunningApps"}
	report := &api.ApplicationReport{NowMs: 999_000, Application: &api.Application{
		Id: "application_1_0001", User: "u1", Queue: "root.a", Submission: &api.Submission{Name: "red\x1b[31m"},
		State: api.ApplicationState_APPLICATION_STATE_FINISHED, FinalStatus: api.FinalStatus_FINAL_STATUS_FAILED,
		SubmittedMs: 1000, FinishedMs: 126_400, Diagnostics: "1 of 4 tasks failed",
		WaitTotals: []*api.WaitTotal{
			{TotalMs: 1520, Last: &api.Wait{Reason: api.WaitReason_WAIT_REASON_NO_NODES}},
			{TotalMs: 61_000, Last: limit},
		},
		Attempts: []*api.Attempt{
			{Id: "appattempt_1_0001_000001", State: api.AttemptState_ATTEMPT_STATE_FAILED, Counted: true, Diagnostics: "its master fell silent"},
			{Id: "appattempt_1_0001_000002", State: api.AttemptState_ATTEMPT_STATE_FINISHED},
		},
		ContainersPreempted: 3, Preemptors: []*api.Preemptor{{ApplicationId: "application_1_0002", User: "u2", Queue: "root.b", Containers: 3}},
		ContainersFailed: 1, FirstFailure: &api.Container{
			Id: "container_1_0001_02_000002", NodeId: "n1:1", Task: "task 3", Exit: &api.Exit{Reason: api.ExitReason_EXIT_REASON_EXITED, Code: 2},
		},
	}}
	require.Equal(t, []string{
		`application_1_0001 (red\x1b[31m) of user u1 in queue root.a ended as FAILED after 2m5s.`,
		"Time spent waiting, with each reason as it was last logged:",
		"  1m1s queue_application_limit: queue root.a runs 2 applications, and its limit is 2; to change that, raise maxRunningApps of root.a in the allocation file",
		"  1.5s no_nodes: 0 nodes are registered",
		"It lost 3 containers to preemption, which does not count as a failure:",
		"  3 for application_1_0002 of user u2 in queue root.b",
		"appattempt_1_0001_000001 failed: its master fell silent",
		"1 container failed. The first was container_1_0001_02_000002 (task 3) on n1:1, which exited with code 2",
		"Why it ended: 1 of 4 tasks failed",
	}, explain.Application(report, nil, nil))
}

func TestRejectedApplication(t *testing.T) {
	report := &api.ApplicationReport{Application: &api.Application{
		Id: "application_1_0001", User: "u1", State: api.ApplicationState_APPLICATION_STATE_FAILED,
		FinalStatus: api.FinalStatus_FINAL_STATUS_FAILED, Diagnostics: "there is no queue root.etl",
	}}
	require.Equal(t, []string{
		"application_1_0001 of user u1 ended as FAILED after 0s.",
		"Why it ended: there is no queue root.etl",
	}, explain.Application(report, nil, nil))
}
