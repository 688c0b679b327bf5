package e2e

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/internal/testpeer"
)

func TestSystemdAcceptsTheUnits(t *testing.T) {
	s, analyze := newSandbox(t), testpeer.Program(t, "systemd-analyze")
	for _, name := range []string{"clew-rm.service", "clew-nm.service"} {
		unit := s.write(name, strings.ReplaceAll(storedFile(t, "../deploy/systemd", name), "/usr/local/bin/clew", binary))
		said, err := exec.Command(analyze, "verify", unit).CombinedOutput()
		require.NoError(t, err, "%s", said)
		// A bad setting is only a warning. One of these is unknown before systemd 254.
		for line := range strings.Lines(string(said)) {
			require.True(t, !strings.Contains(line, name) || strings.Contains(line, "DelegateSubgroup"), line)
		}
	}
}
