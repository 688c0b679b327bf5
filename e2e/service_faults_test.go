package e2e

import (
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/testpeer"
)

// serviceFile writes a service with one component, whose keys are given inside braces.
func (c *testCluster) serviceFile(name, keys string) string {
	return c.write(name+".yaml", "name: "+name+"\ncomponents:\n  main: {memory: 64, drain: 0, "+keys+"}\n")
}

func TestAServiceThatCannotStartSaysWhy(t *testing.T) {
	t.Parallel()
	c := newSandbox(t).withEnv("PASSWORD=hunter2-secret").up()
	const quick = "restart: {retries: 0}, "
	type attempt struct {
		process *process
		cause   string
	}
	var attempts []attempt
	for name, test := range map[string]struct{ keys, cause string }{
		"crashes": {`restart: {backoff: 100ms}, env: {PASSWORD: , URL: "swordfish@${instance.host}"}, command: "echo no database at $URL for $PASSWORD >&2; exit 3"`,
			`after 3 tries\): exited with code 3; its standard error ends:\nno database at \$\{CLEW_SECRET\}127.0.0.1 for \$\{PASSWORD\}`},
		"deaf": {quick + `ports: [http], ready: {http: /, timeout: 2s}, command: "echo warming up >&2; exec sleep 600"`,
			`warming up\nclew: main-0 was not ready for 2s \(ready.timeout\): nothing listens on 127.0.0.1:\d+`},
		"unchecked": {quick + `ready: {command: "echo no quorum; exit 7", timeout: 2s}, command: [sleep, 600]`, `its check ended with exit status 7, and wrote:\nno quorum`},
		"missing":   {quick + `command: [no-such-program]`, `"no-such-program": executable file not found in \$PATH; install it on the nodes`},
		"daemon":    {quick + `command: "sleep 600 &"`, `a program must stay in the foreground`},
		"unfetched": {quick + `command: [sleep, 600], files: ["file://` + c.path("absent") + `"]`, `could not be launched on .*absent`},
		"huge":      {`vcores: 9999, command: [sleep, 600]`, `the manager refuses the containers of main: .*9999`},
	} {
		attempts = append(attempts, attempt{c.start("service", "start", c.serviceFile(name, test.keys)), test.cause})
	}
	for _, a := range attempts {
		r := a.process.wait()
		require.Equal(t, 1, r.status)
		require.Regexp(t, `(?s)\nclew: the service \S+ \(application_\S+\) has ended: the service did not start: .*`+a.cause, r.stderr)
	}
	status := c.service("status", "crashes")
	require.Equal(t, api.ServicePhase_SERVICE_PHASE_FAILED, status.GetPhase())
	c.awaitClosed(status.GetApplicationId())
	require.Contains(t, c.must("explain", status.GetApplicationId()), "no database")
	require.Equal(t, "[]\n", c.must("service", "list", "--json"))
	require.Equal(t, len(attempts), strings.Count(c.must("service", "list", "--all"), "FAILED"))

	log, err := os.ReadFile(c.path("data", "log", "commits.db"))
	require.NoError(t, err)
	require.True(t, strings.Contains(string(log), "no database"), "the log can be searched")
	require.False(t, strings.Contains(string(log), "hunter2") || strings.Contains(string(log), "swordfish"), "the log holds a secret")
}

func TestServiceOrderReferencesRestartsAndRollback(t *testing.T) {
	t.Parallel()
	c := up(t)
	file := c.write("shop.yaml", `name: shop
x-common: &common {memory: 64, drain: 0, env: {DIR: `+c.dir+`}, restart: {backoff: 100ms}}
components:
  app:
    <<: *common
    after: [db, migrate]
    command: [sh, -c, 'cd $DIR; echo "app $0" >> story; trap "sleep 0.3; echo app stops >> story; exit" TERM; while sleep 0.1; do :; done', one]
  migrate:
    <<: *common
    restart: on-failure
    after: [db]
    ready: exited
    command: echo migrate ${endpoints.db.sql} $(cat $CLEW_ENDPOINTS/db.sql) >> $DIR/story
  db:
    <<: *common
    ports: [sql]
    ready: {command: "test -e $DIR/healthy", interval: 100ms}
    command: cd $DIR; echo $CLEW_INSTANCE $CLEW_HOST:$CLEW_PORT_SQL >> story; touch healthy; trap "echo db stops >> story; exit" TERM; while sleep 0.1; do :; done
`)
	status := c.service("start", file)
	id, address := status.GetApplicationId(), strings.TrimSpace(c.must("service", "endpoints", "shop", "db", "sql"))
	c.killServiceMaster(id)

	require.NoError(t, os.Remove(c.path("healthy")))
	c.awaitService("shop", "db is unready", func(s *api.ServiceStatus) bool {
		return serviceInstances(s)[0].GetPhase() == api.InstancePhase_INSTANCE_PHASE_UNREADY && s.GetPhase() == api.ServicePhase_SERVICE_PHASE_DEGRADED
	})
	c.refused("no ready instance", "service", "endpoints", "shop", "db")
	c.write("healthy", "")

	c.signalContainer(serviceContainers(status)[2], syscall.SIGKILL)
	c.awaitService(id, "app has restarted", func(s *api.ServiceStatus) bool {
		return s.GetPhase() == api.ServicePhase_SERVICE_PHASE_READY && serviceInstances(s)[2].GetRestarts() == 1
	})

	c.editFile(file, "one]", "two]\n    replace: stop-first")
	c.editFile(file, "name: shop", "name: shop\nqueue: other")
	upgraded := c.clew("service", "upgrade", file)
	require.Zero(t, upgraded.status, upgraded.stderr)
	require.Contains(t, upgraded.stderr, "an upgrade leaves `queue` as it is")
	require.NotContains(t, upgraded.stderr, "migrate", "it did not run again")
	require.Contains(t, c.clew("service", "upgrade", file).stderr, "Nothing has changed since version 2")
	require.EqualValues(t, 1, c.service("rollback", "shop").GetVersion())
	c.must("service", "stop", "shop")

	story, err := os.ReadFile(c.path("story"))
	require.NoError(t, err)
	require.Equal(t, []string{"db-0 " + address, "migrate " + address + " " + address, "app one", "app one", "app stops", "app two", "app one", "app stops", "app stops", "db stops"},
		strings.Split(strings.TrimSpace(string(story)), "\n"))
}

func TestServicesNamesAndRights(t *testing.T) {
	t.Parallel()
	c := up(t)
	alice, bob := c.as("--user", "alice"), c.as("--user", "bob")
	file := c.serviceFile("web", "command: [sleep, 600]")
	alice.must("service", "start", file)
	alice.refused("you have a service named web already", "service", "start", file)
	alice.refused("did you mean web?", "service", "status", "wbe")
	alice.refused(`did you mean "main"?`, "service", "scale", "web", "mian=2")
	alice.refused("not a component and a count", "service", "scale", "web", "main=+1")
	alice.refused(`there is no port "http"`, "service", "endpoints", "web", "main", "http")
	alice.refused("no earlier version", "service", "rollback", "web")
	alice.refused("is not a service", "service", "status", alice.detach("--", "true"))

	bob.refused("bob has no service named \"web\"; did you mean alice/web?", "service", "upgrade", file)
	for _, args := range [][]string{{"status", "alice/web"}, {"scale", "alice/web", "main=0"}, {"upgrade", "alice/web", file}, {"stop", "alice/web"}} {
		bob.refused("bob may not", slices.Concat([]string{"service"}, args)...)
	}
	require.Regexp(t, `web +alice +UNKNOWN`, bob.must("service", "list"))
	require.Regexp(t, `web +alice +READY +1/1 +1 +application_`, alice.must("service", "list"))

	require.EqualValues(t, 2, c.service("scale", "alice/web", "main=2").GetComponents()[0].GetReady())
	require.Contains(t, c.service("stop", "alice/web").GetMessage(), "stopped by ")
	alice.refused("has ended: stopped by", "service", "scale", "web", "main=1")
	alice.must("service", "stop", "web")
}

func TestAViewerCannotChangeAService(t *testing.T) {
	t.Parallel()
	c := up(t)
	file := c.write("web.yaml", "name: web\nviewers: [bob]\nmodifiers: [carol]\ncomponents: {main: {memory: 64, ports: [http], ready: running, command: [sleep, 600]}}\n")
	c.as("--user", "alice").must("service", "start", file)
	bob := c.as("--user", "bob")
	require.Contains(t, bob.must("service", "endpoints", "alice/web"), "main-0")
	for _, args := range [][]string{{"scale", "alice/web", "main=0"}, {"upgrade", "alice/web", file}, {"rollback", "alice/web"}, {"stop", "alice/web"}} {
		bob.refused("only a user who may modify the application", slices.Concat([]string{"service"}, args)...)
	}
	carol := c.as("--user", "carol")
	carol.refused("only alice may upgrade", "service", "upgrade", "alice/web", file)
	carol.must("service", "stop", "alice/web")
}

func TestShortLivedServices(t *testing.T) {
	t.Parallel()
	c := up(t)
	timed := strings.TrimSpace(c.must("service", "start", "--detach", c.write("timed.yaml", "name: timed\nlifetime: 2s\ncomponents: {main: {command: [sleep, 600]}}\n")))
	require.Equal(t, api.ServicePhase_SERVICE_PHASE_STOPPED, c.awaitService(c.service("start", c.serviceFile("batch", "count: 2, ready: exited, command: ['true']")).GetName(),
		"its work is done", func(s *api.ServiceStatus) bool { return s.GetVersion() == 0 }).GetPhase())
	require.Contains(t, c.awaitClosed(timed).GetDiagnostics(), "lifetime")
	require.Equal(t, api.ServicePhase_SERVICE_PHASE_KILLED, c.service("status", "timed").GetPhase())
}

func TestServiceRepeatsNoWorkThatEndedWithNoMaster(t *testing.T) {
	t.Parallel()
	c := up(t)
	id := strings.TrimSpace(c.must("service", "start", "--detach", c.serviceFile("once",
		`ready: exited, command: "cd `+c.dir+`; echo run >> runs; until [ -e gate ]; do sleep 0.05; done"`)))
	eventually(t, "it runs", func() bool { _, err := os.Stat(c.path("runs")); return err == nil })
	c.awaitRunning(id, 2)
	c.signalContainer(c.containers(id)[0].GetId(), syscall.SIGSTOP)
	c.write("gate", "")
	c.awaitRunning(id, 1)
	c.killServiceMaster(id)

	app := c.awaitClosed(id)
	require.Equal(t, api.FinalStatus_FINAL_STATUS_SUCCEEDED, app.GetFinalStatus(), app.GetDiagnostics())
	require.EqualValues(t, 3, app.GetContainersGranted(), "two masters and one run")
}

func TestServiceOutlivesItsManagerAndManyMasters(t *testing.T) {
	testpeer.Long(t)
	t.Parallel()
	c := newSandbox(t).rm()
	c.startNode()
	status := c.service("start", c.serviceExample("web"))
	client := c.startServiceClient("web", "server", "http")
	c.manager.kill()
	client.awaitAnswers(webAnswers("Hello", 2, 1)...)
	c.startManager()
	for range 5 { // The cluster's default is two attempts.
		c.killServiceMaster(status.GetApplicationId())
		require.Equal(t, serviceContainers(status), serviceContainers(c.service("status", "web")))
	}

	frozen := serviceContainers(status)[0]
	client.awaitAnswers(webAnswers("Hello", 2, 1)...)
	client.stop()
	c.signalContainer(frozen, syscall.SIGSTOP)
	eventually(t, "the silent instance has left the endpoints", func() bool { return len(client.addresses()) == 1 })
	c.signalContainer(frozen, syscall.SIGCONT)
	eventually(t, "it is back", func() bool { return len(client.addresses()) == 2 })
}

func TestServiceOfManyInstances(t *testing.T) {
	testpeer.Long(t)
	c := up(t, "--node-vcores", "200", "--node-memory", "200000")
	status := c.service("start", c.serviceFile("many", "count: 100, ports: [a, b], ready: running, command: [sleep, 600]"))
	c.killServiceMaster(status.GetApplicationId())
	for _, port := range []string{"a", "b"} {
		require.Len(t, slices.Compact(slices.Sorted(strings.FieldsSeq(c.must("service", "endpoints", "many", "main", port)))), 100)
	}
	require.Len(t, serviceInstances(c.service("scale", "many", "main=1")), 1)
}
