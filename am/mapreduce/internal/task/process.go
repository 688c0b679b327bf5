package task

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// linger is how long a pipe is still listened to once only a child that the program left behind can hold it.
	linger = time.Second
	// maxPipeBytes is the most that a pipe can hold, unless the system's limit is raised.
	maxPipeBytes = 1 << 20
)

// process is a user's program, and this end of its three pipes.
type process struct {
	*exec.Cmd
	stdin, stdout, stderr pipe
	exited                atomic.Bool
	// unheard is set while the task is busy with output that it has read, and so may be what holds the program up.
	unheard atomic.Bool
}

// Read takes the program's output.
func (p *process) Read(data []byte) (int, error) {
	p.unheard.Store(false)
	n, err := p.stdout.Read(data)
	p.unheard.Store(err == nil)
	return n, err
}

// activity grows whenever something passes through a pipe. What a child says on standard error is no sign of the program's life.
func (p *process) activity() int64 {
	if p.exited.Load() {
		return p.stdin.moves.Load() + p.stdout.moves.Load()
	}
	return p.stdin.moves.Load() + p.stdout.moves.Load() + p.stderr.moves.Load()
}

type pipe struct {
	file  *os.File
	moves atomic.Int64
	late  int // Bytes read after the deadline.
}

// letGo makes the pipe end soon, whoever still holds it open.
func (p *pipe) letGo() { _ = p.file.SetReadDeadline(time.Now().Add(linger)) }

// Read still takes what is in the pipe after letGo, however late it comes to it.
func (p *pipe) Read(data []byte) (int, error) {
	defer p.moves.Add(1)
	n, err := p.file.Read(data)
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		return n, err
	}
	if raw, err := p.file.SyscallConn(); err == nil && p.late < maxPipeBytes {
		_ = raw.Control(func(fd uintptr) { n, _ = syscall.Read(int(fd), data) }) // It does not block.
	}
	if n <= 0 {
		return 0, io.EOF
	}
	p.late += n
	return n, nil
}

// Write goes in small steps, so that a slow reader is seen to read.
func (p *pipe) Write(data []byte) (written int, err error) {
	for piece := range slices.Chunk(data, 32<<10) {
		n, err := p.file.Write(piece)
		if written += n; err != nil {
			return written, err
		}
		p.moves.Add(1)
	}
	return written, nil
}

func (p *process) closePipes() {
	_, _, _ = p.stdin.file.Close(), p.stdout.file.Close(), p.stderr.file.Close()
}

func start(command, variables []string) (_ *process, err error) {
	path, err := findProgram(command[0], variables)
	if err != nil {
		return nil, err
	}
	p := &process{}
	var theirs [3]*os.File
	for i, ours := range []*pipe{&p.stdin, &p.stdout, &p.stderr} {
		if ours.file, theirs[i], err = os.Pipe(); err != nil {
			p.closePipes()
			return nil, err
		}
		if i == 0 {
			ours.file, theirs[i] = theirs[i], ours.file
		}
		defer func() { _ = theirs[i].Close() }()
	}
	try := func(arguments ...string) error {
		p.Cmd = &exec.Cmd{Path: arguments[0], Args: slices.Concat(arguments, command[1:]), Env: variables, Stdin: theirs[0], Stdout: theirs[1], Stderr: theirs[2]}
		return p.Start()
	}
	if err = try(path); errors.Is(err, syscall.ENOEXEC) { // Java too gives a script with no #! to the shell.
		err = try("/bin/sh", path)
	}
	if err != nil {
		p.closePipes()
		return nil, errors.Join(err, checkFirstLine(path))
	}
	return p, nil
}

// findProgram looks in the task's folder, and then on the program's PATH.
func findProgram(name string, variables []string) (string, error) {
	candidates := []string{name}
	for _, variable := range slices.Backward(variables) {
		if folders, ok := strings.CutPrefix(variable, "PATH="); ok && !filepath.IsAbs(name) {
			for _, folder := range filepath.SplitList(folders) {
				candidates = append(candidates, filepath.Join(folder, name))
			}
			break
		}
	}
	for _, candidate := range candidates {
		if info, err := os.Stat(candidate); err == nil && info.Mode().IsRegular() {
			return filepath.Abs(candidate)
		}
	}
	return "", fmt.Errorf("%.200q is neither in the task's folder nor on this node's PATH; send it with -files", name)
}

// explain finds a common slip that may be why a command failed.
func (p *process) explain(command []string) error {
	path := p.Args[len(p.Args)-len(command)]
	if err := checkFirstLine(path); err != nil {
		return err
	}
	if at := slices.IndexFunc(command, func(word string) bool {
		return slices.Contains([]string{"|", "||", "&&", "<", ">", ">>", "2>&1"}, word)
	}); at > 0 {
		return fmt.Errorf(`no shell reads the command, so %s was passed as an argument; for a shell, write sh -c "COMMAND"`, command[at])
	}
	if ending := filepath.Ext(path); len(p.Args) > len(command) && ending != "" && ending != ".sh" {
		return fmt.Errorf("%s has no #! line, so /bin/sh ran it; add one, or put its interpreter before it", filepath.Base(path))
	}
	return nil
}

// checkFirstLine finds what an editor may have done to a script, which then fails in a way that hides the cause.
func checkFirstLine(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return nil //nolint:nilerr // Then there is nothing to add.
	}
	defer func() { _ = file.Close() }()
	line, _ := bufio.NewReader(file).ReadSlice('\n')
	interpreter, script := bytes.CutPrefix(line, []byte("#!"))
	switch words := bytes.Fields(interpreter); {
	case bytes.HasPrefix(line, []byte("\xEF\xBB\xBF#!")), bytes.HasPrefix(line, []byte("\xFF\xFE#")):
		return fmt.Errorf("%s starts with a byte order mark, which hides its #! line; save it as UTF-8 without one", filepath.Base(path))
	case script && bytes.HasSuffix(line, []byte("\r\n")):
		return fmt.Errorf("the #! line of %s ends with CRLF; save it with LF", filepath.Base(path))
	case script && len(words) > 0:
		if _, err := os.Stat(string(words[0])); errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("the #! line of %s names %q, which this node lacks", filepath.Base(path), words[0])
		}
	}
	return nil
}
