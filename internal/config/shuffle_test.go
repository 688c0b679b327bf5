package config_test

import (
	"fmt"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/internal/config"
)

func siteFile(pairs ...string) *fstest.MapFile {
	text := "<configuration>"
	for i := 0; i < len(pairs); i += 2 {
		text += fmt.Sprintf("<property><name>%s</name><value>%s</value></property>", pairs[i], pairs[i+1])
	}
	return &fstest.MapFile{Data: []byte(text + "</configuration>")}
}

func TestTheOperatorsVariablesComeInBothForms(t *testing.T) {
	const key = "yarn.nodemanager.admin-env"
	loaded, err := config.LoadFS(fstest.MapFS{"yarn-site.xml": siteFile(key, "A=$A, B=/lib,stray", key+".B", "x,y")})
	require.NoError(t, err)
	require.Equal(t, map[string]string{"A": "$A", "B": "x,y"}, loaded.Node.AdminEnv)
	require.Len(t, loaded.Warnings, 1)
	require.Contains(t, loaded.Warnings[0].Error(), "stray")
}

func TestTheShufflesPortComesFromEitherSiteFile(t *testing.T) {
	const services, port = "yarn.nodemanager.aux-services", "mapreduce.shuffle.port"
	load := func(yarn, mapred *fstest.MapFile) *config.Loaded {
		loaded, err := config.LoadFS(fstest.MapFS{"yarn-site.xml": yarn, "mapred-site.xml": mapred})
		require.NoError(t, err)
		require.Empty(t, loaded.Ignored)
		return loaded
	}
	require.Equal(t, config.Shuffle{}, load(siteFile(), siteFile(port, "7")).Node.Shuffle, "no port opens unless the service is named")
	require.Equal(t, 13562, load(siteFile(services, "mapreduce_shuffle"), siteFile("yarn.app.mapreduce.am.env", "A=1")).Node.Shuffle.Port)
	require.Equal(t, 7, load(siteFile(services, "mapreduce_shuffle"), siteFile(port, "7")).Node.Shuffle.Port)
	require.Equal(t, 0, load(siteFile(services, "mapreduce_shuffle", port, "0"), siteFile(port, "7")).Node.Shuffle.Port)

	warnings := load(siteFile(services, " mapreduce_shuffle, spark_shuffle", services+".mapreduce_shuffle.class", "org.apache.hadoop.mapred.ShuffleHandler"), siteFile()).Warnings
	require.Len(t, warnings, 1)
	require.Contains(t, warnings[0].Error(), "spark_shuffle")
	_, err := config.LoadFS(fstest.MapFS{"yarn-site.xml": siteFile(services, "mapreduce_shuffle"), "mapred-site.xml": siteFile(port, "70000")})
	require.ErrorContains(t, err, "mapred-site.xml")
}

func TestAVariableThatYARNsNodesGetFromJavaLeavesTheDefault(t *testing.T) {
	const node = "yarn.nodemanager."
	loaded, err := config.LoadFS(fstest.MapFS{"yarn-site.xml": siteFile(node+"hostname", "localhost", node+"address", "localhost:${node.rpc}",
		node+"aux-services", "mapreduce_shuffle", "mapreduce.shuffle.port", "${node.shuffle}")})
	require.NoError(t, err)
	require.Equal(t, "localhost:0", loaded.Node.Listen)
	require.Equal(t, 13562, loaded.Node.Shuffle.Port)
	require.Len(t, loaded.Warnings, 2)
	for _, warning := range loaded.Warnings {
		require.Contains(t, warning.Message, "so the default applies")
	}
}
