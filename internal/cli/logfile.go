package cli

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cli/render"
)

var errEnough = errors.New("-size is reached")

// logFile prints one file, and its heading once the file is known to exist.
type logFile struct {
	*logsCommand
	container *api.Container
	name      string
	begun     bool
	written   int64
	held      []byte // With --json, a line that has not ended.
	writeErr  error
}

func (f *logFile) print(ctx context.Context) error {
	err := f.manager.ReadLog(ctx, &api.ReadLogRequest{ContainerId: f.container.GetId(), File: f.name, Offset: min(0, f.size)}, f)
	if errors.Is(err, errEnough) {
		err = nil
	}
	if *f.json {
		f.putLines(true)
	} else if err == nil || f.begun {
		f.begin(false)
		f.put(render.LogTail(f.container, f.name))
	}
	return err
}

func (f *logFile) begin(hasData bool) {
	if !f.begun && !*f.json {
		f.put(render.LogHead(f.container, f.name, f.length(hasData)))
	}
	f.begun = true
}

// length is the file's size at the container's end, or -1 if that is not known. The end of a container
// that was lost with its node gives 0, whatever it wrote.
func (f *logFile) length(hasData bool) int64 {
	exit := f.container.GetExit()
	size, given := map[string]int64{"stdout": exit.GetStdoutBytes(), "stderr": exit.GetStderrBytes()}[f.name]
	if exit == nil || !given || size == 0 && hasData {
		return -1
	}
	return size
}

func (f *logFile) put(data string) {
	if f.writeErr == nil {
		_, f.writeErr = io.WriteString(f.OutOrStdout(), data)
	}
}

// putLines prints an object for each whole line, and for the rest if it is the last or very long.
func (f *logFile) putLines(last bool) {
	const maxHeldBytes = 1 << 20
	rest := f.held[:0]
	for line := range bytes.Lines(f.held) {
		if !last && line[len(line)-1] != '\n' && len(line) < maxHeldBytes {
			rest = append(rest, line...)
		} else if f.writeErr == nil {
			f.writeErr = render.JSONLine(f.OutOrStdout(), struct {
				ContainerID string `json:"containerId"`
				Task        string `json:"task,omitempty"`
				File        string `json:"file"`
				Line        string `json:"line"`
			}{f.container.GetId(), f.container.GetTask(), f.name, strings.TrimSuffix(string(line), "\n")})
		}
	}
	f.held = rest
}

func (f *logFile) Write(data []byte) (int, error) {
	f.begin(len(data) > 0)
	var enough error
	if f.Flags().Changed("size") && f.size >= 0 && f.written+int64(len(data)) >= f.size {
		data, enough = data[:f.size-f.written], errEnough
	}
	f.written += int64(len(data))
	if !*f.json {
		f.put(string(data))
	} else if len(data) > 0 {
		f.held = append(f.held, data...)
		f.putLines(false)
	}
	return len(data), errors.Join(f.writeErr, enough)
}
