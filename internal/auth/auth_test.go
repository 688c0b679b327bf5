package auth

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
)

func TestOnlyTheSigningKeyAcceptsAnUnchangedToken(t *testing.T) {
	key, now := NewKey(), time.UnixMilli(1000)
	token := key.Sign(&api.Claims{Kind: api.TokenKind_TOKEN_KIND_USER, Subject: "u1", ExpiresMs: 1000})
	claims, err := key.Verify(token, now)
	require.NoError(t, err)
	require.Equal(t, "u1", claims.GetSubject())

	refused := func(key Key, token string, at time.Time) {
		_, err := key.Verify(token, at)
		require.Equal(t, api.ErrorKind_ERROR_KIND_UNAUTHENTICATED, api.KindOf(err), token)
	}
	refused(key, token, now.Add(time.Millisecond))
	refused(NewKey(), token, now)
	refused(key.ForNode("n1:1"), token, now)
	refused(key.ForNode("n2:1"), key.ForNode("n1:1").Sign(claims), now)
	for i := range token {
		refused(key, token[:i], now)
		refused(key, token[:i]+string(token[i]^1)+token[i+1:], now)
	}
}

func TestSealHidesSecretsAndOpensForItsApplicationAlone(t *testing.T) {
	key := NewKey()
	spec := &api.LaunchSpec{Arguments: []string{"job"}, Environment: map[string]string{"PASSWORD": "hunter2"},
		Credentials: []byte("hunter2"), ServiceData: map[string][]byte{"shuffle": []byte("hunter2")}}
	sealed, err := key.Seal(spec, "a1")
	require.NoError(t, err)
	stored, err := proto.Marshal(sealed)
	require.NoError(t, err)
	require.NotContains(t, string(stored), "hunter2")
	require.Contains(t, string(stored), "PASSWORD")

	opened, err := key.Unseal(sealed, "a1")
	require.NoError(t, err)
	require.True(t, proto.Equal(spec, opened))
	_, err = key.Unseal(sealed, "a2")
	require.Error(t, err)
	_, err = key.ForNode("n1:1").Unseal(sealed, "a1")
	require.Error(t, err)
}

func TestKeyAndTokenFilesSurviveAnEditor(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	key, err := ReadOrCreateKey(path)
	require.NoError(t, err)
	info, err := os.Stat(path)
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o600), info.Mode())
	content, err := os.ReadFile(path)
	require.NoError(t, err)

	require.NoError(t, os.WriteFile(path, []byte("\uFEFF"+string(content)+"\r\n"), 0o600))
	again, err := ReadOrCreateKey(path)
	require.NoError(t, err)
	require.Equal(t, key, again)
	_, err = ReadToken(path)
	require.ErrorContains(t, err, "does not hold a token")

	token := key.Sign(&api.Claims{Subject: "u1"})
	require.NoError(t, os.WriteFile(path, []byte("\uFEFF "+token+"\r\n"), 0o600))
	read, err := ReadToken(path)
	require.NoError(t, err)
	require.Equal(t, token, read)
	_, err = ReadOrCreateKey(path)
	require.ErrorContains(t, err, "is not a cluster key")
}
