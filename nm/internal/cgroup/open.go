package cgroup

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// leafSuffix follows the node's name in that of the group for its own processes. Under v2, a group
// cannot both hold processes and pass controllers on.
const leafSuffix = "-daemons"

// Name is that of the group of the node on a data folder, given by its real path.
func Name(dataDir string) string {
	sum := sha256.Sum256([]byte(dataDir))
	return fmt.Sprintf("clew-%x", sum[:6])
}

// process is shared by the nodes of one process.
var process struct {
	sync.Mutex
	open    int
	vacated Group  // The v2 group that it has left for a leaf.
	leaf    string // That leaf's folder.
}

// Open returns the node's group once it has seen that it can be used, or else says why not.
// After a success, call Close.
func Open(dataDir string, limits Limits) (Group, error) {
	process.Lock()
	defer process.Unlock()
	name := Name(dataDir)
	home, err := own()
	if err == nil && home.V2 {
		home, err = claimV2(home, name)
	} else if err == nil {
		home, err = claimV1(home)
	}
	if err != nil {
		return Group{}, err
	}
	group := home.Child(name)
	if err = group.try(limits); errors.Is(err, fs.ErrNotExist) { // The supervisor removed it meanwhile, with its last container.
		err = group.try(limits)
	}
	if err != nil {
		moveBack()
		return Group{}, err
	}
	process.open++
	return group, nil
}

// Close undoes what Open did to this process's place, unless another node or a container needs it.
func Close() {
	process.Lock()
	defer process.Unlock()
	process.open--
	moveBack()
}

func writable(dir, name string) bool {
	return dir != "" && unix.Access(dir, unix.W_OK) == nil && unix.Access(filepath.Join(dir, name), unix.W_OK) == nil
}

func claimV1(home Group) (Group, error) {
	if !writable(home.Memory, "tasks") {
		return home, fmt.Errorf("it may not write to %s; run it as root, or give its user that cgroup", home.Memory)
	}
	if !writable(home.CPU, "tasks") {
		home.CPU = ""
	}
	return home, nil
}

// wayBack is the v1 group that this process's threads may return to. A supervisor can be older than
// the node manager that called Open, and in another group.
var wayBack = sync.OnceValues(func() (Group, error) {
	home, err := own()
	if err != nil {
		return home, err
	}
	return claimV1(home)
})

// claimV2 makes the group that this process runs in pass its controllers on, if the process is alone there.
func claimV2(home Group, name string) (Group, error) {
	leaf := name + leafSuffix
	inLeaf := filepath.Base(home.Memory) == leaf
	if inLeaf { // An earlier node manager, or systemd, has made the move.
		home.Memory = filepath.Dir(home.Memory)
	}
	dir := home.Memory
	offered := strings.Fields(read(dir, "cgroup.controllers"))
	if home.CPU = ""; slices.Contains(offered, "cpu") {
		home.CPU = dir
	}
	isService := strings.HasSuffix(dir, ".service")
	remedy := "start it with systemd-run --scope -p Delegate=yes"
	if isService {
		remedy = "set Delegate=yes and DelegateSubgroup=" + leaf + " in its unit"
	}
	passed := strings.Fields(read(dir, subtreeFile))
	switch {
	case !slices.Contains(offered, "memory"):
		return home, fmt.Errorf("%s has no memory controller; %s", dir, remedy)
	case !writable(dir, subtreeFile):
		return home, fmt.Errorf("it may not write to %s; %s", dir, remedy)
	case slices.Contains(passed, "memory") && (home.CPU == "" || slices.Contains(passed, "cpu")):
		return home, nil
	case inLeaf || read(dir, "cgroup.type") == "": // The root has no type, and may keep its processes.
		return home, write(dir, subtreeFile, home.controllers("+"))
	case isService:
		return home, fmt.Errorf("systemd could not restart it in %s while containers have groups there; %s", dir, remedy)
	case strings.TrimSpace(read(dir, processesFile)) != strconv.Itoa(os.Getpid()):
		return home, fmt.Errorf("it shares %s with other processes; %s", dir, remedy)
	}
	process.vacated, process.leaf = home, filepath.Join(dir, leaf)
	err := Group{Memory: process.leaf}.makeFolders()
	if err == nil {
		err = write(process.leaf, processesFile, "0")
	}
	if err == nil {
		err = write(dir, subtreeFile, home.controllers("+"))
	}
	if err != nil {
		moveBack()
	}
	return home, err
}

// moveBack leaves the leaf if nothing else is in it or beside it. The caller holds the lock.
func moveBack() {
	home := process.vacated
	if process.open > 0 || home.IsZero() || len(subgroups(home.Memory)) > 1 || len(Group{Memory: process.leaf}.Processes()) > 0 {
		return
	}
	if write(home.Memory, subtreeFile, home.controllers("-")) == nil && write(home.Memory, processesFile, "0") == nil {
		_ = syscall.Rmdir(process.leaf)
		process.vacated = Group{}
	}
}

// try sets the node's limits, which its running containers are under, and goes through a launch.
func (g Group) try(limits Limits) error {
	defer g.removeIfEmpty()
	if err := g.CreateParent(limits); err != nil {
		return err
	}
	trial := g.Child("trial")
	defer trial.removeIfEmpty()
	if !g.V2 { // Its fork must not be tried here: this goroutine may have the main thread, which owns the memory.
		return trial.makeFolders()
	}
	// Only a child that was born can find that /dev/null is no folder.
	_, err := trial.Spawn(Limits{MemoryBytes: 1 << 30}, "/dev/null/none", nil, &syscall.ProcAttr{Sys: &syscall.SysProcAttr{}})
	if errors.Is(err, syscall.ENOTDIR) {
		return nil
	}
	return fmt.Errorf("cannot start a process in %s, which takes Linux 5.7 and the clone3 call: %w", trial.Memory, err)
}
