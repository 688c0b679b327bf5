package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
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
	requirePromtoolPasses(t, "alerts_test.yml")
}

// The first manager leads until minute 20 and the second from minute 25. For a moment after that, both answer.
// The user old has 1000 MB-seconds before the range, and new is first billed within it.
const failoverCase = `
tests:
  - interval: 1m
    input_series:
      - {series: 'USAGE{job="c", instance="first", queue="q", user="old"}', values: 0+100x20 stale _x4 2600 stale}
      - {series: 'USAGE{job="c", instance="second", queue="q", user="old"}', values: _x25 2500+100x15}
      - {series: 'USAGE{job="c", instance="second", queue="q", user="new"}', values: _x30 70x10}
      - {series: 'USAGE{job="another", instance="third", queue="q", user="old"}', values: 0+900x40}
    promql_expr_test:
      - expr: 'BILL'
        eval_time: 40m
        exp_samples: [{labels: '{user="old"}', value: 3000}, {labels: '{user="new"}', value: 70}]
`

func TestAFailoverNeitherLosesNorRepeatsUsage(t *testing.T) {
	bill := strings.NewReplacer("$job", "c", "$queue", ".*", "$user", ".*", "$__range", "30m").Replace(wholeRange.bill("user", grantedMemory))
	path := filepath.Join(t.TempDir(), "failover.yml")
	require.NoError(t, os.WriteFile(path, []byte(strings.NewReplacer("USAGE", grantedMemory, "BILL", bill).Replace(failoverCase)), 0o600))
	requirePromtoolPasses(t, path)
}

func requirePromtoolPasses(t *testing.T, cases string) {
	t.Helper()
	output, err := exec.Command(testpeer.Program(t, "promtool"), "test", "rules", cases).CombinedOutput()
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
