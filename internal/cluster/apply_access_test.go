package cluster

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
)

func TestARevocationLastsAsLongAsAnyKeyThatItCouldCover(t *testing.T) {
	s, nowMs := New(), int64(0)
	apply := func(event *api.Event) error {
		nowMs++
		event.TimeMs = nowMs
		return s.Apply(event)
	}
	revoke := func(user string) {
		tokens := &api.TokenSet{Which: &api.TokenSet_User{User: user}}
		require.NoError(t, apply(&api.Event{Body: &api.Event_TokensRevoked{TokensRevoked: &api.TokensRevoked{Tokens: tokens}}}))
	}
	rotate := func(id string) error {
		return apply(&api.Event{Body: &api.Event_KeyRotated{KeyRotated: &api.KeyRotated{KeyId: id}}})
	}
	retire := func(ids ...string) error {
		return apply(&api.Event{Body: &api.Event_KeysRetired{KeysRetired: &api.KeysRetired{KeyIds: ids}}})
	}
	revoked := func(access *api.Access) (users []string) {
		for _, revocation := range access.GetRevocations() {
			users = append(users, revocation.GetTokens().GetUser())
		}
		return users
	}
	require.NoError(t, apply(&api.Event{Body: &api.Event_ClusterCreated{ClusterCreated: &api.ClusterCreated{TimestampMs: 1, FeatureLevel: FeatureLevel, KeyId: "k0"}}}))
	revoke("a")
	revoke("b")
	require.NoError(t, rotate("k1"))
	early := s.Cluster.GetAccess()
	require.NoError(t, retire("k0"))
	require.Equal(t, []string{"a", "b"}, revoked(s.Cluster.GetAccess()), "k1 may have signed before it was current")

	revoke("a")
	require.NoError(t, rotate("k2"))
	require.NoError(t, retire("k1"))
	require.Equal(t, []string{"a"}, revoked(s.Cluster.GetAccess()))
	require.Equal(t, []string{"a", "b"}, revoked(early), "a record that was handed out never changes")
	require.Zero(t, early.GetKeys()[0].GetRetiredMs())

	require.Error(t, rotate("k0"))
	require.Error(t, retire("k2"))
	require.Error(t, retire())
}
