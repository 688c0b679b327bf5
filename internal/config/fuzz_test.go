package config

import (
	"io"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
)

// checkLoad requires that any input gives either errors with a place, or a configuration that can be logged and used.
func checkLoad(t *testing.T, files fstest.MapFS) {
	loaded, err := LoadFS(files)
	if err != nil {
		var problems Problems
		require.ErrorAs(t, err, &problems)
		for _, p := range problems {
			require.NotEmpty(t, p.File, "%v", p)
		}
		return
	}
	c := loaded.Cluster
	_, err = proto.Marshal(c)
	require.NoError(t, err)
	require.NoError(t, Describe(io.Discard, c))
	require.Empty(t, Diff(c, mustLoad(t, files).Cluster), "loading is repeatable")
	require.NoError(t, CheckRefresh(c, c, func(string) bool { return true }))
	require.NotEqual(t, api.PlacementFallback_PLACEMENT_FALLBACK_PASS, c.PlacementRules[len(c.PlacementRules)-1].Fallback)
	for q := range declared(c.Root) {
		require.NotZero(t, q.Ordering)
		require.Equal(t, q.Parent, len(q.Children) > 0 || q.LeafTemplate != nil, q.Path)
		for _, child := range q.Children {
			require.Equal(t, q.Path+"."+child.Name, child.Path)
		}
	}
}

func FuzzFiles(f *testing.F) {
	names := []string{"capacity/yarn-site.xml", "capacity/" + capacityFile, "fair/" + fairFile}
	for i, name := range names {
		data, err := os.ReadFile("../../examples/conf/" + name)
		require.NoError(f, err)
		f.Add(uint8(i), data)
	}
	f.Add(uint8(0), []byte(`<!DOCTYPE c [<!ENTITY e "1">]><c xmlns:x="x"><x:include href="f"><x:fallback/></x:include><property name="yarn.admin.acl" value="&e;"/></c>`))
	f.Fuzz(func(t *testing.T, which uint8, data []byte) {
		_, name, _ := strings.Cut(names[int(which)%len(names)], "/")
		checkLoad(t, fstest.MapFS{name: {Data: data}})
	})
}

// FuzzValues reaches the parsers of values, which mutations of XML seldom do.
func FuzzValues(f *testing.F) {
	f.Add("root.a.maximum-capacity=[memory=4Gi,vcores=2]|queue-mappings=u:%user:a.%user|root.a.auto-queue-creation-v2.enabled=true", "1 mb, 2 vcores")
	f.Add("root.a.acl_application_max_priority=[user=a max_priority=1]|clew.node-labels=r(exclusive=false)|root.a.accessible-node-labels.r.capacity=100", "5% cpu 5% memory")
	f.Add(`mapping-rule-format=json|mapping-rule-json={"rules":[{"type":"user","matches":"*","policy":"user"}]}|root.a.state=${env.X:-RUNNING}`, "vcores=5%")
	f.Fuzz(func(t *testing.T, pairs, resources string) {
		checkLoad(t, capacity(halves(strings.Split(pairs, "|")...)...))
		checkLoad(t, fairQueue("<minResources>"+resources+"</minResources><maxResources>"+resources+"</maxResources>"))
	})
}
