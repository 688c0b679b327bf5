package logfile

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTrimKeepsTheTailsWithinTheCap(t *testing.T) {
	const capBytes = 100 << 10
	dir := t.TempDir()
	big := append(bytes.Repeat([]byte("0123456789"), 100_000), "END"...)
	for name, data := range map[string][]byte{Stdout: big, "syslog": big, Stderr: []byte("small")} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
	}
	trimmed, err := Trim(dir, 0)
	require.NoError(t, err)
	require.False(t, trimmed)
	for _, want := range []bool{true, false} {
		trimmed, err = Trim(dir, capBytes)
		require.NoError(t, err)
		require.Equal(t, want, trimmed)
	}

	files, err := List(dir)
	require.NoError(t, err)
	var onDisk int64
	for _, info := range files {
		onDisk += info.Sys().(*syscall.Stat_t).Blocks * 512
	}
	require.LessOrEqual(t, onDisk, int64(capBytes))
	require.Equal(t, "small", string(Tail(dir, Stderr, 99)))

	f, err := Open(dir, Stdout)
	require.NoError(t, err)
	defer func() { _ = f.Close() }()
	data, start, err := ReadAt(f, 0, len(big))
	require.NoError(t, err)
	require.Equal(t, Dropped(f), start)
	require.Equal(t, big[start:], data)
	require.Greater(t, len(data), 40<<10)
}

func TestOnlyRegularFilesOfTheFolderAreLogs(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "logs")
	require.NoError(t, os.Mkdir(dir, 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "../outside"), []byte("x"), 0o600))
	require.NoError(t, os.Symlink("../outside", filepath.Join(dir, "link")))
	require.NoError(t, syscall.Mkfifo(filepath.Join(dir, "pipe"), 0o600))
	for _, name := range []string{"../outside", "link", "pipe", "..", ".", "", "/"} {
		_, err := Open(dir, name)
		require.ErrorIs(t, err, fs.ErrNotExist, name)
	}
	files, err := List(dir)
	require.NoError(t, err)
	require.Empty(t, files)
}
