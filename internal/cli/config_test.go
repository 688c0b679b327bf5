package cli

import (
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func runConfigCommand(args ...string) (string, error) {
	var out strings.Builder
	cmd := newConfigCommand()
	cmd.SetArgs(args)
	cmd.SetOut(&out)
	cmd.SetErr(io.Discard)
	err := cmd.Execute()
	return out.String(), err
}

func confDirWith(t *testing.T, properties string) string {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "yarn-site.xml"), []byte("<configuration>"+properties+"</configuration>"), 0o600))
	return dir
}

func TestConfigCheckPrintsWhatTheManualShows(t *testing.T) {
	manual, err := os.ReadFile("../../docs/configuration.md")
	require.NoError(t, err)
	out, err := runConfigCommand("check", "../../examples/conf/capacity")
	require.NoError(t, err)
	require.Contains(t, string(manual), "$ clew config check examples/conf/capacity\n"+out+"```")

	t.Setenv("HADOOP_CONF_DIR", "../../examples/conf/fair")
	out, err = runConfigCommand("check")
	require.NoError(t, err)
	require.Regexp(t, `\n  prod +weight 3, \[memory-mb=2048,vcores=2\] +- +drf`, out)
	require.Contains(t, out, "Warnings: 0. Ignored settings: 0.")
}

func TestConfigCheckListsWarningsAndIgnoredKeys(t *testing.T) {
	dir := confDirWith(t, `<property name="yarn.acl.enable" value="yes"/><property name="yarn.unheard-of" value="1"/>`)
	out, err := runConfigCommand("check", dir)
	require.NoError(t, err)
	require.Contains(t, out, "Ignored:\nyarn-site.xml:1: yarn.unheard-of: ")
	require.Contains(t, out, "Warnings:\nyarn-site.xml:1: yarn.acl.enable: ")

	out, err = runConfigCommand("check", dir, "--json")
	require.NoError(t, err)
	var report struct {
		Valid             bool
		Warnings, Ignored []struct{ Key string }
		Cluster           struct{ Policy string }
	}
	require.NoError(t, json.Unmarshal([]byte(out), &report))
	require.True(t, report.Valid)
	require.Equal(t, "POLICY_FIFO", report.Cluster.Policy)
	require.Equal(t, []string{"yarn.acl.enable", "yarn.unheard-of"}, []string{report.Warnings[0].Key, report.Ignored[0].Key})
}

func TestConfigCheckFailsOnABadDirectory(t *testing.T) {
	dir := confDirWith(t, `<property name="yarn.resourcemanager.am.max-attempts" value="many"/>`)
	out, err := runConfigCommand("check", dir)
	require.ErrorContains(t, err, `yarn-site.xml:1: yarn.resourcemanager.am.max-attempts: "many" is not a whole number`)
	require.Empty(t, out)

	out, err = runConfigCommand("check", "--json", dir)
	require.Error(t, err)
	require.JSONEq(t, `{"valid": false, "warnings": [], "ignored": [], "errors": [{"file": "yarn-site.xml", "line": 1, "key": "yarn.resourcemanager.am.max-attempts",
		"message": "\"many\" is not a whole number; write digits only, with no unit, point or separator"}]}`, out)

	t.Setenv("HADOOP_CONF_DIR", "")
	_, err = runConfigCommand("check")
	require.ErrorContains(t, err, "no directory to check")
	_, err = runConfigCommand("chekc")
	require.ErrorContains(t, err, "unknown command")
}
