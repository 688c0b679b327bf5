package auth

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
)

func revoking(version uint64, atMs int64, tokens *api.TokenSet) *api.Access {
	return &api.Access{Version: version, Revocations: []*api.Revocation{{Tokens: tokens, TimeMs: atMs}}}
}

func TestARevocationCoversWhatWasIssuedUntilThen(t *testing.T) {
	key := NewKey()
	guard := NewGuard(NewKeyring("", key), key)
	user := &api.Claims{Kind: api.TokenKind_TOKEN_KIND_USER, Subject: "ada"}
	future := time.Now().Add(time.Hour) // The log's clock may be ahead of this machine's.
	require.NoError(t, guard.Update(revoking(2, future.UnixMilli(), &api.TokenSet{Which: &api.TokenSet_User{User: "ada"}})))
	require.NoError(t, guard.Update(&api.Access{Version: 1}), "an older state changes nothing")
	for token, good := range map[string]bool{
		key.Sign(user): false, key.Issue(user, future): false,
		key.Issue(user, future.Add(time.Millisecond)): true, guard.Issue(user): true,
		key.Sign(&api.Claims{Kind: api.TokenKind_TOKEN_KIND_NODE, Subject: "ada"}): true,
	} {
		_, err := guard.Verify(token, time.Now())
		require.Equal(t, good, err == nil, "%v", err)
	}
}

func TestARevokedTokenCannotBeRespelled(t *testing.T) {
	key, now := NewKey(), time.Now()
	guard := NewGuard(NewKeyring("", key), key)
	claims := &api.Claims{Kind: api.TokenKind_TOKEN_KIND_METRICS}
	token, twin := key.Issue(claims, now), key.Issue(claims, now)
	bearer, err := guard.Verify(token, now)
	require.NoError(t, err)
	require.NoError(t, guard.Update(revoking(1, 1, &api.TokenSet{Which: &api.TokenSet_TokenId{TokenId: TokenID(token)}})))
	for _, spelling := range []string{token, token + "~", token + "~more"} {
		_, err := guard.Verify(spelling, now)
		require.ErrorContains(t, err, "revoked")
	}
	_, err = guard.Verify(twin, now)
	require.NoError(t, err)

	var ended error
	guard.Watch(bearer, func(why error) { ended = why })()
	require.ErrorContains(t, ended, "revoked", "between Verify and Watch")
}

func TestAGuardReadsItsFileAgainForANewKey(t *testing.T) {
	path, keys := filepath.Join(t.TempDir(), "key"), Keys{NewKey(), NewKey()}
	require.NoError(t, keys[:1].Write(path))
	guard := NewGuard(NewKeyring(path, keys[0]), keys[0])
	rotated := &api.Access{Version: 1, Keys: []*api.ClusterKey{{Id: keys[0].ID()}, {Id: keys[1].ID()}}}
	require.ErrorContains(t, guard.Update(rotated), "sealed with key "+keys[1].ID())
	require.Equal(t, keys[0], guard.Current())

	content, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, keys[1:].Write(path))
	second, err := os.ReadFile(path)
	require.NoError(t, err)
	joined := "\uFEFF" + string(content) + "\r\n\uFEFF" + strings.ToUpper(strings.TrimSpace(string(second)))
	require.NoError(t, os.WriteFile(path, []byte(joined), 0o600))
	require.NoError(t, guard.Update(rotated))
	require.Equal(t, keys[1], guard.Current())
}

func TestWritingKeysKeepsALinkAndAnOwner(t *testing.T) {
	dir := t.TempDir()
	shared, link, keys := filepath.Join(dir, "shared"), filepath.Join(dir, "link"), Keys{NewKey(), NewKey()}
	require.NoError(t, keys[:1].Write(shared))
	require.NoError(t, os.Symlink(shared, link))
	_ = os.Chown(shared, 12345, 12345) // Only root can give a file away.
	before, err := os.Stat(shared)
	require.NoError(t, err)
	require.NoError(t, keys.Write(link))
	read, err := ReadKeys(shared)
	require.NoError(t, err)
	require.Equal(t, keys, read)
	after, err := os.Stat(shared)
	require.NoError(t, err)
	require.Equal(t, before.Sys().(*syscall.Stat_t).Uid, after.Sys().(*syscall.Stat_t).Uid)
}
