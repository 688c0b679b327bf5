// Package program finds a container's program, and says why it cannot be run.
package program

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Find resolves a program as a shell would, but with the container's PATH and folder.
func Find(name, searchPath, workDir string) (string, error) {
	within := func(path string) string {
		if filepath.IsAbs(path) {
			return path
		}
		return filepath.Join(workDir, path)
	}
	if strings.Contains(name, "/") {
		return within(name), executable(name, within(name))
	}
	for _, dir := range filepath.SplitList(searchPath) {
		if path := within(filepath.Join(dir, name)); executable(name, path) == nil {
			return path, nil
		}
	}
	remedy := "install it on the node, or send it with the job"
	if executable(name, within(name)) == nil {
		remedy = "to run the file of that name in the working folder, write ./" + name
	} else if strings.ContainsAny(name, " |>;") {
		remedy = "give each argument apart, or run a shell: sh -c '...'"
	}
	return "", fmt.Errorf("program %.200q is not on the container's PATH: %s", name, remedy)
}

func executable(name, path string) error {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("program %.200q does not exist on the node: install it there, or send it with the job", name)
	case err != nil:
		return fmt.Errorf("program %.200q: %w", name, errors.Unwrap(err))
	case !info.Mode().IsRegular():
		return fmt.Errorf("program %.200q is not a file", name)
	case unix.Faccessat(unix.AT_FDCWD, path, unix.X_OK, unix.AT_EACCESS) != nil:
		return fmt.Errorf("program %.200q is not executable: chmod +x it", name)
	}
	return nil
}

// Explain says why the kernel refused to execute a program that exists at a path.
func Explain(name, path string, errno syscall.Errno) string {
	cause := errno.Error()
	switch errno {
	case syscall.ENOEXEC:
		cause = "it is neither a program for this machine nor a script that starts with #!"
	case syscall.E2BIG:
		cause = "its arguments and environment are too long for the kernel: pass them in a file"
	case syscall.ENOENT:
		line, isScript := strings.CutPrefix(firstLine(path), "#!")
		if words := strings.Fields(line); isScript && strings.HasSuffix(line, "\r") {
			cause = "it has Windows line endings: save it with Unix ones"
		} else if isScript && len(words) > 0 {
			cause = fmt.Sprintf("its interpreter %q does not exist on the node", words[0])
		} else {
			cause = "it, or the dynamic loader that it names, does not exist on the node"
		}
	}
	return fmt.Sprintf("program %.200q cannot be run: %s", name, cause)
}

func firstLine(path string) string {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer func() { _ = f.Close() }()
	start, _ := io.ReadAll(io.LimitReader(f, 256))
	line, _, _ := strings.Cut(string(start), "\n")
	return line
}
