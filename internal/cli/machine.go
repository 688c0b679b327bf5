package cli

import (
	"errors"
	"io/fs"
	"path"
	"strconv"
	"strings"
)

const (
	// offeredPercent of the machine's memory goes to containers.
	offeredPercent = 80
	// minVcores lets four tasks and their master run at once on a machine with two cores.
	minVcores = 8
)

// machineMemoryMB returns the machine's memory, or the lowest limit of this process's cgroup and its
// ancestors. It reads from the root of the file system.
func machineMemoryMB(root fs.FS) (int64, error) {
	lines := func(name string) []string {
		content, _ := fs.ReadFile(root, name) // A file that is missing sets no limit.
		return strings.Split(string(content), "\n")
	}
	var bytes int64
	for _, line := range lines("proc/meminfo") {
		if fields := strings.Fields(line); len(fields) == 3 && fields[0] == "MemTotal:" {
			kilobytes, _ := strconv.ParseInt(fields[1], 10, 64)
			bytes = kilobytes << 10
		}
	}
	if bytes <= 0 {
		return 0, errors.New("/proc/meminfo does not give this machine's memory")
	}
	for _, line := range lines("proc/self/cgroup") {
		fields := strings.SplitN(line, ":", 3)
		if len(fields) != 3 {
			continue
		}
		mount, file := "sys/fs/cgroup", "memory.max"
		if strings.Contains(","+fields[1]+",", ",memory,") {
			mount, file = "sys/fs/cgroup/memory", "memory.limit_in_bytes"
		} else if fields[1] != "" {
			continue
		}
		for group := path.Join("/", fields[2]); ; group = path.Dir(group) {
			if limit, err := strconv.ParseInt(lines(path.Join(mount, group, file))[0], 10, 64); err == nil && limit > 0 {
				bytes = min(bytes, limit)
			}
			if group == "/" {
				break
			}
		}
	}
	return bytes >> 20, nil
}
