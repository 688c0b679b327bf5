package auth

import (
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
)

func TestSealHidesTheSecretsOfURLs(t *testing.T) {
	key := NewKey()
	for _, url := range []string{"https://host/a", "https://ada:hunter2@host/a", "https://host/a?signature=hunter2"} {
		spec := &api.LaunchSpec{Environment: map[string]string{"A": "b"}, Files: []*api.File{{Name: "u", Url: "upload:00"}, {Name: "a", Url: url}}}
		sealed, err := key.Seal(spec, "a1")
		require.NoError(t, err)
		require.Equal(t, "upload:00", sealed.GetOpen().GetFiles()[0].GetUrl())
		require.Equal(t, "https://host/a", sealed.GetOpen().GetFiles()[1].GetUrl())
		opened, err := key.Unseal(sealed, "a1")
		require.NoError(t, err)
		require.Len(t, opened.GetFiles(), 2)
		require.Equal(t, url, opened.GetFiles()[1].GetUrl())
		require.True(t, proto.Equal(spec, opened))
	}
}
