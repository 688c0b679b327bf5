package nm_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/nm"
)

// usersRig has a data folder that other users can reach. It leaves starting the node to the caller.
func usersRig(t *testing.T, users nm.Users) *rig {
	if os.Geteuid() != 0 {
		t.Skip("only root can run containers as other users")
	}
	t.Parallel()
	r := newRig(t)
	r.options.Users, r.options.DataDir = users, filepath.Join(filepath.Dir(r.options.DataDir), "data")
	require.NoError(t, os.Chmod(filepath.Dir(r.options.DataDir), 0o711))
	require.NoError(t, os.Chmod(filepath.Dir(filepath.Dir(r.options.DataDir)), 0o711))
	return r
}

// runFor runs a container of a new application to its end, and returns its exit and output.
func (r *rig) runFor(user string, spec *api.LaunchSpec) (*api.Exit, string) {
	r.granted++
	app := cluster.AppID{Cluster: attempt.App.Cluster, Sequence: 100 + int32(r.granted)}
	id := cluster.ContainerID{Attempt: cluster.AttemptID{App: app, Number: 1}, Epoch: 1, Sequence: 1}.String()
	start := r.grant(spec, func(c *api.Claims) { c.Subject, c.User = id, user })
	r.order(&api.Order{Body: &api.Order_Launch_{Launch: &api.Order_Launch{ContainerId: id, Token: start.GetToken(), Spec: spec, MasterToken: "token"}}})
	exit := r.exit(id)
	output, _ := os.ReadFile(filepath.Join(r.options.DataDir, "userlogs", app.String(), id, "stdout"))
	return exit, string(output)
}

func TestAContainerHasItsSubmittersRightsAndNoOthers(t *testing.T) {
	r := usersRig(t, nm.Users{AsSubmitter: true})
	r.startNode()
	spec := sh(`echo own >note; echo own >$LOCAL_DIRS/note; cat in/f >$LOG_DIRS/note; echo $$ >/dev/stdout; `+untilReleased, r.upload("in/f", []byte("sent")))
	spec.Credentials = []byte("secret")
	first := r.launch(spec, func(c *api.Claims) { c.User = "daemon" })
	pid := r.firstPid(first)
	app := filepath.Join(r.options.DataDir, "usercache/daemon/appcache", attempt.App.String())
	private := []string{
		filepath.Join(app, first, "note"), filepath.Join(app, first, "container_tokens"), filepath.Join(app, "local", "note"),
		filepath.Join(r.logDir(first), "note"), filepath.Join(r.logDir(first), "stdout"), fmt.Sprintf("/proc/%d/environ", pid),
	}
	localized, err := filepath.EvalSymlinks(filepath.Join(app, first, "in/f"))
	require.NoError(t, err)
	private = append(private, localized)
	readable := func(user string, paths ...string) []string {
		_, output := r.runFor(user, &api.LaunchSpec{Arguments: append([]string{"sh", "-c", `for f; do cat "$f" >/dev/null && echo "$f"; done`, "-"}, paths...)})
		return strings.Fields(output)
	}
	require.Equal(t, private, readable("daemon", private...))
	require.Empty(t, readable("nobody", private...))

	var nodes []string
	for _, name := range []string{"node.db", "supervisor/journal"} {
		nodes = append(nodes, filepath.Join(r.options.DataDir, name))
		require.FileExists(t, nodes[len(nodes)-1])
	}
	require.Empty(t, readable("daemon", nodes...))

	// No folder in which the node will write is the user's to change, and root's groups are gone.
	exit, output := r.runFor("nobody", &api.LaunchSpec{Shell: []string{
		`id -un; id -G; cat {{CLEW_MASTER_TOKEN_FILE}}; touch tmp/x; find .. ../.. ../../.. ../../../.. <LOG_DIR>/.. <LOG_DIR>/../.. -maxdepth 0 -writable`,
	}})
	require.Zero(t, exit.GetStatus(), exit)
	require.Equal(t, "nobody\n65534\ntoken\n", output)

	r.release(first)
	require.Zero(t, r.exit(first).GetStatus())
	eventually(t, absent(filepath.Join(app, first)))
}

func TestAProgramIsFoundWithTheSubmittersRights(t *testing.T) {
	r := usersRig(t, nm.Users{AsSubmitter: true})
	r.startNode()
	dir := filepath.Dir(r.options.DataDir)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "true"), []byte("#!/bin/false\n"), 0o700))
	exit, _ := r.runFor("nobody", &api.LaunchSpec{Arguments: []string{"true"}, Environment: map[string]string{"PATH": dir + ":/usr/bin:/bin"}})
	require.Zero(t, exit.GetStatus(), exit)

	require.NoError(t, os.WriteFile(filepath.Join(dir, "unreadable"), []byte("#!/private\n"), 0o711))
	exit, _ = r.runFor("nobody", &api.LaunchSpec{Arguments: []string{filepath.Join(dir, "unreadable")}})
	require.Equal(t, api.ExitReason_EXIT_REASON_LAUNCH_FAILED, exit.GetReason())
	require.NotContains(t, exit.GetDiagnostics(), "/private")
}

func TestWhoMayRunIsTheOperatorsChoice(t *testing.T) {
	for name, test := range map[string]struct {
		users nm.Users
		want  map[string]string // By submitter: the account, or words of the refusal.
	}{
		"by default": {nm.Users{AsSubmitter: true}, map[string]string{
			"daemon": "daemon\n", "root": "--allow-root", "ada": `no account "ada"`, "0": `no account "0"`, "": `no account ""`,
		}},
		"with lists": {nm.Users{AsSubmitter: true, MinUID: 1000, Allowed: []string{"root", "bin", "nobody"}, Banned: []string{"nobody"}}, map[string]string{
			"root": "root\n", "bin": "bin\n", "daemon": "below its min.user.id of 1000", "nobody": "banned.users",
		}},
		"as one": {nm.Users{AsSubmitter: true, RunAs: "nobody"}, map[string]string{"root": "nobody\n", "ada": "nobody\n"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := usersRig(t, test.users)
			r.startNode()
			for user, want := range test.want {
				exit, output := r.runFor(user, sh("id -un"))
				if strings.HasSuffix(want, "\n") {
					require.Equal(t, want, output, exit)
				} else {
					require.Equal(t, api.ExitReason_EXIT_REASON_LAUNCH_FAILED, exit.GetReason(), user)
					require.Contains(t, exit.GetDiagnostics(), want)
				}
			}
		})
	}
}

func TestANodeForOtherUsersNeedsRootAndAFolderOfRoots(t *testing.T) {
	options := newRig(t).options
	options.Users.RunAs = "no-such-user"
	_, err := nm.Start(t.Context(), options)
	require.ErrorContains(t, err, "correct --run-as")

	options.Users.RunAs = "daemon"
	require.NoError(t, os.Chmod(options.DataDir, 0o777))
	_, err = nm.Start(t.Context(), options)
	require.ErrorContains(t, err, map[bool]string{true: "could act as root", false: "only root can"}[os.Geteuid() == 0])
}
