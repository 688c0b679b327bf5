package e2e

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/internal/testpeer"
	"github.com/clew/clew/internal/testpeer/hadoop"
)

// Each of these is a row of the differences in docs/yarn-command.md.
const (
	ownDiagnostics  = `(?s)(\tDiagnostics : ).*?(?:\tUnmanaged|\z)`
	ownUsage        = `(?s)(\A).*`
	failedProgress  = `(FAILED\t +FAILED\t| *Progress : ) *\d+%`
	unsetLabel      = `(Application Node Label Expression : ).*`
	nodeOwnLogFiles = `(=\n)(?: *(?:directory.info|launch_container.sh|prelaunch.err|prelaunch.out)\t.*\n)*`
)

func capacityQueues(site *hadoop.Site) {
	for key, value := range (hadoop.Settings{
		"root.queues": "default,prod", "root.default.capacity": "40", "root.prod.capacity": "60", "root.prod.queues": "etl,reports",
		"root.prod.etl.capacity": "75", "root.prod.reports.capacity": "25", "root.prod.reports.maximum-capacity": "50",
		"root.prod.reports.maximum-am-resource-percent": "0.1", "root.prod.etl.max-parallel-apps": "7",
	}) {
		site.Files["capacity-scheduler.xml"]["yarn.scheduler.capacity."+key] = value
	}
}

// untilGate is a master's command that prints a line, and runs until the test ends or signals it.
const untilGate = `echo working ><LOG_DIR>/stdout; trap '' QUIT; while [ -d <LOG_DIR> ]; do sleep 0.2; done`

func TestTheYarnCommandAgreesWithYARN(t *testing.T) {
	p := startYarnPair(t, capacityQueues)
	p.submit("report", "reports", untilGate)
	p.await("apps/application_TS_0001/appattempts", `"containerId":"container_`)
	require.Contains(t, p.same("etl", "application -list", 0), "root.prod.reports")
	p.same("etl", "queue -status reports", 0)
	p.same("etl", "application -status application_TS_0009", 255)
	p.same("etl", "application -kill application_TS_0001", 0)
}

func TestEveryYarnCommandAgreesWithYARNUnderCapacity(t *testing.T) {
	testpeer.Long(t)
	p := startYarnPair(t, capacityQueues)
	p.same("etl", "application -list", 0)
	p.same("etl", "cluster --list-node-labels", 0)

	// 1 succeeds, 2 fails twice, 3 never registers, 4 waits behind it, and 5 is killed.
	p.each(func(side *yarnSide) {
		done := side.beginProgram(side.site.Script(), "etl", "org.apache.hadoop.yarn.applications.distributedshell.Client",
			"-jar", side.site.Jar("hadoop-yarn-applications-distributedshell"), "-appname", "load", "-queue", "etl",
			"-shell_command", "echo loaded 42 rows", "-master_memory", "512").wait()
		require.Zero(t, done.status, done.stderr)
	})
	p.submit("broken", "default", "echo starting ><LOG_DIR>/stdout; echo no such table ><LOG_DIR>/stderr; exit 3")
	p.await("apps/application_TS_0002", `"state":"FAILED"`)
	p.submit("report-1", "reports", untilGate)
	p.submit("report-2", "reports", untilGate)
	p.submit("a-name-longer-than-twenty-characters", "default", untilGate)
	p.await("apps/application_TS_0005/appattempts", `"containerId":"container_`)
	p.same("etl", "application -kill application_TS_0005", 0)
	p.await("nodes", `"numContainers":1,`)
	for _, app := range []string{"1", "2", "5"} {
		p.await("apps/application_TS_000"+app, `"logAggregationStatus":"SUCCEEDED"`)
	}

	t.Run("application", func(t *testing.T) { compareApplications(p.in(t)) })
	t.Run("attempts and containers", func(t *testing.T) { compareAttempts(p.in(t)) })
	t.Run("nodes and queues", func(t *testing.T) { compareNodes(p.in(t)) })
	t.Run("logs", func(t *testing.T) { compareLogs(p.in(t)) })
	t.Run("changes", func(t *testing.T) { compareChanges(p.in(t)) })
	t.Run("rmadmin", func(t *testing.T) { compareAdministration(p.in(t)) })
}

func compareApplications(p *yarnPair) {
	p.same("etl", "application -list", 0, anyOrder)
	p.same("etl", "application -list -appStates ALL", 0, failedProgress, anyOrder)
	p.same("etl", "app -list -appStates finished,KILLED -appTypes yarn", 0)
	p.same("etl", "application -list -appTags nightly -appStates KILLED", 0)
	p.same("etl", "application -list -appStates BOGUS", 255)
	p.same("etl", "application -status application_TS_0001", 0)
	p.same("etl", "application -status application_TS_0002", 0, unsetLabel, ownDiagnostics, failedProgress, `(Allocation : ).*`)
	p.same("etl", "application -status application_TS_0004", 0, unsetLabel, ownDiagnostics)
	p.same("etl", "application -status application_TS_9999", 255)
	p.same("etl", "application -status bogus", 1)
	p.same("etl", "application -kill application_TS_9999", 255)
	p.same("etl", "application -kill application_TS_0005 application_TS_9999", 0)
	p.same("etl", "application -kill bogus", 1)
	p.same("etl", "application -movetoqueue application_TS_0001 -queue default", 0)
	p.same("etl", "application -movetoqueue application_TS_0003", 255, ownUsage)
	p.same("etl", "application -bogus", 1)
}

func compareAttempts(p *yarnPair) {
	p.same("etl", "applicationattempt -list application_TS_0001", 0)
	p.same("etl", "applicationattempt -list application_TS_0002", 0)
	p.same("etl", "applicationattempt -list application_TS_9999", 1)
	p.same("etl", "applicationattempt -status appattempt_TS_0003_000001", 0, ownDiagnostics)
	p.same("etl", "applicationattempt -status appattempt_TS_0004_000001", 0, ownDiagnostics)
	p.same("etl", "applicationattempt -status appattempt_TS_0003_000009", 255)
	p.same("etl", "applicationattempt -status appattempt_TS_9999_000001", 255)
	p.same("etl", "applicationattempt -status bogus", 1)
	p.same("etl", "container -list appattempt_TS_0003_000001", 0)
	p.same("etl", "container -list appattempt_TS_9999_000001", 1)
	p.same("etl", "container -status container_TS_0003_01_000001", 0)
	p.same("etl", "container -status container_TS_0003_01_000099", 255)
	p.same("etl", "container -status container_TS_9999_01_000001", 255)
	p.same("etl", "container -status bogus", 1)
	p.same("etl", "container -signal container_TS_0003_01_000001 BOGUS", 1)
	p.same("etl", "container -signal container_TS_0003_01_000099 GRACEFUL_SHUTDOWN", 1)
	// Only clew still finds a finished container.
	require.Contains(p.t, p.clew.begin("etl", "container", "-status", "container_TS_0002_02_000001").wait().stdout, "\tState : COMPLETE\n")
	require.Contains(p.t, p.clew.begin("etl", "container", "-list", "appattempt_TS_0001_000001").wait().stdout, "containers :2\n")
}

func compareNodes(p *yarnPair) {
	p.same("etl", "node -list", 0)
	p.same("etl", "node -list -all -showDetails", 0)
	p.same("etl", "node -list -states LOST,unhealthy", 0)
	p.same("etl", "node -list -states BOGUS", 255)
	p.same("etl", "node -status NODE", 0)
	p.same("etl", "node -status localhost:1", 0)
	p.same("etl", "node -status bogus", 1)
	p.same("etl", "queue -status etl", 0)
	p.same("etl", "queue -status root.prod", 0)
	p.same("etl", "queue -status nosuch", 255)
	p.same("etl", "queue -list all", 0)
	p.same("etl", "queue -list prod", 0)
	p.same("etl", "queue -list nosuch", 1)
}

func compareLogs(p *yarnPair) {
	require.Contains(p.t, p.same("etl", "logs -containerId container_TS_0001_01_000002 -log_files stdout", 0), "loaded 42 rows")
	p.same("etl", "logs -containerId container_TS_0001_01_000002 -log_files stdout -size -5", 0)
	p.same("etl", "logs -applicationId application_TS_0002 -log_files_pattern std.* -size 6", 0, anyOrder)
	p.same("etl", "logs -applicationId application_TS_0002 -am ALL -log_files stderr", 0)
	p.same("etl", "logs -applicationId application_TS_0002 -am -1 -log_files stdout", 0)
	p.same("etl", "logs -applicationId application_TS_0002 -am 5", 255)
	p.same("etl", "logs -applicationId application_TS_0001 -show_application_log_info", 0, anyOrder)
	p.same("etl", "logs -applicationId application_TS_0003 -show_application_log_info", 0)
	p.same("etl", "logs -containerId container_TS_0001_01_000002 -show_container_log_info", 0, nodeOwnLogFiles)
	p.same("etl", "logs -applicationId application_TS_0001 -list_nodes", 0)
	p.same("etl", "logs -applicationId application_TS_0003 -log_files stdout", 0)
	p.same("etl", "logs -containerId container_TS_0003_01_000001 -log_files stdout -size -4", 0)
	p.same("etl", "logs -applicationId application_TS_0001 -log_files nosuch", 255)
	p.same("etl", "logs -applicationId application_TS_0004", 255)
	p.same("etl", "logs -applicationId application_TS_9999", 255)
	p.same("etl", "logs -applicationId bogus", 255)
	p.same("etl", "logs", 255, ownUsage)

	p.same("etl", "logs -applicationId application_TS_0002 -log_files stderr -out saved", 0)
	var saved []string
	p.each(func(side *yarnSide) {
		files, err := filepath.Glob(side.path("saved", strings.ReplaceAll(side.node, ":", "_"), side.fill("container_TS_0002_02_000001")))
		require.NoError(p.t, err)
		require.Len(p.t, files, 1)
		content, err := os.ReadFile(files[0])
		require.NoError(p.t, err)
		saved = append(saved, side.masked(string(content), nil))
	})
	require.Equal(p.t, saved[0], saved[1])
}

func compareChanges(p *yarnPair) {
	p.same("etl", "application -appId application_TS_0003 -updatePriority 5", 0)
	p.same("etl", "application -appId application_TS_0003 -updatePriority 99", 0)
	p.same("etl", "application -appId application_TS_0003 -updatePriority high", 1)
	p.same("etl", "application -appId application_TS_0003 -updateLifetime 7200", 0)
	p.same("etl", "application -movetoqueue application_TS_0003 -queue nosuch", 1)
	p.same("etl", "application -kill application_TS_0004", 0)
	p.same("etl", "application -movetoqueue application_TS_0003 -queue default", 0)
	p.same("etl", "application -appId application_TS_0003 -changeQueue root.prod.etl", 0)
	p.same("etl", "application -status application_TS_0003", 0, unsetLabel, ownDiagnostics)
	p.same("etl", "container -signal container_TS_0003_01_000001 FORCEFUL_SHUTDOWN", 0)
	p.await("apps/application_TS_0003/appattempts", `"containerId":"container_\d+_0003_02`)
	p.same("etl", "applicationattempt -fail appattempt_TS_0003_000002", 0)
	p.await("apps/application_TS_0003", `"state":"FAILED"`)
	p.await("nodes", `"numContainers":0,`)
}

func compareAdministration(p *yarnPair) {
	for _, refresh := range []string{"Queues", "Nodes", "SuperUserGroupsConfiguration", "UserToGroupsMappings", "AdminAcls", "ClusterMaxPriority"} {
		p.same("yarn", "rmadmin -refresh"+refresh, 0)
	}
	p.same("yarn", "rmadmin -getGroups etl adhoc nobody-known", 0)
	p.same("yarn", "rmadmin -getGroups", 0)
	p.same("yarn", "rmadmin -bogus", 255)
	p.same("yarn", "rmadmin -addToClusterNodeLabels gpu(exclusive=true),ssd(exclusive=false)", 0)
	p.same("yarn", "rmadmin -addToClusterNodeLabels bad!", 255)
	p.same("yarn", "rmadmin -replaceLabelsOnNode NODE=ssd", 0)
	p.same("yarn", "rmadmin -replaceLabelsOnNode NODE=nosuch", 255)
	p.same("yarn", "rmadmin -replaceLabelsOnNode localhost:1=ssd -failOnUnknownNodes", 255)
	p.same("yarn", "cluster --list-node-attributes", 0)
	p.same("yarn", "rmadmin -updateNodeResource NODE 4096 4", 0)
	p.await("nodes", `"availMemoryMB":4096`)
	require.Contains(p.t, p.same("yarn", "node -status NODE", 0), "Node-Labels : ssd")
	p.same("yarn", "rmadmin -updateNodeResource NODE memory-mb=2Gi,vcores=2", 0)
	p.await("nodes", `"availMemoryMB":2048`)
	p.same("yarn", "rmadmin -updateNodeResource localhost:1 4096 4", 255)
	p.same("yarn", "rmadmin -updateNodeResource NODE lots 4", 255)
	p.same("yarn", "rmadmin -replaceLabelsOnNode NODE=", 0)
	p.same("yarn", "rmadmin -removeFromClusterNodeLabels gpu", 0)
	require.Contains(p.t, p.same("yarn", "cluster -lnl", 0), "<ssd:exclusivity=false>")
	p.same("yarn", "rmadmin -removeFromClusterNodeLabels nosuch", 255)
	p.same("yarn", "rmadmin -refreshNodes -g 600", 255, ownUsage)
	p.each(func(side *yarnSide) {
		side.site.Files["capacity-scheduler.xml"]["yarn.scheduler.capacity.root.prod.etl.capacity"] = "90"
		require.NoError(p.t, side.site.Write())
	})
	p.same("yarn", "rmadmin -refreshQueues", 255)
}

func TestTheYarnCommandAgreesWithYARNUnderFairWithACLs(t *testing.T) {
	testpeer.Long(t)
	p := startYarnPair(t, func(site *hadoop.Site) {
		require.NoError(t, os.MkdirAll(site.ConfDir(), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(site.ConfDir(), "fair-scheduler.xml"), []byte(`<allocations><queue name="root">
			<aclAdministerApps>yarn</aclAdministerApps><queue name="default"/><queue name="prod"><weight>3</weight><queue name="etl"/></queue>
			</queue></allocations>`), 0o644))
		maps.Copy(site.Files["yarn-site.xml"], hadoop.Settings{"yarn.acl.enable": "true",
			"yarn.resourcemanager.scheduler.class": "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler"})
	})
	p.submit("load", "root.prod.etl", untilGate)
	p.await("nodes", `"numContainers":1,`)
	p.same("etl", "application -list", 0)
	p.same("etl", "queue -status root.prod.etl", 0, `((?:MinResource|MaxResource|SteadyFairShare) : ).*`)
	require.Regexp(t, `\| +root.prod.etl +\| +root.prod.etl +\| RUNNING `, p.same("etl", "queue -list all", 0, ownUsage))
	p.same("adhoc", "application -kill application_TS_0001", 1, `(\A)(?:Killing application .*\n)?`)
	p.same("adhoc", "rmadmin -refreshQueues", 255)
	p.same("etl", "application -kill application_TS_0001", 0)
}

func TestTheYarnCommandAgreesWithYARNUnderFIFO(t *testing.T) {
	testpeer.Long(t)
	p := startYarnPair(t, func(site *hadoop.Site) {
		site.Files["yarn-site.xml"]["yarn.resourcemanager.scheduler.class"] = "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fifo.FifoScheduler"
	})
	p.submit("load", "default", untilGate)
	p.await("nodes", `"numContainers":1,`)
	p.same("etl", "queue -status default", 0, `(Queue Path : ).*`)
}
