package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/clew/clew/internal/testpeer"
)

func TestCommittedDashboardsAreCurrent(t *testing.T) {
	files, err := render()
	require.NoError(t, err)
	committed, err := os.ReadDir(folder)
	require.NoError(t, err)
	require.Len(t, committed, len(files), "a file in %s is missing, or belongs to no dashboard", folder)
	for name, want := range files {
		got, err := os.ReadFile(filepath.Join(folder, name))
		require.NoError(t, err)
		require.True(t, string(want) == string(got), "%s is out of date: run go generate ./grafana", name)
	}
}

func TestPromtoolPassesTheAlerts(t *testing.T) {
	output, err := exec.Command(testpeer.Program(t, "promtool"), "test", "rules", "alerts_test.yml").CombinedOutput()
	require.NoError(t, err, "%s", output)
}

func TestEveryAlertHasARunbookAndIsTestedBothWays(t *testing.T) {
	var rules struct {
		Groups []struct {
			Rules []struct {
				Alert       string
				Annotations struct{ Runbook string }
			}
		}
	}
	var cases struct {
		Tests []struct {
			Checks []struct {
				Alertname string
				Expected  []yaml.Node `yaml:"exp_alerts"`
			} `yaml:"alert_rule_test"`
		}
	}
	readYAML(t, "alerts.yml", &rules)
	readYAML(t, "alerts_test.yml", &cases)

	firing, silent := map[string]bool{}, map[string]bool{}
	for _, test := range cases.Tests {
		for _, check := range test.Checks {
			if len(check.Expected) > 0 {
				firing[check.Alertname] = true
			} else {
				silent[check.Alertname] = true
			}
		}
	}
	require.NotEmpty(t, rules.Groups)
	for _, group := range rules.Groups {
		for _, rule := range group.Rules {
			require.NotEmpty(t, rule.Annotations.Runbook, rule.Alert)
			require.True(t, firing[rule.Alert], "no case shows %s firing", rule.Alert)
			require.True(t, silent[rule.Alert], "no case shows %s silent", rule.Alert)
		}
	}
}

func readYAML[T any](t *testing.T, path string, into *T) {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, yaml.Unmarshal(content, into))
}
