package keptlogs

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/blob"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/logbundle"
)

const node = "[::1]:8042"

func container(sequence int64) cluster.ContainerID {
	return cluster.ContainerID{Attempt: cluster.AttemptID{App: cluster.AppID{Cluster: 1, Sequence: 1}, Number: 1}, Epoch: 1, Sequence: sequence}
}

// keep stores a bundle in which each container has the same standard output, after some dropped bytes.
func keep(t *testing.T, store *Store, stdout string, dropped int64, sequences ...int64) {
	var bundle bytes.Buffer
	w := logbundle.NewWriter(&bundle)
	info, err := fs.Stat(fstest.MapFS{"stdout": {Data: make([]byte, int(dropped)+len(stdout))}}, "stdout")
	require.NoError(t, err)
	for _, sequence := range sequences {
		require.NoError(t, w.AddContainer(container(sequence).String()))
		require.NoError(t, w.AddLog(container(sequence).String(), info, dropped, strings.NewReader(stdout)))
	}
	require.NoError(t, w.Close())
	require.NoError(t, store.Write(t.Context(), node, container(sequences[0]), container(sequences[len(sequences)-1]), int64(bundle.Len()), &bundle))
}

func read(store *Store, sequence int64, file string, offset int64) (content string, next int64, err error) {
	var out strings.Builder
	err = store.Read(context.Background(), node, container(sequence), &api.ReadLogRequest{File: file, Offset: offset}, func(piece *api.ReadLogResponse) error {
		next = piece.GetNextOffset()
		_, err := out.Write(piece.GetData())
		return err
	})
	return out.String(), next, err
}

func TestKeptLogsReadAsOnTheirNode(t *testing.T) {
	store := &Store{Objects: blob.Folder(t.TempDir())}
	noise := make([]byte, 3*windowBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	keep(t, store, "odd", 0, 1, 3)
	keep(t, store, "even", 100, 2, 4)
	keep(t, store, string(noise), 0, 999_999, 1_000_000)
	for _, c := range []struct {
		sequence, offset int64
		want             string
		next             int64
	}{
		{3, 0, "odd", 3}, {1, -2, "dd", 3}, {1, -9, "odd", 3}, {1, 9, "", 0},
		{2, 10, string(logbundle.Notice(10, 100).GetData()) + "even", 104}, {4, 101, "ven", 104}, {4, -1, "n", 104},
		{999_999, 0, string(noise), 3 * windowBytes}, {1_000_000, -5, string(noise[len(noise)-5:]), 3 * windowBytes},
	} {
		content, next, err := read(store, c.sequence, "stdout", c.offset)
		require.NoError(t, err)
		require.True(t, content == c.want, "%d from %d: %.100q", c.sequence, c.offset, content)
		require.Equal(t, c.next, next)
	}
	content, _, err := read(store, 1, "stderr", 0)
	require.NoError(t, err)
	require.Empty(t, content)
	_, _, err = read(store, 1, "gc.log", 0)
	require.Equal(t, api.ErrorKind_ERROR_KIND_NOT_FOUND, api.KindOf(err))
	_, _, err = read(store, 5, "stdout", 0)
	require.ErrorIs(t, err, logbundle.ErrAbsent)
}

func TestADamagedBundleIsNamed(t *testing.T) {
	dir := t.TempDir()
	store := &Store{Objects: blob.Folder(dir)}
	keep(t, store, "the truth", 0, 1)
	paths, _ := filepath.Glob(dir + "/logs/*/*/*.zip")
	content, err := os.ReadFile(paths[0])
	require.NoError(t, err)
	for _, damaged := range [][]byte{bytes.Replace(content, []byte("truth"), []byte("tooth"), 1), content[:20]} {
		require.NoError(t, os.WriteFile(paths[0], damaged, 0o600))
		_, _, err = read(store, 1, "stdout", 0)
		require.ErrorContains(t, err, filepath.Base(paths[0]))
	}
}

type nearlyFull struct{ blob.Folder }

func (nearlyFull) Room() (free, total int64, err error) { return 1 << 30, 100 << 30, nil }

func TestBadBundlesAreRefusedUnread(t *testing.T) {
	store := &Store{Objects: nearlyFull{blob.Folder(t.TempDir())}}
	for want, err := range map[string]error{
		"not a node's id":       store.Write(t.Context(), "..", container(1), container(1), 1, nil),
		"in order":              store.Write(t.Context(), node, container(2), container(1), 1, nil),
		"must state its length": store.Write(t.Context(), node, container(1), container(1), -1, nil),
		"free some space":       store.Write(t.Context(), node, container(1), container(1), 1, nil),
	} {
		require.ErrorContains(t, err, want)
	}
}

func TestLogsStayForTheirRetention(t *testing.T) {
	store := &Store{Objects: blob.Folder(t.TempDir())}
	keep(t, store, "kept", 0, 1)
	foreign := fmt.Sprintf("logs/%s/host_1/theirs.tfile", container(1).Attempt.App)
	require.NoError(t, store.Objects.Put(t.Context(), foreign, 0, strings.NewReader("")))
	for _, c := range []struct {
		retention time.Duration
		want      error
	}{{-1, nil}, {2 * time.Hour, nil}, {time.Minute, logbundle.ErrAbsent}} {
		store.Retention = c.retention
		require.NoError(t, store.Sweep(t.Context(), time.Now().Add(time.Hour)))
		_, _, err := read(store, 1, "stdout", 0)
		require.Equal(t, c.want, err)
	}
	_, err := store.Objects.Stat(t.Context(), foreign)
	require.NoError(t, err)
}
