package cluster

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
)

func requireRoundTrip[ID fmt.Stringer](t *testing.T, text string, parse func(string) (ID, error)) {
	id, err := parse(text)
	if err != nil {
		require.Equal(t, api.ErrorKind_ERROR_KIND_INVALID, api.KindOf(err))
		return
	}
	require.Regexp(t, "^[a-z0-9_]+$", text, "ids name folders")
	again, err := parse(id.String())
	require.NoError(t, err)
	require.Equal(t, id, again)
}

func FuzzIDs(f *testing.F) {
	for _, seed := range []string{"application_1410901177871_0001", "appattempt_1_2147483647_000001", "container_e17_1_0001_01_1099511627775", "container_e_1_1_1_1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		requireRoundTrip(t, text, ParseAppID)
		requireRoundTrip(t, text, ParseAttemptID)
		requireRoundTrip(t, text, ParseContainerID)
	})
}
