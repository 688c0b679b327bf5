package health

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/clew/clew/internal/text"
	"github.com/clew/clew/nm/internal/launch"
)

const (
	// maxErrorBytes of a script's complaints are kept. A whole report has 4 KiB.
	maxErrorBytes = 800
	// outputWait is how long a script's output may stay open after its end, in the hands of a child.
	outputWait = time.Second
)

// Script runs a program by YARN's rule: a line of output that starts with ERROR, a timeout or a failure to
// start is a fault. An exit code is not, lest a slip in the script take out every node.
func Script(path string, args []string, timeout time.Duration, logger *slog.Logger) func(context.Context) string {
	return func(ctx context.Context) string {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		var output errorLines
		cmd := exec.CommandContext(ctx, path, args...)
		cmd.Stdout, cmd.WaitDelay, cmd.SysProcAttr = &output, outputWait, &syscall.SysProcAttr{Setpgid: true}
		cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
		if err := cmd.Start(); err != nil {
			if _, missing := os.Stat(path); missing != nil {
				return fmt.Sprintf("the health script %s does not exist, or is out of the node's reach", path)
			} else if errno, refused := errors.AsType[syscall.Errno](err); refused {
				return "the health script: " + launch.Program{Path: path, Args: cmd.Args}.Explain(errno)
			}
			return fmt.Sprintf("the health script %s: %v", path, err)
		}
		err := cmd.Wait()
		output.endLine()
		switch {
		case len(output.kept) > 0:
			return fmt.Sprintf("the health script %s says: %s", path, text.Line(string(output.kept)))
		case err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded):
			return fmt.Sprintf("the health script %s did not end in %s", path, timeout)
		case err != nil && ctx.Err() == nil:
			logger.Warn("a health script failed, which does not count: only a line that starts with ERROR does", "script", path, "error", err)
		}
		return ""
	}
}

// errorLines keeps the lines that start with ERROR, however much else is written.
type errorLines struct{ line, kept []byte }

func (e *errorLines) Write(data []byte) (int, error) {
	for piece := range bytes.Lines(data) {
		e.line = append(e.line, piece[:min(len(piece), maxErrorBytes-len(e.line))]...)
		if bytes.HasSuffix(piece, []byte("\n")) {
			e.endLine()
		}
	}
	return len(data), nil
}

func (e *errorLines) endLine() {
	if line := strings.TrimPrefix(string(e.line), "\uFEFF"); strings.HasPrefix(line, "ERROR") {
		if len(e.kept) > 0 {
			e.kept = append(e.kept, "; "...)
		}
		e.kept = append(e.kept, strings.TrimSpace(line)...)
		e.kept = e.kept[:min(len(e.kept), maxErrorBytes)]
	}
	e.line = e.line[:0]
}
