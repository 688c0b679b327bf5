package config

import (
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
)

func TestProxyUsersAreReadAsHadoopWritesThem(t *testing.T) {
	files := func(pairs ...string) fstest.MapFS {
		return fstest.MapFS{"core-site.xml": properties(proxyPrefix, pairs...)}
	}
	c := loadClean(t, files("oozie.users= u2,\n u1 ", "oozie.hosts=edge1,10.1.0.0/16,::1", "svc.hue.groups=*", "svc.hue.hosts=*"))
	requireProto(t, `proxy_users{key:"oozie" value{users:["u1","u2"] hosts:["10.1.0.0/16","::1","edge1"]}}
		proxy_users{key:"svc.hue" value{groups:"*" hosts:"*"}}`, &api.Config{ProxyUsers: c.ProxyUsers})

	loaded := mustLoad(t, files("oozie.users=*", "oozie.host=*"))
	require.ErrorContains(t, loaded.Warnings[0], "can act for nobody")
	require.ErrorContains(t, loaded.Ignored[0], "only .users, .groups and .hosts")

	for _, hosts := range []string{"10.1.0.0/33", "edge1 edge2", "*.corp"} {
		_, err := LoadFS(files("oozie.users=*", "oozie.hosts="+hosts))
		require.ErrorContains(t, err, "is not a list of hosts", hosts)
	}
}
