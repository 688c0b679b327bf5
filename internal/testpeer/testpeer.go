// Package testpeer gives tests the real programs that clew works with.
//
// A test whose peer is not installed is skipped, and says why. With CLEW_REQUIRE_PEERS=1 it fails instead, so
// that CI cannot pass by skipping.
package testpeer

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// Long skips the test unless CLEW_LONG_TESTS=1.
func Long(t testing.TB) {
	t.Helper()
	if os.Getenv("CLEW_LONG_TESTS") != "1" {
		t.Skip("a long test: set CLEW_LONG_TESTS=1 to run it")
	}
}

// Program returns the path of a program on PATH.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, name+" is not on PATH")
	}
	return path
}

// Missing ends a test for want of a peer.
func Missing(t testing.TB, why string) {
	t.Helper()
	if os.Getenv("CLEW_REQUIRE_PEERS") == "1" {
		t.Fatalf("%s, and CLEW_REQUIRE_PEERS=1", why)
	}
	t.Skip(why)
}

// Dir is the folder in which the project's scripts install peers: $CLEW_PEERS, or ~/.cache/clew-peers.
func Dir() string {
	if dir := os.Getenv("CLEW_PEERS"); dir != "" {
		return dir
	}
	return filepath.Join(os.Getenv("HOME"), ".cache", "clew-peers")
}

// script finds one of the project's scripts. Tests run in their package's folder, somewhere below the module's.
func script(t testing.TB, name string) string {
	t.Helper()
	dir, err := os.Getwd()
	require.NoError(t, err)
	for {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return filepath.Join(dir, "scripts", name)
		}
		require.NotEqual(t, dir, filepath.Dir(dir), "the test runs outside the module")
		dir = filepath.Dir(dir)
	}
}
