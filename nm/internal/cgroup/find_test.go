package cgroup

import (
	"testing"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"
)

func TestAProcessFindsItsOwnGroup(t *testing.T) {
	v1 := func(root, point string, controllers ...string) *procfs.MountInfo {
		mount := &procfs.MountInfo{FSType: "cgroup", Root: root, MountPoint: point, SuperOptions: map[string]string{}}
		for _, name := range controllers {
			mount.SuperOptions[name] = ""
		}
		return mount
	}
	v2 := &procfs.MountInfo{FSType: "cgroup2", Root: "/", MountPoint: "/unified"}
	hybrid := []procfs.Cgroup{
		{HierarchyID: 3, Controllers: []string{"cpuset"}, Path: "/c"}, {HierarchyID: 2, Controllers: []string{"cpu", "cpuacct"}, Path: "/box/b"},
		{HierarchyID: 1, Controllers: []string{"memory"}, Path: "/box/a"}, {Path: "/u"},
	}
	for name, test := range map[string]struct {
		memberships []procfs.Cgroup
		mounts      []*procfs.MountInfo
		want        Group
	}{
		"hybrid": {hybrid, []*procfs.MountInfo{v2, v1("/", "/m", "memory"), v1("/", "/c", "cpu", "cpuacct"), v1("/", "/s", "cpuset")},
			Group{Memory: "/m/box/a", CPU: "/c/box/b"}},
		"only a part is mounted": {hybrid, []*procfs.MountInfo{v1("/box/a", "/m", "memory"), v1("/bo", "/c", "cpu")}, Group{Memory: "/m"}},
		"another's part":         {hybrid, []*procfs.MountInfo{v1("/box/other", "/m", "memory")}, Group{}},
		"v2":                     {[]procfs.Cgroup{{Path: "/a.scope"}}, []*procfs.MountInfo{v2}, Group{V2: true, Memory: "/unified/a.scope", CPU: "/unified/a.scope"}},
		"outside its namespace":  {[]procfs.Cgroup{{Path: "/../a.scope"}}, []*procfs.MountInfo{v2}, Group{}},
	} {
		got, err := locate(test.memberships, test.mounts)
		require.Equal(t, test.want, got, name)
		require.Equal(t, got.IsZero(), err != nil, name)
	}
}
