package servicefile

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"
)

const secret = "hunter2-secret"

func ownEnv(name string) (string, bool) { return secret, name == "TOKEN" || name == "STORE_DIR" }

// read puts a file beside a program and an archive, and reads it from that folder.
func read(t *testing.T, content string) (*File, error) {
	t.Chdir(t.TempDir())
	for name, content := range map[string]string{"s.yaml": content, "web": "#!/bin/sh\n", "site.tgz": ""} {
		require.NoError(t, os.WriteFile(name, []byte(content), 0o755))
	}
	return Read("s.yaml", ownEnv)
}

func requireMessage(t *testing.T, text string, got proto.Message) {
	t.Helper()
	want := got.ProtoReflect().New().Interface()
	require.NoError(t, prototext.Unmarshal([]byte(text), want))
	require.Empty(t, cmp.Diff(want, got, protocmp.Transform()))
}

const everyKey = `name: shop
queue: online
label: ssd
priority: 3
tags: [café]
viewers: "*"
modifiers: [bob, "@ops"]
lifetime: 1d12h
master-memory: 1G
x-small: &small {memory: 128, drain: 0, count: 9}
components:
  db:
    <<: *small
    count: 1
    command: exec db --port $CLEW_PORT_SQL
    ports: {sql: 5432}
  load:
    command: [load, "${endpoints.db.sql}", "${user.home}", "$${port.none}"]
    after: db
    ready: exited
  web:
    count: 010
    memory: 1.5 GiB
    vcores: 2
    resources: {yarn.io/gpu: 1}
    label: edge
    files: [web, "https://user:pw@example.org/a/b.txt?sig=1#conf/b"]
    archives: [site.tgz#site]
    command: [./web, --port, "${port.http}"]
    env:
      TOKEN:
      VERSION: 1.10
      DEBUG: no
      EMPTY: ""
    ports: [admin, http]
    after: [db, load]
    ready: {http: "/healthz?deep", port: http, interval: 5s, timeout: 2m}
    restart: {when: on-failure, retries: 0, backoff: 2m}
    spread: preferred
    replace: stop-first
    grace: 1m
`

func TestEveryKeyAndDefault(t *testing.T) {
	file, err := read(t, everyKey)
	require.NoError(t, err)
	requireMessage(t, `queue: "online" label: "ssd" priority: 3 tags: "café" lifetime_ms: 129600000 master_resource {memory_mb: 1024 vcores: 1}
		view_acl {everyone: true} modify_acl {users: "bob" groups: "ops"}`, file.Submission)
	requireMessage(t, `name: "shop"
		components {name: "db" count: 1 resource {memory_mb: 128 vcores: 1} command: ["sh", "-c", "exec db --port $CLEW_PORT_SQL"] ports {name: "sql" number: 5432}
			readiness {kind: KIND_TCP port: "sql" interval_ms: 2000 timeout_ms: 60000} restart {backoff_ms: 1000 max_backoff_ms: 60000}
			spread: SPREAD_REQUIRED stop_first: true grace_ms: 10000}
		components {name: "load" count: 1 resource {memory_mb: 512 vcores: 1} command: ["load", "${endpoints.db.sql}", "${user.home}", "$${port.none}"] after: "db"
			readiness {kind: KIND_EXITED interval_ms: 2000 timeout_ms: 60000} restart {when: WHEN_ON_FAILURE backoff_ms: 1000 max_backoff_ms: 60000}
			drain_ms: 2000 grace_ms: 10000}
		components {name: "web" count: 10 resource {memory_mb: 1536 vcores: 2 named {key: "yarn.io/gpu" value: 1}} label: "edge" command: ["./web", "--port", "${port.http}"]
			files {name: "web" source_name: "web" url: "web" type: FILE_TYPE_FILE executable: true size_bytes: 10}
			files {name: "conf/b" source_name: "b.txt" url: "https://example.org/a/b.txt" type: FILE_TYPE_FILE}
			files {name: "site" source_name: "site.tgz" url: "site.tgz" type: FILE_TYPE_ARCHIVE executable: true}
			environment [{key: "TOKEN"}, {key: "VERSION"}, {key: "DEBUG"}, {key: "EMPTY"}] ports [{name: "admin"}, {name: "http"}] after: ["db", "load"]
			readiness {kind: KIND_HTTP port: "http" path: "/healthz?deep" interval_ms: 5000 timeout_ms: 120000}
			restart {when: WHEN_ON_FAILURE retries: 0 backoff_ms: 120000 max_backoff_ms: 120000} spread: SPREAD_PREFERRED stop_first: true drain_ms: 2000 grace_ms: 60000}`,
		file.Public())
	web := file.Spec.GetComponents()[2]
	require.Equal(t, map[string]string{"TOKEN": secret, "VERSION": "1.10", "DEBUG": "no", "EMPTY": ""}, web.GetEnvironment())
	require.Equal(t, "https://user:pw@example.org/a/b.txt?sig=1", web.GetFiles()[1].GetUrl())
	require.Len(t, file.Uploads, 2)
}

func TestAServiceTakesTheURLsThatAJobTakes(t *testing.T) {
	const start = "name: shop\ncomponents:\n  web:\n    command: serve\n    files: "
	for url, name := range map[string]string{
		"hdfs://namenode.invalid:8020/a/b": "b", "hdfs:///a/b": "b", "file:///a/b": "b", "https://h.invalid/a%20b?x=/y": "a b",
		"s3://bucket/a/100%": "100%", "s3a://bucket/a/b": "b",
	} {
		file, err := read(t, start+fmt.Sprintf("[%q]\n", url))
		if assert.NoError(t, err, url) {
			got := file.Spec.GetComponents()[0].GetFiles()[0]
			assert.Equal(t, []string{url, name}, []string{got.GetUrl(), got.GetName()})
		}
	}
	for url, want := range map[string]string{"s3://bucket/prefix/": "is a folder", "ftp://ada:" + secret + "@h.invalid/a": "cannot fetch"} {
		_, err := read(t, start+fmt.Sprintf("[%q]\n", url))
		if assert.ErrorContains(t, err, want) {
			assert.NotContains(t, err.Error(), secret)
		}
	}
}

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	clean, err := read(t, everyKey)
	require.NoError(t, err)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(everyKey)
	require.NoError(t, err)
	for name, content := range map[string]string{
		"BOM": "\ufeff" + everyKey, "CRLF": strings.ReplaceAll(everyKey, "\n", "\r\n"), "UTF-16": utf16,
		"no last newline": strings.TrimSpace(everyKey), "document marks": "---\n" + everyKey + "---\n", "trailing blanks": strings.ReplaceAll(everyKey, "\n", "  \n"),
	} {
		file, err := read(t, content)
		require.NoError(t, err, name)
		assert.True(t, proto.Equal(clean.Spec, file.Spec) && proto.Equal(clean.Submission, file.Submission), name)
	}
}

func aliasBomb() string {
	content := "x-0: &a0 [x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		content += fmt.Sprintf("x-%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 8))
	}
	return content
}

func TestErrorsNameTheLineAndTheCause(t *testing.T) {
	const start = "name: shop\ncomponents:\n  web:\n    command: serve\n"
	for content, want := range map[string]string{
		"":                                "s.yaml:1: the file is empty",
		"- a\n":                           "s.yaml:1: give keys and values",
		"name: shop\n":                    "s.yaml:1: the file lacks the key `components`",
		"name: My Shop\ncomponents: {}\n": `s.yaml:1: name: "My Shop" is not a name`,
		"name: shop\ncomponents:\n  - name: web\n": "s.yaml:2: components: give components by name",
		"name: shop\ncomponents:\n  web:\n":        "s.yaml:3: components.web.command: a command is needed",
		start + "    conut: 2\n":                   `s.yaml:5: components.web: unknown key "conut"; did you mean "count"?`,
		start + "    replicas: 2\n":                `s.yaml:5: components.web: unknown key "replicas"; did you mean "count"?`,
		start + "    image: nginx\n":               `s.yaml:5: components.web: unknown key "image"; the keys here are after, archives,`,
		start + "    command: again\n":             `s.yaml:5: components.web: "command" is given twice, first on line 4`,
		start + "    count: two\n":                 `s.yaml:5: components.web.count: "two" is not a whole number`,
		start + "    count:\n":                     "s.yaml:5: components.web.count: the value is missing",
		start + "    count: 1001\n":                "s.yaml:5: components.web.count: a component has 0 to 1000 instances",
		start + "    memory: 2\n":                  "s.yaml:5: components.web.memory: an instance needs at least 64 MB, not 2; a bare number is in MB",
		start + "    memory: 1.024\n":              `s.yaml:5: components.web.memory: "1.024" is not a size`,
		start + "    grace: 10\n":                  `s.yaml:5: components.web.grace: "10" is not a length of time`,
		start + "    restart: on_failure\n":        `s.yaml:5: components.web.restart: unknown value "on_failure"; did you mean "on-failure"?`,
		start + "    ports: [8080]\n":              "s.yaml:5: components.web.ports: a port needs a name",
		start + "    ready: {http: /}\n":           "s.yaml:5: components.web.ready: this check needs a port",
		start + "    after: [wbe]\n":               `s.yaml:5: components.web.after: there is no component "wbe"; did you mean "web"?`,
		start + "    files: [missing]\n":           `s.yaml:5: components.web.files: the file "missing" does not exist`,
		start + "    archives: [web]\n":            `s.yaml:5: components.web.archives: "web" would not be unpacked`,
		start + "    files: [web#../up]\n":         `s.yaml:5: components.web.files: "../up" needs a source, and a name inside`,
		start + "    env: {UNSET: }\n":             "s.yaml:5: components.web.env.UNSET: it has no value, here or in your environment",
		start + "    env: {CLEW_HOST: x}\n":        "s.yaml:5: components.web.env.CLEW_HOST: the names that start with CLEW_ are clew's",
		start + "    env: {A: \"${port.x}\"}\n":    `s.yaml:5: components.web.env.A: ${port.x}: there is no port "x"`,
		start + "    env: {A: \"${prot.x}\"}\n":    "did you mean ${port.x}?",
		start + "\tcount: 2\n":                     "s.yaml:5: the line is indented with a tab",
		start + "    \u00a0count: 2\n":             "s.yaml:5: the line has a no-break space",
		start + "    count:\u00a02\n":              "s.yaml:5: the line has a no-break space",
		"```yaml\n" + start + "```\n":              "s.yaml:1: the line is a Markdown fence",
		start + "    label: caf\xe9\n":             "s.yaml:5: the text is not UTF-8",
		start + "    after: [a, ${port.x}]\n":      "s.yaml:5: did not find expected ',' or ']'; close each bracket, and inside brackets put quotes",
		start + "---\nname: other\n":               "s.yaml:5: a second document starts here",
		"x-a: &a [*a]\n":                           "s.yaml:1: values are nested more than 32 deep",
		aliasBomb():                                "with its aliases written out, the file is larger than 4 MiB",
		start + strings.Repeat("#\n", 200<<10):     "s.yaml is larger than a service's file may be",

		start + "    ports: {http: 80}\n    replace: start-first\n":                        "s.yaml:5: components.web.ports.http: two processes of one host cannot share port 80",
		start + "    ports: [http]\n    ready: {http: \"http://other/\"}\n":                "s.yaml:6: components.web.ready.http: give a path on the instance",
		start + "    ports: [http]\n    ready: {http: /, command: x}\n":                    "s.yaml:6: components.web.ready.command: give only one of",
		start + "    ready: exited\n    restart: always\n":                                 "s.yaml:5: components.web.ready: an instance that is always restarted",
		start + "  db:\n    command: [./db]\n":                                             `s.yaml:6: components.db.command: an instance starts in a folder of its own, where "./db" is missing`,
		start + "    ports: [http]\n  db:\n    command: x ${endpoints.web.http}\n":         "s.yaml:7: components.db.command: ${endpoints.web.http}: it is known only once web is ready; add that to `after`",
		start + "    env:\n      BIG: " + strings.Repeat("x", 50<<10) + "\n":               "s.yaml:2: components: the commands, the environments and the lists of files take",
		start + "    after: a\n  a: {command: x, after: b}\n  b: {command: x, after: a}\n": "s.yaml:6: components.a.after: the start order has a cycle: a starts after b, which starts after a;",
	} {
		_, err := read(t, content)
		assert.ErrorContains(t, err, want)
	}
}

func TestErrorsQuoteNoSecret(t *testing.T) {
	for _, written := range []string{"A: !%s", "A: &%s", "A: *%s", "A: [%s]", "A: %s: x", "A: \"%s\\0\"", "- A=%s", "A=%s", "A=%s: x", "{A=%s}", "A: \"%s"} {
		_, err := read(t, "name: shop\ncomponents:\n  web:\n    command: serve\n    env:\n      "+fmt.Sprintf(written, secret)+"\n")
		if assert.ErrorContains(t, err, "s.yaml:", written) {
			assert.NotContains(t, err.Error(), secret, written)
		}
	}
}

func TestAllProblemsAreListedUpToALimit(t *testing.T) {
	content := "name: shop\ncomponents:\n"
	for i := range 13 {
		content += fmt.Sprintf("  c%d: {comand: x}\n", i)
	}
	_, err := read(t, content)
	require.Regexp(t, `^(s.yaml:\d+: .*did you mean "command"\?\n){10}and 3 more$`, err.Error())
}

func TestTheExamplesAreValid(t *testing.T) {
	paths, err := filepath.Glob("../../../examples/service/*/service.yaml")
	require.NoError(t, err)
	require.Len(t, paths, 2)
	for _, path := range paths {
		_, err := Read(path, ownEnv)
		require.NoError(t, err)
	}
}
