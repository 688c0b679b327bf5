package config

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
)

func withExcludeFile(content string) fstest.MapFS {
	return fstest.MapFS{
		"yarn-site.xml": {Data: []byte(`<configuration>
<property><name>yarn.resourcemanager.nodes.exclude-path</name><value>exclude</value></property>
<property><name>yarn.resourcemanager.nodes.include-path</name><value>include</value></property>
<property><name>yarn.resourcemanager.nodemanager-graceful-decommission-timeout-secs</name><value>60</value></property>
</configuration>`)},
		"include": {Data: []byte("b\na\n")},
		"exclude": {Data: []byte(content)},
	}
}

func excluding(content string) (*api.NodeLists, error) {
	lists, _, err := loadNodeLists(withExcludeFile(content))
	return lists, err
}

func TestAListOfHostsIsReadAsPeopleWriteIt(t *testing.T) {
	for _, content := range []string{
		"h1\nh2.example\n10.0.0.1\n",
		"\ufeff# retired\r\n\r\n  H1\th2.example. # rack 3\r\n10.0.0.1",
		"#h3\rh1, h2.example,10.0.0.1\rh1",
		"\xff\xfe" + strings.Join(strings.Split("h1 h2.example 10.0.0.1", ""), "\x00") + "\x00",
		"\ufeff<?xml version='1.0'?>\r\n<hosts><!-- h3 --><host><name>h1, h2.example</name><timeout/></host><host><name>\n10.0.0.1\n</name></host></hosts>",
	} {
		lists, err := excluding(content)
		require.NoError(t, err, content)
		require.Equal(t, []string{"10.0.0.1", "h1", "h2.example"}, lists.GetExclude(), content)
		require.Equal(t, []string{"a", "b"}, lists.GetInclude())
		require.EqualValues(t, 60_000, lists.GetTimeoutMs())
		require.Empty(t, lists.GetHostTimeoutsMs())
	}
	lists, err := excluding("[2001:DB8:0::1] h1:8041 [::1]:8041")
	require.NoError(t, err)
	require.Equal(t, []string{"2001:db8::1", "[::1]:8041", "h1:8041"}, lists.GetExclude())
}

func TestAHostsOwnTimeoutIsThatOfItsLastEntry(t *testing.T) {
	lists, err := excluding(`<hosts><host><name>h1,h2,h3</name><timeout> 1800 </timeout></host>
<host><timeout>-1</timeout><name>h2</name></host><host><name>h3</name></host></hosts>`)
	require.NoError(t, err)
	require.Equal(t, map[string]int64{"h1": 1_800_000, "h2": -1}, lists.GetHostTimeoutsMs())
}

func TestAListWithASlipIsRefusedWhole(t *testing.T) {
	var many strings.Builder
	for i := range 30_000 {
		fmt.Fprintf(&many, "node-%05d.rack.dc.example.com\n", i)
	}
	for content, words := range map[string]string{
		"h1\nh2#old":                     `exclude:2: "h2#old" is not a host`,
		"h*":                             "with no pattern",
		"http://h1:8041":                 "is not a host",
		"h1\u200b":                       `"h1\u200b" is not a host`,
		"<hosts><host>":                  "the file ends early",
		"<configuration/>":               "not a list of hosts",
		"<hosts>h1</hosts>":              "not a list of hosts",
		"<hosts><host>h1</host></hosts>": "not a host with a name",
		"<hosts><host><name>h1</name><timout>1</timout></host></hosts>":    "<timout> has no place",
		"<hosts><host><name>h1</name><timeout>1h</timeout></host></hosts>": `exclude:1: timeout: "1h"`,
		many.String(): "768 KiB",
	} {
		_, err := excluding(content)
		require.ErrorContains(t, err, words)
	}
	files := withExcludeFile("")
	delete(files, "include")
	_, _, err := loadNodeLists(files)
	require.ErrorContains(t, err, `include-path: "include" is not a file`)
	loaded, err := LoadFS(files)
	require.NoError(t, err, "a node has the settings and not the files")
	require.Empty(t, loaded.Ignored)
}

func FuzzNodeLists(f *testing.F) {
	f.Add("h1 [::1]:1 # h2\n")
	f.Add("<hosts><host><name>h1, h2</name><timeout>-1</timeout></host></hosts>")
	f.Fuzz(func(t *testing.T, content string) {
		lists, err := excluding(content)
		if err != nil {
			return
		}
		require.True(t, slices.IsSorted(lists.GetExclude()))
		require.NotContains(t, lists.GetExclude(), "")
	})
}
