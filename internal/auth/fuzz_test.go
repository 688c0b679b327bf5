package auth

import (
	"bytes"
	"encoding/hex"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
)

// FuzzToken requires that whatever is accepted is the one token that was issued, under its one id.
func FuzzToken(f *testing.F) {
	key := Key(bytes.Repeat([]byte{1}, keyBytes))
	good := Keys{key.ForNode("n"), key}.Sign(&api.Claims{Kind: api.TokenKind_TOKEN_KIND_USER, Subject: "ada"})
	for _, seed := range []string{good, "", "clew1.", "clew1..", "clew1.AA.~"} {
		f.Add(seed)
	}
	guard := NewGuard(NewKeyring("", key), key)
	f.Fuzz(func(t *testing.T, token string) {
		_, _ = ClaimsOf(token)
		require.True(t, IsTokenID(TokenID(token)))
		bearer, err := guard.Verify(token, time.Now())
		if err != nil {
			require.NotEqual(t, good, token)
			require.Equal(t, api.ErrorKind_ERROR_KIND_UNAUTHENTICATED, api.KindOf(err))
			return
		}
		require.Equal(t, TokenID(good), TokenID(token))
		require.Equal(t, "ada", bearer.Claims.GetSubject())
	})
}

func FuzzKeyFile(f *testing.F) {
	f.Add([]byte(byteOrderMark + strings.Repeat("aB", keyBytes) + "\r\n" + strings.Repeat("01", keyBytes)))
	f.Fuzz(func(t *testing.T, content []byte) {
		keys, ok := parseKeys(content)
		require.Equal(t, ok, len(keys) > 0)
		for _, key := range keys {
			require.Len(t, key, keyBytes)
			require.Contains(t, strings.ToLower(strings.ReplaceAll(string(content), byteOrderMark, "")), hex.EncodeToString(key))
		}
	})
}

// FuzzHost requires one spelling, or a revocation could miss the token that it is meant for.
func FuzzHost(f *testing.F) {
	for _, seed := range []string{"Worker7.Example.", "[::FFFF:10.0.0.1]", "fe80::1%eth0", "a:1", "10.0.0.1."} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if host, err := ParseHost(text); err == nil {
			again, err := ParseHost(host)
			require.NoError(t, err)
			require.Equal(t, host, again)
		}
	})
}
