package kernel

import (
	"errors"
	"os"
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
