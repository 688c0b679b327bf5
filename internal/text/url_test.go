package text

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAPublicURLHoldsNoSecret(t *testing.T) {
	for raw, want := range map[string]string{
		"upload:00":                              "upload:00",
		"file:///a b":                            "file:///a b",
		"https://ada:secret@host:1/a%2Fb?secret": "https://host:1/a%2Fb",
		"https://secret@host/a#secret":           "https://host/a",
		"https://ada:sec/ret@host/a":             "(a malformed URL)",
	} {
		require.Equal(t, want, PublicURL(raw))
	}
}
