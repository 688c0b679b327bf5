package servicefile

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/am/service"
)

// Whatever passes the reader, a master can be started with.
func FuzzRead(f *testing.F) {
	f.Add(everyKey)
	f.Add("name: a\nx-b: &b {command: x, ports: [p]}\ncomponents: {a: {<<: [*b], ready: {command: [y]}}, b: *b}\n")
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, content string) {
		r := &reader{dir: dir, lookupEnv: ownEnv, lines: map[string]int{}}
		if r.read(content); len(r.problems) == 0 {
			_, err := service.MasterLaunch(r.Spec)
			require.NoError(t, err)
		}
	})
}
