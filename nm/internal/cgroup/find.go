package cgroup

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/prometheus/procfs"
)

// own is the group that this process ran in when it first asked.
var own = sync.OnceValues(func() (Group, error) {
	self, err := procfs.Self()
	if err != nil {
		return Group{}, err
	}
	memberships, err := self.Cgroups()
	if err != nil {
		return Group{}, fmt.Errorf("read this process's cgroups: %w", err)
	}
	mounts, err := self.MountInfo()
	if err != nil {
		return Group{}, fmt.Errorf("read this process's mounts: %w", err)
	}
	return locate(memberships, mounts)
})

// locate prefers v1, since a controller that is mounted there is missing from v2.
func locate(memberships []procfs.Cgroup, mounts []*procfs.MountInfo) (Group, error) {
	if memory := folderOf("memory", memberships, mounts); memory != "" {
		return Group{Memory: memory, CPU: folderOf("cpu", memberships, mounts)}, nil
	}
	if unified := folderOf("", memberships, mounts); unified != "" {
		return Group{V2: true, Memory: unified, CPU: unified}, nil
	}
	return Group{}, errors.New("no mounted cgroup with a memory controller holds this process")
}

// folderOf finds this process in a v1 controller's hierarchy or, given "", in v2's.
func folderOf(controller string, memberships []procfs.Cgroup, mounts []*procfs.MountInfo) string {
	for _, member := range memberships {
		for _, mount := range slices.Backward(mounts) { // A later mount may cover an earlier.
			_, mounted := mount.SuperOptions[controller]
			v1 := mount.FSType == "cgroup" && mounted && slices.Contains(member.Controllers, controller)
			v2 := mount.FSType == "cgroup2" && controller == "" && member.HierarchyID == 0
			// A path that starts with .. lies outside this process's cgroup namespace.
			if !v1 && !v2 || strings.HasPrefix(member.Path, "/..") {
				continue
			}
			if below, err := filepath.Rel(mount.Root, member.Path); err == nil && filepath.IsLocal(below) {
				return filepath.Join(mount.MountPoint, below)
			}
		}
	}
	return ""
}
