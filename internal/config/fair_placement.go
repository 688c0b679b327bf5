package config

import (
	"slices"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/hadoop/conf"
)

const placementKey = "queuePlacementPolicy"

var fairTargets = map[string]string{
	"specified": "%specified", "user": "root.%user", "primaryGroup": "root.%primary_group",
	"secondaryGroupExistingQueue": "root.%secondary_group",
}

func (f fairReader) readPlacement(policies []*conf.Element) {
	if len(policies) == 0 {
		f.defaultPlacement()
		return
	}
	policy := policies[len(policies)-1]
	fields := f.childrenOf(placementKey+".", policy)
	written := fields.take("rule")
	fields.reportRest()
	index := indexQueues(f.cluster.Root)
	var sources []string
	final := false
	for _, e := range written {
		at := f.elementSetting(e, placementKey)
		if final {
			at.failf("this rule is never reached, because the one before it places or rejects every application; remove it, or move it up")
			return
		}
		var rule *api.PlacementRule
		if rule, final = f.rule(e, index); rule == nil {
			return
		}
		if final && !rule.Reject {
			rule.Fallback = api.PlacementFallback_PLACEMENT_FALLBACK_REJECT
		}
		sources = append(sources, rule.Source)
		f.addRule(at, rule)
	}
	if !final {
		f.elementSetting(policy, placementKey).failf(`an application can get past the last rule; end with <rule name="default"/> or <rule name="reject"/>`)
	}
	f.cluster.Settings[placementKey] = strings.Join(sources, "; ")
}

func (f fairReader) defaultPlacement() {
	create := f.get(fairPrefix + "allow-undeclared-pools").boolean(true)
	rules := []*api.PlacementRule{passingRule("specified", fairTargets["specified"], create)}
	if f.get(fairPrefix + "user-as-default-queue").boolean(true) {
		rules = append(rules, passingRule("user", fairTargets["user"], create))
	}
	f.cluster.PlacementRules = append(rules, lastRule(defaultQueue, true))
}

func passingRule(source, queue string, create bool) *api.PlacementRule {
	if !create {
		source += " create=false"
	}
	return &api.PlacementRule{
		Match: &api.Acl{Everyone: true}, Queue: queue, Create: create, CreateParents: create,
		Fallback: api.PlacementFallback_PLACEMENT_FALLBACK_PASS, Source: source,
	}
}

// rule reads one <rule>, and says whether it decides about every application. It returns nil after an error.
func (f fairReader) rule(e *conf.Element, index queueIndex) (rule *api.PlacementRule, final bool) {
	at := f.elementSetting(e, placementKey)
	name := conf.Trim(e.Attributes["name"])
	create := true
	if text := e.Attributes["create"]; text != "" {
		var isBool bool
		if create, isBool = conf.ParseBool(text); !isBool {
			at.warnf("create=%q is read as false; write true or false", conf.Shorten(text))
		}
	}
	switch name {
	case "specified", "secondaryGroupExistingQueue":
		return passingRule(name, fairTargets[name], create), false
	case "user", "primaryGroup":
		return passingRule(name, fairTargets[name], create), create
	case "reject":
		return &api.PlacementRule{Match: &api.Acl{Everyone: true}, Reject: true, Source: name}, true
	case "default":
		queue := defaultQueue
		if named := conf.Trim(e.Attributes["queue"]); named != "" {
			queue = "root." + strings.TrimPrefix(named, "root.")
			if named == "root" {
				queue = named
			}
		}
		if slices.ContainsFunc(strings.Split(queue, "."), func(part string) bool { return !at.checkQueueName(part) }) {
			return nil, false
		}
		return passingRule(name+" queue="+queue, queue, create), true
	case "nestedUserQueue":
		return f.nestedRule(e, create, index), false
	}
	at.failf("%q is not a rule; write specified, user, primaryGroup, secondaryGroupExistingQueue, nestedUserQueue, default or reject", conf.Shorten(name))
	return nil, false
}

func (f fairReader) nestedRule(e *conf.Element, create bool, index queueIndex) *api.PlacementRule {
	at := f.elementSetting(e, placementKey)
	inner := f.childrenOf("", e).take("rule")
	if len(inner) != 1 || slices.Contains([]string{"reject", "nestedUserQueue"}, conf.Trim(inner[0].Attributes["name"])) {
		at.failf(`nestedUserQueue must hold one rule that names the parent, and neither reject nor itself; put <rule name="primaryGroup"/> or the like inside it`)
		return nil
	}
	parent, _ := f.rule(inner[0], index)
	if parent == nil {
		return nil
	}
	if q := index.byPath[parent.Queue]; q != nil && !q.Parent {
		at.warnf(`%s is a leaf, so no user's queue can be made under it; declare it with type="parent"`, q.Path)
	}
	rule := passingRule("nestedUserQueue("+parent.Source+")", parent.Queue+".%user", create)
	rule.CreateParents = create && parent.Create
	return rule
}
