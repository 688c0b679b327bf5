package e2e

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/clew/clew/api"
	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/internal/testpeer"
)

type auditVerdict struct {
	OK                                   bool
	BadSlot, HeadSlot, NotedSlot         uint64
	HeadHash, MbSeconds                  string
	Events, Applications, ForeignRecords uint64
}

func (s *sandbox) verified(flags ...string) (verdict auditVerdict) {
	s.t.Helper()
	require.NoError(s.t, json.Unmarshal([]byte(s.must(append([]string{"audit", "verify", "--json"}, flags...)...)), &verdict))
	require.True(s.t, verdict.OK)
	return verdict
}

// fails is refused for a command that also prints a report, or a daemon's log.
func (s *sandbox) fails(words string, args ...string) {
	s.t.Helper()
	r := s.clew(args...)
	require.Equal(s.t, 1, r.status, "clew %q: %s", args, r.stderr)
	require.Contains(s.t, r.stderr, words, "clew %q", args)
}

func (s *sandbox) stateAt(slot uint64, flags ...string) *api.State {
	state := &api.State{}
	require.NoError(s.t, protojson.Unmarshal([]byte(s.must(append([]string{"state", "--json", "--at", fmt.Sprint(slot)}, flags...)...)), state))
	return state
}

// finish runs applications to their ends.
func (c *testCluster) finish(count int) (ids []string) {
	for range count {
		ids = append(ids, c.detach("--", "true"))
	}
	for _, id := range ids {
		require.Equal(c.t, api.FinalStatus_FINAL_STATUS_SUCCEEDED, c.awaitClosed(id).GetFinalStatus())
	}
	return ids
}

// statuses is what users are told of applications.
func (c *testCluster) statuses(ids []string) (all []string) {
	for _, id := range ids {
		c.report(id) // Waits out a rebuild.
		all = append(all, c.must("application", "-status", id))
	}
	return all
}

func (c *testCluster) stopManager() {
	c.t.Helper()
	r := c.manager.stop()
	require.Zero(c.t, r.status, r.stderr)
}

// damageCommit changes one byte of the commit that submitted an application, in a stopped manager's log, and returns its slot.
func damageCommit(t *testing.T, data, id string) uint64 {
	store, err := eventlog.OpenEmbeddedReadOnly(filepath.Join(data, "log"))
	require.NoError(t, err)
	var commit eventlog.Commit
	for reader := eventlog.NewReader(store, eventlog.Position{}); !bytes.Contains(commit.Payload, []byte(id)); {
		commit, err = reader.Next(t.Context())
		require.NoError(t, err)
	}
	require.NoError(t, store.Close())
	path := filepath.Join(data, "log", "commits.db")
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	changed := bytes.Clone(commit.Payload)
	changed[len(changed)-1]++
	require.NoError(t, os.WriteFile(path, bytes.ReplaceAll(content, commit.Payload, changed), 0o600)) // Freed pages hold copies.
	return uint64(commit.Slot)
}

func TestAuditReadsThroughTheManagerOrWithoutIt(t *testing.T) {
	const secret = "correct-horse-battery"
	c := up(t)
	c.awaitClosed(c.detach("-n", "2", "--env", "PASSWORD="+secret, "--", "true"))
	live := c.verified()
	require.EqualValues(t, 1, live.Applications)
	usage := decodeJSON[[]struct{ MbSeconds json.Number }](t, c.must("usage", "--by", "user", "--json"))
	require.Equal(t, usage[0].MbSeconds.String(), live.MbSeconds)
	exported := c.must("audit", "export")

	user := c.write("user.token", c.must("token", "--user", "etl", "--data", c.data))
	for _, args := range [][]string{{"audit", "verify"}, {"audit", "export"}, {"backup", "stolen"}} {
		c.refused("etl may not read the whole log", append(args, "--token-file", user)...)
	}
	c.refused("drop --data", "audit", "verify", "--data", c.data)
	c.refused("--kafka is empty", "audit", "verify", "--kafka", "")
	c.refused("unexpected argument", "audit", "verfy")
	c.refused("64 hexadecimal digits", "audit", "verify", "--head", "")
	c.refused("give the earlier time first", "audit", "export", "--since", "1h", "--until", "2h")
	c.stopManager()

	c.refused("give --data DIR", "audit", "verify")
	stopped := c.verified("--data", c.data, "--head", live.HeadHash)
	require.Equal(t, live.HeadSlot, stopped.NotedSlot)
	require.Contains(t, c.must("audit", "verify", "--data", c.data), stopped.HeadHash)
	c.fails("not in the chain", "audit", "verify", "--data", c.data, "--head", strings.Repeat("0", 64))

	whole := c.withEnv("TZ=Asia/Tokyo").must("audit", "export", "--data", c.data)
	require.True(t, strings.HasPrefix(whole, exported), "the same events give the same bytes")
	require.EqualValues(t, stopped.Events, strings.Count(whole, "\n"))
	require.NotContains(t, whole, secret)
	for skip := range 3 {
		require.NotContains(t, whole, base64.StdEncoding.EncodeToString([]byte(secret[skip:skip+15])))
	}
}

func TestDamagedProjectionsAreReportedAndRebuilt(t *testing.T) {
	c := up(t)
	ids := c.finish(3)
	before := c.statuses(ids)
	c.stopManager()
	require.NoError(t, filepath.WalkDir(c.path("data", "projections"), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		return os.WriteFile(path, []byte("overwritten by mistake"), 0o600)
	}))
	c.startManager()
	require.Equal(t, before, c.statuses(ids))
	require.Contains(t, c.manager.stderr.String(), "rebuilding the projections")
}

func TestAnotherProducersLineIsSkippedAndCounted(t *testing.T) {
	broker := testpeer.SharedKafka(t).Addr
	topic := []string{"--kafka", broker, "--topic", "foreign"}
	c := up(t, topic...)
	ids := c.finish(3)
	c.stopManager()
	produce(t, broker, "foreign", []byte("hello from the console producer"))
	c.startManager()
	ids = append(ids, c.finish(1)...)
	before := c.statuses(ids)
	require.Regexp(t, `(?m)^clew_\w*foreign\w*(\{.*\})? 1$`, c.get("/metrics", c.adminToken()).stdout)
	c.stopManager()

	require.NoError(t, os.RemoveAll(c.path("data", "projections")))
	c.startManager()
	require.Equal(t, before, c.statuses(ids))
	for _, verdict := range []auditVerdict{c.verified(), c.verified(topic...)} {
		require.Equal(t, []uint64{4, 1}, []uint64{verdict.Applications, verdict.ForeignRecords})
	}
}

func TestAChangedByteIsNamedAndWhatPrecedesItIsSalvaged(t *testing.T) {
	c := up(t)
	ids := append(c.finish(1), c.finish(2)...)
	before := c.statuses(ids)
	c.stopManager()
	slot := damageCommit(t, c.data, ids[1])
	named := fmt.Sprintf("slot %d ", slot)
	r := c.clew("audit", "verify", "--json", "--data", c.data)
	require.Equal(t, 1, r.status)
	require.Contains(t, r.stderr, named)
	verdict := decodeJSON[auditVerdict](t, r.stdout)
	require.Equal(t, []any{false, slot, slot - 1}, []any{verdict.OK, verdict.BadSlot, verdict.HeadSlot})

	c.startManager() // Its projections are past the damage.
	require.Equal(t, before, c.statuses(ids))
	lost := c.finish(1)[0]
	c.fails(named, "audit", "verify")
	c.fails(named, "backup", c.path("backup"), "--data", c.data)
	c.stopManager()
	require.NoError(t, os.RemoveAll(c.path("data", "projections")))
	c.fails(named, c.managerArgs...)

	c.refused("already has a log", "log", "salvage", "--data", c.data, "--to", c.data)
	require.NoError(t, os.Rename(c.data, c.path("damaged")))
	said := c.must("log", "salvage", "--data", c.path("damaged"), "--to", c.data)
	require.Contains(t, said, "everything from "+named)
	require.Contains(t, said, fmt.Sprintf("3 submissions, from %s to %s", ids[1], lost))
	require.NoError(t, os.Rename(c.path("damaged", "nodes"), c.path("data", "nodes")))
	c.startManager()
	require.Equal(t, before[:1], c.statuses(ids[:1]))
	c.finish(1)
	require.Equal(t, slot-1, c.verified("--head", verdict.HeadHash).NotedSlot)
}

func TestALogThatDoesNotOpenIsSalvaged(t *testing.T) {
	c := up(t)
	ids := c.finish(2)
	before := c.statuses(ids)
	c.stopManager()
	file, err := os.OpenFile(c.path("data", "log", "commits.db"), os.O_WRONLY, 0)
	require.NoError(t, err)
	_, err = file.Write(make([]byte, 2*os.Getpagesize()))
	require.NoError(t, err)
	require.NoError(t, file.Close())
	c.fails("header cannot be read", "audit", "verify", "--data", c.data)

	require.NoError(t, os.Rename(c.data, c.path("damaged")))
	require.Contains(t, c.must("log", "salvage", "--data", c.path("damaged"), "--to", c.data), "a search of the file")
	c.startManager()
	require.Equal(t, before, c.statuses(ids))
}

func TestABackupFromAfterTheDamagedCommitLosesNothing(t *testing.T) {
	c := up(t)
	ids := append(c.finish(1), c.finish(1)...)
	c.must("backup", c.path("backup"), "--data", c.data)
	c.finish(1)
	c.stopManager()
	whole := c.verified("--data", c.data)
	damageCommit(t, c.data, ids[0])
	c.must("backup", c.path("backup"), "--data", c.data)
	require.NoError(t, os.Rename(c.path("data", "log"), c.path("damaged")))
	c.must("restore", c.path("backup"), "--data", c.data, "--keep-running")
	require.Equal(t, whole, c.verified("--data", c.data))
}

func TestABackupOfALiveClusterRestoresItsHistoryKeyAndUploads(t *testing.T) {
	c := newSandbox(t).rm()
	backup := c.path("backup")
	c.refused("--key-file", "backup", backup)
	require.NoDirExists(t, backup)
	r := c.clew("backup", backup, "--without-key")
	require.Zero(t, r.status, r.stderr)
	require.Contains(t, r.stderr, "lacks the cluster key")
	require.NoFileExists(t, filepath.Join(backup, "cluster.key"))

	// With no node, it is still waiting when the backup is made. It needs the key and the upload to run.
	id := c.detach("--file", c.write("words", "from the upload"), "--env", "SEALED=from the log", "--", "sh", "-c", `echo "$(cat words), $SEALED"`)
	require.Contains(t, c.withEnv("CLEW_TOKEN_FILE=").must("backup", backup, "--data", c.data), "Uploads:    1\n")
	c.stopManager()
	require.Contains(t, c.must("backup", backup, "--data", c.data), "Backed up")
	require.Equal(t, c.verified("--data", c.data), c.verified("--data", backup))
	c.fails("is a backup", "rm", "--data", backup, "--listen", "127.0.0.1:0")
	c.refused("already has a log", "restore", backup, "--data", c.data)

	require.NoError(t, os.RemoveAll(c.data))
	c.must("restore", backup, "--data", c.data, "--keep-running")
	c.startManager()
	c.startNode()
	require.Equal(t, api.FinalStatus_FINAL_STATUS_SUCCEEDED, c.awaitClosed(id).GetFinalStatus(), "the client's token is from before")
	require.Contains(t, c.must("logs", "-applicationId", id), "from the upload, from the log")
}

// pidTask notes its process id in a file, and runs until another file exists.
func pidTask(pids, until string) []string {
	return []string{"--", "sh", "-c", `echo $$ >> "$0"; until [ -e "$1" ]; do sleep 0.05; done`, pids, until}
}

func (s *sandbox) awaitPIDs(path string, count int) (pids []int) {
	eventually(s.t, fmt.Sprint(count, " tasks have started"), func() bool {
		content, _ := os.ReadFile(path)
		pids = nil
		for _, field := range strings.Fields(string(content)) {
			pid, _ := strconv.Atoi(field)
			pids = append(pids, pid)
		}
		return len(pids) >= count
	})
	require.Len(s.t, pids, count)
	return pids
}

func TestNodesThatAreAheadOfARestoredLogStopTheirContainersAndJoinAgain(t *testing.T) {
	c := newSandbox(t).rm()
	c.startNode()
	kept := c.finish(1)[0]
	old, done := c.detach(pidTask(c.path("old"), c.path("never"))...), c.detach(pidTask(c.path("done"), c.path("end"))...)
	c.awaitRunning(old, 2)
	c.awaitRunning(done, 2)
	c.must("backup", c.path("backup"), "--data", c.data)
	c.write("end", "")
	c.awaitClosed(done)
	forgotten := c.finish(1)[0]
	c.detach(pidTask(c.path("late"), c.path("never"))...)
	strays := append(c.awaitPIDs(c.path("old"), 1), c.awaitPIDs(c.path("late"), 1)...)
	c.manager.kill()

	require.NoError(t, os.RemoveAll(c.data))
	said := c.must("restore", c.path("backup"), "--data", c.data)
	require.Contains(t, said, "1 node and 4 containers")
	c.startManager()
	for _, pid := range strays {
		eventually(t, "the node has stopped what it ran", func() bool { return syscall.Kill(pid, 0) != nil })
	}
	for _, id := range []string{old, done} {
		app := c.awaitClosed(id)
		require.Contains(t, said, "Killed:     "+id)
		require.Equal(t, api.ApplicationState_APPLICATION_STATE_KILLED, app.GetState())
		require.Contains(t, app.GetDiagnostics(), "restored")
	}
	// The node refuses the ids of applications that it has seen end.
	fresh := c.finish(1)[0]
	require.Contains(t, said, "Next id:    "+fresh)
	c.awaitPIDs(c.path("done"), 1)
	for range 2 {
		c.refused("lost when the log was restored", "application", "-status", forgotten)
		require.Equal(t, []string{fresh, done, old, kept}, regexp.MustCompile(`(?m)^application_\w+`).FindAllString(c.must("application", "-list", "-appStates", "ALL"), -1))
		require.NotContains(t, c.manager.stderr.String(), "damaged")
		c.stopManager()
		c.startManager()
	}
	c.must("usage", "--by", "app")
	c.verified()
}

func TestContainersRunOnThroughARestoreOfAStoppedClusterAndAMigration(t *testing.T) {
	t.Parallel()
	broker := testpeer.SharedKafka(t).Addr
	topic := []string{"--kafka", broker, "--topic", "migrated"}
	c := newSandbox(t).rm()
	c.startNode()
	ids := c.finish(1)
	before := c.statuses(ids)
	running := c.detach(pidTask(c.path("pids"), c.path("end"))...)
	c.awaitRunning(running, 2)
	migrate := append([]string{"log", "migrate", "--data", c.data}, topic...)
	c.refused("stop it first", migrate...)
	c.stopManager()
	c.must("backup", c.path("backup"), "--data", c.data)
	require.NoError(t, os.RemoveAll(c.data))
	c.must("restore", c.path("backup"), "--data", c.data, "--keep-running")
	c.startManager()
	c.finish(1)
	c.stopManager()

	// A stray record at the start moves every offset, so the projections' cursor is wrong.
	created, err := eventlog.OpenKafka(t.Context(), eventlog.KafkaOptions{Brokers: []string{broker}, Topic: "migrated"})
	require.NoError(t, err)
	require.NoError(t, created.Close())
	produce(t, broker, "migrated", []byte("a test message"))
	head := c.verified("--data", c.data).HeadHash
	require.Contains(t, c.must(migrate...), head)
	for _, args := range [][]string{c.managerArgs, migrate, {"backup", c.path("backup"), "--data", c.data}, {"state", "--data", c.data}} {
		c.fails("has moved to Kafka; give "+strings.Join(topic, " "), args...)
	}

	settings := c.write("client.properties", "security.protocol=PLAINTEXT\nssl.key.password=hunter2\n")
	c.managerArgs = append(append(c.managerArgs, topic...), "--kafka-config", settings)
	c.startManager()
	require.Equal(t, before, c.statuses(ids))
	require.Contains(t, c.manager.stderr.String(), "another copy of the log")
	require.Contains(t, c.manager.stderr.String(), "ssl.key.password is ignored")
	require.NotContains(t, c.manager.stderr.String(), "hunter2")
	c.write("end", "")
	require.Len(t, c.awaitClosed(running).GetAttempts(), 1)
	c.awaitPIDs(c.path("pids"), 1)
	c.verified("--head", head)
	c.fails("TLS", append([]string{"audit", "verify", "--kafka-config", c.write("tls.properties", "security.protocol=SSL")}, topic...)...)

	// The same backup goes on from the topic, and goes into a new one.
	c.must(append([]string{"backup", c.path("backup"), "--data", c.data}, topic...)...)
	c.stopManager()
	c.refused("already has a log", append([]string{"restore", c.path("backup"), "--data", c.data}, topic...)...)
	c.must("restore", c.path("backup"), "--data", c.data, "--kafka", broker, "--topic", "restored")
	c.managerArgs = append(c.managerArgs, "--topic", "restored")
	c.startManager()
	require.Equal(t, before, c.statuses(ids))
	c.finish(1)

	c.stopManager()
	produce(t, broker, "restored", append(consume(t, broker, "restored")[0], 0))
	restored := []string{"--kafka", broker, "--topic", "restored"}
	c.fails("does not match its checksum", append([]string{"audit", "verify"}, restored...)...)
	c.must(append([]string{"log", "salvage", "--data", c.data, "--to", c.path("new"), "--to-topic", "salvaged"}, restored...)...)
	require.EqualValues(t, 4, c.verified("--kafka", broker, "--topic", "salvaged").Applications)
}
