package health

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestADiskStaysFullUntilItsLowMark(t *testing.T) {
	var usedMB uint64
	check := func(marks Marks) func(uint64) string {
		d := &disk{dir: t.TempDir(), marks: marks, measure: func(string) (space, error) { return space{usedMB << 20, (100 - usedMB) << 20}, nil }}
		return func(used uint64) string {
			usedMB = used
			return strings.Replace(d.check(t.Context()), d.dir, "DIR", 1)
		}
	}
	for report, at := range map[string]func(uint64) string{
		"the disk of DIR reached 91% full, above the limit of 90%; free it down to 85%":    check(Marks{FullPercent: 90, LowPercent: 85}),
		"the disk of DIR fell to 9 MB free, below the limit of 10 MB; free it up to 15 MB": check(Marks{FullPercent: 100, LowPercent: 100, MinFreeMB: 10, HighFreeMB: 15}),
	} {
		require.Empty(t, at(90))
		for _, used := range []uint64{91, 99, 88, 86} {
			require.Equal(t, report, at(used))
		}
		require.Empty(t, at(85))
		require.Empty(t, at(88))
	}
}

func TestADiskMustExistAndTakeAWrite(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "data")
	check := Disk(dir, Marks{FullPercent: 100, LowPercent: 100})
	require.Contains(t, check(t.Context()), "cannot be measured")
	require.NoError(t, os.WriteFile(dir, nil, 0o600))
	require.Equal(t, dir+" takes no writes: not a directory", check(t.Context()))
	require.NoError(t, os.Remove(dir))
	require.NoError(t, os.Mkdir(dir, 0o700))
	require.Empty(t, check(t.Context()))
	require.NoError(t, os.Remove(dir), "the check leaves nothing")
}

func TestAScriptIsJudgedByItsOutput(t *testing.T) {
	path := filepath.Join(t.TempDir(), "check")
	run := func(script string, timeout time.Duration) string {
		require.NoError(t, os.WriteFile(path, []byte(script), 0o700))
		return strings.ReplaceAll(Script(path, []string{"a b"}, timeout, slog.New(slog.DiscardHandler))(t.Context()), path, "S")
	}
	for script, want := range map[string]string{
		"echo no ERROR; echo ERROR >&2; exit 3":                   "",
		`echo ok; printf 'ERROR one\r\nERROR %s' "$1"; exit 1`:    "the health script S says: ERROR one; ERROR a b",
		`printf ERR; sleep 0.05; printf 'OR \033[2J\377'`:         "the health script S says: ERROR \\x1b[2J\uFFFD",
		"head -c 5000000 /dev/zero; echo; echo ERROR after flood": "the health script S says: ERROR after flood",
	} {
		require.Equal(t, want, run("#!/bin/sh\n"+script, time.Minute), script)
	}
	require.Less(t, len(run("#!/bin/sh\nyes ERROR | head -n 100000", time.Minute)), 1024)
	require.Contains(t, run("#!/bin/sh\r\ntrue\r\n", time.Minute), "Windows line endings")

	require.Equal(t, "the health script S did not end in 1s", run("#!/bin/sh\nsleep 60 & echo $! >$0.pid; wait", time.Second))
	pid, err := os.ReadFile(path + ".pid")
	require.NoError(t, err)
	require.Eventually(t, func() bool {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%s/stat", strings.TrimSpace(string(pid))))
		return err != nil || strings.Contains(string(stat), ") Z ")
	}, 20*time.Second, time.Millisecond, "its child is killed too")

	require.NoError(t, os.Remove(path))
	require.Contains(t, Script(path, nil, time.Minute, nil)(t.Context()), "does not exist")
}
