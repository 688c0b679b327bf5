package cluster

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
)

func TestIDsHaveHadoopsForms(t *testing.T) {
	app := AppID{Cluster: 1410901177871, Sequence: 1}
	attempt := AttemptID{App: app, Number: 1}
	require.Equal(t, "application_1410901177871_0001", app.String())
	require.Equal(t, "application_1410901177871_12345", AppID{app.Cluster, 12345}.String())
	require.Equal(t, "appattempt_1410901177871_0001_000001", attempt.String())
	for text, id := range map[string]ContainerID{
		"container_1410901177871_0001_01_000005":        {attempt, 0, 5},
		"container_e17_1410901177871_0001_01_000005":    {attempt, 17, 5},
		"container_e01_1410901177871_0001_100_10000000": {AttemptID{app, 100}, 1, 10_000_000},
	} {
		require.Equal(t, text, id.String())
		parsed, err := ParseContainerID(text)
		require.NoError(t, err)
		require.Equal(t, id, parsed)
	}
	require.Negative(t, AppID{1, 9999}.Compare(AppID{1, 10000}))
}

func TestMalformedIDsAreRefusedWithAnExample(t *testing.T) {
	for _, text := range []string{"", "application_", "application_1", "application_1_2_", "application_1_2_3", "application_1_-2",
		"application_1_+2", "application_1_2147483648", "container_1_2", " application_1_2"} {
		_, err := ParseAppID(text)
		require.Equal(t, api.ErrorKind_ERROR_KIND_INVALID, api.KindOf(err), text)
		require.ErrorContains(t, err, "application_1410901177871_0001")
	}
}
