package e2e

import "regexp"

// restDifference is one way in which clew's answers may differ from YARN's.
type restDifference struct {
	// where matches the policy, the step and the path in its answer, with blanks between.
	where *regexp.Regexp
	// documented are words by which docs/rest.md lists it.
	documented string
}

func differs(where, documented string) restDifference {
	return restDifference{regexp.MustCompile(where), documented}
}

var restDifferences = []restDifference{
	differs(`/(diagnostics|diagnosticsInfo)$`, "`diagnostics`"),
	differs(`POST /apps as .*(99999|"queue":"etl"|"a":).* /RemoteException/message$`, "a refused submission"),
	differs(`(priority as adhoc {"priority": 1}|/queue as adhoc.*|/state as (adhoc )?{"state": "KILLED"}|"OTHER"}}|/signal/x as etl) :head$`, "`text/plain`"),
	differs(`^f.* PUT .*/priority `, "a change of priority under Fair or FIFO"),
	differs(`/containers as adhoc `, "503 for"),
	differs(`0001 as adhoc /app.*/(startedTime|launchTime|masterNodeId|allocated\w+|runningContainers|\w+UsagePercentage)$`, "may not view"),
	differs(`"wrong input"} /state$`, "`KILLING`"),
	differs(`GET /proxy/application_STAMP_0002/ as yarn :head$`, "keeps the query"),

	differs(`/(amContainerLogs|logsLink|logUrl)$`, "`amContainerLogs`, `logsLink`, `logUrl`"),
	differs(`_000[56]\]/applicationType$`, "`applicationType`"),
	differs(`_0002\]/progress$|GET /apps/application_STAMP_000[68] as .*/progress$|^fifo .*_0004\]/progress$`, "`progress`"),
	differs(`^fifo .* /apps/.*/queue$`, "`queue`"),
	differs(`_000001 as yarn /host$`, "`host`"),
	differs(`/(appNodeLabelExpression|nodesBlacklistedBySystem)\?$|^f.*/(resourceInfo|resourceSecondsMap/entry.*)\?$`, "`appNodeLabelExpression`"),
	differs(`applicationTypes=SHELL as yarn .*\[RUNNING\]/count$`, "`applicationType`"),

	differs(`/(\w+BuildVersion|\w+VersionBuiltOn|rmStateStoreName|haZooKeeperConnectionState)$`, "`rmStateStoreName`"),
	differs(`/nodes.*/version$`, "`version`"),
	differs(`/(rmSchedulerBusyPercent|containerAssignedPerSecond|\w+EventQueueSize)$`, "`rmSchedulerBusyPercent`"),
	differs(`^f.*/(crossPartitionMetricsAvailable|total\w+AcrossPartition\??)$`, "`crossPartitionMetricsAvailable`"),

	differs(`/resourceInformation/?\[[\w-]+\]/(min|max)imumAllocation$`, "a resource's `minimumAllocation`"),
	differs(`/health/`, "`health`"),
	differs(`/accessControlList$`, "`queueAcls`"),
	differs(`/(amLimit|userAmLimit|AMResourceLimit|userAMResourceLimit)/.*(vCores|\[vcores\]/value)$`, "`AMResourceLimit`"),
	differs(`/users/user.*/(userResourceLimit|pending)/`, "`userResourceLimit`"),

	differs(`/totalVmemAllocatedContainersMB$`, "`totalVmemAllocatedContainersMB`"),
	differs(`/containerLogsLink$`, "`containerLogsLink`"),
	differs(`/containerLog(Files|Info)/?\[[^]]*\]\?$`, "`launch_container.sh`"),
	differs(`GET /ws/v1/node/apps as .* /apps/app/?\[application_STAMP_000[235]\]\?$`, "has finished stays"),
}
