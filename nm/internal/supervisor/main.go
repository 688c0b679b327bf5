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

	"github.com/clew/clew/nm/internal/kernel"
)

const (
	// roleVariable tells a process, before main, that it is a supervisor.
	roleVariable = "CLEW_NM_SUPERVISOR"
	// Descriptors inherited from the node manager.
	listenerFD = 3
	lockFD     = 4
)

// Only an init function can pin the main goroutine to the main thread, which kernel.HasOrphans needs.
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
	if err := kernel.BecomeSubreaper(); err != nil {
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
		answer <- kernel.HasOrphans()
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
