package config

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
)

func findLabel(c *api.Config, name string) *api.LabelConfig {
	if at := slices.IndexFunc(c.GetLabels(), func(l *api.LabelConfig) bool { return l.GetName() == name }); at >= 0 {
		return c.GetLabels()[at]
	}
	return nil
}

func sortLabels(c *api.Config) {
	slices.SortFunc(c.Labels, func(a, b *api.LabelConfig) int { return strings.Compare(a.GetName(), b.GetName()) })
}

// AddLabels returns a configuration that also has an administrator's labels.
func AddLabels(before *api.Config, labels []*api.LabelConfig) (*api.Config, error) {
	after := proto.CloneOf(before)
	for _, label := range labels {
		switch had := findLabel(after, label.GetName()); {
		case !labelName.MatchString(label.GetName()):
			return nil, fmt.Errorf("%.100q cannot name a label: %s, at most 255 of them, and begins with a letter or digit", label.GetName(), labelSpelling)
		case had != nil && had.GetExclusive() != label.GetExclusive():
			return nil, fmt.Errorf("the label %s is there with exclusive=%t; remove it first", had.GetName(), had.GetExclusive())
		case had != nil:
		case len(after.Labels) >= maxLabels:
			return nil, fmt.Errorf("a cluster has at most %d labels; remove some first", maxLabels)
		default:
			after.Labels = append(after.Labels, &api.LabelConfig{Name: label.GetName(), Exclusive: label.GetExclusive(), Added: true})
		}
	}
	sortLabels(after)
	return after, nil
}

// RemoveLabels returns a configuration without some of the labels that administrators added.
func RemoveLabels(before *api.Config, removed map[string]bool) (*api.Config, error) {
	for _, label := range before.GetLabels() {
		if removed[label.GetName()] && !label.GetAdded() {
			return nil, fmt.Errorf("the label %s is declared in clew.node-labels; take it out there, and run `clew rmadmin -refreshQueues`", label.GetName())
		}
	}
	for q := range declared(before.GetRoot()) {
		for _, name := range append([]string{q.GetDefaultLabel()}, q.GetLabels()...) {
			if removed[name] {
				return nil, fmt.Errorf("queue %s names the label %s; take it out of the queue's settings, and run `clew rmadmin -refreshQueues`, first", q.GetPath(), name)
			}
		}
	}
	after := proto.CloneOf(before)
	after.Labels = slices.DeleteFunc(after.Labels, func(l *api.LabelConfig) bool { return removed[l.GetName()] })
	return after, nil
}

// KeepAddedLabels returns what was read from the files, with the labels that administrators had added to
// the configuration before. Where both have a label, the files win.
func KeepAddedLabels(before, read *api.Config) *api.Config {
	after := read
	for _, label := range before.GetLabels() {
		if !label.GetAdded() || findLabel(read, label.GetName()) != nil {
			continue
		}
		if after == read {
			after = proto.CloneOf(read)
		}
		after.Labels = append(after.Labels, label)
		sortLabels(after)
	}
	return after
}

func diffAddedLabels(before, after *api.Config) (lines []string) {
	for _, label := range after.GetLabels() {
		if label.GetAdded() && findLabel(before, label.GetName()) == nil {
			lines = append(lines, fmt.Sprintf("added label %s(exclusive=%t)", label.GetName(), label.GetExclusive()))
		}
	}
	for _, label := range before.GetLabels() {
		if label.GetAdded() && findLabel(after, label.GetName()) == nil {
			lines = append(lines, "removed label "+label.GetName())
		}
	}
	return lines
}
