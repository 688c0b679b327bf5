package config

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestHadoopsPortsAreThoseThatTheFilesName(t *testing.T) {
	require.Empty(t, Default().Hadoop.Managers[0].Client.Listen)

	one := mustLoad(t, site(rm+"address=rm.invalid:9032")).Hadoop.Managers[0]
	require.Equal(t, HadoopPort{Key: rm + "address", Address: "rm.invalid:9032", Listen: "rm.invalid:9032"}, one.Client)
	require.Empty(t, one.Master.Listen)

	loaded := mustLoad(t, site(rm+"ha.enabled=true", rm+"ha.rm-ids=a,b", rm+"ha.id=b", rm+"hostname.a=a.invalid", rm+"hostname.b=b.invalid",
		rm+"bind-host=0.0.0.0", rm+"admin.address.b=admin.invalid", rm+"address=old.invalid:1"))
	require.Equal(t, "b", loaded.Hadoop.Own)
	require.Equal(t, HadoopPort{Key: rm + "scheduler.address.b", Address: "b.invalid:8030", Listen: "0.0.0.0:8030", Implied: true}, loaded.Hadoop.Managers[1].Master)
	require.Equal(t, "admin.invalid:8033", loaded.Hadoop.Managers[1].Admin.Address)
	require.Len(t, loaded.Ignored, 1)
}

func TestHadoopsProtectionsThatClewLacksAreReported(t *testing.T) {
	require.Len(t, mustLoad(t, site("hadoop.rpc.protection=privacy", "hadoop.security.authorization=true")).Warnings, 2)
	require.Empty(t, mustLoad(t, site("hadoop.rpc.protection=privacy,authentication")).Warnings)
}
