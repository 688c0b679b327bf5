package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/clew/clew/internal/testpeer"
	"github.com/clew/clew/internal/testpeer/hadoop"
)

// yarnSide is a cluster, real YARN's or clew's, with its own yarn command.
type yarnSide struct {
	*sandbox
	site    *hadoop.Site
	program string
	stamp   string // In the middle of its ids.
	node    string
}

// yarnPair puts both through the same steps. In a step, TS stands for the cluster's stamp, and NODE for its node's id.
type yarnPair struct {
	t          *testing.T
	yarn, clew *yarnSide
}

func (s *sandbox) linkYarn() string {
	require.NoError(s.t, os.MkdirAll(s.path("bin"), 0o755))
	require.NoError(s.t, os.Symlink(binary, s.path("bin", "yarn")))
	return s.path("bin", "yarn")
}

func startYarnPair(t *testing.T, configure func(*hadoop.Site)) *yarnPair {
	p := &yarnPair{t: t}
	for _, side := range []**yarnSide{&p.yarn, &p.clew} {
		s := newSandbox(t)
		site := testpeer.Hadoop(t)
		maps.Copy(site.Files["yarn-site.xml"], hadoop.Settings{
			"yarn.admin.acl": "yarn", "yarn.cluster.max-application-priority": "10", "yarn.nodemanager.hostname": "localhost",
			"yarn.node-labels.enabled": "true", "yarn.node-labels.fs-store.root-dir": "file://" + s.path("labels"),
			"yarn.log-aggregation-enable": "true", "yarn.nodemanager.aux-services": "", "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": "200",
		})
		site.Files["core-site.xml"]["hadoop.user.group.static.mapping.overrides"] = "yarn=hadoop;etl=etl,analysts;adhoc=analysts"
		configure(site)
		*side = &yarnSide{sandbox: s.withEnv(site.Environment()...).withEnv("TZ=UTC"), site: site}
	}
	require.NoError(t, p.yarn.site.StartYARN(t.Context(), 1))
	require.NoError(t, p.clew.site.Write())
	p.clew.start("up", "--auth", "simple", "--data", p.clew.path("data")).awaitURL()
	p.yarn.program, p.clew.program = p.yarn.site.Script(), p.clew.linkYarn()
	p.each(func(side *yarnSide) {
		side.stamp = regexp.MustCompile(`"id":(\d+)`).FindStringSubmatch(side.rest(http.MethodGet, "info", ""))[1]
		side.node = regexp.MustCompile(`"id":"(.*?)"`).FindStringSubmatch(side.rest(http.MethodGet, "nodes", ""))[1]
	})
	return p
}

// in returns the same pair, for a subtest.
func (p *yarnPair) in(t *testing.T) *yarnPair { return &yarnPair{t: t, yarn: p.yarn, clew: p.clew} }

func (p *yarnPair) each(do func(*yarnSide)) {
	do(p.yarn)
	do(p.clew)
}

func (s *yarnSide) fill(text string) string {
	return strings.NewReplacer("TS", s.stamp, "NODE", s.node).Replace(text)
}

func (s *yarnSide) rest(method, path, body string) string {
	s.t.Helper()
	request, err := http.NewRequestWithContext(s.t.Context(), method,
		"http://"+s.site.WebAddress()+"/ws/v1/cluster/"+s.fill(path)+"?user.name=etl", strings.NewReader(body))
	require.NoError(s.t, err)
	request.Header.Set("Content-Type", "application/json")
	answer := (&testCluster{sandbox: s.sandbox}).send(request)
	require.Less(s.t, answer.status, 300, answer.stdout)
	return answer.stdout
}

// submit runs a shell command as a master that never registers.
func (p *yarnPair) submit(name, queue, command string) {
	p.each(func(side *yarnSide) {
		id := applicationID.FindString(side.rest(http.MethodPost, "apps/new-application", ""))
		quoted, err := json.Marshal(command)
		require.NoError(p.t, err)
		side.rest(http.MethodPost, "apps", fmt.Sprintf(`{"application-id":%q,"application-name":%q,"queue":%q,"application-type":"SHELL",
			"priority":1,"max-app-attempts":2,"resource":{"memory":1024,"vCores":1},"application-tags":{"tag":["nightly"]},
			"am-container-spec":{"commands":{"command":%s}}}`, id, name, queue, quoted))
	})
}

// await waits until both answer a route with something that matches.
func (p *yarnPair) await(path, pattern string) {
	p.t.Helper()
	p.each(func(side *yarnSide) {
		eventually(p.t, path+" matches "+pattern, func() bool { return regexp.MustCompile(pattern).MatchString(side.rest(http.MethodGet, path, "")) })
	})
}

func (s *yarnSide) begin(user string, args ...string) *process {
	return s.beginProgram(s.program, user, args...)
}

func (s *yarnSide) beginProgram(program, user string, args ...string) *process {
	command := exec.Command(program)
	for _, arg := range args {
		command.Args = append(command.Args, s.fill(arg))
	}
	command.Dir, command.Env = s.dir, s.withEnv("HADOOP_USER_NAME="+user).env
	return s.startCommand(command)
}

// yarnMasks hide what depends on the moment or the machine.
var yarnMasks = []struct{ pattern, mask string }{
	{`\b1\d{12}\b`, "MILLIS"},
	{`\w{3} \w{3} \d\d \d\d:\d\d:\d\d \+0000 \d{4}`, "DATE"},
	{`\w{3} \d\d/\w{3}/\d\d \d\d:\d\d:\d\d:\d{2,3}UTC`, "CLOCK"},
	{`\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}\+0000`, "EXPIRY"},
	{`RemainingTime : 7[12]\d\dseconds`, "RemainingTime : about two hours"},
	{`(Allocation : )[1-9]\d* MB-seconds, \d+ vcore-seconds`, "${1}SOME"},
	{`PMem:\d+ MB, VMem:\d+ MB, VCores:\d+\.[\dE-]+`, "UTILIZATION"},
	{`(localhost|127\.0\.0\.1)([:_])\d{5}`, "HOST${2}PORT"},
}

// anyOrder is the difference of a list, which YARN prints in the order of a hash table.
const anyOrder = "any order"

func (s *yarnSide) masked(text string, differences []string) string {
	text = strings.ReplaceAll(text, s.stamp, "TS")
	for _, m := range yarnMasks {
		text = regexp.MustCompile(m.pattern).ReplaceAllString(text, m.mask)
	}
	for _, pattern := range differences {
		if pattern == anyOrder {
			text = strings.Join(slices.Sorted(strings.Lines(text)), "")
			continue
		}
		text = regexp.MustCompile(pattern).ReplaceAllString(text, "${1}…")
	}
	return text
}

// same runs a line on both as a user, and compares the status and standard output, apart from what the
// patterns of known differences match. It returns clew's output.
func (p *yarnPair) same(user, line string, status int, differences ...string) string {
	p.t.Helper()
	theirs, ours := p.yarn.begin(user, strings.Fields(line)...).wait(), p.clew.begin(user, strings.Fields(line)...).wait()
	assert.Equal(p.t, status, theirs.status, "YARN's status for %s: %s", line, theirs.stderr)
	assert.Equal(p.t, status, ours.status, "clew's status for %s: %s", line, ours.stderr)
	assert.Equal(p.t, p.yarn.masked(theirs.stdout, differences), p.clew.masked(ours.stdout, differences), line)
	if status != 0 {
		assert.NotEmpty(p.t, ours.stderr, "clew says why: %s", line)
	}
	return ours.stdout
}
