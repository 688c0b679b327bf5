// Package e2e tests the built binary, as real processes on loopback.
package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/clew/clew/internal/testpeer"
)

// binary is clew, built once for all the tests.
var binary string

func TestMain(m *testing.M) { os.Exit(buildAndRun(m)) }

func buildAndRun(m *testing.M) int {
	dir, err := os.MkdirTemp("", "clew-e2e-")
	if err == nil {
		defer func() { _ = os.RemoveAll(dir) }()
		err = os.Chmod(dir, 0o755) // One test runs it as another user.
	}
	if err == nil {
		binary = filepath.Join(dir, "clew")
		install := exec.Command("go", "install", "./cmd/clew")
		install.Dir, install.Env, install.Stderr = "..", append(os.Environ(), "GOBIN="+dir), os.Stderr
		err = install.Run()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "building clew:", err)
		return 1
	}
	return testpeer.Main(m)
}
