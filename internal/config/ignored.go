package config

import (
	"slices"
	"strings"

	"github.com/clew/clew/internal/hadoop/conf"
)

// ignoredKeys says why clew does without some of YARN's keys. The first entry with a part of the key applies.
var ignoredKeys = []struct {
	parts  []string
	reason string
}{
	{[]string{".max-capacity"}, "this is not a key, in YARN either; write maximum-capacity"},
	{[]string{"min-healthy-disks"}, "a node has one disk, that of --data"},
	{[]string{nm + "health-checker."}, "no script in " + nm + "health-checker.scripts reads this key"},
	{[]string{"container-executor.class"}, "a node that is root runs containers as their submitters; see --run-as"},
	{[]string{"executor.cgroups.", "resources-handler.class", nm + "resource.memory.", nm + "resource.cpu."}, "a node uses the cgroup that it runs in; see clew.container.cgroups"},
	{[]string{"remote-app-log-dir"}, "kept logs have a layout of clew's own, and there are none if yarn.log-aggregation-enable is false"},
	{[]string{"log-aggregation"}, "a node sends all the logs of each container once it has ended"},
	{[]string{"localizer.cache.cleanup"}, "a node trims its cache whenever that is too large"},
	{[]string{rm + "resource-tracker.address", nm + "localizer.address"}, "nodes call the manager's web address, and fetch files themselves"},
	{[]string{rm + "address", rm + "scheduler.address", rm + "admin.address"}, "under high availability, and only then, the key ends in a manager's id"},
	{[]string{nm + "webapp."}, "a node has one port, " + nm + "address"},
	{[]string{"recovery.", rm + "store.class", "state-store", rm + "zk-", "automatic-failover"}, "clew always recovers from its log"},
	{[]string{nm + "local-dirs", nm + "log-dirs"}, "a node keeps its files under --data"},
	{[]string{"vmem-"}, "clew does not limit virtual memory"},
	{[]string{"per-node-heartbeat.", "assignmultiple", "max.assign", "schedule-asynchronously"}, "clew schedules when something changes, not on heartbeats"},
	{[]string{"natural_termination_factor", "waitTimeBeforeNextStarvationCheck"}, "clew preempts what a starved ask needs"},
	{[]string{fairPrefix + "allow-undeclared-pools", fairPrefix + "user-as-default-queue"}, "the allocation file's queuePlacementPolicy replaces it, as in YARN"},
	{[]string{fairPrefix + "locality-delay-"}, "it applies only with continuous-scheduling-enabled; clew.locality.node-delay and rack-delay always do"},
	{[]string{"yarn.scheduler.increment-allocation-"}, "only Fair has a step of its own; otherwise the step is the minimum allocation"},
	{[]string{".enable-size-based-weight"}, "it applies only to a listed leaf whose ordering-policy is fair"},
	{[]string{"underutilized-preemption"}, "clew preempts for a queue's guarantee, whatever its priority"},
	{[]string{"intra-queue-preemption"}, "clew does not preempt within a Capacity queue"},
	{[]string{rm + "max-completed-applications", "yarn.timeline-service."}, "clew keeps all history, from its log"},
	{[]string{"yarn.app.mapreduce.", "yarn.application.classpath", "yarn.client.", rm + "connect."}, "this is for clients and masters, which read it themselves"},
	{[]string{"hadoop.proxyuser."}, "a proxy user has only .users, .groups and .hosts"},
}

// reportedPrefixes are those of the keys that an operator would expect clew to obey.
var reportedPrefixes = []string{"clew.", "hadoop.proxyuser.", "yarn."}

func isReported(key string) bool {
	key = strings.ToLower(strings.TrimLeftFunc(key, func(r rune) bool { return r <= ' ' || r > '~' })) // Catches misspelt ones too.
	return slices.ContainsFunc(reportedPrefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
}

func whyIgnored(key string, kind scheduler) string {
	isCapacity := strings.HasPrefix(key, capacityPrefix) || strings.HasPrefix(key, rm+"monitor.capacity.") || key == rm+"scheduler.monitor.enable"
	switch {
	case isCapacity && kind != capacityScheduler:
		return "the policy is not Capacity"
	case strings.HasPrefix(key, fairPrefix) && kind != fairScheduler:
		return "the policy is not Fair"
	}
	for _, entry := range ignoredKeys {
		if slices.ContainsFunc(entry.parts, func(part string) bool { return strings.Contains(key, part) }) {
			return entry.reason
		}
	}
	if strings.Contains(key, ".accessible-node-labels.") && strings.HasSuffix(key, ".maximum-am-resource-percent") {
		return "the queue's own maximum-am-resource-percent applies on every label"
	}
	if strings.HasPrefix(key, capacityPrefix+"root.") {
		return "no listed queue reads this key; check its spelling, the parent's queues, and whether it is for a leaf or a parent"
	}
	return "clew does not read this key"
}

func (r *reader) allIgnored(kind scheduler) []Problem {
	var ignored []Problem
	for _, key := range r.set.Keys("") {
		if p, _ := r.set.Lookup(key); !r.used[key] && isReported(key) {
			ignored = append(ignored, p.Problemf(key, "%s", whyIgnored(key, kind)))
		}
	}
	for _, file := range []struct {
		name string
		kind scheduler
	}{{capacityFile, capacityScheduler}, {fairFile, fairScheduler}} {
		if kind != file.kind && conf.Exists(r.files, file.name) {
			ignored = append(ignored, conf.Position{File: file.name}.Problemf("", "the whole file is for another policy; %sscheduler.class chooses one", rm))
		}
	}
	return append(ignored, r.ignored...)
}

// allWarnings leaves out those about the forms of keys that clew does not read.
func (r *reader) allWarnings() []Problem {
	warnings := slices.Concat(r.set.Warnings(""), r.warnings)
	if len(warnings) > maxWarnings {
		warnings = append(warnings[:maxWarnings], Problem{Message: "there are more warnings; mend these to see them"})
	}
	return warnings
}
