package config

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/hadoop/conf"
)

// Describe writes the policy, the queue tree and the placement rules for a person to read.
func Describe(w io.Writer, c *api.Config) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	row := func(cells ...string) {
		for i, cell := range cells {
			cells[i] = conf.Printable(cell)
		}
		_, _ = fmt.Fprintln(table, strings.Join(cells, "\t")) // Flush reports a failed write.
	}
	counted := strings.Join(resourceNames(c), ", ")
	if c.MemoryOnly {
		counted = memory + " only"
	}
	row("Policy:", policyName(c)+", counting "+counted)
	row("Containers:", "from "+describeSize(c, c.MinimumAllocation, "")+" to "+describeSize(c, c.MaximumAllocation, "the largest node"))
	row("Preemption:", describePreemption(c.Preemption))
	if limits := describeUserLimits(c); limits != "" {
		row("Running:", limits)
	}
	if len(c.Labels) > 0 {
		var labels []string
		for _, label := range c.Labels {
			labels = append(labels, label.Name+map[bool]string{true: " (exclusive)", false: " (shared)"}[label.Exclusive])
		}
		row("Labels:", strings.Join(labels, ", "))
	}

	row()
	row("QUEUE", "GUARANTEE", "MAXIMUM", "ORDER", "LIMITS")
	var walk func(q, parent *api.QueueConfig, indent string)
	walk = func(q, parent *api.QueueConfig, indent string) {
		name, guarantee := q.Name, describeShare(q.Capacity.GetGuarantee())
		if name == "" {
			name = "(on demand)"
		}
		if c.Policy == api.Policy_POLICY_FAIR && parent != nil {
			guarantee = strings.TrimSuffix("weight "+formatNumber(q.Weight)+", "+guarantee, ", -")
		}
		ordering := strings.ToLower(strings.ReplaceAll(strings.TrimPrefix(q.Ordering.String(), "ORDERING_"), "_", "-"))
		row(indent+name, guarantee, describeShare(q.Capacity.GetMaximum()), ordering, describeLimits(c, q, parent))
		for _, label := range slices.Sorted(maps.Keys(q.LabelCapacities)) {
			if on := q.LabelCapacities[label]; parent != nil && c.Policy == api.Policy_POLICY_CAPACITY {
				row(indent+"  on label "+label, describeShare(on.Guarantee), describeShare(on.Maximum), "-", "-")
			}
		}
		for _, child := range q.Children {
			walk(child, q, indent+"  ")
		}
		if q.LeafTemplate != nil {
			walk(q.LeafTemplate, q, indent+"  ")
		}
	}
	walk(c.Root, nil, "")

	row()
	row("Placement, in order:")
	for _, rule := range c.PlacementRules {
		target := rule.Queue
		if rule.Reject {
			target = "rejected"
		}
		row("  "+rule.Source, "-> "+target)
	}
	return table.Flush()
}

func policyName(c *api.Config) string {
	return map[api.Policy]string{
		api.Policy_POLICY_FIFO: "FIFO", api.Policy_POLICY_CAPACITY: "Capacity", api.Policy_POLICY_FAIR: "Fair",
	}[c.GetPolicy()]
}

func describePreemption(p *api.PreemptionConfig) string {
	switch {
	case !p.GetEnabled():
		return "off"
	case p.ObserveOnly:
		return "observed only"
	}
	return "on, killing " + describeMillis(p.KillAfterMs) + " after the warning"
}

// describeUserLimits says how many applications each user may run, in all queues together.
func describeUserLimits(c *api.Config) string {
	var limits []string
	if c.DefaultUserMaxRunningApplications != nil {
		limits = append(limits, fmt.Sprintf("%d for a user", c.GetDefaultUserMaxRunningApplications()))
	}
	for _, user := range slices.Sorted(maps.Keys(c.UserMaxRunningApplications)) {
		limits = append(limits, fmt.Sprintf("%d for %s", c.UserMaxRunningApplications[user], user))
	}
	return conf.Shorten(strings.Join(limits, ", "))
}

func describeMillis(ms int64) string { return (time.Duration(ms) * time.Millisecond).String() }

func describeSize(c *api.Config, r *api.Resource, ifEmpty string) string {
	var parts []string
	for _, name := range resourceNames(c) {
		if n := amountOf(r, name); n != 0 {
			parts = append(parts, fmt.Sprintf("%s=%d", name, n))
		}
	}
	if len(parts) == 0 {
		return ifEmpty
	}
	return "[" + strings.Join(parts, ",") + "]"
}

func describeShare(s *api.Share) string {
	amount := func(a *api.Amount) string {
		return formatNumber(a.GetValue()) + map[api.AmountKind]string{kindPercent: "%", kindClusterPercent: "%", kindWeight: "w"}[a.GetKind()]
	}
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(s.GetByResource())) {
		parts = append(parts, name+"="+amount(s.ByResource[name]))
	}
	switch {
	case len(parts) > 0:
		return "[" + strings.Join(parts, ",") + "]"
	case s.GetAll() != nil:
		return amount(s.All)
	}
	return "-"
}

func describeACL(acl *api.Acl) string {
	names := slices.Clone(acl.GetUsers())
	for _, group := range acl.GetGroups() {
		names = append(names, "@"+group)
	}
	switch {
	case acl.GetEveryone():
		return "everyone"
	case len(names) == 0:
		return "nobody"
	}
	return conf.Shorten(strings.Join(names, ","))
}

func describeLabels(q *api.QueueConfig) string {
	if q.AllLabels {
		return "all"
	}
	return cmp.Or(conf.Shorten(strings.Join(q.Labels, ",")), "none")
}

// describePreempting says when a Fair queue takes back its minimum, and when its share. Each is empty for never.
func describePreempting(p *api.QueuePreemptionConfig) (minimum, share string) {
	if p != nil && p.GuaranteeTimeoutMs != nil {
		minimum = describeMillis(*p.GuaranteeTimeoutMs) + " below its minimum"
	}
	if p != nil && p.FairShareTimeoutMs != nil {
		share = fmt.Sprintf("%s below %s%% of its share", describeMillis(*p.FairShareTimeoutMs), formatNumber(100*p.FairShareThreshold))
	}
	return minimum, share
}

// describeLimits lists what can hold an application back. Of inherited settings it shows only the changes.
func describeLimits(c *api.Config, q, parent *api.QueueConfig) string {
	var notes []string
	note := func(when bool, format string, args ...any) {
		if when {
			notes = append(notes, fmt.Sprintf(format, args...))
		}
	}
	note(q.Stopped, "STOPPED")
	note(q.MaxMasterShare != nil && *q.MaxMasterShare < 1, "masters %s%%", formatNumber(100*q.GetMaxMasterShare()))
	if limit := q.UserLimit; limit != nil {
		note(limit.Factor != nil, "a user %sx", formatNumber(limit.GetFactor()))
		note(limit.MinimumPercent < 100, "a user at least %s%%", formatNumber(limit.MinimumPercent))
	}
	note(q.MaxApplications != nil && !q.ScaleMaxApplications, "%d applications", q.GetMaxApplications())
	note(q.MaxRunningApplications != nil, "%d running", q.GetMaxRunningApplications())
	note(q.MaxLifetimeMs != parent.GetMaxLifetimeMs(), "lifetime %s", describeMillis(q.MaxLifetimeMs))
	note(!q.Parent && q.DefaultLifetimeMs != q.MaxLifetimeMs, "default lifetime %s", describeMillis(q.DefaultLifetimeMs))
	note(q.Priority != 0 && parent.GetOrdering() == api.Ordering_ORDERING_PRIORITY_UTILIZATION, "priority %d", q.Priority)
	if labels := describeLabels(q); parent != nil {
		note(labels != describeLabels(parent), "labels: %s", labels)
	}
	note(q.DefaultLabel != parent.GetDefaultLabel(), "default label: %s", cmp.Or(q.DefaultLabel, "none"))
	if c.Policy == api.Policy_POLICY_FAIR {
		minimum, share := describePreempting(q.Preemption)
		parentsMinimum, parentsShare := describePreempting(parent.GetPreemption())
		note(minimum != parentsMinimum, "preempts after %s", minimum)
		note(share != parentsShare, "preempts after %s", share)
	}
	largest := describeSize(c, q.MaximumAllocation, "")
	note(parent != nil && largest != describeSize(c, parent.MaximumAllocation, ""), "containers to %s", largest)
	note(q.Preemption.GetExempt() && !parent.GetPreemption().GetExempt(), "never preempted")
	submitters, administrators := describeACL(q.SubmitAcl), describeACL(q.AdministerAcl)
	note(submitters != describeACL(parent.GetSubmitAcl()), "submit: %s", submitters)
	note(administrators != describeACL(parent.GetAdministerAcl()), "administer: %s", administrators)
	if len(notes) == 0 {
		return "-"
	}
	return strings.Join(notes, "; ")
}
