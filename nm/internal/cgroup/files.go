package cgroup

import (
	"errors"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"syscall"
)

const (
	processesFile = "cgroup.procs"
	subtreeFile   = "cgroup.subtree_control"
)

// write and read go round package os, which would add each file to its poller.
func write(dir, name, value string) error {
	path := dir + "/" + name
	fd, err := syscall.Open(path, syscall.O_WRONLY|syscall.O_CLOEXEC, 0)
	if err == nil {
		for err = syscall.EINTR; errors.Is(err, syscall.EINTR); {
			_, err = syscall.Write(fd, []byte(value))
		}
		_ = syscall.Close(fd)
	}
	if err != nil {
		return &fs.PathError{Op: "write", Path: path, Err: err}
	}
	return nil
}

// read returns "" for a file that this kernel lacks.
func read(dir, name string) string {
	fd, err := syscall.Open(dir+"/"+name, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	defer func() { _ = syscall.Close(fd) }()
	var content strings.Builder
	var piece [4096]byte
	for {
		n, _ := syscall.Read(fd, piece[:])
		if n <= 0 {
			return content.String()
		}
		content.Write(piece[:n])
	}
}

// optional forgives the absence of a file.
func optional(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func number(text string) int64 {
	n, _ := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	return n
}

// counter finds a value in lines of KEY VALUE.
func counter(lines, key string) int64 {
	for line := range strings.Lines(lines) {
		if name, value, _ := strings.Cut(line, " "); name == key {
			return number(value)
		}
	}
	return 0
}

func subgroups(dir string) (names []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names
}
