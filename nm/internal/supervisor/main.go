package supervisor

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	// roleVariable tells a process, before main, that it is a supervisor.
	roleVariable = "CLEW_NM_SUPERVISOR"
	// Descriptors inherited from the node manager.
	listenerFD = 3
	lockFD     = 4
)

// Only an init function can pin the main goroutine to the main thread, which hasOrphans needs.
func init() {
	if os.Getenv(roleVariable) != "" {
		runtime.LockOSThread()
	}
}

// Main is the supervisor process. Call it on the main goroutine and exit with its result.
func Main(args []string) int {
	if err := run(args); err != nil {
		fmt.Fprintln(os.Stderr, "clew supervisor:", err)
		return 1
	}
	return 0
}

func run(args []string) error {
	if len(args) != 1 || os.Getenv(roleVariable) == "" {
		return errors.New("only a node manager starts this process: run clew nm")
	}
	if err := os.Chdir("/"); err != nil { // Pin no mount of the node manager's.
		return err
	}
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("become a subreaper: %w", err)
	}
	// Containers would inherit these as ignored from nohup or a background job.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGINT)
	syscall.CloseOnExec(lockFD)
	closeStrayDescriptors()
	inherited := os.NewFile(listenerFD, socketName)
	listener, err := net.FileListener(inherited)
	if err != nil {
		return err
	}
	_ = inherited.Close()

	ask, answer := make(chan struct{}), make(chan bool)
	s, err := newServer(args[0], func() bool {
		ask <- struct{}{}
		return <-answer
	})
	if err != nil {
		return err
	}
	go func() {
		s.serve(listener)
		close(ask)
	}()
	for range ask {
		answer <- hasOrphans()
	}
	return nil
}

// closeStrayDescriptors drops what the node manager's own parent leaked to it,
// which would reach every container and keep that parent's pipes open.
func closeStrayDescriptors() {
	open, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range open {
		fd, _ := strconv.Atoi(entry.Name())
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && fd > lockFD && flags&unix.FD_CLOEXEC == 0 {
			_ = unix.Close(fd)
		}
	}
}

// hasOrphans reports, in one system call, whether any container may have left a
// process to the subreaper. The kernel gives orphans to the main thread, while a
// container is the child of the other thread that forked it. So the usual exit
// needs no scan of /proc.
func hasOrphans() bool {
	if unix.Gettid() != unix.Getpid() {
		return true
	}
	var info unix.Siginfo
	err := unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT|unix.WNOTHREAD, nil)
	return !errors.Is(err, unix.ECHILD)
}
