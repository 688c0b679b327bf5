package supervisor

import (
	"bytes"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// MarkVariable is in the environment of every container, with a value that no
// other process has. It traces a process that has left both tree and session.
const MarkVariable = "CLEW_PROCESS_MARK"

// clockTick is the unit of times in /proc, on every processor that Go runs Linux on.
const clockTick = 10 * time.Millisecond

// process is a line of /proc/PID/stat. Pid and start time together never name
// two processes of one boot.
type process struct {
	pid, parent, session int
	startTicks           uint64
	residentBytes        int64
	virtualBytes         int64
	cpu                  time.Duration // Its own, and that of the children that it has reaped.
	zombie               bool
}

func procPath(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

func readProcess(pid int) (process, bool) {
	fd, err := syscall.Open(procPath(pid, "stat"), syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return process{}, false
	}
	var line [1024]byte
	n, _ := syscall.Read(fd, line[:])
	_ = syscall.Close(fd)
	return parseStat(pid, line[:max(n, 0)])
}

func parseStat(pid int, line []byte) (process, bool) {
	// The name comes first, in brackets, and may hold anything.
	fields := strings.Fields(string(line[bytes.LastIndexByte(line, ')')+1:]))
	const state, parent, session, firstTime, threads, startTime, virtual, resident = 0, 1, 3, 11, 17, 19, 20, 21
	if len(fields) <= resident {
		return process{}, false
	}
	p := process{pid: pid, zombie: fields[state] == "Z" && fields[threads] == "1"}
	p.parent, _ = strconv.Atoi(fields[parent])
	p.session, _ = strconv.Atoi(fields[session])
	p.startTicks, _ = strconv.ParseUint(fields[startTime], 10, 64)
	for _, field := range fields[firstTime : firstTime+4] {
		ticks, _ := strconv.ParseInt(field, 10, 64)
		p.cpu += time.Duration(ticks) * clockTick
	}
	p.virtualBytes, _ = strconv.ParseInt(fields[virtual], 10, 64)
	pages, _ := strconv.ParseInt(fields[resident], 10, 64)
	p.residentBytes = pages * int64(os.Getpagesize())
	return p, true
}

func listProcesses() ([]process, error) {
	proc, err := os.Open("/proc")
	if err != nil {
		return nil, err
	}
	defer func() { _ = proc.Close() }()
	names, err := proc.Readdirnames(0)
	var all []process
	for _, name := range names {
		if pid, err := strconv.Atoi(name); err == nil {
			if p, ok := readProcess(pid); ok {
				all = append(all, p)
			}
		}
	}
	return all, err
}

// signal reaches p, and never a later process with its pid: FindProcess pins
// the process with a pidfd before the start time is compared.
func (p process) signal(sig syscall.Signal) {
	handle, err := os.FindProcess(p.pid)
	if err != nil {
		return
	}
	defer func() { _ = handle.Release() }()
	if now, ok := readProcess(p.pid); ok && now.startTicks == p.startTicks {
		_ = handle.Signal(sig)
	}
}

// mark returns the value that MarkVariable had when p's program started.
func (p process) mark() string {
	environ, _ := os.ReadFile(procPath(p.pid, "environ"))
	for variable := range bytes.SplitSeq(environ, []byte{0}) {
		if value, ok := bytes.CutPrefix(variable, []byte(MarkVariable+"=")); ok {
			return string(value)
		}
	}
	return ""
}

func (p process) workDir() string {
	dir, _ := os.Readlink(procPath(p.pid, "cwd"))
	return dir
}
