package nm

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/nm/internal/logfile"
	"github.com/clew/clew/nm/internal/supervisor"
)

// stderrTailBytes of a failed container's standard error join its diagnostics, as in YARN.
const stderrTailBytes = 4096

// output is what an exit says of a container's logs.
type output struct {
	stdoutBytes, stderrBytes int64
	stderrTail               []byte
	tailIsCut                bool
}

func readOutput(logDir string, exit *supervisor.Exit) output {
	size := func(name string) int64 {
		if info, err := os.Lstat(filepath.Join(logDir, name)); err == nil {
			return info.Size()
		}
		return 0
	}
	out := output{stdoutBytes: size(logfile.Stdout), stderrBytes: size(logfile.Stderr)}
	if exit.Code == 0 && exit.Signal == 0 && !exit.Lost {
		return out
	}
	name := logfile.Stderr
	if out.stderrBytes == 0 {
		name = redirectedStderr(logDir)
	}
	out.stderrTail, out.tailIsCut = bytes.TrimSpace(logfile.Tail(logDir, name, stderrTailBytes)), size(name) > stderrTailBytes
	return out
}

// redirectedStderr finds the newest file such as Flink's jobmanager.err or the distributed shell's AppMaster.stderr.
func redirectedStderr(logDir string) string {
	name, newest := logfile.Stderr, time.Time{}
	files, _ := logfile.List(logDir)
	for _, file := range files {
		lower := strings.ToLower(file.Name())
		if (strings.Contains(lower, "stderr") || strings.HasSuffix(lower, ".err")) && file.Size() > 0 && file.ModTime().After(newest) {
			name, newest = file.Name(), file.ModTime()
		}
	}
	return name
}

func launchFailure(diagnostics string) *api.Exit {
	return &api.Exit{Reason: api.ExitReason_EXIT_REASON_LAUNCH_FAILED, Diagnostics: diagnostics}
}

// lostExit is for an end that is no fault of the container's, so its master runs it again.
func lostExit(diagnostics string) *api.Exit {
	return &api.Exit{Reason: api.ExitReason_EXIT_REASON_NODE_LOST, Diagnostics: diagnostics}
}

func stoppedExit(stop *api.Stop) *api.Exit {
	return &api.Exit{Reason: stop.GetReason(), Requester: stop.GetRequester(), Diagnostics: stop.GetDiagnostics()}
}

func (c *container) exitOf(status supervisor.Status, out output) *api.Exit {
	end := status.Exit
	failure := func(reason api.ExitReason, format string, args ...any) *api.Exit {
		diagnostics := fmt.Sprintf(format, args...)
		if len(out.stderrTail) > 0 && c.secrets != nil {
			diagnostics += "; its standard error ends:\n" + c.secrets.hide(string(out.stderrTail), out.tailIsCut)
		}
		return &api.Exit{Reason: reason, Diagnostics: diagnostics}
	}
	var exit *api.Exit
	switch {
	case end.ExceededBytes > 0:
		exit = &api.Exit{Reason: api.ExitReason_EXIT_REASON_EXCEEDED_MEMORY, Diagnostics: memoryDiagnostics(end, c.Master)}
	case end.Stopped && c.Stop.value != nil:
		exit = stoppedExit(c.Stop.value)
	case end.Stopped:
		exit = lostExit("it was stopped just as its node manager restarted")
	case end.StartErrno != 0 && c.program.Path != "":
		exit = launchFailure(end.StartError)
		_ = c.account.Do(func() error { // The explanation quotes the program.
			exit.Diagnostics = c.program.Explain(end.StartErrno)
			return nil
		})
	case end.StartError != "":
		exit = launchFailure("its program could not be started: " + end.StartError)
	case end.Lost && !status.Started.ThisBoot():
		exit = lostExit("its node's machine restarted")
	case end.Lost && status.Pid == 0:
		exit = lostExit("its node's supervisor died while starting it")
	case end.Lost:
		exit = failure(api.ExitReason_EXIT_REASON_STATUS_LOST, "it outlived its node's supervisor, so its exit status is not known")
	case end.Signal != 0 && c.Signaled != "":
		exit = failure(api.ExitReason_EXIT_REASON_SIGNALED, "ended by %s after %s", signalName(end.Signal), c.Signaled)
	case end.Code != 0 && c.Signaled != "":
		exit = failure(api.ExitReason_EXIT_REASON_EXITED, "exited with code %d after %s", end.Code, c.Signaled)
	case end.Signal != 0:
		exit = failure(api.ExitReason_EXIT_REASON_SIGNALED, "ended by %s, which clew did not send", signalName(end.Signal))
	case end.Code != 0:
		exit = failure(api.ExitReason_EXIT_REASON_EXITED, "exited with code %d", end.Code)
	default:
		exit = &api.Exit{Reason: api.ExitReason_EXIT_REASON_EXITED}
	}
	exit.Code, exit.Signal = int32(end.Code), int32(end.Signal)
	exit.PeakMemoryBytes, exit.CpuMs = end.PeakMemoryBytes, end.CPU.Milliseconds()
	exit.StdoutBytes, exit.StderrBytes = out.stdoutBytes, out.stderrBytes
	return exit
}

// endUnknown ends a container that the supervisor has not heard of. Its spec is
// secret and was not stored, so it is not launched now. The caller holds n.mu.
func (n *Node) endUnknown(c *container) {
	switch {
	case c.Stop.value != nil:
		n.endNow(c, stoppedExit(c.Stop.value))
	case c.Running:
		n.endNow(c, lostExit("its node restarted and has no trace of its process"))
	default:
		n.endNow(c, lostExit("its node restarted before it could start"))
	}
}
