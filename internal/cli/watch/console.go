package watch

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/term"

	"github.com/clew/clew/internal/cli/render"
	"github.com/clew/clew/internal/text"
)

// maxLineBytes bounds what is held of one unfinished line. A longer one is passed on in pieces.
const maxLineBytes = 8 << 20

const eraseLine = "\r\x1b[K"

// Console shares standard output and standard error among many tasks, notes and a progress line.
// It is safe for concurrent use.
type Console struct {
	mu             sync.Mutex
	stdout, stderr io.Writer
	// The writer whose line is unfinished, on each. They are one variable if both lead to one place.
	stdoutLine, stderrLine **lineWriter
	live                   bool
	progress               string // What the last line of the terminal shows now.
	lastNote               atomic.Pointer[string]
}

// NewConsole draws progress if stderr is a terminal.
func NewConsole(stdout, stderr io.Writer) *Console {
	c := &Console{stdout: stdout, stderr: stderr, stdoutLine: new(*lineWriter), stderrLine: new(*lineWriter),
		live: Columns(stderr) > 0 && os.Getenv("TERM") != "dumb"}
	if sameFile(stdout, stderr) {
		c.stdoutLine = c.stderrLine
	}
	return c
}

// Columns returns the width of a terminal, and 0 for anything else.
func Columns(w io.Writer) int {
	file, ok := w.(*os.File)
	if !ok {
		return 0
	}
	columns, _, err := term.GetSize(int(file.Fd()))
	if err == nil && columns == 0 {
		return 80 // Nobody has given this terminal a size.
	}
	return max(0, columns)
}

func sameFile(a, b io.Writer) bool {
	var infos []os.FileInfo
	for _, w := range []io.Writer{a, b} {
		if file, ok := w.(*os.File); ok {
			if info, err := file.Stat(); err == nil {
				infos = append(infos, info)
			}
		}
	}
	return len(infos) == 2 && os.SameFile(infos[0], infos[1])
}

// Note prints a message of clew's own on standard error, unless it repeats the one before.
func (c *Console) Note(format string, args ...any) {
	note := text.Lines(fmt.Sprintf(format, args...)) + "\n"
	if last := c.lastNote.Swap(&note); last == nil || *last != note {
		_ = c.write(c.lines("stderr"), []byte(note)) // There is nowhere else to complain.
	}
}

// Write makes the console a place for a logger's lines.
func (c *Console) Write(lines []byte) (int, error) {
	return len(lines), c.write(c.lines("stderr"), lines)
}

// showProgress replaces the progress line. An empty one removes it.
func (c *Console) showProgress(line string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if line = render.Fit(text.Line(line), Columns(c.stderr)-1); line != c.progress && *c.stderrLine == nil {
		c.progress = line
		_, _ = io.WriteString(c.stderr, eraseLine+line)
	}
}

// write passes data on unchanged. It adds a line break only to part it from another's unfinished line.
func (c *Console) write(from *lineWriter, data []byte) error {
	if len(data) == 0 {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.progress != "" && from.unfinished == c.stderrLine {
		c.progress = ""
		_, _ = io.WriteString(c.stderr, eraseLine)
	}
	if owner := *from.unfinished; owner != nil && owner != from {
		if _, err := io.WriteString(from.to, "\n"); err != nil {
			return err
		}
	}
	if *from.unfinished = from; data[len(data)-1] == '\n' {
		*from.unfinished = nil
	}
	_, err := from.to.Write(data)
	return err
}

// lineWriter passes one file of one task to the console, in whole lines.
type lineWriter struct {
	console    *Console
	to         io.Writer
	unfinished **lineWriter
	held       []byte
}

func (c *Console) lines(file string) *lineWriter {
	if file == "stdout" {
		return &lineWriter{console: c, to: c.stdout, unfinished: c.stdoutLine}
	}
	return &lineWriter{console: c, to: c.stderr, unfinished: c.stderrLine}
}

func (w *lineWriter) Write(data []byte) (int, error) {
	whole := bytes.LastIndexByte(data, '\n') + 1
	if whole == 0 && len(w.held)+len(data) > maxLineBytes {
		whole = len(data)
	}
	if whole > 0 {
		w.held = append(w.held, data[:whole]...)
		if err := w.flush(); err != nil {
			return 0, err
		}
	}
	w.held = append(w.held, data[whole:]...)
	return len(data), nil
}

func (w *lineWriter) flush() error {
	err := w.console.write(w, w.held)
	w.held = w.held[:0]
	return err
}
