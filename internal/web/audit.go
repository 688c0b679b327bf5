package web

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/adapter"
	"github.com/clew/clew/internal/cli/render"
	"github.com/clew/clew/internal/cluster"
)

const (
	entriesPerPage = 50
	// openDiffLines is the longest diff that is shown unasked.
	openDiffLines = 12
)

// auditTopics pick kinds of event by a word in their names, so that a new kind needs nothing here.
var auditTopics = []option[[]string]{
	{"", "All", nil}, {"config", "Configuration", []string{"config", "label"}}, {"apps", "Applications", []string{"application", "attempt", "container"}},
	{"nodes", "Nodes", []string{"node"}}, {"access", "Access", []string{"token", "key"}}, {"managers", "Managers", []string{"leader", "level", "cluster", "log_"}},
}

type auditPage struct {
	*visit
	Topics   []choice
	Entries  []auditEntry
	Pager    pager
	Filtered bool
}

type auditEntry struct {
	*api.AuditEntry
	Who, What, Details string
	Diff               []diffLine
}

// diffLine has the sign of a line that was added or removed, and none for a remark.
type diffLine struct{ Sign, Text string }

func showAudit(v *visit) error {
	v.Title, v.Section, v.RefreshMs = "Audit trail", auditPath, liveMs
	words, topics, topicErr := choose(v, "topic", "", auditTopics)
	sinceMs, untilMs, err := v.period()
	if err = cmp.Or(topicErr, err); err != nil {
		return err
	}
	trail, err := adapter.Call(v.ctx, v.Operator.ListAuditTrail, &api.ListAuditTrailRequest{
		SinceMs: sinceMs, UntilMs: untilMs, Actor: v.Param("actor"), Kinds: kindsWith(words), PageSize: entriesPerPage, PageToken: v.Param("page"),
	})
	if err != nil {
		return err
	}
	p := auditPage{visit: v, Topics: topics, Pager: v.pager(trail.GetNextPageToken()), Filtered: v.With("page", "") != auditPath}
	for _, entry := range trail.GetEntries() {
		p.Entries = append(p.Entries, newAuditEntry(entry))
	}
	return v.show("audit", p)
}

func kindsWith(words []string) (kinds []string) {
	for _, kind := range cluster.EventKinds() {
		if slices.ContainsFunc(words, func(word string) bool { return strings.Contains(string(kind), word) }) {
			kinds = append(kinds, string(kind))
		}
	}
	return kinds
}

func newAuditEntry(logged *api.AuditEntry) auditEntry {
	event := logged.GetEvent()
	entry := auditEntry{AuditEntry: logged, What: capital(string(cluster.KindOf(event))),
		Who: cmp.Or(event.GetActor().GetName(), "the "+strings.ToLower(word(event.GetActor().GetKind())))}
	switch body := cluster.BodyOf(event).(type) {
	case *api.ConfigChanged:
		if entry.What, entry.Diff = "Configuration changed", diff(body.GetChanges()); entry.Diff == nil {
			entry.What = "Configuration recorded"
		}
	case *api.ApplicationFinished:
		entry.What, entry.Details = "Application "+strings.ToLower(word(body.GetState())), body.GetApplicationId()+" "+brief(body.GetDiagnostics())
	default:
		entry.Details = render.EventFields(event)
	}
	return entry
}

// Short reports whether the entry's diff is shown unasked.
func (e auditEntry) Short() bool { return len(e.Diff) <= openDiffLines }

// settingChange matches the three forms in which config.Diff logs a change to a key.
var settingChange = sync.OnceValue(func() *regexp.Regexp {
	const quoted = `("(?:[^"\\]|\\.)*")`
	return regexp.MustCompile(`^(?:set|unset|changed) (\S+?)(?:(?:, which was| from) ` + quoted + `)?(?: to ` + quoted + `)?( \(.*\))?$`)
})

func diff(changes []string) (lines []diffLine) {
	for _, change := range changes {
		parts := settingChange().FindStringSubmatch(change)
		if parts == nil || parts[2]+parts[3] == "" {
			lines = append(lines, diffLine{Text: change})
			continue
		}
		key, before, after, note := parts[1], parts[2], parts[3], parts[4]
		if before != "" {
			lines = append(lines, diffLine{"-", key + " = " + before})
		}
		if after != "" {
			lines = append(lines, diffLine{"+", key + " = " + after})
		}
		lines[len(lines)-1].Text += note
	}
	return lines
}
