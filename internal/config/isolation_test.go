package config

import (
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/require"
)

func nodeSite(pairs ...string) fstest.MapFS {
	return fstest.MapFS{"yarn-site.xml": properties(nm, pairs...)}
}

func TestKeysOfIsolationAndHealth(t *testing.T) {
	loaded := mustLoad(t, nodeSite(
		"clew.container.cgroups=Required", "pmem-check-enabled=false", "resource.percentage-physical-cpu-limit=80", "resource-monitor.interval-ms=3000",
		"linux-container-executor.cgroups.strict-resource-usage=true", "linux-container-executor.nonsecure-mode.limit-users=true",
		"resource-plugins=yarn.io/gpu", "resource-plugins.gpu.allowed-gpu-devices=0:0, 3:4", "resource-plugins.gpu.path-to-discovery-executables=/opt/bin",
		"disk-health-checker.disk-utilization-watermark-low-per-disk-percentage=85", "disk-health-checker.interval-ms=1000",
		"disk-health-checker.min-free-space-per-disk-mb=10", "disk-health-checker.min-free-space-per-disk-watermark-high-mb=20",
		"health-checker.scripts=fan,net", "health-checker.interval-ms=5000", "health-checker.fan.path=/bin/fan", "health-checker.fan.opts=-p,secret word",
		"health-checker.net.path=/bin/net", "health-checker.net.interval-ms=7000", "health-checker.net.timeout-ms=9000",
	))
	require.Empty(t, loaded.Warnings)
	require.Empty(t, loaded.Ignored)
	require.Equal(t, Node{
		Limits: Limits{Cgroups: "required", IgnoreMemory: true, CPUPercent: 80, StrictCPU: true, SampleInterval: 3 * time.Second},
		Users:  Users{RunAs: "nobody"},
		GPUs:   GPUs{Required: true, Indices: []int{0, 3}, Program: "/opt/bin"},
		Disk:   DiskCheck{Interval: time.Second, FullPercent: 90, LowPercent: 85, MinFreeMB: 10, HighFreeMB: 20},
		HealthScripts: []HealthScript{
			{Path: "/bin/fan", Args: []string{"-p", "secret word"}, Interval: 5 * time.Second},
			{Path: "/bin/net", Interval: 7 * time.Second, Timeout: 9 * time.Second},
		},
	}, loaded.Node)
	require.NotContains(t, loaded.Cluster.String(), "secret")

	const user = "linux-container-executor.nonsecure-mode.local-user=yarn"
	require.Equal(t, "yarn", mustLoad(t, nodeSite(user)).Node.Users.RunAs)
	require.Empty(t, mustLoad(t, nodeSite(user, "linux-container-executor.nonsecure-mode.limit-users=false")).Node.Users.RunAs)
}

func TestWrongKeysOfIsolationAndHealth(t *testing.T) {
	for pair, want := range map[string]string{
		"clew.container.cgroups=v2":                                       "write auto, off or required",
		"resource.percentage-physical-cpu-limit=0":                        "from 1 to 100",
		"resource-plugins.gpu.allowed-gpu-devices=0:0,0:1":                "different GPUs",
		"disk-health-checker.max-disk-utilization-per-disk-percentage=.9": "from 1 to 100",
		"disk-health-checker.interval-ms=0":                               "out of range",
		"health-checker.script.path=check.sh":                             "absolute path",
		"health-checker.scripts=a,b,c,d,e":                                "the limit is 4",
	} {
		_, err := LoadFS(nodeSite(pair))
		require.ErrorContains(t, err, want, pair)
	}
	for pair, want := range map[string]string{
		"disk-health-checker.disk-utilization-watermark-low-per-disk-percentage=95": "above the limit of 90",
		"health-checker.scripts=fan":    "health-checker.fan.path",
		"resource-plugins=yarn.io/fpga": "no plugin",
	} {
		require.ErrorContains(t, Problems(mustLoad(t, nodeSite(pair)).Warnings), want, pair)
	}
}

func TestUsersComeFromTheExecutorsFile(t *testing.T) {
	file := func(content string) fstest.MapFS { return fstest.MapFS{executorFile: {Data: []byte(content)}} }
	loaded := mustLoad(t, file("\uFEFFbanned.users = hdfs, yarn\r\nmin.user.id=1000#the first person\r\n[docker]\r\nfeature.tc.enabled=false\r\nallowed.system.users=bin"))
	require.Equal(t, Users{MinUID: 1000, Allowed: []string{"bin"}, Banned: []string{"hdfs", "yarn"}}, loaded.Node.Users)
	require.ErrorContains(t, Problems(loaded.Ignored), "feature.tc.enabled")
	require.Zero(t, mustLoad(t, file("banned.users=#none\nallowed.system.users=##none\n")).Node.Users)
	_, err := LoadFS(file("\nmin.user.id=-1"))
	require.ErrorContains(t, err, "container-executor.cfg:2")
}
