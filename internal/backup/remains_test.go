package backup

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/eventlog"
)

func (s *sample) salvageRemains(content []byte) (Result, *Damage, error) {
	path := filepath.Join(s.t.TempDir(), "commits.db")
	require.NoError(s.t, os.WriteFile(path, content, 0o600))
	log, err := OpenRemains(s.t.Context(), path)
	require.NoError(s.t, err)
	defer func() { require.NoError(s.t, log.Close()) }()
	data := s.t.TempDir()
	result, damage, err := Salvage(s.t.Context(), Source{Log: log, KeyFile: s.KeyFile}, Target{Data: data}, nil)
	if err == nil {
		require.Equal(s.t, result.Head.Slot+1, damage.Fault.Slot)
		require.NoError(s.t, eventlog.Check(s.t.Context(), s.Log, result.Head))
		require.Equal(s.t, result.Head.Slot+1, verify(s.t, data).Head.Slot)
	}
	return result, damage, err
}

func TestAFileWithoutItsHeaderOrItsEndIsSalvaged(t *testing.T) {
	s := newSample(t)
	s.grow(260)
	file, err := os.ReadFile(filepath.Join(s.save(), logName, "commits.db"))
	require.NoError(t, err)

	headless := slices.Clone(file)
	clear(headless[:2*os.Getpagesize()])
	// Zeros in front put the commits on both sides of the end of one search.
	for _, padding := range []int{0, searchBytes - bytes.Index(file, s.record(150)) - 50} {
		result, _, err := s.salvageRemains(slices.Concat(make([]byte, padding), headless))
		require.NoError(t, err)
		require.EqualValues(t, 300, result.Head.Slot)
	}

	cut := file[:bytes.Index(file, s.record(200))+10]
	whole := eventlog.Slot(0)
	for bytes.Contains(cut, s.record(whole+1)) {
		whole++
	}
	require.Greater(t, whole, eventlog.Slot(100))
	result, _, err := s.salvageRemains(cut)
	require.NoError(t, err)
	require.Equal(t, whole, result.Head.Slot)

	_, _, err = s.salvageRemains([]byte("not a log " + commitMagic))
	require.ErrorContains(t, err, "nothing can be salvaged")
}

func TestACommitThatACrashCutOffIsNotSalvaged(t *testing.T) {
	s := newSample(t)
	other := filepath.Join(s.save(), logName)
	log, err := eventlog.OpenEmbedded(other)
	require.NoError(t, err)
	defer func() { require.NoError(t, log.Close()) }()
	head, err := eventlog.Head(t.Context(), log)
	require.NoError(t, err)
	_, err = eventlog.NewWriter(log, head).Append(t.Context(), head.TimeMs, nil)
	require.NoError(t, err)
	loser, err := log.Read(t.Context(), 40, 1)
	require.NoError(t, err)

	_, err = s.writer.Append(t.Context(), head.TimeMs+1, nil)
	require.NoError(t, err)
	var winners []byte
	for slot := range eventlog.Slot(41) {
		winners = append(winners, s.record(slot+1)...)
	}
	for _, content := range [][]byte{slices.Concat(loser[0].Value, winners), slices.Concat(winners, loser[0].Value)} {
		result, _, err := s.salvageRemains(content)
		require.NoError(t, err)
		require.Equal(t, s.writer.Position().Hash, result.Head.Hash)
	}
}

func (s *sample) record(slot eventlog.Slot) []byte {
	records, err := s.Log.Read(s.t.Context(), eventlog.Offset(slot-1), 1)
	require.NoError(s.t, err)
	return records[0].Value
}
