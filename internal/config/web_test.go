package config

import (
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
)

func TestWebSettings(t *testing.T) {
	load := func(key, value string) (*Loaded, error) {
		return LoadFS(fstest.MapFS{"core-site.xml": {Data: []byte(
			"<configuration><property><name>" + key + "</name><value>" + value + "</value></property></configuration>")}})
	}
	loaded, err := load("hadoop.http.authentication.simple.anonymous.allowed", "false")
	require.NoError(t, err)
	require.True(t, loaded.Web.Anonymous.Refused)
	require.True(t, loaded.Node.Anonymous.Refused)

	loaded, err = load(ProxyHostsKey, "edge1,\n 10.1.0.0/16")
	require.NoError(t, err)
	require.Equal(t, []string{"edge1", "10.1.0.0/16"}, loaded.Web.ProxyHosts)
	_, err = load(ProxyHostsKey, "*")
	require.ErrorContains(t, err, "is not a list of hosts")

	loaded, err = load("hadoop.http.authentication.type", "kerberos")
	require.NoError(t, err)
	require.Contains(t, Problems(loaded.Warnings).Error(), "use --auth token")
}
