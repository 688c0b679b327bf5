package member

import (
	"cmp"
	"debug/elf"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/clew/clew/am/internal/pmi"
)

const (
	// blameDelay is how long a rank whose peer has gone waits to be stopped. If the peer failed, that is then the
	// only failure, and the job's diagnostics name it.
	blameDelay = 5 * time.Second
	// lastWords is how long a program's last requests may take to be read once it has ended.
	lastWords = time.Second
	// firstOpenMPI is the version of libmpi.so from Open MPI 2 on. MPICH and its kin have 12.
	firstOpenMPI = 20
	signalStatus = 128
)

func pmiVariables(rank, size int) map[string]string {
	return map[string]string{"PMI_FD": "3", "PMI_RANK": strconv.Itoa(rank), "PMI_SIZE": strconv.Itoa(size)}
}

// runMPI runs the command as a rank of an MPI job, and returns its exit status.
func (m *member) runMPI() (int, error) {
	if library := openMPILibrary(m.path); library != "" {
		return 0, failure{fmt.Errorf("%s is linked with Open MPI (%s), which needs PMIx, and clew serves PMI-1; build it with MPICH, as in `mpicc.mpich`",
			m.command[0], library), exitCannotRun}
	}
	layout, exchange, err := m.connect()
	if err != nil {
		return 0, err
	}
	defer exchange.Close()
	if err := setAll(pmiVariables(m.rank, len(layout.Ports))); err != nil {
		return 0, err
	}
	process, line, err := m.start()
	if err != nil {
		return 0, err
	}
	session := &pmi.Session{Name: fmt.Sprint("clew_try_", layout.Try), Exchange: exchange}
	for _, node := range layout.Nodes {
		session.RanksOnNodes = append(session.RanksOnNodes, node.Ranks)
	}
	served := make(chan error, 1)
	go func() {
		err := session.Serve(line)
		if errors.Is(err, pmi.ErrPeerGone) {
			time.Sleep(blameDelay)
		}
		if served <- err; err != nil {
			_ = process.Kill()
		}
	}()
	state, err := process.Wait()
	if err != nil {
		return 0, err
	}
	select {
	case err = <-served:
	case <-time.After(lastWords): // It was killed in a barrier, or has left a child that has the descriptor.
	}
	return m.outcome(state.Sys().(syscall.WaitStatus), session, len(layout.Ports), err)
}

// connect meets the other ranks, and opens the exchange among them.
func (m *member) connect() (layout *Layout, exchange pmi.Exchange, err error) {
	if m.rank > 0 {
		if layout, err = m.meet(0); err != nil {
			return nil, nil, err
		}
		if exchange, err = pmi.Dial(address(layout.Nodes[0], layout.HubPort), layout.Secret, m.rank); err != nil {
			time.Sleep(blameDelay)
		}
		return layout, exchange, err
	}
	host := os.Getenv("NM_HOST")
	if _, err := netip.ParseAddr(host); err != nil && host != "localhost" {
		host = "" // A machine often knows its own name as a loopback address, which other nodes could not reach.
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
	if err != nil {
		return nil, nil, err
	}
	if layout, err = m.meet(uint16(listener.Addr().(*net.TCPAddr).Port)); err != nil {
		return nil, nil, err
	}
	exchange, err = pmi.Gather(listener, layout.Secret, len(layout.Ports))
	return layout, exchange, err
}

// start runs the command with one end of a socket pair as its descriptor 3, and returns the other end.
func (m *member) start() (*os.Process, *os.File, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, err
	}
	unix.CloseOnExec(pair[0])
	unix.CloseOnExec(pair[1])
	ours, theirs := os.NewFile(uintptr(pair[0]), "pmi"), os.NewFile(uintptr(pair[1]), "pmi")
	defer func() { _ = theirs.Close() }()
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2)
	process, err := os.StartProcess(m.path, m.command, &os.ProcAttr{Files: []*os.File{os.Stdin, os.Stdout, os.Stderr, theirs}})
	if err != nil {
		return nil, nil, m.cannotRun(err)
	}
	go func() {
		for received := range signals {
			if received != syscall.SIGTERM { // The node sends that one to every process of a container.
				_ = process.Signal(received)
			}
		}
	}()
	return process, ours, nil
}

func (m *member) outcome(end syscall.WaitStatus, session *pmi.Session, size int, served error) (int, error) {
	abort, aborted := errors.AsType[pmi.Abort](served)
	switch phase := session.Phase(); {
	case aborted:
		return 0, failure{fmt.Errorf("rank %d called MPI_Abort with the code %d", m.rank, abort.Code), cmp.Or(abort.Code&0xff, exitFailed)}
	case served != nil:
		return 0, fmt.Errorf("rank %d: %w", m.rank, served)
	case end.Signaled() && end.Signal() == syscall.SIGTERM:
		return signalStatus + int(end.Signal()), nil
	case end.Signaled():
		return 0, failure{fmt.Errorf("rank %d was ended by %s", m.rank, unix.SignalName(end.Signal())), signalStatus + int(end.Signal())}
	case end.ExitStatus() == 0 && phase == pmi.Initialized:
		return 0, fmt.Errorf("rank %d exited without calling MPI_Finalize, for which the others would wait for ever", m.rank)
	case end.ExitStatus() == 0 && phase == pmi.Silent && m.rank == 0 && size > 1: // If only others are silent, rank 0 misses them.
		return 0, fmt.Errorf("%s ended without calling MPICH's MPI_Init, so the ranks never met. If it uses Open MPI, each task ran alone, "+
			"as rank 0 of 1: build it with MPICH. If it uses no MPI, run it with --gang", m.command[0])
	}
	return end.ExitStatus(), nil
}

// openMPILibrary returns the library of Open MPI that a program is linked with, if any. Finding no
// launcher of its own, each copy of such a program would quietly run as a job of one rank.
func openMPILibrary(path string) string {
	file, err := elf.Open(path)
	if err != nil {
		return ""
	}
	defer func() { _ = file.Close() }()
	libraries, _ := file.ImportedLibraries()
	at := slices.IndexFunc(libraries, func(name string) bool {
		library, suffix, _ := strings.Cut(name, ".so.")
		version, _ := strconv.Atoi(suffix)
		return library == "libmpi" && version >= firstOpenMPI || library == "libmpi_mpifh"
	})
	if at < 0 {
		return ""
	}
	return libraries[at]
}
