package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/hadoop/conf"
)

// maxDiffLines keeps the event that records a refresh small. The log holds both configurations whole.
const maxDiffLines = 200

// Diff says what a refresh changes, a printable line each. It is empty only if the two are equal. before may be nil.
func Diff(before, after *api.Config) []string {
	var lines []string
	if before.GetPolicy() != after.GetPolicy() && before != nil {
		lines = append(lines, fmt.Sprintf("changed the policy from %s to %s", policyName(before), policyName(after)))
	}
	was, is := indexQueues(before.GetRoot()), indexQueues(after.GetRoot())
	for q := range declared(after.GetRoot()) {
		if was.byPath[q.Path] == nil {
			lines = append(lines, "added queue "+q.Path)
		}
	}
	for q := range declared(before.GetRoot()) {
		if is.byPath[q.Path] == nil {
			lines = append(lines, "removed queue "+q.Path)
		}
	}
	lines = append(lines, diffAddedLabels(before, after)...)
	lines = append(lines, diffSettings(before.GetSettings(), after.GetSettings())...)
	if len(lines) == 0 || before != nil && readsEnvironment(after) { // A variable or a built-in default may differ where the files read alike.
		for _, field := range changedFields(before, after, "root", "settings") {
			lines = append(lines, "changed "+field)
		}
		for q := range declared(after.GetRoot()) {
			for _, field := range changedFields(cmp.Or(was.byPath[q.Path], q), q, "children") {
				lines = append(lines, "changed "+field+" of queue "+q.Path)
			}
		}
	}
	if len(lines) == 0 && !proto.Equal(before, after) {
		lines = append(lines, "changed the order of the queues")
	}
	if kept := maxDiffLines - 1; len(lines) > maxDiffLines {
		lines = append(lines[:kept], fmt.Sprintf("and %d more changes", len(lines)-kept))
	}
	for i, line := range lines {
		lines[i] = conf.Printable(line)
	}
	return lines
}

func readsEnvironment(c *api.Config) bool {
	for _, raw := range c.GetSettings() {
		if strings.Contains(raw, "${env.") {
			return true
		}
	}
	return false
}

func diffSettings(before, after map[string]string) []string {
	show := func(value string) string { return strconv.Quote(conf.Shorten(value)) }
	var lines []string
	for _, key := range sortedSet(slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))) {
		was, had := before[key]
		is, has := after[key]
		switch key, note := conf.Shorten(key), startNote(key); {
		case !had:
			lines = append(lines, fmt.Sprintf("set %s to %s%s", key, show(is), note))
		case !has:
			lines = append(lines, fmt.Sprintf("unset %s, which was %s%s", key, show(was), note))
		case was != is:
			lines = append(lines, fmt.Sprintf("changed %s from %s to %s%s", key, show(was), show(is), note))
		}
	}
	return lines
}

// startKeys are the beginnings of the keys that a daemon reads only when it starts.
var startKeys = []string{
	rm + "hostname", rm + "webapp.", rm + "bind-host", rm + "ha.", "yarn.http.policy",
	rm + "address", rm + "scheduler.address", rm + "admin.address",
	nm + "hostname", nm + "address", nm + "bind-host", nm + "resource.", nm + "resource-type.", nm + "node-labels.",
	nm + "env-whitelist", nm + "sleep-delay-before-sigkill.ms", nm + "log.", "clew.container.", "net.topology.",
}

func startNote(key string) string {
	if slices.ContainsFunc(startKeys, func(prefix string) bool { return strings.HasPrefix(key, prefix) }) {
		return " (a daemon reads this only when it starts)"
	}
	return ""
}

func changedFields(before, after proto.Message, except ...protoreflect.Name) []string {
	var names []string
	was, is := before.ProtoReflect(), after.ProtoReflect()
	fields := is.Descriptor().Fields()
	for i := range fields.Len() {
		if f := fields.Get(i); !slices.Contains(except, f.Name()) && (was.Has(f) != is.Has(f) || !was.Get(f).Equal(is.Get(f))) {
			names = append(names, string(f.Name()))
		}
	}
	return names
}

// CheckQueueFile refuses a refresh that finds the scheduler's file gone, as it is for a moment while some tools
// replace it. To go on would drop every limit and ACL. An error is Problems.
func (l *Loaded) CheckQueueFile(before *api.Config) error {
	file := map[api.Policy]string{api.Policy_POLICY_CAPACITY: capacityFile, api.Policy_POLICY_FAIR: fairFile}[before.GetPolicy()]
	at := conf.Position{File: file}
	_, chosen := l.Cluster.GetSettings()[rm+"scheduler.class"]
	switch changed := l.Cluster.GetPolicy() != before.GetPolicy(); {
	case file != "" && changed && !chosen:
		return Problems{at.Problemf("", "the policy would change from %s to %s, because the scheduler's files have changed; restore them, or choose a policy with %sscheduler.class",
			policyName(before), policyName(l.Cluster), rm)}
	case file == fairFile && !changed && slices.ContainsFunc(l.Warnings, func(p Problem) bool { return p.Position == at }):
		return Problems{at.Problemf("", "does not exist; restore it, or write <allocations/> in it for no queues and no limits")}
	}
	return nil
}

// CheckRefresh refuses a change that would strand unfinished applications. hasApplications reports whether any is in
// the queue with that full path or in a queue below it, made on demand or not. An error is Problems. before may be nil.
func CheckRefresh(before, after *api.Config, hasApplications func(queuePath string) bool) error {
	var problems Problems
	refuse := func(path, key, format string, args ...any) {
		if len(problems) < maxErrors && hasApplications(path) {
			problems = append(problems, Problem{Key: key, Message: fmt.Sprintf(format, args...)})
		}
	}
	if before.GetMemoryOnly() && !after.GetMemoryOnly() {
		refuse("root", "", "vcores cannot start to count while applications run, since nodes may hold more than they have; let the applications end first")
	}
	for _, name := range before.GetResourceTypes() {
		if !slices.Contains(after.GetResourceTypes(), name) {
			refuse("root", resourceTypesKey, "%s cannot be removed while applications run; list it again, or let them end first", name)
		}
	}
	const drain = "move or end its applications first"
	index := indexQueues(after.GetRoot())
	for was := range declared(before.GetRoot()) {
		is := index.byPath[was.Path]
		if is == nil && after.GetPolicy() == api.Policy_POLICY_FAIR { // It lives on, as if made on demand, until it is empty.
			is = index.resolve(was.Path, was.Parent)
		}
		switch {
		case is == nil:
			refuse(was.Path, was.Path, "the queue cannot be removed or renamed while it has applications; %s", drain)
		case is.Parent != was.Parent:
			refuse(was.Path, was.Path, "the queue cannot change between leaf and parent while it has applications; %s", drain)
		case was.LeafTemplate != nil && is.LeafTemplate == nil, was.ParentTemplate != nil && is.ParentTemplate == nil && is.Path != "":
			refuse(was.Path, was.Path, "the queue cannot stop making queues on demand while it has applications; %s", drain)
		default:
			wasLeaf, isLeaf := was, is
			if was.Parent {
				wasLeaf, isLeaf = was.LeafTemplate, is.LeafTemplate
			}
			if lowered := loweredResources(before, wasLeaf.GetMaximumAllocation(), isLeaf.GetMaximumAllocation()); wasLeaf != nil && len(lowered) > 0 {
				refuse(was.Path, was.Path, "the maximum allocation of %s cannot be lowered while the queue has applications, which may ask for the old one; %s",
					strings.Join(lowered, " and "), drain)
			}
		}
	}
	if len(problems) == 0 {
		return nil
	}
	return problems
}

func loweredResources(c *api.Config, before, after *api.Resource) []string {
	return slices.DeleteFunc(resourceNames(c), func(name string) bool {
		was, is := amountOf(before, name), amountOf(after, name)
		return is == 0 || was != 0 && is >= was
	})
}
