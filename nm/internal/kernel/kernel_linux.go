package kernel

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// SinceBoot reads a clock that nobody can set.
func SinceBoot() time.Duration {
	var ts unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &ts) // Cannot fail for this clock.
	return time.Duration(ts.Nano())
}

// FreeStart gives back the blocks of f's first bytes, and keeps its size.
func FreeStart(f *os.File, length int64) error {
	return unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, length)
}

// BecomeSubreaper makes this process the parent of its orphaned descendants.
func BecomeSubreaper() error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// HasOrphans reports, in one system call, whether any container may have left a
// process to the subreaper. The kernel gives orphans to the main thread, while a
// container is the child of the other thread that forked it. So the usual exit
// needs no scan of /proc.
func HasOrphans() bool {
	if unix.Gettid() != unix.Getpid() {
		return true
	}
	var info unix.Siginfo
	err := unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT|unix.WNOTHREAD, nil)
	return !errors.Is(err, unix.ECHILD)
}

// WithFileRights runs work on a thread that has a user's rights to files. The thread's real and
// effective ids stay root's, so that user cannot signal or trace it.
func WithFileRights(uid, gid uint32, groups []uint32, work func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // Never unlocked, so the thread ends with this goroutine.
		if unix.Gettid() == unix.Getpid() {
			// The main thread cannot end, and stands for the process in /proc. While it is held, another is taken.
			defer runtime.UnlockOSThread()
			result <- WithFileRights(uid, gid, groups, work)
			return
		}
		err := takeFileRights(int(uid), int(gid), groups)
		if err == nil {
			err = work()
		}
		result <- err
	}()
	return <-result
}

// takeFileRights changes the calling thread alone.
func takeFileRights(uid, gid int, groups []uint32) error {
	ids := make([]int, len(groups))
	for i, id := range groups {
		ids[i] = int(id)
	}
	if err := unix.Setgroups(ids); err != nil {
		return fmt.Errorf("take the groups of user %d: %w", uid, err)
	}
	_, _ = unix.Setfsgid(gid), unix.Setfsuid(uid) // They report no failure; a second call tells what holds.
	gidNow, _ := unix.SetfsgidRetGid(gid)
	if uidNow, _ := unix.SetfsuidRetUid(uid); uidNow != uid || gidNow != gid {
		return fmt.Errorf("take the rights of user %d: %w", uid, unix.EPERM)
	}
	return nil
}

// ForkIntoCgroup has a child born in the v2 cgroup whose folder is open as fd.
func ForkIntoCgroup(attr *syscall.SysProcAttr, fd int) { attr.UseCgroupFD, attr.CgroupFD = true, fd }
