package config

import (
	"encoding/xml"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
)

// properties writes a file with one property on each line from the second on. Each is given as key=value.
func properties(prefix string, pairs ...string) *fstest.MapFile {
	var b strings.Builder
	b.WriteString("<configuration>\n")
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		if !strings.HasPrefix(key, "yarn.") && !strings.HasPrefix(key, "clew.") {
			key = prefix + key
		}
		b.WriteString("<property><name>" + key + "</name><value>")
		_ = xml.EscapeText(&b, []byte(value))
		b.WriteString("</value></property>\n")
	}
	return &fstest.MapFile{Data: []byte(b.String() + "</configuration>")}
}

func site(pairs ...string) fstest.MapFS {
	return fstest.MapFS{"yarn-site.xml": properties("", pairs...)}
}

func mustLoad(t *testing.T, files fstest.MapFS) *Loaded {
	t.Helper()
	loaded, err := LoadFS(files)
	require.NoError(t, err)
	return loaded
}

// loadClean also requires that nothing is warned about or ignored.
func loadClean(t *testing.T, files fstest.MapFS) *api.Config {
	t.Helper()
	loaded := mustLoad(t, files)
	require.Empty(t, loaded.Warnings)
	require.Empty(t, loaded.Ignored)
	return loaded.Cluster
}

func queueAt(t *testing.T, c *api.Config, path string) *api.QueueConfig {
	t.Helper()
	q := indexQueues(c.Root).byPath[path]
	require.NotNil(t, q, path)
	return q
}

// requireProto compares a message with one written in protobuf's text format.
func requireProto(t *testing.T, want string, got proto.Message) {
	t.Helper()
	expected := got.ProtoReflect().New().Interface()
	require.NoError(t, prototext.Unmarshal([]byte(want), expected))
	require.True(t, proto.Equal(expected, got), "want %v\n got %v", expected, got)
}

// rules gives each placement rule as: who, target, options, fallback.
func rules(c *api.Config) []string {
	var lines []string
	for _, r := range c.PlacementRules {
		words := []string{describeACL(r.Match), r.ApplicationName, r.Queue}
		for i, on := range []bool{r.Reject, r.OnlyIfUnspecified, r.Create, r.CreateParents} {
			if on {
				words = append(words, []string{"reject", "if-unspecified", "create", "parents"}[i])
			}
		}
		if r.Fallback != 0 {
			words = append(words, strings.TrimPrefix(r.Fallback.String(), "PLACEMENT_FALLBACK_"), r.DefaultQueue)
		}
		lines = append(lines, strings.Join(strings.Fields(strings.Join(words, " ")), " "))
	}
	return lines
}

func requireRefused(t *testing.T, cases map[string]fstest.MapFS) {
	t.Helper()
	for want, files := range cases {
		_, err := LoadFS(files)
		require.ErrorContains(t, err, want, "wanted: %s", want)
		var problems Problems
		require.ErrorAs(t, err, &problems)
		for _, p := range problems {
			require.NotEmpty(t, p.File, "names no file: %v", p)
			require.Contains(t, p.Message, "; ", "gives no remedy")
		}
	}
}

func requireWarned(t *testing.T, cases map[string]fstest.MapFS) {
	t.Helper()
	for want, files := range cases {
		warnings := mustLoad(t, files).Warnings
		require.Len(t, warnings, 1, want)
		require.ErrorContains(t, warnings[0], want)
	}
}

func TestWithoutFilesNoLimitSurprises(t *testing.T) {
	loaded := Default()
	c := loaded.Cluster
	require.Equal(t, api.Policy_POLICY_FIFO, c.Policy)
	require.False(t, c.MemoryOnly)
	requireProto(t, "memory_mb:128 vcores:1", c.MinimumAllocation)
	requireProto(t, "memory_mb:128 vcores:1", c.AllocationStep)
	requireProto(t, "", c.MaximumAllocation)
	requireProto(t, "", c.AdminAcl)
	require.EqualValues(t, math.MaxInt32, c.MaxPriority)
	require.Equal(t, []int32{2, 100}, []int32{c.DefaultMaxAttempts, c.GlobalMaxAttempts})
	require.Equal(t, []int64{5000, 30_000, 900_000, 600_000}, []int64{c.NodeHeartbeatMs, c.NodeExpiryMs, c.MasterExpiryMs, c.GrantExpiryMs})
	leaf := queueAt(t, c, "root.default")
	require.Equal(t, 0.5, leaf.GetMaxMasterShare())
	require.True(t, leaf.AdmitFirstMaster)
	require.Equal(t, []string{"everyone %specified REJECT", "everyone root.default REJECT"}, rules(c))
	require.Empty(t, c.Settings)
	require.Zero(t, loaded.Manager)
	require.Zero(t, loaded.Node)
}

func TestExplicitFIFOIsYARNs(t *testing.T) {
	c := loadClean(t, site(rm+"scheduler.class="+schedulerPackage+"fifo.FifoScheduler"))
	require.True(t, c.MemoryOnly)
	requireProto(t, "memory_mb:1024 vcores:1", c.MinimumAllocation)
	requireProto(t, "memory_mb:8192 vcores:4", c.MaximumAllocation)
	require.Zero(t, c.MaxPriority)
	require.EqualValues(t, 2, c.GlobalMaxAttempts)
	require.Nil(t, queueAt(t, c, "root.default").MaxMasterShare)
	require.Equal(t, []string{"everyone root.default REJECT"}, rules(c))
}

func TestChoiceOfPolicy(t *testing.T) {
	both := capacity(halves()...)
	both[fairFile] = fair("")[fairFile]
	loaded := mustLoad(t, both)
	require.Equal(t, api.Policy_POLICY_CAPACITY, loaded.Cluster.Policy)
	require.ErrorContains(t, Problems(loaded.Ignored), "fair-scheduler.xml: the whole file is for another policy")

	both["yarn-site.xml"] = properties("", rm+"scheduler.class=\n  "+schedulerPackage+"fair.FairScheduler\n")
	require.Equal(t, api.Policy_POLICY_FAIR, mustLoad(t, both).Cluster.Policy)
	require.Equal(t, api.Policy_POLICY_FAIR, loadClean(t, fair("")).Policy)
	inSite := fstest.MapFS{"yarn-site.xml": properties(capacityPrefix, halves()...)}
	require.Equal(t, api.Policy_POLICY_CAPACITY, loadClean(t, inSite).Policy)
}

func TestClusterSettings(t *testing.T) {
	files := site("yarn.scheduler.minimum-allocation-mb=768", "yarn.acl.enable=true", "yarn.admin.acl=bo,al ops", rm+"am.max-attempts=5",
		"yarn.nm.liveness-monitor.expiry-interval-ms=3000", "clew.node-labels=red(exclusive=false), blue", "clew.locality.node-delay=3s")
	files["core-site.xml"] = properties("", "hadoop.user.group.static.mapping.overrides=u1=g2,g1; u2=;", "yarn.scheduler.minimum-allocation-mb=1")
	files["resource-types.xml"] = properties("", "yarn.resource-types=yarn.io/gpu, disk", "yarn.resource-types.yarn.io/gpu.maximum-allocation=8",
		"yarn.resource-types.vcores.maximum-allocation=16", "yarn.scheduler.maximum-allocation-vcores=2")
	c := loadClean(t, files)
	require.Equal(t, []string{"disk", "yarn.io/gpu"}, c.ResourceTypes)
	requireProto(t, "memory_mb:768 vcores:1", c.AllocationStep)
	requireProto(t, `vcores:16 named{key:"yarn.io/gpu" value:8}`, c.MaximumAllocation)
	require.True(t, c.AclsEnabled)
	requireProto(t, `users:["al","bo"] groups:"ops"`, c.AdminAcl)
	require.Equal(t, []int32{5, 5}, []int32{c.DefaultMaxAttempts, c.GlobalMaxAttempts})
	require.EqualValues(t, 1000, c.NodeHeartbeatMs, "a third of the expiry")
	require.EqualValues(t, 3000, c.NodeLocalityDelayMs)
	requireProto(t, `labels{name:"blue" exclusive:true} labels{name:"red"}
		user_groups{key:"u1" value{groups:["g2","g1"]}} user_groups{key:"u2" value{}}`, &api.Config{Labels: c.Labels, UserGroups: c.UserGroups})
}

func TestBadSiteSettings(t *testing.T) {
	requireRefused(t, map[string]fstest.MapFS{
		`yarn-site.xml:2: yarn.resourcemanager.scheduler.class: "Lottery" is not a known scheduler`: site(rm + "scheduler.class=Lottery"),
		"yarn-site.xml:1: malformed XML":         {"yarn-site.xml": {Data: []byte("<configuration>")}},
		"clew has no Kerberos":                   site("hadoop.security.authentication=Kerberos"),
		`"8g" is not a whole number`:             site("yarn.scheduler.maximum-allocation-mb=8g"),
		`"0" is out of range; write 1 or more`:   site("yarn.scheduler.minimum-allocation-mb=0"),
		"the least container, 128, is above":     site("yarn.scheduler.maximum-allocation-mb=100"),
		"from 1 to 2147483647":                   site(rm + "am.max-attempts=4294967296"),
		"a cycle of variables":                   site(rm+"am.max-attempts=${a}", "a=${b}", "b=${a}"),
		"${tries} is not set":                    site(rm + "am.max-attempts=${tries}"),
		"is not below the 30000 ms":              site(heartbeatKey + "=30000"),
		"vcores is built in":                     site("yarn.resource-types=vcores"),
		"gpu is listed twice":                    site("yarn.resource-types=gpu,gpu"),
		"is not a list of resource names":        site("yarn.resource-types=gpu disk"),
		"is not a unit":                          site("yarn.resource-types=disk", "yarn.resource-types.disk.units=GB"),
		"is not a list of labels":                site("clew.node-labels=red(shared)"),
		"declared twice":                         site("clew.node-labels=red,red"),
		"is not a mapping":                       site("hadoop.user.group.static.mapping.overrides=u1=g1,u2=g2"),
		"write 64k or more":                      site("clew.container.log-cap=100"),
		"is not a duration":                      site("clew.locality.rack-delay=1.5s"),
		"memory and vcores are built in":         site(nm + "resource-type.memory-mb=4096"),
		"leaves the node no room":                site(nm + "resource.cpu-vcores=0"),
		"is not an address":                      site(rm + "webapp.address=http://rm.invalid:8088"),
		"is not a host":                          site(rm + "hostname=rm.invalid:8088"),
		"no manager is named":                    site(rm + "ha.enabled=true"),
		"the manager b has no address":           site(rm+"ha.enabled=true", rm+"ha.rm-ids=a,b", rm+"hostname.a=a.invalid"),
		"is not in yarn.resourcemanager.ha.rm-i": site(rm+"ha.enabled=true", rm+"ha.rm-ids=a,b", rm+"ha.id=c"),
	})
}

func TestMisreadFormsGiveYARNsResultAndAWarning(t *testing.T) {
	requireWarned(t, map[string]fstest.MapFS{
		`yarn-site.xml:2: yarn.acl.enable: "yes" is not a boolean, so the default, false, applies`: site("yarn.acl.enable=yes"),
		`["bo"] are read as groups`:     site("yarn.admin.acl=al, bo"),
		"an invisible character":        site("yarn.admin.acl=al\u00a0ops"),
		"a * in a list":                 site("yarn.admin.acl=al,*"),
		"${admins} is not set":          site("yarn.admin.acl=${admins}"),
		"an empty value has no effect":  site("yarn.admin.acl=", "dfs.unrelated="),
		"so this is 0G":                 site("yarn.resource-types=disk", "yarn.resource-types.disk.units=G", nm+"resource-type.disk=500"),
		"not declared here":             site(nm + "resource-type.gpu=1"),
		"runs no topology script":       site("net.topology.script.file.name=racks.sh"),
		"so clew counts every resource": capacity(halves("yarn.resource-types=gpu")...),
	})
	c := mustLoad(t, site("yarn.acl.enable=yes", "yarn.admin.acl=al, bo")).Cluster
	require.False(t, c.AclsEnabled)
	requireProto(t, `users:"al" groups:"bo"`, c.AdminAcl)
}

func TestEachIgnoredKeyIsListedWithAReason(t *testing.T) {
	loaded := mustLoad(t, capacity(halves("root.a.max-capacity=60", "root.c.capacity=5", nm+"remote-app-log-dir-suffix=logs", rm+"resource-tracker.address=rm.invalid:8031",
		fairPrefix+"preemption=true", "clew.node-label=red", "yarn.share=50", "root.b.maximum-capacity=${yarn.share}")...))
	reasons := map[string]string{}
	for _, p := range loaded.Ignored {
		require.NotZero(t, p.Line)
		reasons[p.Key] = p.Message
	}
	require.Len(t, reasons, 6)
	require.Contains(t, reasons[capacityPrefix+"root.a.max-capacity"], "write maximum-capacity")
	require.Contains(t, reasons[capacityPrefix+"root.c.capacity"], "no listed queue")
	require.Contains(t, reasons[nm+"remote-app-log-dir-suffix"], "layout of clew")
	require.Contains(t, reasons[rm+"resource-tracker.address"], "web address")
	require.Contains(t, reasons[fairPrefix+"preemption"], "not Fair")
	require.Contains(t, reasons, "clew.node-label")
}

func TestSecretsStayOutOfSettingsAndMessages(t *testing.T) {
	t.Setenv("CLEW_TEST_ATTEMPTS", "7")
	c := loadClean(t, site(rm+"am.max-attempts=${env.CLEW_TEST_ATTEMPTS}", rm+"am.global.max-attempts=${most}${db.password}",
		"most=1", "db.password=2345", "fs.s3a.secret.key=hunter2"))
	require.Equal(t, []int32{7, 12345}, []int32{c.DefaultMaxAttempts, c.GlobalMaxAttempts})
	require.Equal(t, map[string]string{
		rm + "am.max-attempts": "${env.CLEW_TEST_ATTEMPTS}", rm + "am.global.max-attempts": "${most}${db.password}", "most": "1",
	}, c.Settings)

	_, err := LoadFS(site(rm+"am.max-attempts=${db.password}", "db.password=hunter2"))
	require.ErrorContains(t, err, `"${db.password}" is not a whole number`)
	require.NotContains(t, err.Error(), "hunter2")
}

func TestTextThatTheLogCannotHoldIsRefused(t *testing.T) {
	t.Setenv("CLEW_TEST_ADMIN", "andr\xe9")
	latin1 := capacity(halves("mapping-rule-format=json", "mapping-rule-json-file=rules.json")...)
	latin1["rules.json"] = &fstest.MapFile{Data: []byte(`{"rules":[{"type":"user","policy":"reject","matches":"andr` + "\xe9\"}]}")}
	requireRefused(t, map[string]fstest.MapFS{
		"variable in it is not UTF-8": site("yarn.admin.acl=${env.CLEW_TEST_ADMIN}"),
		`"rules.json" is not UTF-8`:   latin1,
	})
}

func TestDaemonSettings(t *testing.T) {
	files := site(rm+"hostname=rm.invalid", rm+"webapp.address=${"+rm+"hostname}:9000", rm+"bind-host=0.0.0.0",
		nm+"hostname=n1.invalid", nm+"address=${"+nm+"hostname}:45454", nm+"resource.memory-mb=4096", nm+"resource.cpu-vcores=-1",
		nm+"env-whitelist=PATH,\n LANG", nm+"sleep-delay-before-sigkill.ms=2000", nm+"node-labels.provider.configured-node-partition=red",
		"yarn.resource-types=disk", "yarn.resource-types.disk.units=G", nm+"resource-type.disk=2T", "clew.container.log-cap=10m", nm+"log.retain-seconds=60",
		"net.topology.node.switch.mapping.impl=org.apache.hadoop.net.TableMapping", "net.topology.table.file.name=racks")
	files["racks"] = &fstest.MapFile{Data: []byte("\ufeff# racks\r\nn1 /old\r\nn1\t/r1\r\n\r\nn2 /r2 # trailing\r\n")}
	loaded := mustLoad(t, files)
	require.Equal(t, Manager{Listen: "0.0.0.0:9000"}, loaded.Manager)
	require.Equal(t, Node{
		Managers: []string{"http://rm.invalid:9000"}, Listen: "n1.invalid:45454", Host: "n1.invalid", MemoryMB: 4096,
		Resources: map[string]int64{"disk": 2000}, Label: "red", Racks: map[string]string{"n1": "/r1"},
		EnvWhitelist: []string{"PATH", "LANG"}, KillGrace: 2 * time.Second, LogCapBytes: 10 << 20, LogRetention: time.Minute,
	}, loaded.Node)
	require.Equal(t, "/r1", loaded.Node.Rack("n0", "n1"))
	require.EqualError(t, Problems(loaded.Warnings), "racks:5: this line is skipped; write a host and a rack, and put comments on their own lines")

	loaded = mustLoad(t, site(rm+"ha.enabled=true", rm+"ha.rm-ids=a,b", rm+"ha.id=b", rm+"hostname.a=a.invalid", rm+"webapp.address.b=[::1]:9000"))
	require.Equal(t, "[::1]:9000", loaded.Manager.Listen)
	require.Equal(t, []string{"http://a.invalid:8088", "http://[::1]:9000"}, loaded.Node.Managers)

	loaded = mustLoad(t, site(rm+"webapp.address=${"+rm+"hostname}:9000"))
	require.Equal(t, "127.0.0.1:9000", loaded.Manager.Listen, "Hadoop's default of every interface must not creep in")
}

func TestLoadOfADirectory(t *testing.T) {
	dir := t.TempDir()
	_, err := Load(filepath.Join(dir, "absent"))
	require.ErrorIs(t, err, os.ErrNotExist)

	loaded, err := Load(dir)
	require.NoError(t, err)
	require.ErrorContains(t, Problems(loaded.Warnings), "built-in settings apply")

	require.NoError(t, os.WriteFile(filepath.Join(dir, "core-site.XML"), nil, 0o600))
	require.NoError(t, os.Symlink("absent", filepath.Join(dir, capacityFile)))
	loaded, err = Load(dir)
	require.NoError(t, err)
	require.EqualError(t, Problems(loaded.Warnings), "capacity-scheduler.xml: is a link to nothing, and is skipped; restore its target\n"+
		"core-site.XML: is not read; rename it to core-site.xml")

	file := filepath.Join(dir, "yarn-site.xml")
	require.NoError(t, os.WriteFile(file, nil, 0o600))
	_, err = Load(file)
	require.ErrorContains(t, err, "is not a directory")
	_, err = Load(dir)
	require.ErrorContains(t, err, dir+" is not valid:\nyarn-site.xml: malformed XML")
}

func manyQueues(parents, leaves int, more ...string) fstest.MapFS {
	names := func(prefix string, n int) (list []string) {
		for i := range n {
			list = append(list, fmt.Sprint(prefix, i))
		}
		return list
	}
	pairs := append(more, "root.queues="+strings.Join(names("p", parents), ","))
	for _, parent := range names("root.p", parents) {
		pairs = append(pairs, parent+".capacity=1w", parent+".queues="+strings.Join(names("q", leaves), ","))
	}
	return capacity(pairs...)
}

func TestSizeLimits(t *testing.T) {
	var users, deep []string
	for i := range 20_000 {
		users = append(users, fmt.Sprint("user", i))
	}
	for path := "root"; len(deep) <= maxQueueDepth; path += ".q" {
		deep = append(deep, path+".queues=q")
	}
	requireRefused(t, map[string]fstest.MapFS{
		"more than 50000 queues":     manyQueues(300, 300),
		"passes the limit of 16 MiB": manyQueues(30, 30, "root.acl_administer_queue="+strings.Join(users, ",")),
		"nest more than 20 deep":     capacity(deep...),
		"more than 10000 placement":  capacity(halves("queue-mappings=" + strings.Repeat("u:x:a,", maxRules+1))...),
	})
}

func BenchmarkLoadThousandQueues(b *testing.B) {
	files := manyQueues(20, 50)
	for b.Loop() {
		loaded, err := LoadFS(files)
		require.NoError(b, err)
		b.ReportMetric(float64(proto.Size(loaded.Cluster)), "logged-bytes")
	}
}
