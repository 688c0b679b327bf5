package backup

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/auth"
)

func TestABackupKeepsEveryKeyOfARotatedLog(t *testing.T) {
	s := newSample(t)
	dir := s.save()
	whole, keys := contents(t, dir), auth.Keys{s.key}
	rotate := func() {
		keys = append(keys, auth.NewKey())
		nowMs := s.writer.Position().TimeMs
		payload, err := proto.Marshal(&api.EventBatch{Events: []*api.Event{{
			TimeMs: nowMs, Body: &api.Event_KeyRotated{KeyRotated: &api.KeyRotated{KeyId: keys.Newest().ID()}},
		}}})
		require.NoError(t, err)
		_, err = s.writer.Append(t.Context(), nowMs, payload)
		require.NoError(t, err)
	}
	rotate()
	_, err := Save(t.Context(), s.Source, dir, nil)
	require.ErrorContains(t, err, keys[1].ID())
	require.Equal(t, whole, contents(t, dir), "a stale key file leaves the backup as it was")

	for range 2 { // The second knows of the rotation only from the note.
		result, err := Save(t.Context(), Source{Log: s.Log}, dir, nil)
		require.NoError(t, err)
		require.False(t, result.HasKey)
	}
	rotate()
	require.NoError(t, keys.Write(s.KeyFile))
	result, err := Save(t.Context(), s.Source, dir, nil)
	require.NoError(t, err)
	require.True(t, result.HasKey)

	target := Target{Data: t.TempDir(), KeepRunning: true}
	require.NoError(t, keys[:1].Write(target.keyFile())) // As on a machine that missed the rotations.
	result, err = Restore(t.Context(), dir, target, nil)
	require.NoError(t, err)
	require.True(t, result.HasKey)
	restored, err := auth.ReadKeys(filepath.Join(target.Data, keyName))
	require.NoError(t, err)
	require.Equal(t, keys, restored)
}
