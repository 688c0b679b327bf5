// Package cgroup limits and measures containers through Linux's control groups, v1 or v2.
//
// A node has one group, named after its data folder, below the one that it runs in, and a group
// in that for each container. The node's exists only while it has containers.
package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"

	"github.com/clew/clew/nm/internal/kernel"
)

// The kernel's units and bounds for CPU. The period is its default.
const (
	periodMicros   = 100_000
	minQuotaMicros = 1000
	v1Share        = 1024
	v1MaxShares    = 262_144
	v2Share        = 100
	v2MaxShares    = 10_000
)

// Group names a cgroup, which need not exist. The zero Group is none. It is stored, so fields are only ever added.
type Group struct {
	V2 bool
	// Memory and CPU are its folders, the same one under v2. CPU is empty where that controller is out of reach.
	Memory, CPU string
}

// Limits are a group's. A zero field sets none.
type Limits struct {
	MemoryBytes int64
	Shares      int64   // Of a busy CPU. An ordinary process has 1.
	Cores       float64 // The most CPU, even on an idle machine.
}

// IsZero reports whether g is no group.
func (g Group) IsZero() bool { return g.Memory == "" }

// Child names a group in g.
func (g Group) Child(name string) Group {
	g.Memory = filepath.Join(g.Memory, name)
	if g.CPU != "" {
		g.CPU = filepath.Join(g.CPU, name)
	}
	return g
}

func (g Group) folders() []string {
	if g.CPU == "" || g.CPU == g.Memory {
		return []string{g.Memory}
	}
	return []string{g.Memory, g.CPU}
}

func (g Group) makeFolders() error {
	for _, dir := range g.folders() {
		if err := os.Mkdir(dir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

// CreateParent makes g ready to hold the groups of containers, which together keep to the CPU limits.
func (g Group) CreateParent(limits Limits) error {
	err := g.makeFolders()
	if err == nil && g.V2 {
		err = write(g.Memory, subtreeFile, g.controllers("+"))
	} else if err == nil {
		err = write(g.Memory, "memory.oom_control", "0") // Inherited as 1, it would freeze a container at its limit.
	}
	if err != nil {
		return err
	}
	return errors.Join(g.setShares(limits.Shares), g.setCores(limits.Cores))
}

func (g Group) controllers(sign string) string {
	if g.CPU == "" {
		return sign + "memory"
	}
	return sign + "memory " + sign + "cpu"
}

// Spawn creates g and starts a process in it, so that nothing that the process does escapes.
// The error of the fork itself is a bare syscall.Errno. The caller removes g, also after an error.
func (g Group) Spawn(limits Limits, path string, args []string, attr *syscall.ProcAttr) (pid int, err error) {
	if err = g.makeFolders(); err == nil {
		err = g.setMemory(limits.MemoryBytes)
	}
	if err == nil && limits.Shares > 1 {
		err = g.setShares(limits.Shares)
	}
	if err != nil {
		return 0, err
	}
	if g.V2 {
		pid, err = g.forkV2(path, args, attr)
	} else {
		pid, err = g.forkV1(path, args, attr)
	}
	// Last, or the quota would hold up the thread that forks.
	if err == nil && limits.Cores > 0 {
		if err = g.setCores(limits.Cores); err != nil {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}
	return pid, err
}

func (g Group) forkV2(path string, args []string, attr *syscall.ProcAttr) (int, error) {
	fd, err := syscall.Open(g.Memory, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return 0, &fs.PathError{Op: "open", Path: g.Memory, Err: err}
	}
	defer func() { _ = syscall.Close(fd) }()
	kernel.ForkIntoCgroup(attr.Sys, fd)
	return syscall.ForkExec(path, args, attr)
}

// forkV1 visits the group with one thread, whose child is born there. The thread takes none of
// its process's memory along.
func (g Group) forkV1(path string, args []string, attr *syscall.ProcAttr) (int, error) {
	home, err := wayBack()
	if err != nil {
		return 0, err
	}
	if g.CPU == "" || home.CPU == "" {
		g.CPU, home.CPU = "", ""
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer func() { _ = home.takeThread() }()
	if err := g.takeThread(); err != nil {
		return 0, err
	}
	return syscall.ForkExec(path, args, attr)
}

func (g Group) takeThread() (err error) {
	for _, dir := range g.folders() {
		err = errors.Join(err, write(dir, "tasks", "0"))
	}
	return err
}

// setMemory allows no swap beyond the limit, where the kernel counts swap.
func (g Group) setMemory(bytes int64) error {
	if bytes == 0 {
		return nil
	}
	limit := strconv.FormatInt(bytes, 10)
	if g.V2 {
		return errors.Join(write(g.Memory, "memory.max", limit), write(g.Memory, "memory.oom.group", "1"),
			optional(write(g.Memory, "memory.swap.max", "0")))
	}
	return errors.Join(write(g.Memory, "memory.limit_in_bytes", limit), optional(write(g.Memory, "memory.memsw.limit_in_bytes", limit)))
}

func (g Group) setShares(shares int64) error {
	switch shares = min(max(1, shares), v1MaxShares); {
	case g.CPU == "":
		return nil
	case g.V2:
		return write(g.CPU, "cpu.weight", strconv.FormatInt(min(shares*v2Share, v2MaxShares), 10))
	}
	return write(g.CPU, "cpu.shares", strconv.FormatInt(min(shares*v1Share, v1MaxShares), 10))
}

func (g Group) setCores(cores float64) error {
	if g.CPU == "" {
		return nil
	}
	file, quota := "cpu.cfs_quota_us", "-1"
	if g.V2 {
		file, quota = "cpu.max", "max"
	}
	if cores == 0 {
		return optional(write(g.CPU, file, quota))
	}
	err := write(g.CPU, file, strconv.Itoa(max(minQuotaMicros, int(math.Round(cores*periodMicros)))))
	if errors.Is(err, syscall.EINVAL) && !g.V2 { // An ancestor's quota is lower, and holds.
		return nil
	}
	return err
}

// Processes lists those in g and in any group that they made in it.
func (g Group) Processes() (pids []int) {
	walk(g.Memory, func(dir string) {
		for field := range strings.FieldsSeq(read(dir, processesFile)) {
			if pid, err := strconv.Atoi(field); err == nil && pid != 0 && pid != os.Getpid() {
				pids = append(pids, pid)
			}
		}
	})
	return pids
}

// Kill ends all of g's processes at one stroke, if the kernel can: v2, from Linux 5.14.
func (g Group) Kill() {
	if g.V2 {
		_ = write(g.Memory, "cgroup.kill", "1")
	}
}

// Remove deletes g and the groups in it. It fails while any has a process.
func (g Group) Remove() (err error) {
	for _, top := range g.folders() {
		if syscall.Rmdir(top) == nil {
			continue
		}
		walk(top, func(dir string) {
			if failure := syscall.Rmdir(dir); dir == top && optional(failure) != nil {
				err = fmt.Errorf("remove the cgroup %s: %w", top, failure)
			}
		})
	}
	return err
}

// removeIfEmpty leaves a group that has others in it.
func (g Group) removeIfEmpty() {
	for _, dir := range g.folders() {
		_ = syscall.Rmdir(dir)
	}
}

// walk visits a folder after those in it.
func walk(dir string, visit func(dir string)) {
	for _, name := range subgroups(dir) {
		walk(filepath.Join(dir, name), visit)
	}
	visit(dir)
}
