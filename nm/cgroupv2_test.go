package nm_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/internal/testpeer"
	"github.com/clew/clew/nm"
	"github.com/clew/clew/nm/internal/cgroup"
)

// guestInit is the guest's first process.
const guestInit = `#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/bin CLEW_TEST_GUEST=1
mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t devtmpfs dev /dev; mount -t tmpfs -o mode=1777 tmp /tmp
mount -t cgroup2 cgroup /sys/fs/cgroup
ip link set lo up
/nm.test -test.v -test.parallel 1 -test.run '^Test(Limits|Cgroups|InAGuest)'
echo "status $?, groups left: [$(find /sys/fs/cgroup -mindepth 1 -type d)]"
poweroff -f
`

// inVirtualMachine reports whether this process is root in the guest of TestUnderCgroupsV2, whose cgroups are all its own.
func inVirtualMachine() bool { return os.Getenv("CLEW_TEST_GUEST") == "1" }

// TestUnderCgroupsV2 runs this package's tests of limits on a kernel that has v2 alone, whatever the machine has.
func TestUnderCgroupsV2(t *testing.T) {
	testpeer.Long(t)
	if runtime.GOARCH != "amd64" {
		t.Skip("the guest is an x86-64 machine")
	}
	qemu, guest := testpeer.Program(t, "qemu-system-x86_64"), filepath.Join(testpeer.Dir(), "guest")
	busybox, err := os.ReadFile(filepath.Join(guest, "busybox"))
	if err != nil {
		testpeer.Missing(t, "there is no kernel and busybox in "+guest+": scripts/guest fetches them")
	}
	root := t.TempDir()
	for _, dir := range []string{".", "bin", "dev", "etc", "proc", "sys", "tmp"} {
		require.NoError(t, os.MkdirAll(filepath.Join(root, dir), 0o755))
	}
	for name, content := range map[string]string{
		"init": guestInit, "bin/busybox": string(busybox), "etc/group": "root:x:0:\nnogroup:x:65534:\n",
		"etc/passwd": "root:x:0:0::/:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n",
	} {
		require.NoError(t, os.WriteFile(filepath.Join(root, name), []byte(content), 0o755))
	}
	ctx, cancel := context.WithTimeout(t.Context(), 15*time.Minute)
	defer cancel()
	run := func(name string, args ...string) string {
		cmd := exec.CommandContext(ctx, name, args...)
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", output)
		return string(output)
	}
	image := filepath.Join(t.TempDir(), "image")
	run("go", "test", "-c", "-o", filepath.Join(root, "nm.test"), ".")
	run("sh", "-c", `cd "$0" && chmod -R a+rX . && find . | bin/busybox cpio -o -H newc -R 0:0 >"$1"`, root, image)
	console := run(qemu, "-m", "1024", "-nographic", "-no-reboot", "-nic", "none", "-kernel", filepath.Join(guest, "vmlinuz"),
		"-initrd", image, "-append", "console=ttyS0 loglevel=1 panic=-1")
	t.Log(console)
	require.True(t, strings.Contains(console, "status 0, groups left: []"), "the guest's tests failed")
	require.Contains(t, console, "--- PASS: TestInAGuestAServiceRestartsInItsSubgroup")
	require.NotContains(t, console, "--- SKIP")
}

// guestRig has a new cgroup, as systemd would delegate one, and the name that its node will use there.
func guestRig(t *testing.T, unit string) (r *rig, home, name string) {
	if !inVirtualMachine() {
		t.Skip("it rearranges cgroups, so only TestUnderCgroupsV2 runs it")
	}
	home = "/sys/fs/cgroup/" + unit
	require.NoError(t, os.WriteFile("/sys/fs/cgroup/cgroup.subtree_control", []byte("+memory +cpu"), 0))
	require.NoError(t, os.Mkdir(home, 0o755))
	t.Cleanup(func() { eventually(t, func() bool { return cgroup.Group{Memory: home}.Remove() == nil }) })
	r = newRig(t)
	r.options.Limits.Cgroups = nm.CgroupsRequired
	return r, home, cgroup.Name(r.options.DataDir)
}

// startingIn returns a program that runs this one in a cgroup, as a user.
func startingIn(t *testing.T, group, user string) string {
	path := filepath.Join(t.TempDir(), "start")
	script := fmt.Sprintf("#!/bin/sh\necho $$ >%s/cgroup.procs\nexec su %s -c 'exec \"$0\" \"$@\"' -- %s \"$@\"\n", group, user, self(t))
	require.NoError(t, os.WriteFile(path, []byte(script), 0o755))
	return path
}

func TestInAGuestAUserWithAScopeHasLimits(t *testing.T) {
	r, home, name := guestRig(t, "user.scope")
	require.NoError(t, exec.Command("chown", "-R", "nobody", home, filepath.Dir(filepath.Dir(r.options.DataDir))).Run())
	t.Cleanup(func() { // After the node has shut down.
		left, _ := filepath.Glob(home + "/clew-*")
		require.Empty(t, left)
		passed, _ := os.ReadFile(home + "/cgroup.subtree_control")
		require.Empty(t, strings.TrimSpace(string(passed)))
	})
	r.startProcess(startingIn(t, home, "nobody"), nil)
	id := r.launch(sh("id -un; cat /proc/self/cgroup /proc/$PPID/cgroup; "+touch(100)+"sleep 60"), sized(64, 1))
	requireKilledForMemory(t, r.exit(id), 64)
	require.Equal(t, fmt.Sprintf("nobody\n0::/user.scope/%s/%s\n0::/user.scope/%[1]s-daemons\n", name, id), r.stdout(id))
}

func TestInAGuestAServiceRestartsInItsSubgroup(t *testing.T) {
	r, home, name := guestRig(t, "clew.service")
	leaf := filepath.Join(home, name+"-daemons")
	require.Contains(t, r.refusedStart(startingIn(t, home, "root")), "DelegateSubgroup="+filepath.Base(leaf))

	require.NoError(t, os.Mkdir(leaf, 0o755))
	kill := r.startProcess(startingIn(t, leaf, "root"), nil)
	id := r.launch(sh(untilReleased+touch(100)+"sleep 60"), sized(64, 1))
	r.reported(id, "running")
	kill()
	r.startProcess(startingIn(t, leaf, "root"), nil)
	require.DirExists(t, filepath.Join(home, name, id))
	r.release(id)
	requireKilledForMemory(t, r.exit(id), 64)
}

func TestInAGuestASharedGroupIsLeftAlone(t *testing.T) {
	r, home, _ := guestRig(t, "session.scope")
	shell := exec.Command("sleep", "600")
	require.NoError(t, shell.Start())
	defer func() { _, _ = shell.Process.Kill(), shell.Wait() }()
	require.NoError(t, os.WriteFile(home+"/cgroup.procs", fmt.Append(nil, shell.Process.Pid), 0))
	require.Contains(t, r.refusedStart(startingIn(t, home, "root")), "shares "+home+" with other processes")

	r.options.Limits.Cgroups = nm.CgroupsIfPossible
	r.startProcess(startingIn(t, home, "root"), nil)
	id := r.launch(sh("cat /proc/self/cgroup; "+touch(100)+"sleep 60"), sized(64, 1))
	requireKilledForMemory(t, r.exit(id), 64)
	require.Equal(t, "0::/session.scope\n", r.stdout(id))
}

// refusedStart returns what a node manager says that does not start.
func (r *rig) refusedStart(executable string) string {
	options, err := json.Marshal(r.options)
	require.NoError(r.t, err)
	output, err := exec.Command(executable, "nm", string(options)).CombinedOutput()
	require.Error(r.t, err)
	return string(output)
}
