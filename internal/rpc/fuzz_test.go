package rpc

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
)

// FuzzAddress makes no connection.
func FuzzAddress(f *testing.F) {
	for _, seed := range []string{" 127.0.0.1:1", "https://[::1]:1/", "http://a@b", "a/b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, address string) {
		peer, err := NewPeer([]string{address}, Credentials{})
		if err != nil {
			require.Equal(t, api.ErrorKind_ERROR_KIND_INVALID, api.KindOf(err))
			return
		}
		require.Regexp(t, "^https?://[^/@?#]+$", peer.URL())
	})
}
