package testpeer

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/internal/testpeer/hadoop"
)

// Hadoop returns a site on free ports, whose daemons stop with the test. It also needs the frameworks
// that are named: "spark", "flink" or "tez". Nothing is written or started yet.
func Hadoop(t testing.TB, frameworks ...string) *hadoop.Site {
	t.Helper()
	Program(t, "java")
	for _, name := range append(frameworks, "hadoop") {
		if _, err := os.Stat(filepath.Join(Dir(), name)); err != nil {
			Missing(t, name+" is not installed: run scripts/hadoop install "+name)
		}
	}
	site, err := hadoop.NewSite(t.TempDir(), Dir(), script(t, "hadoop"), freePorts(t, hadoop.Ports))
	require.NoError(t, err)
	t.Cleanup(site.Stop)
	return site
}

// NewHadoop is Hadoop for a benchmark that runs in the project's root. The caller stops the site.
func NewHadoop(dir string) (*hadoop.Site, error) {
	script, scriptErr := filepath.Abs(filepath.Join("scripts", "hadoop"))
	first, portErr := findPorts(hadoop.Ports)
	if err := errors.Join(scriptErr, portErr); err != nil {
		return nil, err
	}
	return hadoop.NewSite(dir, Dir(), script, first)
}
