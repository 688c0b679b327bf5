package store

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/nm/internal/uptime"
)

var quiet = slog.New(slog.DiscardHandler)

func open(t *testing.T, path string) *Store {
	s, err := Open(path, quiet)
	require.NoError(t, err)
	return s
}

func TestOutboxKeepsNumberingAcrossRestarts(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	s, at := open(t, path), uptime.Now()
	incarnation := s.Identity().Incarnation
	for _, body := range []string{"a", "b", "c"} {
		require.NoError(t, s.Write(Change{Transition: []byte(body), At: at, Unhurried: true}).Wait(t.Context()))
	}
	first, more := s.Unsent(2, 99)
	require.Len(t, first, 2)
	require.True(t, more)
	one, _ := s.Unsent(99, 0)
	require.Equal(t, first[:1], one)
	s.Acknowledge(first)
	require.NoError(t, s.Close())

	s = open(t, path)
	rest, more := s.Unsent(99, 99)
	require.Equal(t, []Entry{{Sequence: 3, At: at, Body: []byte("c")}}, rest)
	require.False(t, more)
	s.Acknowledge(rest)
	require.NoError(t, s.Close())

	s = open(t, path)
	require.NoError(t, s.Write(Change{Transition: []byte("d")}).Wait(t.Context()))
	rest, _ = s.Unsent(99, 99)
	require.Equal(t, []Entry{{Sequence: 4, Body: []byte("d")}}, rest)
	require.Equal(t, incarnation, s.Identity().Incarnation)
	require.NoError(t, s.Close())

	require.NoError(t, os.Remove(path))
	s = open(t, path)
	require.NotEqual(t, incarnation, s.Identity().Incarnation)
	require.NoError(t, s.Close())
}

func TestEndedContainersAreKeptUntilTheirTime(t *testing.T) {
	s := open(t, filepath.Join(t.TempDir(), "db"))
	for _, id := range []string{"live", "kept", "expired"} {
		s.Write(Change{ID: id, Record: []byte("running")})
	}
	s.Write(Change{ID: "kept", Record: []byte("ended"), KeepUntil: time.Now().Add(time.Hour)})
	require.NoError(t, s.Write(Change{ID: "expired", Record: []byte("ended"), KeepUntil: time.Now()}).Wait(t.Context()))

	live, err := s.Live()
	require.NoError(t, err)
	require.Equal(t, map[string][]byte{"live": []byte("running")}, live)
	for id, want := range map[string]string{"live": "", "kept": "ended", "expired": ""} {
		record, err := s.Ended(id)
		require.NoError(t, err)
		require.Equal(t, want, string(record), id)
	}
	require.NoError(t, s.Close())
}

func TestOpenRefusesAFileInUseOrOfANewerRelease(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	s := open(t, path)
	_, err := Open(path, quiet)
	require.ErrorIs(t, err, ErrInUse)
	require.NoError(t, s.SetIdentity(Identity{Version: formatVersion + 1}))
	require.NoError(t, s.Close())
	_, err = Open(path, quiet)
	require.ErrorContains(t, err, "newer clew")
}
