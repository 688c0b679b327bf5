package cli

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cli/render"
)

var errEnough = errors.New("-size is reached")

// logFile prints one file, and its heading once the file is known to exist.
type logFile struct {
	*logsCommand
	container *api.Container
	file      *api.LogFile
	to        io.Writer
	begun     bool
	written   int64
	held      []byte // With --json, a line that has not ended.
	writeErr  error
}

func (f *logFile) print(ctx context.Context) error {
	err := f.manager.ReadLog(ctx, &api.ReadLogRequest{ContainerId: f.container.GetId(), File: f.file.GetName(), Offset: min(0, f.size)}, f)
	if errors.Is(err, errEnough) {
		err = nil
	}
	if *f.json {
		f.putLines(true)
	} else if err == nil || f.begun {
		f.begin(false)
		f.put(f.layout.Tail(f.container, f.file.GetName()))
	}
	return err
}

func (f *logFile) begin(hasData bool) {
	if !f.begun && !*f.json {
		f.put(f.layout.Head(f.container, f.file, f.length(hasData)))
	}
	f.begun = true
}

// length is the file's size as listed, or else at the container's end, or -1 if that is not known. The end of a container
// that was lost with its node gives 0, whatever it wrote.
func (f *logFile) length(hasData bool) int64 {
	exit := f.container.GetExit()
	if size := f.file.GetSizeBytes(); size >= 0 && (exit != nil || f.layout.Yarn) {
		return size
	}
	size, given := map[string]int64{"stdout": exit.GetStdoutBytes(), "stderr": exit.GetStderrBytes()}[f.file.GetName()]
	if exit == nil || !given || size == 0 && hasData {
		return -1
	}
	return size
}

// most is how much to print. A script may count on LogLength, so a file that grows is cut there.
func (f *logFile) most() int64 {
	most := int64(math.MaxInt64)
	if size := f.file.GetSizeBytes(); f.layout.Yarn && f.container.GetEndedMs() == 0 && size >= 0 {
		most = size
	}
	if f.Flags().Changed("size") && f.size >= 0 {
		most = min(most, f.size)
	}
	return most
}

func (f *logFile) put(data string) {
	if f.writeErr == nil {
		_, f.writeErr = io.WriteString(f.to, data)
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
			f.writeErr = render.JSONLine(f.to, struct {
				ContainerID string `json:"containerId"`
				Task        string `json:"task,omitempty"`
				File        string `json:"file"`
				Line        string `json:"line"`
			}{f.container.GetId(), f.container.GetTask(), f.file.GetName(), strings.TrimSuffix(string(line), "\n")})
		}
	}
	f.held = rest
}

func (f *logFile) Write(data []byte) (int, error) {
	f.begin(len(data) > 0)
	var enough error
	if most := f.most(); f.written+int64(len(data)) >= most {
		data, enough = data[:most-f.written], errEnough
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
