package e2e

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// grafanaBoard is what the tests read of a committed dashboard. They stand in for Grafana, and fill in its variables.
type grafanaBoard struct {
	UID        string
	Templating struct {
		List []struct {
			Name, Type, Query, AllValue string
			Current                     struct{ Value string }
		}
	}
	Panels []struct {
		Title, Description string
		Datasource         struct{ Type string }
		Targets            []panelQuery
	}
}

type panelQuery struct {
	// Of Prometheus.
	Expr, LegendFormat string
	Instant, Exemplar  bool
	// Of Jaeger.
	Service, Operation, Tags string
}

func committedBoards(t testing.TB) map[string]grafanaBoard {
	paths, err := filepath.Glob("../grafana/dashboards/*.json")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	boards := map[string]grafanaBoard{}
	for _, path := range paths {
		var board grafanaBoard
		require.NoError(t, json.Unmarshal([]byte(deployed(t, strings.TrimPrefix(path, "../"))), &board))
		boards[board.UID] = board
	}
	return boards
}

// find returns the one query of a panel, or that of a table's column.
func (b grafanaBoard) find(t testing.TB, title, column string) panelQuery {
	t.Helper()
	for _, panel := range b.Panels {
		for _, query := range panel.Targets {
			if panel.Title == title && (len(panel.Targets) == 1 || query.LegendFormat == column) {
				return query
			}
		}
	}
	t.Fatalf("%s has no panel %q with a column %q", b.UID, title, column)
	return panelQuery{}
}

type boardVariables map[string]string

func (v boardVariables) expand(t testing.TB, text string) string {
	return os.Expand(text, func(name string) string {
		require.Contains(t, v, name, "%s uses a variable that its dashboard lacks", text)
		return v[name]
	})
}

func (b grafanaBoard) textBoxes() boardVariables {
	values := boardVariables{}
	for _, variable := range b.Templating.List {
		if variable.Type == "textbox" {
			values[variable.Name] = variable.Current.Value
		}
	}
	return values
}

var labelValuesQuery = regexp.MustCompile(`^label_values\((.+), (\w+)\)$`)

// open returns the values that the variables have when the dashboard is opened on a range. Each list must offer a choice.
func (b grafanaBoard) open(p *prometheusPeer, from, to time.Time) boardVariables {
	values := b.textBoxes()
	values["__range"], values["__rate_interval"] = fmt.Sprint(to.Sub(from).Milliseconds(), "ms"), (8 * scrapeInterval).String()
	for _, variable := range b.Templating.List {
		if variable.Type != "query" {
			continue
		}
		parts := labelValuesQuery.FindStringSubmatch(values.expand(p.t, variable.Query))
		require.NotNil(p.t, parts, variable.Query)
		choices := askPrometheus[[]string](p, "label/"+parts[2]+"/values", url.Values{"match[]": {parts[1]}})
		require.NotEmpty(p.t, choices, "the variable %s of %s", variable.Name, b.UID)
		switch chosen := variable.Current.Value; chosen {
		case "$__all":
			values[variable.Name] = variable.AllValue
		case "":
			values[variable.Name] = choices[0]
		default:
			require.Contains(p.t, choices, chosen)
			values[variable.Name] = chosen
		}
	}
	return values
}

// searchedTags returns the attributes that a search for traces asks for.
func (q panelQuery) searchedTags(t testing.TB, values boardVariables) map[string]string {
	tags := map[string]string{}
	for _, pair := range strings.Fields(values.expand(t, q.Tags)) {
		key, value, _ := strings.Cut(pair, "=")
		tags[key] = value
	}
	return tags
}
