package supervisor

import (
	"io/fs"
	"log"
	"path/filepath"
	"syscall"

	"github.com/clew/clew/nm/internal/cgroup"
	"github.com/clew/clew/nm/internal/logfile"
)

// fork starts a container's first process. Only the error of the fork or exec itself is no *fs.PathError.
func (s *server) fork(command *Command, c *container) (pid int, err error) {
	files := []uintptr{s.devNull.Fd()}
	for _, name := range []string{logfile.Stdout, logfile.Stderr} {
		path := filepath.Join(command.LogDir, name)
		fd, err := syscall.Open(path, syscall.O_CREAT|syscall.O_WRONLY|syscall.O_APPEND|syscall.O_CLOEXEC|syscall.O_NOFOLLOW, 0o600)
		if err != nil {
			return 0, &fs.PathError{Op: "create", Path: path, Err: err}
		}
		defer func() { _ = syscall.Close(fd) }()
		files = append(files, uintptr(fd))
	}
	if err := command.Account.Give(command.LogDir); err != nil {
		return 0, err
	}
	attr := &syscall.ProcAttr{
		Dir:   command.Dir,
		Env:   append([]string{MarkVariable + "=" + c.Mark}, command.Env...),
		Files: files,
		Sys:   &syscall.SysProcAttr{Setsid: true, Credential: command.Account.Credential()},
	}
	if c.Group.IsZero() {
		return syscall.ForkExec(command.Path, command.Args, attr)
	}
	if s.inGroup[c.Limits.Parent] == 1 {
		if err := c.Limits.Parent.CreateParent(c.Limits.All); err != nil {
			return 0, err
		}
	}
	return c.Group.Spawn(c.Limits.Own, command.Path, command.Args, attr)
}

// add counts a container that has not ended.
func (s *server) add(c *container) {
	s.live++
	if !c.Group.IsZero() {
		s.inGroup[c.Limits.Parent]++
	}
}

// removeGroup removes an ended container's cgroup, and the node's with the last.
func (s *server) removeGroup(c *container) {
	if c.Group.IsZero() {
		return
	}
	groups := []cgroup.Group{c.Group}
	if s.inGroup[c.Limits.Parent]--; s.inGroup[c.Limits.Parent] == 0 {
		groups = append(groups, c.Limits.Parent)
	}
	for _, group := range groups {
		if err := group.Remove(); err != nil {
			log.Print(err)
		}
	}
}
