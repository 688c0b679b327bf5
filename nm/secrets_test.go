package nm

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestValuesOfTheEnvironmentAreHiddenInOutput(t *testing.T) {
	s := &secrets{map[string]string{"PW": "hunter2", "LONGER": "hunter2222", "KEY": "first-line\r\nsecond-line\n", "N": "1"}}
	for tail, want := range map[string]string{
		"+ login -p hunter2 -n 1": "+ login -p ${PW} -n 1",
		"hunter2222 hunter2":      "${LONGER} ${PW}",
		"bad key: second-line":    "bad key: ${KEY}",
		"nter2 was refused":       "nter2 was refused",
	} {
		require.Equal(t, want, s.hide(tail, false))
	}
	require.Equal(t, " was refused", s.hide("nter2 was refused", true))

	s = &secrets{map[string]string{"A_MUCH_LONGER_NAME": "hunter2"}}
	require.Len(t, s.hide(strings.Repeat("hunter2", stderrTailBytes/7), false), stderrTailBytes)
}
