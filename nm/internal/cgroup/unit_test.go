package cgroup

import (
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheSystemdUnitNamesTheGroupOfItsDataFolder(t *testing.T) {
	unit, err := os.ReadFile("../../../deploy/systemd/clew-nm.service")
	require.NoError(t, err)
	data := regexp.MustCompile(`(?m)^ExecStart=.* --data (\S+)`).FindStringSubmatch(string(unit))[1]
	require.Contains(t, string(unit), "\nDelegateSubgroup="+Name(data)+leafSuffix+"\n")
}
