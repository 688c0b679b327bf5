package cluster

import (
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
)

// Keys returns the cluster's keys, oldest first. The retired ones come first, and the last is current.
func (s *State) Keys() []*api.ClusterKey {
	if keys := s.Cluster.GetAccess().GetKeys(); len(keys) > 0 {
		return keys
	}
	return []*api.ClusterKey{{Id: s.Cluster.GetKeyId(), RotatedMs: s.Cluster.GetTimestampMs()}}
}

// RetirableKeys returns the ids of the keys that are neither current nor retired.
func (s *State) RetirableKeys() (ids []string) {
	keys := s.Keys()
	for _, key := range keys[:len(keys)-1] {
		if key.GetRetiredMs() == 0 {
			ids = append(ids, key.GetId())
		}
	}
	return ids
}

// setAccess replaces the record, and never changes it, since other goroutines go on reading the old one.
func (s *State) setAccess(keys []*api.ClusterKey, revocations []*api.Revocation) {
	s.Cluster.Access = &api.Access{Version: s.Cluster.GetAccess().GetVersion() + 1, Keys: keys, Revocations: revocations}
}

func (s *State) revokeTokens(atMs int64, e *api.TokensRevoked) error {
	tokens, access := e.GetTokens(), s.Cluster.GetAccess()
	if tokens.GetWhich() == nil {
		return errors.New("it names no tokens")
	}
	others := slices.DeleteFunc(slices.Clone(access.GetRevocations()), func(r *api.Revocation) bool { return SameTokens(r.GetTokens(), tokens) })
	s.setAccess(access.GetKeys(), append(others, &api.Revocation{Tokens: tokens, TimeMs: atMs}))
	return nil
}

// SameTokens reports whether two sets name the same tokens.
func SameTokens(a, b *api.TokenSet) bool {
	return a.GetTokenId() == b.GetTokenId() && a.GetUser() == b.GetUser() && a.GetHost() == b.GetHost()
}

func (s *State) rotateKey(atMs int64, e *api.KeyRotated) error {
	if e.GetKeyId() == "" || slices.ContainsFunc(s.Keys(), func(key *api.ClusterKey) bool { return key.GetId() == e.GetKeyId() }) {
		return fmt.Errorf("key %q is not new", e.GetKeyId())
	}
	s.setAccess(append(slices.Clip(s.Keys()), &api.ClusterKey{Id: e.GetKeyId(), RotatedMs: atMs}), s.Cluster.GetAccess().GetRevocations())
	return nil
}

func (s *State) retireKeys(atMs int64, e *api.KeysRetired) error {
	if retirable := s.RetirableKeys(); len(retirable) == 0 || !slices.Equal(retirable, e.GetKeyIds()) || atMs == 0 {
		return fmt.Errorf("it retires %q at %d, where %q can be", e.GetKeyIds(), atMs, retirable)
	}
	keys := slices.Clone(s.Keys())
	current := len(keys) - 1
	for i := current - len(e.GetKeyIds()); i < current; i++ {
		keys[i] = proto.CloneOf(keys[i])
		keys[i].RetiredMs = atMs
	}
	// Later ones stay, as a key can sign, and its tokens be revoked, before it becomes current.
	stale := func(r *api.Revocation) bool { return r.GetTimeMs() < keys[current-1].GetRotatedMs() }
	s.setAccess(keys, slices.DeleteFunc(slices.Clone(s.Cluster.GetAccess().GetRevocations()), stale))
	return nil
}
