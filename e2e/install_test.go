package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheREADMEsFirstCommandChecksumsFourFiles(t *testing.T) {
	readme, err := os.ReadFile("../README.md")
	require.NoError(t, err)
	line := regexp.MustCompile(`(?ms)^go run \./cmd/clew run .*?[^\\]$`).Find(readme)
	require.NotNil(t, line)
	s := newSandbox(t)
	cmd := exec.Command("bash", "-c", strings.Replace(string(line), "go run ./cmd/clew", binary, 1))
	cmd.Dir, cmd.Env = "..", s.env
	outcome := s.startCommand(cmd).wait()
	require.Zero(t, outcome.status, outcome.stderr)

	files := regexp.MustCompile(`--file (\S+)`).FindAllStringSubmatch(string(line), -1)
	require.Len(t, files, 4)
	for _, file := range files {
		content, err := os.ReadFile(filepath.Join("..", file[1]))
		require.NoError(t, err)
		require.Contains(t, outcome.stdout, fmt.Sprintf("%x  %s\n", sha256.Sum256(content), filepath.Base(file[1])))
	}
	for _, words := range []string{"task 3", "MB-seconds", "vcore-seconds"} {
		require.Contains(t, outcome.stderr, words)
	}
	require.Empty(t, s.processes())
}

func TestTheInstalledBinaryWorksForAUserWhoIsNotRoot(t *testing.T) {
	s, uid := newSandbox(t), os.Getuid()
	cmd := s.command("run", "--local", "-n", "2", "--file", s.write("input.txt", "read"), "--", "sh", "-c", `echo "$(id -u) $(cat input.txt)"`)
	if uid == 0 {
		uid = 65534
		require.NoError(t, os.Chown(s.dir, uid, uid))
		require.NoError(t, os.Chmod(filepath.Dir(s.dir), 0o755))
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(uid), Gid: uint32(uid)}}
	}
	outcome := s.startCommand(cmd).wait()
	require.Zero(t, outcome.status, outcome.stderr)
	require.Equal(t, strings.Repeat(fmt.Sprintln(uid, "read"), 2), outcome.stdout)
}
