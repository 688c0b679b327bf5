package config

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestSettingsOfFilesAndKeptLogs(t *testing.T) {
	require.Zero(t, Default().Files)
	for setting, want := range map[string]Files{
		nm + "localizer.cache.target-size-mb=2":  {CacheBytes: 2 << 20},
		nm + "localizer.cache.target-size-mb=0":  {CacheBytes: 1},
		"yarn.log-aggregation-enable=false":      {LogsStayLocal: true},
		"yarn.log-aggregation.retain-seconds=60": {KeptLogRetention: time.Minute},
		"yarn.log-aggregation.retain-seconds=-1": {KeptLogRetention: -time.Second},
	} {
		loaded := mustLoad(t, site(setting))
		require.Equal(t, want, loaded.Files)
		require.Empty(t, loaded.Ignored)
	}
	_, err := LoadFS(site("yarn.log-aggregation.retain-seconds=0"))
	require.ErrorContains(t, err, "-1 for ever")
}
