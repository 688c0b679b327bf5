package localize

import (
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// openResolved opens an absolute path a step at a time, and follows no link. One that appeared
// after the path was resolved could lead through /proc/self/fd, past the folders that guard a file.
func openResolved(path string, public bool) (*os.File, error) {
	steps := strings.Split("/."+strings.TrimSuffix(path, "/"), "/")[1:]
	steps[0] = "/"
	fd := unix.AT_FDCWD
	for i, step := range steps {
		flags, last := unix.O_PATH|unix.O_DIRECTORY, i == len(steps)-1
		var stat unix.Stat_t
		err := unix.Fstatat(fd, step, &stat, unix.AT_SYMLINK_NOFOLLOW)
		switch kind := stat.Mode & unix.S_IFMT; {
		case err != nil:
		case kind != unix.S_IFDIR && kind != unix.S_IFREG:
			err = errSpecial
		case last:
			flags = openFlags
		case public && stat.Mode&0o001 == 0:
			err = ErrNotPublic
		}
		parent := fd
		if err == nil {
			fd, err = unix.Openat(parent, step, flags|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		}
		if i > 0 {
			_ = unix.Close(parent)
		}
		if err != nil {
			return nil, err
		}
	}
	return os.NewFile(uintptr(fd), path), nil
}

func inProc(file *os.File) bool {
	var disk unix.Statfs_t
	return unix.Fstatfs(int(file.Fd()), &disk) != nil || disk.Type == unix.PROC_SUPER_MAGIC
}

// stampOf changes with a file's content, also if its owner sets the old time again.
func stampOf(info fs.FileInfo) string {
	stat := info.Sys().(*syscall.Stat_t)
	return fmt.Sprint("file ", stat.Dev, stat.Ino, stat.Size, stat.Mtim.Nano(), stat.Ctim.Nano())
}
